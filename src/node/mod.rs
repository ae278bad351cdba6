//! The running process: sockets, the commit loop, links, and carrying out the broker's effects.
//!
//! All of it runs on one thread, which is fastest for libp2p. The writer has a thread of its own,
//! and git work goes to the blocking pool.

mod access;
mod alerts;
mod attachments;
mod backoff;
mod backup;
mod bindings;
mod commit;
mod config;
mod dispatch;
mod folders;
mod home;
mod introductions;
mod link;
mod pairing;
mod peers;
mod presence;
mod program;
mod relays;
mod reviews;
mod runs;
mod session;
mod startup;
mod transfer;
mod waking;

use std::{collections::BTreeSet, sync::Arc};

use access::Access;
pub use backup::Unpacked;
pub use bindings::{RECEIVED, keep_apart};
pub use config::{ENVIRONMENT, resolve_address};
pub use home::{Door, Home, check_owner};
pub use presence::await_exit;
pub use startup::{prepare_process, run};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    broker::Effect,
    model::{Error, Result},
};

struct Node {
    home: Home,
    /// With the rights of the node itself.
    access: Access,
    alerts: alerts::Alerts,
    program: Option<program::Program>,
    /// One prune's marks must not be deleted while another's are still linked.
    pruning: tokio::sync::Mutex<()>,
    peers: peers::Peers,
    presence: presence::Presence,
    waiters: waking::Waiters,
    folders: folders::Folders,
    transfers: transfer::Transfers,
    /// Signalled when a review, a run, a pairing or a link changes, for whatever waits on one.
    changes: watch::Sender<()>,
    /// Those that accept clients and serve them.
    sessions: tokio_util::task::TaskTracker,
    stopping: CancellationToken,
}

impl Node {
    fn carry_out(self: &Arc<Self>, effects: BTreeSet<Effect>) {
        for effect in effects {
            match effect {
                Effect::Mail(_) => {}
                Effect::Alert(cause) => alerts::raise(self, cause),
                Effect::Outbox(workspace) => self.peers.wake(&workspace),
                Effect::Receipts(workspace) => {
                    self.peers.link(&workspace).iter().for_each(|link| link.wake_soon())
                }
                Effect::Roster => {
                    self.spawn(
                        "updating the links",
                        |node| async move { peers::reconcile(&node).await },
                    )
                }
                Effect::Changed => self.changes.send_replace(()),
                Effect::Fetch(review, content) => {
                    self.spawn("fetching code", |node| reviews::fetch(node, review, content));
                }
                Effect::CaptureContext(review) => {
                    self.spawn("copying context", |node| reviews::capture_context(node, review));
                }
                Effect::FetchFiles(message) => {
                    self.spawn("fetching attachments", |node| attachments::fetch(node, message))
                }
                Effect::Introduce(asker) => self
                    .spawn("pairing for an agent", |node| introductions::run_errand(node, asker)),
                Effect::DiscardFiles(files) => {
                    // A fetch of these files may be waiting to hear that they are no longer wanted.
                    self.changes.send_replace(());
                    self.folders.discard_files(files);
                }
                Effect::DiscardCode(code) => self.folders.discard(code),
                Effect::DiscardExport(code) => self.folders.discard_export(code),
            }
        }
    }

    /// Runs background work whose failure only the log can be told of.
    fn spawn<F>(self: &Arc<Self>, doing: &'static str, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let work = work(Arc::clone(self));
        tokio::spawn(async move {
            work.await.inspect_err(|error| tracing::warn!(%error, "{doing} failed"))
        });
    }

    /// Waits until `check` gives something, looking again at each change.
    async fn until<T>(&self, check: impl Fn() -> Result<Option<T>>) -> Result<T> {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(found) = check()? {
                return Ok(found);
            }
            changes.changed().await.ok();
        }
    }
}

/// Runs git or file work off the node's thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|e| Error::io("background work", e))?
}
