//! Staying in touch with one relay: being let in, holding a reservation, and vouching.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::select_ok};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::Counter;
use crate::{
    broker::relays::{Left, Vouched, Withdrawn},
    model::{
        WorkspaceKey,
        invitation::HostPort,
        ops::{Health, RelayView},
        relay::{News, Refusal, Ticket, Token, Visit, Vouch},
    },
    net::{Channel, Connection, Frames, Network, Paths, Reach, Sink},
    node::{
        Node,
        backoff::Backoff,
        link::{EAGER_RETRY, forget_false_starts, observe},
    },
};

pub struct Relay {
    pub key: WorkspaceKey,
    terms: watch::Sender<Terms>,
    standing: watch::Sender<Standing>,
    health: Mutex<Health>,
    stopped: CancellationToken,
    /// libp2p drops what it is asked beyond ten circuits at once.
    circuits: Semaphore,
    /// Leaves the relay's limit on streams room for the standing one.
    counters: Arc<Semaphore>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Terms {
    /// Workspaces that share a relay may each know it by another name.
    pub addresses: BTreeSet<HostPort>,
    /// For this workspace's own relay.
    /// A former one is attended with an empty vouch, until it has that.
    pub holds: Option<(Token, Vouch)>,
    pub is_former: bool,
    /// The workspaces for which nothing may lie there.
    pub withheld: BTreeSet<WorkspaceKey>,
}

#[derive(Default)]
struct Standing {
    /// The connection that has the reservation.
    connection: Option<Connection>,
    /// The vouch that the relay has confirmed on it.
    vouch: Option<Vouch>,
    /// Those of `withheld` whose parcels have been taken back.
    withdrawn: BTreeSet<WorkspaceKey>,
    /// Whether the relay has said that this node has no place there.
    is_shut_out: bool,
    failures: u64,
}

/// For being let in and getting a reservation.
const ENTRY_TIMEOUT: Duration = Duration::from_secs(10);
/// A workspace that is being unpaired keeps its circuit this long, to hear so.
const PARTING: Duration = Duration::from_secs(2);
/// A node that is shut out takes one of the relay's few places for strangers at each try.
const SHUT_OUT_RETRY: Duration = Duration::from_mins(5);
/// A parcel that was under way when its link stopped has arrived by then.
const LAST_PARCEL: Duration = Duration::from_millis(100);

impl Relay {
    pub(super) fn start(
        node: &Arc<Node>,
        network: Network,
        key: WorkspaceKey,
        terms: Terms,
        paths: Paths,
    ) -> Arc<Self> {
        let relay = Arc::new(Self {
            key,
            terms: watch::Sender::new(terms),
            standing: watch::Sender::default(),
            health: Mutex::default(),
            stopped: CancellationToken::new(),
            circuits: Semaphore::new(8),
            counters: Arc::new(Semaphore::new(16)),
        });
        let (node, own) = (Arc::clone(node), Arc::clone(&relay));
        tokio::spawn(async move {
            let running = async {
                tokio::join!(
                    own.keep_dialling(&network, &paths),
                    own.keep_attending(&node, &network, &paths)
                )
            };
            own.stopped.run_until_cancelled(running).await;
            tokio::time::sleep(PARTING).await;
            // A reservation would keep it open for ever.
            if !node.peers.relays.attended.lock().contains_key(&key) {
                network.disconnect(key);
            }
        });
        relay
    }

    pub fn connection(&self) -> Option<Connection> {
        self.standing.borrow().connection.clone().filter(Connection::is_live)
    }

    pub fn address(&self) -> String {
        self.terms.borrow().addresses.first().map(HostPort::to_string).unwrap_or_default()
    }

    /// None while the relay is away.
    pub async fn open_circuit(
        &self,
        network: &Network,
        to: WorkspaceKey,
    ) -> Option<io::Result<Connection>> {
        let _turn = self.circuits.acquire().await;
        Some(network.dial_through(&self.connection()?, to).await)
    }

    /// The mailbox shared with one workspace, or none while the relay is away.
    pub async fn counter(&self, with: WorkspaceKey) -> io::Result<Option<Counter>> {
        let turn = Arc::clone(&self.counters).acquire_owned().await.map_err(io::Error::other)?;
        let Some(connection) = self.connection() else { return Ok(None) };
        Counter::open(&connection, with, turn).await.map(Some)
    }

