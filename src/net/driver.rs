//! The task that owns the swarm.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use libp2p::{
    Multiaddr, Swarm,
    core::transport::ListenerId,
    identify, relay,
    swarm::{
        ConnectionId, DialError, FromSwarm, NetworkBehaviour, NewExternalAddrCandidate, SwarmEvent,
        dial_opts::DialOpts,
    },
};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::Instant,
};

use super::{
    Channel, Connection, Gate, Paths, Role, Transport, address,
    paths::Peer,
    swarm::{self, Behaviour, BehaviourEvent},
};
use crate::model::{Identity, WorkspaceKey};

pub enum Command {
    Listen(SocketAddr, oneshot::Sender<io::Result<()>>),
    Dial(DialOpts, Dial),
    Watch(WorkspaceKey, oneshot::Sender<Paths>),
    /// Closes the older connections with the same peer, and answers once they are gone.
    Supersede(Connection, oneshot::Sender<()>),
    Reserve(Connection, oneshot::Sender<io::Result<()>>),
    Disconnect(WorkspaceKey),
    Close(oneshot::Sender<()>),
}

pub struct Dial {
    pub reply: oneshot::Sender<io::Result<Connection>>,
    /// Shared by the dials that race each other, so that only the first is kept.
    pub is_won: Arc<AtomicBool>,
    /// Held until the dial has ended, even if nobody waits for it any more.
    pub _turn: Option<OwnedSemaphorePermit>,
}

pub struct Driver {
    swarm: Swarm<Behaviour>,
    role: Role,
    own: WorkspaceKey,
    gate: Arc<Mutex<Gate>>,
    ports: Vec<SocketAddr>,
    circuits: Arc<AtomicUsize>,
    dials: BTreeMap<ConnectionId, Dial>,
    reservations: Vec<(ListenerId, oneshot::Sender<io::Result<()>>)>,
    superseding: Vec<(Connection, oneshot::Sender<()>)>,
    peers: BTreeMap<WorkspaceKey, Peer>,
    closing: Option<oneshot::Sender<()>>,
}

/// Pairing, and showing a relay its token, both take far less.
const STRANGER_LIFE: Duration = Duration::from_secs(20);
/// Bounds the work of looking at every connection, and how late a silent one is seen to revive.
const MIN_REVIEW: Duration = Duration::from_millis(200);

impl Driver {
    pub fn new(
        identity: &Identity,
        role: Role,
        gate: Arc<Mutex<Gate>>,
        circuits: Arc<AtomicUsize>,
    ) -> io::Result<Self> {
        Ok(Self {
            swarm: swarm::build(identity, role, &gate)?,
            role,
            own: identity.key(),
            gate,
            ports: Vec::new(),
            circuits,
            dials: BTreeMap::new(),
            reservations: Vec::new(),
            superseding: Vec::new(),
            peers: BTreeMap::new(),
            closing: None,
        })
    }

