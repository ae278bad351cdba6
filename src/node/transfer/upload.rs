//! Sending a file that a peer asked for.

use std::{io, path::PathBuf};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::Tracker;
use crate::{
    model::{Code, Error, Result, review::Progress, wire::Opening},
    net::Channel,
    node::{Access, Node, attachments, reviews},
};

const CHUNK_BYTES: usize = 512 << 10;

/// The file that the peer would get for `opening`, if it may have one.
pub async fn file_for(node: &Node, access: &Access, opening: &Opening) -> Result<PathBuf> {
    match *opening {
        Opening::Fetch { review, part, .. } => reviews::pack(node, access, review, part).await,
        Opening::Attachment { message, index, .. } => {
            attachments::file(node, access, message, index)
        }
        _ => Err(Error::io("finding a file", "none was asked for")),
    }
}

/// Sends the file's size, or none as a refusal, and then its bytes from `offset` on. Before each
/// chunk it asks whether that is `still_allowed`, so that revoking stops even a transfer half done.
pub async fn upload(
    mut channel: Channel,
    file: Result<PathBuf>,
    offset: u64,
    tracker: Tracker<'_>,
    still_allowed: impl Fn() -> Result<()>,
) -> io::Result<()> {
    let mut file = match file {
        Ok(path) => tokio::fs::File::open(path).await,
        // Ending the stream without an answer makes the peer try again later.
        Err(error) if error.code == Code::NodeUnavailable => return Ok(()),
        Err(error) => Err(error.into()),
    };
    let Ok(file) = &mut file else { return channel.finish(&None::<u64>).await };
    let mut progress = Progress { bytes: offset, total: file.metadata().await?.len() };
    channel.sink.send(&Some(progress.total)).await?;
    if offset > 0 {
        file.seek(io::SeekFrom::Start(offset)).await?;
    }
    while progress.bytes < progress.total {
        still_allowed()?;
        let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
        if file.read_buf(&mut chunk).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        progress.bytes += chunk.len() as u64;
        channel.sink.send_bytes(chunk.freeze()).await?;
        tracker.report(progress);
    }
    channel.sink.close().await
}
