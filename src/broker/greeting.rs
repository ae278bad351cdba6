//! What a peer says of itself when it opens its log, and which of that this node believes.

use std::net::SocketAddr;

use super::{
    Cx, Effect, Peer, Rule,
    link::{check_running, not_paired},
    standing,
};
use crate::{
    model::{
        Result,
        limits::MAX_PEER_ADDRESSES,
        relay::RelayPoint,
        wire::{Hello, Welcome},
    },
    store::{
        records::Standing,
        tables::{LINKS, WORKSPACES},
    },
};

/// A peer opens its log to this node.
pub struct Greet {
    pub hello: Hello,
    /// Where its connection comes from.
    pub seen_at: Option<SocketAddr>,
}

impl Rule for Greet {
    type By = Peer;
    type Reply = Welcome;

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<Welcome> {
        let mut workspace = cx.get(WORKSPACES, &key)?.ok_or_else(not_paired)?;
        check_running(cx, key)?;
        let addresses = reachable(&self.hello.addresses, self.seen_at, &workspace.addresses);
        match (workspace.standing, &mut workspace.names) {
            (Standing::Unpaired { .. }, _) => return Ok(Welcome::Unpaired),
            (Standing::Paired, Some((name, _))) => *name = self.hello.name,
            _ => standing::complete(cx, &mut workspace, self.hello.name)?,
        }
        let is_usable = |relay: &RelayPoint| {
            is_here(self.seen_at)
                || !relay.address.is_loopback()
                || workspace.relay.as_ref().is_some_and(|known| known.address.is_loopback())
        };
        workspace.relay = self.hello.relay.filter(is_usable);
        (workspace.addresses, workspace.sealing_key) = (addresses, self.hello.sealing_key);
        workspace.last_contact = Some(cx.now);
        cx.put(WORKSPACES, &key, &workspace)?;
        cx.effect(Effect::Roster);
        Ok(Welcome::Received(cx.expect(LINKS, &key)?.received))
    }
}

/// Where to dial a peer next time: where it was seen, where it says it is, and where it was.
fn reachable(
    told: &[SocketAddr],
    seen_at: Option<SocketAddr>,
    known: &[SocketAddr],
) -> Vec<SocketAddr> {
    let told = told.iter().filter(|address| {
        let ip = address.ip();
        !ip.is_unspecified()
            && !ip.is_multicast()
            && (is_here(seen_at) || !ip.to_canonical().is_loopback())
    });
    let mut addresses = Vec::new();
    for address in seen_at.iter().chain(told.take(MAX_PEER_ADDRESSES - 2)).chain(known) {
        if !addresses.contains(address) && addresses.len() < MAX_PEER_ADDRESSES {
            addresses.push(*address);
        }
    }
    addresses
}

/// A peer elsewhere must not make this node dial its own loopback.
fn is_here(seen_at: Option<SocketAddr>) -> bool {
    seen_at.is_some_and(|address| address.ip().is_loopback())
}
