//! Finding a path to a peer: at its own addresses, and through the relays that both attend.

use std::{
    io,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::select_ok};

use super::Link;
use crate::{
    broker::{link::Backlog, roster::Whereabouts},
    net::{Connection, Network, Reach},
    node::{
        Node,
        backoff::{AfterDrop, Backoff, LAST_RETRY},
    },
};

/// With a handshake's own repeats, traffic resumes within five seconds of a network's return.
pub(in crate::node) const EAGER_RETRY: Duration = Duration::from_secs(1);
/// After this, a peer for which nothing waits is taken to be switched off.
const EAGER_FOR: Duration = Duration::from_mins(10);
/// While a circuit serves, a direct path is only a gain.
const UPGRADE_RETRY: Duration = Duration::from_secs(60);
/// libp2p punches only when a circuit opens, and a NAT or a firewall may have changed since.
const PUNCH_AGAIN: Duration = Duration::from_mins(5);
/// Spares the relay where the peer's own address answers at once.
const DIRECT_HEAD_START: Duration = Duration::from_millis(50);

pub async fn directly(node: &Node, network: &Network, link: &Link) {
    let (mut whereabouts, mut urged) = (link.whereabouts.subscribe(), link.urged.subscribe());
    // A peer that is paused completes the handshake before it refuses.
    let mut after_drop = AfterDrop::new();
    loop {
        link.paths.until_reach(|reach| reach != Reach::Direct).await;
        let (reach, since, mut backoff) = (link.paths.reach(), Instant::now(), Backoff::new());
        let tries = async {
            if reach == Reach::None {
                after_drop.wait().await;
            }
            loop {
                urged.mark_unchanged();
                let known = whereabouts.borrow_and_update().clone();
                let has_relay = node
                    .peers
                    .relays
                    .shared_with(link)
                    .iter()
                    .any(|relay| relay.connection().is_some());
                let attempt = async {
                    if let Err(error) = dial(network, link, &known).await
                        && !has_relay
                    {
                        link.note_failure("dialling it", &error);
                    }
                    let has_backlog = || link.access.ask(Backlog).is_ok_and(|count| count > 0);
                    let longest = match reach {
                        Reach::Relayed => UPGRADE_RETRY,
                        // A peer that returns calls through the relay.
                        _ if !has_relay && (since.elapsed() < EAGER_FOR || has_backlog()) => {
                            EAGER_RETRY
                        }
                        _ => LAST_RETRY,
                    };
                    tokio::select! {
                        () = backoff.wait_at_most(longest) => {}
                        _ = urged.changed(), if reach == Reach::None => {}
                    }
                };
                tokio::select! {
                    () = attempt => {}
                    _ = whereabouts.changed() => {}
                }
            }
        };
        tokio::select! {
            biased;
            () = link.paths.until_reach(|now| now != reach) => {}
            () = tries => {}
        }
        if reach == Reach::None {
            after_drop.note_taken();
        }
    }
}

pub async fn through_relays(node: &Node, network: &Network, link: &Link) {
    let mut relays = node.peers.relays.changes();
    let mut after_drop = AfterDrop::new();
    loop {
        link.paths.until_reach(|reach| reach != Reach::Direct).await;
        let (reach, mut backoff) = (link.paths.reach(), Backoff::new());
        let tries = async {
            if reach == Reach::None {
                after_drop.wait().await;
            }
            loop {
                let pause = if reach == Reach::Relayed {
                    PUNCH_AGAIN.mul_f64(rand::random_range(1.0..2.0))
                } else {
                    DIRECT_HEAD_START
                };
                tokio::time::sleep(pause).await;
                relays.mark_unchanged();
                let shared = node.peers.relays.shared_with(link);
                for relay in &shared {
                    match relay.open_circuit(network, link.key).await {
                        Some(Ok(_)) => break,
                        Some(Err(error)) => link.note_failure(
                            format_args!("through the relay {}", relay.address()),
                            &error,
                        ),
                        None => {}
                    }
                }
                tokio::select! {
                    () = backoff.wait(), if !shared.is_empty() => {}
                    _ = relays.changed() => backoff = Backoff::new(),
                }
            }
        };
        tokio::select! {
            biased;
            () = link.paths.until_reach(|now| now != reach) => {}
            () = tries => {}
        }
        if reach == Reach::None {
            after_drop.note_taken();
        }
    }
}

async fn dial(network: &Network, link: &Link, known: &Whereabouts) -> io::Result<Connection> {
    let key = Some(link.key);
    let by_name = known.host.iter().map(|host| network.dial_host(key, host).boxed());
    select_ok(by_name.chain([network.dial(key, &known.addresses).boxed()]))
        .await
        .map(|(first, _)| first)
}
