//! One paired workspace's link: finding a path to it, the log in each direction over the best one,
//! and the mailbox for while there is none.

mod dial;
mod log;
pub mod mailbox;

use std::{sync::Arc, time::Duration};

pub(super) use dial::EAGER_RETRY;
pub use log::receive;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::{Access, Node, commit::now, transfer::Cargo};
use crate::{
    broker::{Caller, roster::Whereabouts},
    model::{WorkspaceKey, ops::Health},
    net::{Connection, Network, Paths},
};

pub struct Link {
    pub key: WorkspaceKey,
    pub paths: Paths,
    pub stopped: CancellationToken,
    /// Signalled when the peer opens its log.
    pub greeted: Notify,
    /// Files that are being sent to the peer, over all its connections.
    pub uploads: Semaphore,
    /// With the peer's rights.
    access: Access,
    whereabouts: watch::Sender<Whereabouts>,
    /// The connection on which this node's log flows.
    flowing: watch::Sender<Option<Connection>>,
    /// Signalled at anything that makes another try worthwhile while the link is down.
    urged: watch::Sender<()>,
    has_news: Notify,
    has_receipts: Notify,
    /// Signalled when the hello that this node sent is out of date.
    has_moved: Notify,
    health: Mutex<Health>,
    pub mailbox: mailbox::State,
    /// Ends the stream that now carries the peer's log.
    receiving: Mutex<CancellationToken>,
    /// How many of each kind of cargo are fetched at once.
    downloads: [Semaphore; 3],
}

/// Each holds a chunk for as long as the peer does not read. A node fetches seven files at once,
/// and those on a dead connection stay until it is closed.
const MAX_UPLOADS: usize = 32;

impl Link {
    pub fn start(
        node: &Arc<Node>,
        network: Network,
        key: WorkspaceKey,
        whereabouts: Whereabouts,
        paths: Paths,
    ) -> Arc<Self> {
        let link = Arc::new(Self {
            key,
            paths,
            stopped: CancellationToken::new(),
            greeted: Notify::new(),
            uploads: Semaphore::new(MAX_UPLOADS),
            access: node.access.as_caller(Caller::Remote(key)),
            whereabouts: watch::Sender::new(whereabouts),
            flowing: watch::Sender::default(),
            urged: watch::Sender::default(),
            has_news: Notify::new(),
            has_receipts: Notify::new(),
            has_moved: Notify::new(),
            health: Mutex::default(),
            mailbox: mailbox::State::default(),
            receiving: Mutex::default(),
            downloads: [2, 1, 4].map(Semaphore::new),
        });
        let (node, own) = (Arc::clone(node), Arc::clone(&link));
        // Apart from the rest, so that a busy log polls nothing else.
        let sending = log::keep_sending(Arc::clone(&node), Arc::clone(&link));
        tokio::spawn(link.stopped.clone().run_until_cancelled_owned(sending));
        tokio::spawn(link.stopped.clone().run_until_cancelled_owned(async move {
            tokio::join!(
                dial::directly(&node, &network, &own),
                dial::through_relays(&node, &network, &own),
                mailbox::keep_in_step(&node, &own),
            )
        }));
        link
    }

    /// There is something to send, or a reason to try again.
    pub fn wake(&self) {
        self.has_news.notify_one();
        if self.connection().is_none() {
            self.mailbox.note_change();
            self.urged.send_replace(());
        }
    }

    /// There are receipts to send.
    pub fn wake_soon(&self) {
        if self.connection().is_some() { self.has_receipts.notify_one() } else { self.wake() }
    }

    pub fn greet_again(&self) {
        self.has_moved.notify_one();
    }

    pub fn stop(&self) {
        self.stopped.cancel();
    }

    pub fn locate(&self, found: Whereabouts) {
        self.whereabouts.send_if_modified(|known| std::mem::replace(known, found.clone()) != found);
    }

    /// How this node's log reaches the peer, while it does and the peer is heard.
    pub fn connection(&self) -> Option<Connection> {
        self.flowing.borrow().clone().filter(Connection::is_live)
    }

    pub fn health(&self, node: &Node) -> Health {
        let mut health = self.health.lock().clone();
        if let Some(connection) = &*self.flowing.borrow() {
            observe(&mut health, connection);
        }
        let has_mailbox =
            self.connection().is_none() && !node.peers.relays.shared_with(self).is_empty();
        Health { mailbox: has_mailbox.then(|| self.mailbox.deposit()), ..health }
    }

    pub fn downloads(&self, cargo: Cargo) -> &Semaphore {
        &self.downloads[cargo as usize]
    }

    /// The key of the relay at which the peer vouches for this node.
    pub fn their_relay(&self) -> Option<WorkspaceKey> {
        self.whereabouts.borrow().relay.as_ref().map(|relay| relay.key)
    }

    fn note_failure(&self, doing: impl std::fmt::Display, cause: &std::io::Error) {
        tracing::debug!(key = %self.key, %cause, "{doing} failed");
        self.health.lock().last_failure = Some(format!("{doing}: {cause}"));
    }
}

/// Adds to `health` what a connection that is in use says of itself.
pub fn observe(health: &mut Health, connection: &Connection) {
    let (silence, is_live) = (connection.silence(), connection.is_live());
    health.last_contact = now().checked_sub(Duration::from_secs(silence.as_secs())).ok();
    let round_trip = connection.round_trip().filter(|_| is_live);
    health.round_trip_ms = round_trip.map(|time| (time.as_secs_f64() * 1e4).round() / 10.0);
    if !is_live {
        health.last_failure = Some(format!("{connection} went silent"));
    }
}

/// The tries before a first success are how every start goes, and no failure to report.
pub fn forget_false_starts(health: &mut Health) {
    if health.last_contact.is_none() {
        health.last_failure = None;
    }
}
