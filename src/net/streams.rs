//! A libp2p behaviour that opens and accepts streams on one particular connection.
//!
//! libp2p-stream picks a random connection to a peer, a dead one included, and drops inbound
//! streams when the acceptor is slow; a link can afford neither.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt, io,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, Stream, StreamProtocol,
    core::{Endpoint, transport::PortUse, upgrade::ReadyUpgrade},
    swarm::{
        ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
        NetworkBehaviour, SubstreamProtocol, ToSwarm, handler::ConnectionEvent,
    },
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot};

use tokio_util::sync::CancellationToken;

use super::{Channel, Gate, Transport, address, pulse::Pulse};
use crate::model::WorkspaceKey;

/// An authenticated connection to another node.
#[derive(Clone, Debug)]
pub struct Connection {
    pub key: WorkspaceKey,
    pub transport: Transport,
    /// For a circuit, its relay's.
    pub address: SocketAddr,
    /// Whether this node dialled it.
    pub is_outbound: bool,
    pub(super) id: ConnectionId,
    pub(super) opened: Instant,
    pub(super) pulse: Arc<Pulse>,
    /// Cancelled once the peer has said where it sees this side.
    pub(super) identified: CancellationToken,
    requests: mpsc::UnboundedSender<Opened>,
    inbound_slots: Arc<Semaphore>,
}

pub struct Streams {
    /// The dial that is being made for the node itself, and not for hole punching.
    pub own_dial: Option<ConnectionId>,
    gate: Arc<Mutex<Gate>>,
    connections: BTreeMap<ConnectionId, Connection>,
    accepted: VecDeque<(Connection, Channel)>,
}

pub struct Handler {
    requests: mpsc::UnboundedReceiver<Opened>,
    accepted: VecDeque<Stream>,
}

type Opened = oneshot::Sender<io::Result<Stream>>;

const PROTOCOL: StreamProtocol = StreamProtocol::new("/pairtask/1");
/// A well-behaved peer has a log, a few transfers and a few questions open.
const MAX_INBOUND_STREAMS: usize = 32;
/// Connections of unpaired peers, so that they can never crowd out the paired ones. One address
/// gets a quarter of them.
const MAX_STRANGERS: usize = 128;

impl Connection {
    pub async fn open(&self) -> io::Result<Channel> {
        let (opened, stream) = oneshot::channel();
        self.requests.send(opened).ok();
        let stream = stream.await.map_err(|_| io::Error::other("the connection has closed"))??;
        Ok(Channel::new(self.pulse.feel(stream), None))
    }

    /// Whether the peer has been heard within the last few seconds.
    pub fn is_live(&self) -> bool {
        !self.pulse.time_left().is_zero() && !self.requests.is_closed()
    }

    pub fn silence(&self) -> Duration {
        self.pulse.silence()
    }

    pub fn round_trip(&self) -> Option<Duration> {
        self.pulse.round_trip()
    }

    /// Where the peer itself is, unless a relay hides that.
    pub fn direct_address(&self) -> Option<SocketAddr> {
        (self.transport != Transport::Relay).then_some(self.address)
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = match self.transport {
            Transport::Quic => "quic",
            Transport::Tcp => "tcp",
            Transport::Relay => "relay",
        };
        write!(f, "{transport} {}", self.address)
    }
}

impl Streams {
    pub fn new(gate: Arc<Mutex<Gate>>) -> Self {
        Self { own_dial: None, gate, connections: BTreeMap::new(), accepted: VecDeque::new() }
    }

    pub fn connection(&self, id: ConnectionId) -> Option<&Connection> {
        self.connections.get(&id)
    }