    /// Waits until the relay has `ticket`, or with none until it has let this node in.
    pub async fn await_ready(&self, ticket: Option<Ticket>) -> Result<(), String> {
        // A try that was under way may have been made with older terms, or over an older network.
        let given_up = self.standing.borrow().failures + 2;
        let is_ready = |standing: &Standing| {
            standing.connection.as_ref().is_some_and(Connection::is_live)
                && ticket.is_none_or(|ticket| {
                    standing.vouch.iter().any(|vouch| vouch.tickets.contains(&ticket))
                })
        };
        let mut standing = self.standing.subscribe();
        let decided = standing.wait_for(|standing| {
            is_ready(standing) || standing.is_shut_out || standing.failures >= given_up
        });
        timeout(ENTRY_TIMEOUT, decided).await.ok();
        if is_ready(&self.standing.borrow()) {
            return Ok(());
        }
        Err(self.view().health.last_failure.unwrap_or_else(|| "it does not answer".to_owned()))
    }

    pub async fn withdraw_all(&self, with: WorkspaceKey) -> io::Result<()> {
        let Some(mut counter) = self.counter(with).await? else { return Ok(()) };
        let left = counter.survey().await?.outbound;
        counter.withdraw(left.into_iter().collect()).await
    }

    /// Waits until the relay has all that this node takes back, or is found to be away.
    pub(super) async fn await_settled(&self) {
        let terms = self.terms.borrow().clone();
        let is_settled = |standing: &Standing| match standing.connection {
            None => standing.failures > 0,
            Some(_) => {
                standing.withdrawn.is_superset(&terms.withheld)
                    && standing.vouch.as_ref() == terms.holds.as_ref().map(|(_, vouch)| vouch)
            }
        };
        self.stopped.run_until_cancelled(self.standing.subscribe().wait_for(is_settled)).await;
    }

    /// Something has changed that may let this node in.
    pub fn try_again(&self) {
        self.standing.send_if_modified(|standing| std::mem::take(&mut standing.is_shut_out));
    }

    pub async fn await_first_try(&self) {
        let is_tried = |standing: &Standing| standing.connection.is_some() || standing.failures > 0;
        self.standing.subscribe().wait_for(is_tried).await.ok();
    }

    pub(super) fn view(&self) -> RelayView {
        let mut health = self.health.lock().clone();
        self.standing
            .borrow()
            .connection
            .iter()
            .for_each(|connection| observe(&mut health, connection));
        RelayView {
            address: self.address(),
            own: self.terms.borrow().is_own(),
            connected: self.connection().is_some(),
            health,
        }
    }

    pub(super) fn set_terms(&self, terms: Terms) {
        if self.terms.send_if_modified(|old| std::mem::replace(old, terms.clone()) != terms) {
            self.try_again();
        }
    }

    pub(super) fn stop(&self) {
        self.stopped.cancel();
    }

    async fn keep_dialling(&self, network: &Network, paths: &Paths) {
        let mut backoff = Backoff::new();
        loop {
            paths.until_reach(|reach| reach == Reach::None).await;
            self.await_welcome().await;
            let addresses = self.terms.borrow().addresses.clone();
            let dials =
                addresses.iter().map(|address| network.dial_host(Some(self.key), address).boxed());
            if let Err(error) = select_ok(dials).await {
                self.note_failure(&error);
            }
            backoff.wait_at_most(EAGER_RETRY).await;
        }
    }

    async fn await_welcome(&self) {
        let mut standing = self.standing.subscribe();
        timeout(SHUT_OUT_RETRY, standing.wait_for(|standing| !standing.is_shut_out)).await.ok();
        self.try_again();
    }

    async fn keep_attending(&self, node: &Node, network: &Network, paths: &Paths) {
        let mut backoff = Backoff::new();
        loop {
            let connection = paths.other_than(None).await;
            let mut terms = self.terms.subscribe();
            let token = terms.borrow().token();
            let ended = tokio::select! {
                Err(error) = self.attend(node, network, &connection, token) => Some(error),
                _ = paths.other_than(Some(&connection)) => None,
                _ = terms.wait_for(|terms| terms.token() != token) => None,
            };
            if self.standing.borrow().connection.is_some() {
                observe(&mut self.health.lock(), &connection);
                self.health.lock().round_trip_ms = None;
                backoff = Backoff::new();
            }
            self.standing
                .send_modify(|standing| (standing.connection, standing.vouch) = (None, None));
            let Some(error) = ended else { continue };
            self.note_failure(&error);
            // A holder's vouch for a new guest may be a moment behind the guest.
            if Refusal::shuts_out(&error) && (token.is_some() || backoff.is_at_longest()) {
                self.give_up(node, network);
                self.await_welcome().await;
                continue;
            }
            tokio::select! { () = backoff.wait() => {}
                _ = paths.other_than(Some(&connection)) => {}
                _ = terms.changed() => {}
            }
        }
    }

