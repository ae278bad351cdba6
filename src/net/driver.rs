//! The task that owns the swarm.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use futures::StreamExt;
use libp2p::{
    PeerId, Swarm, SwarmBuilder, connection_limits,
    identity::Keypair,
    noise, ping,
    swarm::{
        ConnectionId, DialError, NetworkBehaviour, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
    tcp, yamux,
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use super::{Channel, Connection, Gate, Transport, streams::Streams};
use crate::model::{Identity, WorkspaceKey};

pub enum Command {
    Listen(SocketAddr, oneshot::Sender<io::Result<()>>),
    Dial { key: Option<WorkspaceKey>, address: SocketAddr, transport: Transport, reply: Dialled },
    Watch(WorkspaceKey, oneshot::Sender<watch::Receiver<Option<Connection>>>),
    Close(oneshot::Sender<()>),
}

pub struct Driver {
    swarm: Swarm<Behaviour>,
    dials: BTreeMap<ConnectionId, Dialled>,
    peers: BTreeMap<WorkspaceKey, Peer>,
    closing: Option<oneshot::Sender<()>>,
}

type Dialled = oneshot::Sender<io::Result<Connection>>;

#[derive(NetworkBehaviour)]
struct Behaviour {
    limits: connection_limits::Behaviour,
    streams: Streams,
    /// TCP has no keep-alive of its own, so only this finds a silent peer gone.
    ping: ping::Behaviour,
}

#[derive(Default)]
struct Peer {
    /// Oldest first.
    connections: Vec<Connection>,
    newest: watch::Sender<Option<Connection>>,
}

/// Long enough for a slow path, and short enough for "unreachable" to come quickly.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);
const PING_INTERVAL: Duration = Duration::from_secs(10);

impl Driver {
    pub fn new(identity: &Identity, gate: Arc<Mutex<Gate>>) -> io::Result<Self> {
        let keypair = Keypair::ed25519_from_bytes(identity.seed()).map_err(io::Error::other)?;
        let limits = connection_limits::ConnectionLimits::default()
            .with_max_pending_incoming(Some(256))
            .with_max_established_per_peer(Some(32));
        let behaviour = Behaviour {
            limits: connection_limits::Behaviour::new(limits),
            streams: Streams::new(gate),
            ping: ping::Behaviour::new(ping::Config::new().with_interval(PING_INTERVAL)),
        };
        let swarm = SwarmBuilder::with_existing_identity(keypair)
            .with_tokio()
            .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)
            .map_err(io::Error::other)?
            .with_quic()
            .with_behaviour(|_| behaviour)
            .map_err(io::Error::other)?
            .with_swarm_config(|config| config)
            .with_connection_timeout(HANDSHAKE_TIMEOUT)
            .build();
        Ok(Self { swarm, dials: BTreeMap::new(), peers: BTreeMap::new(), closing: None })
    }

    pub async fn run(
        mut self,
        mut commands: mpsc::UnboundedReceiver<Command>,
        on_stream: impl Fn(Connection, Channel),
    ) {
        loop {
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
            }
            if let Some(closed) =
                self.closing.take_if(|_| self.swarm.connected_peers().next().is_none())
            {
                closed.send(()).ok();
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Listen(address, reply) => drop(reply.send(self.listen(address))),
            Command::Dial { key, address, transport, reply } => {
                let options = dial_options(key, address, transport);
                let id = options.connection_id();
                match self.swarm.dial(options) {
                    Ok(()) => drop(self.dials.insert(id, reply)),
                    Err(error) => drop(reply.send(Err(root_cause(&error)))),
                }
            }
            Command::Watch(key, reply) => {
                reply.send(self.peers.entry(key).or_default().newest.subscribe()).ok();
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
    fn listen(&mut self, address: SocketAddr) -> io::Result<()> {
        let quic =
            self.swarm.listen_on(Transport::Quic.multiaddr(address)).map_err(io::Error::other)?;
        self.swarm.listen_on(Transport::Tcp.multiaddr(address)).map(drop).map_err(|error| {
            self.swarm.remove_listener(quic);
            io::Error::other(error)
        })
    }

    fn observe(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { connection_id, .. } => {
                let Some(connection) = self.swarm.behaviour().streams.connection(connection_id)
                else {
                    return;
                };
                if let Some(reply) = self.dials.remove(&connection_id) {
                    reply.send(Ok(connection.clone())).ok();
                }
                let peer = self.peers.entry(connection.key).or_default();
                peer.connections.push(connection.clone());
                peer.publish();
            }
            SwarmEvent::ConnectionClosed { connection_id, peer_id, .. } => {
                let Some(key) = WorkspaceKey::from_peer_id(&peer_id.to_bytes()) else { return };
                let Some(peer) = self.peers.get_mut(&key) else { return };
                peer.connections.retain(|connection| connection.id != connection_id);
                peer.publish();
                if peer.connections.is_empty() && peer.newest.is_closed() {
                    self.peers.remove(&key);
                }
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                if let Some(reply) = self.dials.remove(&connection_id) {
                    reply.send(Err(root_cause(&error))).ok();
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) if ping.result.is_err() => {
                self.swarm.close_connection(ping.connection);
            }
            _ => {}
        }
    }
}

impl Peer {
    fn publish(&self) {
        let newest = self.connections.last();
        self.newest.send_if_modified(|known| {
            let has_changed = known.as_ref().map(|c| c.id) != newest.map(|c| c.id);
            *known = newest.cloned();
            has_changed
        });
    }
}

/// QUIC dials from the listening port, which tells the peer where to dial back. TCP takes a new
/// port, or two nodes that dial at once would meet as one connection with no listener.
fn dial_options(key: Option<WorkspaceKey>, address: SocketAddr, transport: Transport) -> DialOpts {
    let address = transport.multiaddr(address);
    let peer = key.and_then(|key| PeerId::from_bytes(&key.to_peer_id()).ok());
    let known = |peer| DialOpts::peer_id(peer).condition(PeerCondition::Always);
    match (peer, transport) {
        (Some(peer), Transport::Quic) => known(peer).addresses(vec![address]).build(),
        (Some(peer), Transport::Tcp) => {
            known(peer).addresses(vec![address]).allocate_new_port().build()
        }
        (None, Transport::Quic) => address.into(),
        (None, Transport::Tcp) => {
            DialOpts::unknown_peer_id().address(address).allocate_new_port().build()
        }
    }
}

/// libp2p wraps "connection refused" in several layers that say nothing.
fn root_cause(error: &DialError) -> io::Error {
    let outer: &dyn std::error::Error = match error {
        DialError::Transport(failures) => failures.first().map_or(error, |(_, failure)| failure),
        // The swarm drops its own addresses from a dial, which leaves none.
        DialError::LocalPeerId { .. } | DialError::NoAddresses => {
            return io::ErrorKind::InvalidInput.into();
        }
        other => other,
    };
    let innermost = std::iter::successors(Some(outer), |error| error.source()).last();
    io::Error::other(innermost.unwrap_or(outer).to_string())
}
