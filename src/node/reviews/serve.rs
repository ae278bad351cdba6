//! Answering the reviewer's node: the packs of a review, and where its branch is now.

use std::{io, path::PathBuf};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::{
    broker::reviews::code::{Locate, Serve},
    git,
    model::{Result, ReviewId, code::Part, review::Progress, wire::Location},
    net::Channel,
    node::{Access, Node, blocking},
};

const CHUNK_BYTES: usize = 512 << 10;

/// Sends the pack's size, or none as a refusal, and then its bytes from `offset` on.
pub async fn serve_pack(
    node: &Node,
    access: &Access,
    mut channel: Channel,
    review: ReviewId,
    part: Part,
    offset: u64,
) -> io::Result<()> {
    let mut changes = node.changes.subscribe();
    let Ok(path) = pack(node, access, review, part).await else {
        return channel.finish(&None::<u64>).await;
    };
    let mut file = tokio::fs::File::open(path).await?;
    let mut progress = Progress { bytes: offset, total: file.metadata().await?.len() };
    channel.sink.send(&Some(progress.total)).await?;
    if offset > 0 {
        file.seek(io::SeekFrom::Start(offset)).await?;
    }
    let tracker = node.transfers.serving(review, part.content);
    while progress.bytes < progress.total {
        // A grant that is revoked stops even a transfer that is half done.
        if changes.borrow_and_update().has_changed() {
            access.ask(Serve(review, part.content))?;
        }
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

pub async fn pack(node: &Node, access: &Access, review: ReviewId, part: Part) -> Result<PathBuf> {
    let (code, manifest, exclude) = access.ask(Serve(review, part.content))?;
    let folder = node.folders.code(code);
    blocking(move || git::pack_file(&folder, &manifest, &exclude, part)).await
}

/// Where the branch of a review that was asked here is now.
pub async fn locate(access: &Access, review: ReviewId) -> Location {
    let moved = match access.ask(Locate(review)) {
        Ok(Some((repo, followed, pinned))) => {
            blocking(move || git::moved(&repo, &followed, &pinned)).await
        }
        unfollowed => unfollowed.map(|_| None),
    };
    moved.map_or(Location::Unknown, |moved| moved.map_or(Location::Unmoved, Location::Moved))
}
