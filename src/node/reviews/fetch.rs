//! Bringing a review's packs to the reviewer's node and through quarantine.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::io::AsyncWriteExt;

use super::{serve, transfers::Tracker};
use crate::{
    broker::reviews::{
        code::{Admitted, Arrival, FetchOrder, Wanted},
        context::ContextAdmitted,
    },
    git,
    model::{
        Code, CodeId, Error, Place, Result, ReviewId, WorkspaceKey, code::Content,
        review::Progress, wire::Opening,
    },
    net::Connection,
    node::{Node, blocking, link::Backoff},
};

/// A transfer that brings nothing for this long is started again, from where it stopped.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Fetches until the code is admitted or refused, or the review no longer wants it.
pub async fn fetch(node: Arc<Node>, review: ReviewId, content: Content) -> Result<()> {
    let Some(tracker) = node.transfers.fetching(review, content) else { return Ok(()) };
    let (mut backoff, mut needs_rest) = (Backoff::new(), false);
    while let Some(mut order) = node.access.ask(Wanted(review, content))? {
        if needs_rest {
            (order.part.whole, order.builds_on, order.beside) = (true, false, None);
        }
        let fetch = Fetch { node: &node, review, order: Arc::new(order), tracker: &tracker };
        let unwanted =
            node.until(|| Ok(node.access.ask(Wanted(review, content))?.is_none().then_some(())));
        let pack = tokio::select! {
            pack = fetch.pack() => pack,
            _ = unwanted => continue,
        };
        if let Err(error) = fetch.admit(pack).await {
            tracing::warn!(%review, %error, "admitting code failed, and will be tried again");
            needs_rest |= fetch.order.builds_on && error.code == Code::InvalidPack;
            backoff.wait().await;
        }
    }
    node.folders.discard_downloads(review, content);
    Ok(())
}

struct Fetch<'a> {
    node: &'a Node,
    review: ReviewId,
    order: Arc<FetchOrder>,
    tracker: &'a Tracker<'a>,
}

struct Pack {
    path: PathBuf,
    /// Whether it began with bytes that an earlier run left, which a power cut may have spoilt.
    is_resumed: bool,
}

/// Why a download stopped.
enum Break {
    /// Worth resuming.
    Link(io::Error),
    Final(Error),
}

impl Fetch<'_> {
    async fn pack(&self) -> Result<Pack> {
        let Self { node, review, order, .. } = self;
        let Place::There(workspace) = order.from else {
            let path = serve::pack(node, &node.access, *review, order.part).await?;
            return Ok(Pack { path, is_resumed: false });
        };
        let path = node.folders.download(*review, order.part);
        let is_resumed = path.exists();
        self.download(workspace, &path).await.map(|()| Pack { path, is_resumed })
    }

    /// Commits the outcome, unless the error is one that fetching again may cure.
    async fn admit(&self, pack: Result<Pack>) -> Result<()> {
        let (folders, order) = (self.node.folders.clone(), Arc::clone(&self.order));
        let (code, whole) = (CodeId(rand::random()), order.part.whole);
        let suspect =
            pack.as_ref().ok().filter(|pack| pack.is_resumed).map(|pack| pack.path.clone());
        let admitted = blocking(move || {
            let (pack, beside) = (pack?.path, order.beside.map(|code| folders.code(code)));
            match (order.part.content, beside) {
                (Content::Context, Some(own)) => {
                    git::admit_context(&pack, &order.manifest, &own, order.max_bytes)
                }
                (_, earlier) => git::admit(
                    &pack,
                    &order.manifest,
                    earlier.as_deref(),
                    &folders.code(code),
                    order.max_bytes,
                ),
            }
        });
        let bytes = admitted.await.map(|(_, bytes)| bytes);
        if let Err(error) = &bytes {
            tracing::warn!(review = %self.review, %error, "code was not admitted");
            // The earlier round's folder may have been damaged or removed behind the node's back.
            let may_lack_rest = self.order.builds_on && error.code == Code::InvalidPack;
            if may_lack_rest || suspect.is_some_and(|path| std::fs::remove_file(path).is_ok()) {
                return Err(error.clone());
            }
        }
        let access = &self.node.access;
        match self.order.part.content {
            Content::Context => access.submit(ContextAdmitted(self.review, bytes)).await,
            Content::Change => {
                let arrival = bytes.map(|bytes| Arrival { code, bytes, whole });
                let admitted = access.submit(Admitted(self.review, arrival)).await;
                admitted.inspect_err(|_| self.node.folders.discard(code))
            }
        }
    }

    async fn download(&self, workspace: WorkspaceKey, path: &Path) -> Result<()> {
        let link = self.node.until(|| Ok(self.node.peers.link(&workspace))).await?;
        let _turn = link.downloads(self.order.part.content).acquire().await;
        let (mut newest, mut backoff) = (link.newest.clone(), Backoff::new());
        let mut file =
            tokio::fs::File::options().create(true).append(true).open(path).await.map_err(disk)?;
        loop {
            let connection = newest.borrow_and_update().clone();
            let attempt = async {
                let Some(connection) = connection else { return std::future::pending().await };
                match self.resume(&connection, &mut file).await {
                    Err(Break::Link(error)) => {
                        tracing::debug!(review = %self.review, %error, "a transfer broke off");
                        backoff.wait().await;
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

    async fn resume(
        &self,
        connection: &Connection,
        file: &mut tokio::fs::File,
    ) -> Result<(), Break> {
        let on_disk = |error| Break::Final(disk(error));
        file.flush().await.map_err(on_disk)?;
        let offset = file.metadata().await.map_err(on_disk)?.len();
        let mut channel = connection.open().await?;
        channel
            .sink
            .send(&Opening::Fetch { review: self.review, part: self.order.part, offset })
            .await?;
        let total = self.check_offer(channel.frames.next().await?).map_err(Break::Final)?;
        channel.frames.allow_large();
        if offset > 0 {
            tracing::info!(review = %self.review, offset, total, "resuming a transfer");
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
                "the requester's node no longer offers it",
                "ask again",
            )),
            Some(total) if total > self.order.max_bytes => Err(Error::new(
                Code::TooLarge,
                format!(
                    "its {total} bytes are more than the reviewer has room for (`workspace_bytes`)"
                ),
                "ask for a smaller change",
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
    Error::io("storing a pack", error)
}