    pub async fn run(
        mut self,
        mut commands: mpsc::UnboundedReceiver<Command>,
        on_stream: impl Fn(Connection, Channel),
    ) {
        let mut review = std::pin::pin!(tokio::time::sleep(MIN_REVIEW));
        loop {
            let is_connected = self.swarm.connected_peers().next().is_some();
            if let Some(closed) = self.closing.take_if(|_| !is_connected) {
                closed.send(()).ok();
            }
            tokio::select! {
                command = commands.recv() => match command {
                    Some(command) => self.obey(command),
                    None => return,
                },
                event = self.swarm.select_next_some() => match event {
                    SwarmEvent::Behaviour(BehaviourEvent::Streams((connection, channel))) => {
                        on_stream(connection, channel);
                    }
                    event => self.observe(event),
                },
                () = &mut review, if is_connected => review.as_mut().reset(Instant::now() + self.review()),
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Listen(address, reply) => drop(reply.send(self.listen(address))),
            Command::Dial(options, dial) => {
                let id = options.connection_id();
                self.swarm.behaviour_mut().streams.own_dial = Some(id);
                match self.swarm.dial(options) {
                    Ok(()) => drop(self.dials.insert(id, dial)),
                    Err(error) => drop(dial.reply.send(Err(root_cause(&error)))),
                }
            }
            Command::Watch(key, reply) => {
                drop(reply.send(self.peers.entry(key).or_default().paths()))
            }
            Command::Supersede(connection, reply) => {
                for older in self.older_than(&connection) {
                    self.swarm.close_connection(older);
                }
                self.superseding.push((connection, reply));
                self.settle_superseding();
            }
            Command::Reserve(relay, reply) => {
                match self.swarm.listen_on(address::circuit(&relay)) {
                    Ok(listener) => self.reservations.push((listener, reply)),
                    Err(error) => drop(reply.send(Err(io::Error::other(error)))),
                }
            }
            Command::Disconnect(key) => {
                address::peer_id(key).map(|peer| self.swarm.disconnect_peer_id(peer));
            }
            Command::Close(reply) => {
                for peer in self.swarm.connected_peers().copied().collect::<Vec<_>>() {
                    self.swarm.disconnect_peer_id(peer).ok();
                }
                self.closing = Some(reply);
            }
        }
    }

    /// UDP comes first: libp2p shares a TCP port that is in use instead of failing.
    fn listen(&mut self, port: SocketAddr) -> io::Result<()> {
        let [quic, tcp] = [Transport::Quic, Transport::Tcp].map(|over| address::direct(port, over));
        let listener = self.swarm.listen_on(quic.clone()).map_err(io::Error::other)?;
        self.swarm.listen_on(tcp).map_err(|error| {
            self.swarm.remove_listener(listener);
            io::Error::other(error)
        })?;
        self.ports.push(port);
        // libp2p's relay stays off without one. Nodes go by the address that they were given.
        if self.role == Role::Relay {
            self.swarm.add_external_address(quic);
        }
        Ok(())
    }

    fn observe(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { connection_id, .. } => {
                self.established(connection_id)
            }
            SwarmEvent::ConnectionClosed { connection_id, peer_id, cause, .. } => {
                tracing::debug!(%peer_id, ?cause, "a connection closed");
                let Some(key) = WorkspaceKey::from_peer_id(&peer_id.to_bytes()) else { return };
                let Some(peer) = self.peers.get_mut(&key) else { return };
                peer.connections.retain(|connection| connection.id != connection_id);
                peer.publish();
                if peer.is_forgotten() {
                    self.peers.remove(&key);
                }
                self.settle_superseding();
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                if let Some(dial) = self.dials.remove(&connection_id) {
                    dial.reply.send(Err(root_cause(&error))).ok();
                }
            }
            SwarmEvent::NewListenAddr { listener_id, .. } => self.reserved(listener_id, Ok(())),
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                self.reserved(listener_id, Err(io::Error::other("the relay gave no reservation")));
            }
            // Identify would tell every peer which other relays, and so which partners, this node has.
            SwarmEvent::ExternalAddrConfirmed { address } => {
                self.swarm.remove_external_address(&address)
            }
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) => {
                let connection = self.swarm.behaviour().streams.connection(ping.connection);
                if let (Some(connection), Ok(round_trip)) = (connection, ping.result) {
                    connection.pulse.pong(round_trip);
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Identify(identify::Event::Received {
                connection_id,
                info,
                ..
            })) => {
                self.seen_at(connection_id, &info.observed_addr);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Relay(relay::Event::CircuitReqAccepted {
                ..
            })) => {
                self.circuits.fetch_add(1, Ordering::Relaxed);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Relay(relay::Event::CircuitClosed {
                ..
            })) => {
                self.circuits
                    .try_update(Ordering::Relaxed, Ordering::Relaxed, |open| open.checked_sub(1))
                    .ok();
            }
            SwarmEvent::Behaviour(BehaviourEvent::Punching(outcome)) => {
                tracing::debug!(?outcome, "hole punching")
            }
            _ => {}
        }
    }

    fn established(&mut self, id: ConnectionId) {
        let Some(connection) = self.swarm.behaviour().streams.connection(id).cloned() else {
            return;
        };
        tracing::debug!(key = %connection.key, %connection, "a connection opened");
        if let Some(dial) = self.dials.remove(&id) {
            if dial.is_won.swap(true, Ordering::Relaxed) {
                self.swarm.close_connection(id);
                return;
            }
            dial.reply.send(Ok(connection.clone())).ok();
        }
        let peer = self.peers.entry(connection.key).or_default();
        peer.connections.push(connection);
        peer.publish();
    }

    /// Offers hole punching the port that QUIC was seen from, and in case the NAT keeps ports, the
    /// listening one. Identify alone would replace the first by the second.
    fn seen_at(&mut self, id: ConnectionId, observed: &Multiaddr) {
        let Some(connection) = self.swarm.behaviour().streams.connection(id).cloned() else {
            return;
        };
        if let Some((over @ (Transport::Quic | Transport::Tcp), seen)) = address::parse(observed) {
            let ports = self.ports.iter().filter(|port| port.is_ipv4() == seen.is_ipv4());
            let kept = ports.map(|port| SocketAddr::new(seen.ip(), port.port()));
            let kept = kept.flat_map(|kept| [(kept, Transport::Tcp), (kept, Transport::Quic)]);
            for (candidate, over) in kept.chain((over == Transport::Quic).then_some((seen, over))) {
                let candidate =
                    NewExternalAddrCandidate { addr: &address::direct(candidate, over) };
                let punching = &mut self.swarm.behaviour_mut().punching;
                punching.on_swarm_event(FromSwarm::NewExternalAddrCandidate(candidate));
            }
        }
        connection.identified.cancel();
    }

    /// Notices silence, closes what is of no use, and says when to look again.
    fn review(&mut self) -> Duration {
        let (mut next, gate) = (STRANGER_LIFE, self.gate.lock());
        for (key, peer) in &self.peers {
            peer.publish();
            // A joiner's connections are its own doing, but a circuit must not outlast a pairing.
            let has_overstayed = |connection: &&Connection| {
                let is_guest = !connection.is_outbound || connection.transport == Transport::Relay;
                is_guest && !gate.known.contains(key) && connection.opened.elapsed() > STRANGER_LIFE
            };
            for connection in
                peer.useless(self.own < *key).chain(peer.connections.iter().filter(has_overstayed))
            {
                self.swarm.close_connection(connection.id);
            }
            next = peer.connections.iter().map(|c| c.pulse.time_left()).fold(next, Duration::min);
        }
        next.clamp(MIN_REVIEW, super::pulse::PING_INTERVAL * 2)
    }

    fn reserved(&mut self, listener: ListenerId, outcome: io::Result<()>) {
        if let Some(at) = self.reservations.iter().position(|(id, _)| *id == listener) {
            self.reservations.swap_remove(at).1.send(outcome).ok();
        }
    }

    fn older_than(&self, connection: &Connection) -> Vec<ConnectionId> {
        let all = self.peers.get(&connection.key).into_iter().flat_map(|peer| &peer.connections);
        all.filter(|other| other.opened < connection.opened).map(|other| other.id).collect()
    }

    fn settle_superseding(&mut self) {
        for (connection, reply) in std::mem::take(&mut self.superseding) {
            if self.older_than(&connection).is_empty() {
                reply.send(()).ok();
            } else {
                self.superseding.push((connection, reply));
            }
        }
    }
}

/// libp2p wraps "connection refused" in several layers that say nothing.
fn root_cause(error: &DialError) -> io::Error {
    let outer: &(dyn std::error::Error + 'static) = match error {
        DialError::Transport(failures) => failures.first().map_or(error, |(_, failure)| failure),
        // The swarm drops its own addresses from a dial, which leaves none.
        DialError::LocalPeerId { .. } | DialError::NoAddresses => {
            return io::ErrorKind::InvalidInput.into();
        }
        DialError::WrongPeerId { .. } => return io::Error::other("another key answers there"),
        other => other,
    };
    let innermost = std::iter::successors(Some(outer), |error| error.source()).last();
    let innermost = innermost.unwrap_or(outer);
    if let Some(relay::outbound::hop::ConnectError::NoReservation) = innermost.downcast_ref() {
        return io::Error::other("its node is not connected there");
    }
    io::Error::other(innermost.to_string())
}