    fn give_up(&self, node: &Node, network: &Network) {
        self.standing.send_modify(|standing| standing.is_shut_out = true);
        network.disconnect(self.key);
        let terms = self.terms.borrow();
        terms.withheld.iter().for_each(|key| self.note_withdrawn(node, *key));
        if terms.is_former {
            drop(node.access.submit(Left(self.key)));
        }
    }

    async fn attend(
        &self,
        node: &Node,
        network: &Network,
        connection: &Connection,
        token: Option<Token>,
    ) -> io::Result<!> {
        let enter = async {
            let mut channel = connection.open().await?;
            channel.sink.send(&Visit::Attend { token }).await?;
            channel.frames.next::<Result<(), Refusal>>().await??;
            io::Result::Ok(channel)
        };
        let Channel { mut frames, mut sink, .. } = timeout(ENTRY_TIMEOUT, enter).await??;
        let sent = Mutex::default();
        let reserve = async {
            timeout(ENTRY_TIMEOUT, network.reserve(connection)).await??;
            tracing::info!(relay = %connection, "attending");
            forget_false_starts(&mut self.health.lock());
            self.standing.send_modify(|standing| standing.connection = Some(connection.clone()));
            node.peers.relays.changed.send_replace(());
            self.keep_withdrawing(node).await
        };
        tokio::select! {
            biased;
            ended = self.vouch(&mut sink, &sent) => ended,
            ended = self.hear(node, &mut frames, &sent) => ended,
            ended = reserve => ended,
        }
    }

    async fn keep_withdrawing(&self, node: &Node) -> io::Result<!> {
        let mut terms = self.terms.subscribe();
        loop {
            let withheld = terms.borrow_and_update().withheld.clone();
            self.standing
                .send_modify(|standing| standing.withdrawn.retain(|key| withheld.contains(key)));
            let due = &withheld - &self.standing.borrow().withdrawn;
            if !due.is_empty() {
                tokio::time::sleep(LAST_PARCEL).await;
            }
            for key in due {
                match self.withdraw_all(key).await {
                    // Where the two are no longer vouched for, the relay has deleted it all.
                    Err(error) if !Refusal::shuts_out(&error) => return Err(error),
                    _ if self.connection().is_none() => {
                        return Err(io::Error::other("it went silent"));
                    }
                    _ => self.note_withdrawn(node, key),
                }
            }
            terms.changed().await.map_err(io::Error::other)?;
        }
    }

    fn note_withdrawn(&self, node: &Node, key: WorkspaceKey) {
        self.standing.send_modify(|standing| standing.withdrawn.extend([key]));
        drop(node.access.submit(Withdrawn { workspace: key, relay: self.key }));
    }

    /// `sent` has each vouch that the relay has yet to confirm.
    async fn vouch(&self, sink: &mut Sink, sent: &Mutex<VecDeque<Vouch>>) -> io::Result<!> {
        let (mut terms, mut standing) = (self.terms.subscribe(), BTreeSet::new());
        loop {
            let held = terms.borrow_and_update().holds.clone();
            let Some((_, mut vouch)) = held else { return std::future::pending().await };
            let has_parted = !standing.is_subset(&vouch.guests);
            let before = std::mem::replace(&mut standing, vouch.guests.clone());
            vouch.guests.extend(before);
            sent.lock().push_back(vouch.clone());
            sink.send(&vouch).await?;
            tokio::select! {
                _ = terms.changed() => {}
                () = tokio::time::sleep(PARTING), if has_parted => {}
            }
        }
    }

    async fn hear(
        &self,
        node: &Node,
        frames: &mut Frames,
        sent: &Mutex<VecDeque<Vouch>>,
    ) -> io::Result<!> {
        loop {
            match frames.next().await? {
                News::ParcelFrom(workspace) => node.peers.wake(&workspace),
                News::Vouched => {
                    let confirmed = sent.lock().pop_front();
                    if !self.terms.borrow().is_former {
                        node.access.submit(Vouched(self.key)).await?;
                    } else if confirmed == Some(Vouch::default()) {
                        node.access.submit(Left(self.key)).await?;
                    }
                    self.standing.send_modify(|standing| standing.vouch = confirmed);
                }
            }
        }
    }

    fn note_failure(&self, error: &io::Error) {
        tracing::debug!(relay = self.address(), %error, "attending failed");
        self.health.lock().last_failure = Some(error.to_string());
        self.standing.send_modify(|standing| standing.failures += 1);
    }
}

impl Terms {
    fn is_own(&self) -> bool {
        self.holds.is_some() && !self.is_former
    }

    fn token(&self) -> Option<Token> {
        self.holds.as_ref().map(|(token, _)| *token)
    }
}
