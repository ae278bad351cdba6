//! Fetching a file from a peer, over the best connection or from the mailbox, until it is whole or refused.

use std::{io, path::Path, time::Duration};

use tokio::{fs::File, io::AsyncWriteExt};

use super::Tracker;
use crate::{
    model::{Code, Error, Result, WorkspaceKey, review::Progress, wire::Opening},
    net::Connection,
    node::{
        Node,
        backoff::Backoff,
        link::{Link, mailbox},
    },
};

pub struct Download<'a> {
    pub from: WorkspaceKey,
    /// The request for the bytes from an offset on.
    pub opening: &'a (dyn Fn(u64) -> Opening + Sync),
    /// Bytes that are there already are kept, and the rest is appended.
    pub path: &'a Path,
    pub max_bytes: u64,
    pub tracker: &'a Tracker<'a>,
}

/// Why an attempt stopped.
enum Break {
    /// Worth resuming.
    Link(io::Error),
    Final(Error),
}

/// A transfer that brings nothing for this long is started again, from where it stopped.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

impl Download<'_> {
    pub async fn run(&self, node: &Node) -> Result<()> {
        let mut file =
            File::options().create(true).append(true).open(self.path).await.map_err(disk)?;
        loop {
            // A pause ends the link, and resuming starts another.
            let link = node.until(|| Ok(node.peers.link(&self.from))).await?;
            if let Some(outcome) =
                link.stopped.run_until_cancelled(self.over(node, &link, &mut file)).await
            {
                return outcome;
            }
        }
    }

    async fn over(&self, node: &Node, link: &Link, file: &mut File) -> Result<()> {
        let (mut has_chunks, mut backoff) = (link.mailbox.has_chunks.subscribe(), Backoff::new());
        loop {
            let turn = link.downloads(self.tracker.cargo()).acquire().await;
            let connection = link.paths.current();
            has_chunks.mark_unchanged();
            let attempt = async {
                match &connection {
                    Some(connection) => self.resume(connection, file).await,
                    None => self.collect(node, link, file).await,
                }
            };
            let outcome = tokio::select! {
                outcome = attempt => outcome,
                _ = link.paths.other_than(connection.as_ref()) => continue,
            };
            match outcome {
                Err(Break::Link(error)) => tracing::debug!(%error, "a transfer broke off"),
                Err(Break::Final(error)) => return Err(error),
                Ok(()) => return file.flush().await.map_err(disk),
            }
            drop(turn);
            // The peer's log opening again is the first sign that it is worth a try.
            tokio::select! {
                () = backoff.wait() => {}
                () = link.greeted.notified() => {}
                _ = has_chunks.changed() => {}
                _ = link.paths.other_than(connection.as_ref()) => {}
            }
        }
    }

    async fn resume(&self, connection: &Connection, file: &mut File) -> Result<(), Break> {
        let offset = length(file).await?;
        let mut channel = connection.open().await?;
        channel.sink.send(&(self.opening)(offset)).await?;
        let total = self.check_offer(channel.frames.next().await?).map_err(Break::Final)?;
        channel.frames.allow_large();
        if offset > 0 {
            tracing::info!(offset, total, "resuming a transfer");
        }
        let mut progress = Progress { bytes: offset, total };
        self.tracker.report(progress);
        while progress.bytes < total {
            let chunk = channel.frames.next_bytes_unless_stalled(STALL_TIMEOUT).await?;
            self.append(file, &chunk, &mut progress).await?;
        }
        Ok(())
    }

    /// The same, from what the peer left in the mailbox.
    async fn collect(&self, node: &Node, link: &Link, file: &mut File) -> Result<(), Break> {
        // From the last byte that is here, since the file may be whole and only its chunks say so.
        let (mut bytes, opening) = (length(file).await?, (self.opening)(0));
        let mut known = bytes.min(1);
        loop {
            let chunk = mailbox::chunk(node, link, &opening, bytes - known).await?;
            let (total, chunk) = chunk
                .filter(|(_, chunk)| !chunk.is_empty())
                .ok_or_else(|| io::Error::other("no chunk is there"))?;
            let mut progress =
                Progress { bytes, total: self.check_offer(Some(total)).map_err(Break::Final)? };
            self.append(file, &chunk[std::mem::take(&mut known) as usize..], &mut progress).await?;
            if progress.bytes >= total {
                return Ok(());
            }
            bytes = progress.bytes;
        }
    }

    async fn append(
        &self,
        file: &mut File,
        chunk: &[u8],
        progress: &mut Progress,
    ) -> Result<(), Break> {
        file.write_all(chunk).await.map_err(|error| Break::Final(disk(error)))?;
        progress.bytes += chunk.len() as u64;
        self.tracker.report(*progress);
        Ok(())
    }

    fn check_offer(&self, total: Option<u64>) -> Result<u64> {
        match total {
            None => Err(Error::new(
                Code::NotFound,
                "the sender's node no longer offers it",
                "send it again",
            )),
            Some(total) if total > self.max_bytes => Err(Error::new(
                Code::TooLarge,
                format!("its {total} bytes are more than there is room for (`workspace_bytes`)"),
                "send less",
            )),
            Some(total) => Ok(total),
        }
    }
}

impl From<io::Error> for Break {
    fn from(error: io::Error) -> Self {
        Self::Link(error)
    }
}

async fn length(file: &mut File) -> Result<u64, Break> {
    let metadata = async { file.flush().await.and(file.metadata().await) };
    metadata.await.map(|metadata| metadata.len()).map_err(|error| Break::Final(disk(error)))
}

fn disk(error: io::Error) -> Error {
    Error::io("storing a transfer", error)
}
