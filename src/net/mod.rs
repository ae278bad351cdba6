//! libp2p and mDNS: I/O that knows no rules.
//!
//! [`Network`] gives authenticated [`Connection`]s, and each of those gives [`Channel`]s of
//! length-prefixed CBOR frames. Who may connect, and what the frames mean, is decided above.

mod address;
mod channel;
mod driver;
pub mod interfaces;
pub mod lan;
mod paths;
mod pulse;
pub mod seal;
pub mod spake;
mod streams;
mod swarm;

use std::{
    collections::BTreeSet,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use channel::{Channel, Frames, Sink};
use driver::{Command, Dial};
use futures::{StreamExt, stream::FuturesUnordered};

use parking_lot::Mutex;
pub use paths::{Paths, Reach};
pub use streams::Connection;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::model::{Identity, WorkspaceKey, invitation::HostPort, limits::MAX_PEER_ADDRESSES};

/// A handle on the running swarm.
#[derive(Clone)]
pub struct Network {
    commands: mpsc::UnboundedSender<Command>,
    gate: Arc<Mutex<Gate>>,
    circuits: Arc<AtomicUsize>,
    private_dials: Arc<Semaphore>,
}

/// Who may connect. Anyone else is dropped as soon as the handshake shows their key.
#[derive(Debug, Default)]
pub struct Gate {
    pub known: BTreeSet<WorkspaceKey>,
    /// Those that may call, at an address that they have, to hear that they are unpaired.
    pub parted: BTreeSet<WorkspaceKey>,
    pub open_to_strangers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Quic,
    Tcp,
    /// A circuit through a relay, with Noise and Yamux from end to end.
    Relay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Node,
    /// Gives reservations and circuits to those whom the gate knows.
    Relay,
}

/// The head start that QUIC has over TCP, which is for where UDP is blocked.
const TCP_DELAY: Duration = Duration::from_millis(300);
/// A dial takes four seconds to fail where UDP is not answered. Without further rounds in that time,
/// a host that has only TCP would be as late in finding a restarted relay.
const REDIAL_EVERY: Duration = Duration::from_millis(1700);
const DIAL_ROUNDS: u32 = 3;
/// QUIC dials to private addresses at once. A peer's may be on this node's own subnet with nobody
/// there. Packets then wait for ARP in the buffer of the one UDP socket, and once that is full every
/// QUIC connection stands still.
const MAX_PRIVATE_DIALS: usize = 8;

impl Network {
    /// Starts a swarm that has no port yet. Each stream that a peer opens goes to `on_stream`.
    pub fn start(
        identity: &Identity,
        role: Role,
        on_stream: impl Fn(Connection, Channel) + Send + 'static,
    ) -> io::Result<Self> {
        let (gate, circuits) = (Arc::default(), Arc::default());
        let (commands, inbox) = mpsc::unbounded_channel();
        tokio::spawn(
            driver::Driver::new(identity, role, Arc::clone(&gate), Arc::clone(&circuits))?
                .run(inbox, on_stream),
        );
        let private_dials = Arc::new(Semaphore::new(MAX_PRIVATE_DIALS));
        Ok(Self { commands, gate, circuits, private_dials })
    }

    pub fn set_gate(&self, gate: Gate) {
        *self.gate.lock() = gate;
    }

    /// Listens for QUIC and TCP on one port. Port 0 means `preferred` if that is free, or any.
    pub async fn listen(
        &self,
        address: SocketAddr,
        preferred: Option<u16>,
    ) -> io::Result<SocketAddr> {
        const RANDOM_TRIES: usize = 8;
        let any = std::iter::repeat_n(0, RANDOM_TRIES);
        let ports: Vec<_> = match address.port() {
            0 => preferred.into_iter().chain(any).collect(),
            port => vec![port],
        };
        let mut outcome = Err(io::ErrorKind::AddrInUse.into());
        for port in ports {
            outcome = match interfaces::free_port(SocketAddr::new(address.ip(), port)) {
                Ok(free) => self.ask(|reply| Command::Listen(free, reply)).await?.map(|()| free),
                Err(error) => Err(error),
            };
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// Connects to the first of `addresses` that answers, and checks that it has `key` if given.
    /// Without a key, the error is `InvalidInput` if an address is this node's own.
    pub async fn dial(
        &self,
        key: Option<WorkspaceKey>,
        addresses: &[SocketAddr],
    ) -> io::Result<Connection> {
        let is_won = Arc::<AtomicBool>::default();
        let attempt = async |address: SocketAddr, transport, round| {
            let delay = if transport == Transport::Tcp { TCP_DELAY } else { Duration::ZERO };
            if round > 0 || transport == Transport::Tcp {
                tokio::time::sleep(REDIAL_EVERY * round + delay).await;
            }
            (round, self.dial_once(key, address, transport, Arc::clone(&is_won)).await)
        };
        let mut attempts = FuturesUnordered::new();
        for round in 0..DIAL_ROUNDS {
            for address in addresses {
                attempts.extend(
                    [Transport::Quic, Transport::Tcp].map(|over| attempt(*address, over, round)),
                );
            }
        }
        // The later rounds only fill the time that the first takes to fail.
        let (mut first_failure, mut undecided) = (None, 2 * addresses.len());
        while undecided > 0
            && let Some((round, outcome)) = attempts.next().await
        {
            match outcome {
                Ok(connection) => return Ok(connection),
                Err(error) if key.is_none() && error.kind() == io::ErrorKind::InvalidInput => {
                    return Err(error);
                }
                Err(error) => first_failure.get_or_insert(error),
            };
            undecided -= usize::from(round == 0);
        }
        // One that came through now would displace what the caller's next dial brings.
        is_won.store(true, Ordering::Relaxed);
        Err(first_failure.unwrap_or_else(|| io::Error::other("no address is known")))
    }

    /// Like [`Self::dial`], for a name that is looked up anew each time.
    pub async fn dial_host(
        &self,
        key: Option<WorkspaceKey>,
        host: &HostPort,
    ) -> io::Result<Connection> {
        let found: Vec<_> =
            tokio::net::lookup_host(host.as_str()).await?.take(MAX_PEER_ADDRESSES).collect();
        self.dial(key, &found).await
    }

    /// Opens a circuit to `key`, from which libp2p then tries to punch a hole.
    pub async fn dial_through(
        &self,
        relay: &Connection,
        key: WorkspaceKey,
    ) -> io::Result<Connection> {
        let options = address::dial_options(Some(key), address::circuit(relay), Transport::Relay);
        let dial = |reply| Dial { reply, is_won: Arc::default(), _turn: None };
        self.ask(|reply| Command::Dial(options, dial(reply))).await?
    }

    /// Makes this node reachable through `relay` for as long as that connection lasts.
    pub async fn reserve(&self, relay: &Connection) -> io::Result<()> {
        self.supersede(relay).await?;
        // A circuit offers for hole punching only the addresses that were known when it opened.
        relay.identified.cancelled().await;
        self.ask(|reply| Command::Reserve(relay.clone(), reply)).await?
    }

    /// Closes the peer's older connections. Both ends of a reservation would otherwise put
    /// circuits on whichever they please, a dead one included.
    pub async fn supersede(&self, connection: &Connection) -> io::Result<()> {
        self.ask(|reply| Command::Supersede(connection.clone(), reply)).await
    }

    pub fn disconnect(&self, key: WorkspaceKey) {
        self.commands.send(Command::Disconnect(key)).ok();
    }

    /// Those that this relay carries now.
    pub fn circuits(&self) -> usize {
        self.circuits.load(Ordering::Relaxed)
    }

    pub async fn paths(&self, key: WorkspaceKey) -> io::Result<Paths> {
        self.ask(|reply| Command::Watch(key, reply)).await
    }

    /// Closes every connection, so that peers need not wait for a time-out to see this node gone.
    pub async fn close(&self) {
        self.set_gate(Gate::default());
        self.ask(Command::Close).await.ok();
    }

    async fn dial_once(
        &self,
        key: Option<WorkspaceKey>,
        address: SocketAddr,
        transport: Transport,
        is_won: Arc<AtomicBool>,
    ) -> io::Result<Connection> {
        let mut _turn = None;
        if transport == Transport::Quic && interfaces::is_private(address.ip()) {
            let turn = Arc::clone(&self.private_dials).acquire_owned();
            // TCP has a socket of its own, and finds out alone if there is no turn.
            _turn = tokio::time::timeout(TCP_DELAY, turn).await?.ok();
        }
        let options = address::dial_options(key, address::direct(address, transport), transport);
        self.ask(|reply| Command::Dial(options, Dial { reply, is_won, _turn })).await?
    }

    async fn ask<T>(&self, command: impl FnOnce(oneshot::Sender<T>) -> Command) -> io::Result<T> {
        let (reply, answer) = oneshot::channel();
        self.commands.send(command(reply)).ok();
        answer.await.map_err(|_| io::Error::other("the network has stopped"))
    }
}