    fn admit(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        is_outbound: bool,
    ) -> Result<Handler, ConnectionDenied> {
        let denied = || ConnectionDenied::new("not paired");
        let key = WorkspaceKey::from_peer_id(&peer.to_bytes()).ok_or_else(denied)?;
        let (transport, socket) = address::parse(address).ok_or_else(denied)?;
        // A stranger on a circuit would learn this node's addresses from hole punching.
        let is_parted = self.gate.lock().parted.contains(&key);
        let is_welcome =
            || transport != Transport::Relay && (is_parted || self.has_space_for_stranger(socket));
        let is_known = self.gate.lock().known.contains(&key);
        if !(is_outbound || is_known || is_welcome()) {
            return Err(denied());
        }
        let relay = address::relay_of(address).filter(|_| transport == Transport::Relay);
        let carrier =
            relay.and_then(|relay| self.connections.values().rfind(|other| other.key == relay));
        let (requests, receiver) = mpsc::unbounded_channel();
        let connection = Connection {
            key,
            transport,
            address: socket,
            is_outbound,
            id,
            opened: Instant::now(),
            pulse: Pulse::new(carrier.map(|carrier| Arc::clone(&carrier.pulse))),
            identified: CancellationToken::new(),
            requests,
            inbound_slots: Arc::new(Semaphore::new(MAX_INBOUND_STREAMS)),
        };
        self.connections.insert(id, connection);
        Ok(Handler { requests: receiver, accepted: VecDeque::new() })
    }

    fn has_space_for_stranger(&self, from: SocketAddr) -> bool {
        let gate = self.gate.lock();
        let strangers =
            || self.connections.values().filter(|other| !gate.known.contains(&other.key));
        gate.open_to_strangers
            && strangers().count() < MAX_STRANGERS
            && strangers().filter(|other| site(other.address) == site(from)).count()
                < MAX_STRANGERS / 4
    }
}

/// One subscriber has a whole /64 of IPv6.
fn site(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = (Connection, Channel);

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        // A circuit's remote address is only its peer's key.
        self.admit(id, peer, if address::parse(remote).is_some() { remote } else { local }, false)
    }

    /// A peer elsewhere must not have this node punch at its own loopback.
    fn handle_pending_outbound_connection(
        &mut self,
        id: ConnectionId,
        _: Option<PeerId>,
        addresses: &[Multiaddr],
        _: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        let is_loopback = |address: SocketAddr| address.ip().to_canonical().is_loopback();
        let names_loopback =
            addresses.iter().filter_map(address::parse).any(|(_, at)| is_loopback(at));
        let is_local =
            |other: &Connection| other.transport == Transport::Relay && is_loopback(other.address);
        if self.own_dial != Some(id) && names_loopback && !self.connections.values().any(is_local) {
            return Err(ConnectionDenied::new("loopback"));
        }
        Ok(Vec::new())
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        self.admit(id, peer, remote, true)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        let id = match event {
            FromSwarm::ConnectionClosed(closed) => closed.connection_id,
            FromSwarm::ListenFailure(failure) => failure.connection_id,
            FromSwarm::DialFailure(failure) => failure.connection_id,
            _ => return,
        };
        self.connections.remove(&id);
    }

    fn on_connection_handler_event(&mut self, _: PeerId, id: ConnectionId, stream: Stream) {
        let Some(connection) = self.connections.get(&id) else { return };
        if let Ok(slot) = Arc::clone(&connection.inbound_slots).try_acquire_owned() {
            self.accepted.push_back((
                connection.clone(),
                Channel::new(connection.pulse.feel(stream), Some(slot)),
            ));
        }
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Self::ToSwarm, !>> {
        self.accepted.pop_front().map_or(Poll::Pending, |s| Poll::Ready(ToSwarm::GenerateEvent(s)))
    }
}

impl ConnectionHandler for Handler {
    type FromBehaviour = !;
    type ToBehaviour = Stream;
    type InboundProtocol = ReadyUpgrade<StreamProtocol>;
    type OutboundProtocol = ReadyUpgrade<StreamProtocol>;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Opened;

    fn listen_protocol(&self) -> SubstreamProtocol<Self::InboundProtocol> {
        SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), ())
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Self::OutboundProtocol, Opened, Stream>> {
        if let Some(stream) = self.accepted.pop_front() {
            return Poll::Ready(ConnectionHandlerEvent::NotifyBehaviour(stream));
        }
        let Poll::Ready(Some(opened)) = self.requests.poll_recv(cx) else { return Poll::Pending };
        let protocol = SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), opened);
        Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
    }

    fn on_behaviour_event(&mut self, event: !) {
        match event {}
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<Self::InboundProtocol, Self::OutboundProtocol, (), Opened>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(new) => self.accepted.push_back(new.protocol),
            ConnectionEvent::FullyNegotiatedOutbound(new) => drop(new.info.send(Ok(new.protocol))),
            ConnectionEvent::DialUpgradeError(failure) => {
                drop(failure.info.send(Err(io::Error::other(failure.error))));
            }
            _ => {}
        }
    }
}
