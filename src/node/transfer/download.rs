//! Fetching a file from a peer, on whichever connection is newest, until it is whole or refused.

use std::{io, path::Path, time::Duration};

use tokio::{fs::File, io::AsyncWriteExt};

use super::Tracker;
use crate::{
    model::{Code, Error, Result, WorkspaceKey, review::Progress, wire::Opening},
    net::Connection,
    node::{
        Node,
        link::{Backoff, Link},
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
                link.stopped.run_until_cancelled(self.over(&link, &mut file)).await
            {
                return outcome;
            }
        }
    }

    async fn over(&self, link: &Link, file: &mut File) -> Result<()> {
        let _turn = link.downloads(self.tracker.cargo()).acquire().await;
        let (mut newest, mut backoff) = (link.newest.clone(), Backoff::new());
        loop {
            let connection = newest.borrow_and_update().clone();
            let attempt = async {
                let Some(connection) = connection else { return std::future::pending().await };
                match self.resume(&connection, file).await {
                    Err(Break::Link(error)) => {
                        tracing::debug!(%error, "a transfer broke off");
                        // The peer's log opening again is the first sign that it is worth a try.
                        tokio::select! {
                            () = backoff.wait() => {}
                            () = link.greeted.notified() => {}
                        }
                        None
                    }
                    Err(Break::Final(error)) => Some(Err(error)),
                    Ok(()) => Some(Ok(())),
                }
            };
            tokio::select! {
                outcome = attempt => if let Some(outcome) = outcome { return outcome },
                Ok(()) = newest.changed() => {}
            }
        }
    }

    async fn resume(&self, connection: &Connection, file: &mut File) -> Result<(), Break> {
        let on_disk = |error| Break::Final(disk(error));
        file.flush().await.map_err(on_disk)?;
        let offset = file.metadata().await.map_err(on_disk)?.len();
        let mut channel = connection.open().await?;
        channel.sink.send(&(self.opening)(offset)).await?;
        let total = self.check_offer(channel.frames.next().await?).map_err(Break::Final)?;
        channel.frames.allow_large();
        if offset > 0 {
            tracing::info!(offset, total, "resuming a transfer");
        }
        let mut progress = Progress { bytes: offset, total };
        while progress.bytes < total {
            self.tracker.report(progress);
            let chunk = tokio::time::timeout(STALL_TIMEOUT, channel.frames.next_bytes()).await;
            let chunk = chunk.map_err(io::Error::from)??;
            progress.bytes += chunk.len() as u64;
            file.write_all(&chunk).await.map_err(on_disk)?;
        }
        self.tracker.report(progress);
        file.flush().await.map_err(on_disk)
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

fn disk(error: io::Error) -> Error {
    Error::io("storing a transfer", error)
}
