//! libp2p and mDNS: I/O that knows no rules.
//!
//! [`Network`] gives authenticated [`Connection`]s, and each of those gives [`Channel`]s of
//! length-prefixed CBOR frames. Who may connect, and what the frames mean, is decided above.

mod channel;
mod driver;
pub mod interfaces;
pub mod lan;
pub mod spake;
mod streams;

use std::{collections::BTreeSet, io, net::SocketAddr, sync::Arc, time::Duration};

pub use channel::{Channel, Frames, Sink};
use driver::Command;
use futures::{StreamExt, stream::FuturesUnordered};
use libp2p::{Multiaddr, multiaddr::Protocol};
use parking_lot::Mutex;
pub use streams::Connection;
use tokio::sync::{mpsc, oneshot, watch};

use crate::model::{Identity, WorkspaceKey};

/// A handle on the running swarm.
#[derive(Clone)]
pub struct Network {
    commands: mpsc::UnboundedSender<Command>,
    gate: Arc<Mutex<Gate>>,
}

/// Who may connect. Anyone else is dropped as soon as the handshake shows their key.
#[derive(Debug, Default)]
pub struct Gate {
    pub known: BTreeSet<WorkspaceKey>,
    pub open_to_strangers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Quic,
    Tcp,
}

/// The head start that QUIC has over TCP, which is for where UDP is blocked.
const TCP_DELAY: Duration = Duration::from_millis(300);

impl Network {
    /// Starts a swarm that has no port yet. Each stream that a peer opens goes to `on_stream`.
    pub fn start(
        identity: &Identity,
        on_stream: impl Fn(Connection, Channel) + Send + 'static,
    ) -> io::Result<Self> {
        let gate = Arc::default();
        let (commands, inbox) = mpsc::unbounded_channel();
        tokio::spawn(driver::Driver::new(identity, Arc::clone(&gate))?.run(inbox, on_stream));
        Ok(Self { commands, gate })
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
        let attempt = async |address: SocketAddr, transport| {
            if transport == Transport::Tcp {
                tokio::time::sleep(TCP_DELAY).await;
            }
            self.ask(|reply| Command::Dial { key, address, transport, reply }).await?
        };
        let both =
            |address: &SocketAddr| [Transport::Quic, Transport::Tcp].map(|t| attempt(*address, t));
        let mut attempts: FuturesUnordered<_> = addresses.iter().flat_map(both).collect();
        let mut first_failure = None;
        while let Some(outcome) = attempts.next().await {
            match outcome {
                Ok(connection) => return Ok(connection),
                Err(error) if key.is_none() && error.kind() == io::ErrorKind::InvalidInput => {
                    return Err(error);
                }
                Err(error) => first_failure.get_or_insert(error),
            };
        }
        Err(first_failure.unwrap_or_else(|| io::Error::other("no address is known")))
    }

    /// The newest connection with `key`, as it changes. A peer that restarts makes a new one long
    /// before its old one times out, so everything is done on the newest.
    pub async fn newest(
        &self,
        key: WorkspaceKey,
    ) -> io::Result<watch::Receiver<Option<Connection>>> {
        self.ask(|reply| Command::Watch(key, reply)).await
    }

    /// Closes every connection, so that peers need not wait for a time-out to see this node gone.
    pub async fn close(&self) {
        self.set_gate(Gate::default());
        self.ask(Command::Close).await.ok();
    }

    async fn ask<T>(&self, command: impl FnOnce(oneshot::Sender<T>) -> Command) -> io::Result<T> {
        let (reply, answer) = oneshot::channel();
        self.commands.send(command(reply)).ok();
        answer.await.map_err(|_| io::Error::other("the network has stopped"))
    }
}

impl Transport {
    fn multiaddr(self, address: SocketAddr) -> Multiaddr {
        let host = Multiaddr::from(address.ip());
        match self {
            Self::Quic => host.with(Protocol::Udp(address.port())).with(Protocol::QuicV1),
            Self::Tcp => host.with(Protocol::Tcp(address.port())),
        }
    }

    fn of(address: &Multiaddr) -> Option<(Self, SocketAddr)> {
        let mut parts = address.iter();
        let ip = match parts.next()? {
            Protocol::Ip4(ip) => ip.into(),
            Protocol::Ip6(ip) => ip.into(),
            _ => return None,
        };
        match parts.next()? {
            Protocol::Udp(port) => Some((Self::Quic, SocketAddr::new(ip, port))),
            Protocol::Tcp(port) => Some((Self::Tcp, SocketAddr::new(ip, port))),
            _ => None,
        }
    }
}
