//! Which of the connections with one peer to use: a live one, then a direct one, then the newest.
//! A peer that restarts or moves makes a new one long before its old one times out.

use std::time::Duration;

use tokio::sync::watch;

use super::{Connection, Transport};

/// The best connection with one peer, as it changes.
#[derive(Clone)]
pub struct Paths(watch::Receiver<Best>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// There is no connection, or only silent ones.
    #[default]
    None,
    Relayed,
    Direct,
}

/// The driver's side of [`Paths`].
#[derive(Default)]
pub(super) struct Peer {
    /// Oldest first.
    pub connections: Vec<Connection>,
    best: watch::Sender<Best>,
}

#[derive(Default)]
struct Best {
    connection: Option<Connection>,
    reach: Reach,
}

/// A silent connection is kept this long, since it may only be slow.
const MAX_SILENCE: Duration = Duration::from_secs(15);
/// A spare circuit is kept this long, for the hole punching that it may be carrying.
const SPARE_CIRCUIT: Duration = Duration::from_secs(10);

impl Paths {
    pub fn reach(&self) -> Reach {
        self.0.borrow().reach
    }

    pub fn current(&self) -> Option<Connection> {
        self.0.borrow().connection.clone()
    }

    /// The best connection, once there is one that is not `old`. Merely losing one is no news.
    pub async fn other_than(&self, old: Option<&Connection>) -> Connection {
        self.until(|best| {
            best.connection.clone().filter(|new| old.is_none_or(|old| old.id != new.id))
        })
        .await
    }

    pub async fn until_reach(&self, is_wanted: impl Fn(Reach) -> bool) {
        self.until(|best| is_wanted(best.reach).then_some(())).await;
    }

    async fn until<T>(&self, find: impl Fn(&Best) -> Option<T>) -> T {
        let mut best = self.0.clone();
        loop {
            if let Some(found) = find(&best.borrow_and_update()) {
                return found;
            }
            if best.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

impl Peer {
    pub fn paths(&self) -> Paths {
        Paths(self.best.subscribe())
    }

    pub fn is_forgotten(&self) -> bool {
        self.connections.is_empty() && self.best.is_closed()
    }

    pub fn publish(&self) {
        let newest_of_best = self.connections.iter().max_by_key(|connection| reach(connection));
        self.best.send_if_modified(|best| {
            let reach = newest_of_best.map_or(Reach::None, reach);
            // Among silent ones, changing over would only break what may still recover.
            let is_kept = |old: &Connection| match reach {
                Reach::None => self.connections.iter().any(|open| open.id == old.id),
                _ => newest_of_best.is_some_and(|new| new.id == old.id),
            };
            let is_same = best.connection.as_ref().map_or(newest_of_best.is_none(), is_kept);
            if !is_same {
                best.connection = newest_of_best.cloned();
            }
            std::mem::replace(&mut best.reach, reach) != reach || !is_same
        });
    }

    /// Those to close. Only the side that `decides` closes spare circuits, as the two may rank them differently.
    pub fn useless(&self, decides: bool) -> impl Iterator<Item = &Connection> {
        let best = self.best.borrow();
        let in_use = best.connection.as_ref().filter(|_| best.reach > Reach::None).map(|c| c.id);
        self.connections.iter().filter(move |connection| {
            let is_spare = connection.transport == Transport::Relay
                && in_use.is_some_and(|id| id != connection.id)
                && connection.opened.elapsed() > SPARE_CIRCUIT;
            (decides && is_spare) || connection.pulse.silence() > MAX_SILENCE
        })
    }
}

fn reach(connection: &Connection) -> Reach {
    match connection.transport {
        _ if !connection.is_live() => Reach::None,
        Transport::Relay => Reach::Relayed,
        _ => Reach::Direct,
    }
}
