//! The relays that this node attends: its own, and those of the workspaces that it is paired with.

mod attend;
mod counter;

use std::{collections::BTreeMap, sync::Arc};

pub use attend::{Relay, Terms};
pub use counter::Counter;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Node, link::Link};
use crate::{
    broker::roster::Contacts,
    model::{Error, Result, WorkspaceKey, invitation::HostPort, ops::RelayView},
    net::{Connection, Network},
};

#[derive(Default)]
pub struct Relays {
    attended: Mutex<BTreeMap<WorkspaceKey, Arc<Relay>>>,
    own: Mutex<Option<Arc<Relay>>>,
    changed: watch::Sender<()>,
}

impl Relays {
    pub fn own(&self) -> Option<Arc<Relay>> {
        self.own.lock().clone()
    }

    /// The peer's first, since there it looks whether or not it has heard of this node's.
    pub fn shared_with(&self, link: &Link) -> Vec<Arc<Relay>> {
        let theirs = link.their_relay().and_then(|key| self.attended.lock().get(&key).cloned());
        let mut shared: Vec<_> = theirs.into_iter().chain(self.own()).collect();
        shared.dedup_by_key(|relay| relay.key);
        shared
    }

    /// The connection with the relay at `address`, if this node attends it. A second would replace it.
    pub fn at(&self, address: &HostPort) -> Option<Connection> {
        self.attended
            .lock()
            .values()
            .find(|relay| relay.address() == address.as_str())?
            .connection()
    }

    /// Signalled when a relay is added, or lets this node in.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn views(&self) -> Vec<RelayView> {
        self.attended.lock().values().map(|relay| relay.view()).collect()
    }

    /// For a node that is stopping.
    pub async fn settle(&self) {
        let attended: Vec<_> = self.attended.lock().values().cloned().collect();
        futures::future::join_all(attended.iter().map(|relay| relay.await_settled())).await;
    }

    pub fn close(&self) {
        std::mem::take(&mut *self.attended.lock()).values().for_each(|relay| relay.stop());
    }
}

/// Attends exactly the relays of `contacts`. Says whether this node's own has changed.
pub async fn reconcile(node: &Arc<Node>, network: &Network, contacts: &Contacts) -> Result<bool> {
    let relays = &node.peers.relays;
    // Attending closes older connections, which a peer must not be able to turn on another.
    let theirs = contacts.linked.values().filter_map(|found| found.relay.as_ref());
    let theirs = theirs.filter(|relay| !contacts.vouch.guests.contains(&relay.key));
    let mut wanted = BTreeMap::<_, Terms>::new();
    for relay in theirs {
        wanted.entry(relay.key).or_default().addresses.insert(relay.address.clone());
    }
    for (key, relay) in &contacts.withheld {
        let Some(relay) =
            relay.as_ref().filter(|relay| !contacts.vouch.guests.contains(&relay.key))
        else {
            continue;
        };
        let terms = wanted.entry(relay.key).or_default();
        terms.addresses.insert(relay.address.clone());
        terms.withheld.insert(*key);
    }
    let former = contacts.former_relays.iter().map(|relay| (relay, None));
    for (relay, vouch) in
        former.chain(contacts.relay.iter().map(|own| (own, Some(&contacts.vouch))))
    {
        let terms = Terms {
            addresses: [relay.point.address.clone()].into(),
            holds: Some((relay.token, vouch.cloned().unwrap_or_default())),
            is_former: vouch.is_none(),
            withheld: contacts.withheld.keys().copied().collect(),
        };
        wanted.insert(relay.point.key, terms);
    }
    let before = relays.own().map(|own| (own.key, own.address()));
    let mut has_changed = false;
    relays
        .attended
        .lock()
        .extract_if(.., |key, _| !wanted.contains_key(key))
        .for_each(|(_, gone)| gone.stop());
    for (key, terms) in wanted {
        let known = relays.attended.lock().get(&key).cloned();
        if let Some(relay) = known {
            relay.set_terms(terms);
            continue;
        }
        let paths = network.paths(key).await.map_err(|e| Error::io("attending a relay", e))?;
        let relay = Relay::start(node, network.clone(), key, terms, paths);
        relays.attended.lock().insert(key, relay);
        has_changed = true;
    }
    let own =
        contacts.relay.as_ref().and_then(|own| relays.attended.lock().get(&own.point.key).cloned());
    let is_new = own.as_ref().map(|own| (own.key, own.address())) != before;
    *relays.own.lock() = own;
    if has_changed || is_new {
        relays.changed.send_replace(());
    }
    Ok(is_new)
}
