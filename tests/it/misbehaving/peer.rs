//! A peer that says whatever a test tells it to, and the node that has to put up with it.

use std::{io, net::SocketAddr, pin::Pin, time::Duration};

use futures::{AsyncReadExt, AsyncWriteExt, future::poll_fn};
use libp2p::{
    Transport as _,
    core::{
        Endpoint,
        muxing::StreamMuxer,
        transport::{DialOpts, PortUse},
    },
    identity::Keypair,
    quic,
};
use pairtask::{
    model::{
        Code, Id, Identity, Timestamp,
        invitation::Invitation,
        wire::{Entry, Hello, Letter, LogFrame, Op, Opening, Position, Welcome, decode, encode},
    },
    net::{Channel, Connection, Network, Role},
};
use serde::Serialize;
use tokio::sync::mpsc;

use crate::{
    scene::Scene,
    support::{Adapter, Repo, Workspace},
};

/// `ana` with its agent `claude`, paired with the honest `cat`, and with `bob`, whose node is down.
pub struct Cast {
    pub claude: Adapter,
    pub ana: Workspace,
    pub cat: Workspace,
    pub bob: Identity,
    pub address: SocketAddr,
    pid: rustix::process::Pid,
    _repo: Repo,
}

pub struct Peer {
    pub connection: Connection,
    identity: Identity,
    stamp: u64,
    streams: mpsc::UnboundedReceiver<Channel>,
    _network: Network,
}

/// The peer's log, as far as the node has taken it.
pub struct Log {
    pub channel: Channel,
    pub number: u64,
}

/// Below the ten seconds after which the node ends a stream that has said nothing.
const QUICKLY: Duration = Duration::from_secs(8);

impl Cast {
    pub fn new(limits: &str) -> Self {
        let Scene { mut claude, mut codex, ana, bob, repo } =
            Scene::granted_between(Workspace::with_limits("ana", limits), Workspace::new("bob"));
        codex.send("claude@ana", "all of bob's log has come");
        claude.next();
        drop(codex);
        let identity = bob.identity();
        drop(bob);
        let (cat, invitation) = (Workspace::new("cat"), ana.invite(&["--share", "claude"]));
        cat.run(&["pair", &invitation]);
        let address = invitation.parse::<Invitation>().unwrap().address.unwrap();
        let address: SocketAddr = address.as_str().parse().unwrap();
        assert!(address.ip().is_loopback());
        Self { claude, pid: ana.pid(), ana, cat, bob: identity, address, _repo: repo }
    }

    /// The same process still serves `cat` and `claude`, and nothing else has come for `claude`.
    #[track_caller]
    pub fn assert_served(&mut self) {
        self.cat.run(&["send", "claude@ana", "still there?"]);
        assert_eq!(self.claude.next()["text"], "still there?");
        assert_eq!(self.ana.pid(), self.pid);
    }

    /// The most memory that the node has had.
    #[cfg(target_os = "linux")]
    pub fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid.as_raw_pid()));
        let status = status.unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        peak.parse::<u64>().unwrap() >> 10
    }
}

impl Peer {
    pub async fn dial(identity: &Identity, address: SocketAddr) -> io::Result<Self> {
        let (opened, streams) = mpsc::unbounded_channel();
        let network =
            Network::start(identity, Role::Node, move |_, channel| drop(opened.send(channel)))?;
        let connection = network.dial(None, &[address]).await?;
        // Beyond every stamp that the key's own node has minted.
        let stamp = 1 << 55;
        Ok(Self { connection, identity: identity.clone(), stamp, streams, _network: network })
    }

    pub fn mint(&mut self) -> Id {
        self.stamp += 1;
        Id::new(&self.identity.key(), self.stamp)
    }

    pub async fn open(&self, opening: &Opening) -> io::Result<Channel> {
        let mut channel = self.connection.open().await?;
        channel.sink.send(opening).await.map(|()| channel)
    }

    pub async fn log(&self) -> io::Result<Log> {
        let mut channel = self.open(&hello()).await?;
        match quickly(channel.frames.next()).await? {
            Welcome::Received(Position { number, .. }) => Ok(Log { channel, number }),
            Welcome::Unpaired => Err(io::Error::other("unpaired")),
        }
    }

    /// The entries that would follow in `log`.
    pub fn entries(&mut self, log: &mut Log, ops: impl IntoIterator<Item = Vec<u8>>) -> Vec<Entry> {
        let entry = |op: Vec<u8>| {
            log.number += 1;
            Entry { number: log.number, id: self.mint(), op: op.into() }
        };
        ops.into_iter().map(entry).collect()
    }

    /// Reads the node's log up to the refusal of `entry`, confirms it, and gives the code.
    pub async fn refusal_of(&mut self, entry: Id) -> (Code, Channel) {
        let mut channel = quickly(self.streams.recv()).await.unwrap();
        channel.frames.next::<Opening>().await.unwrap();
        channel.frames.allow_large();
        channel.sink.send(&Welcome::Received(Position::default())).await.unwrap();
        loop {
            let frame = quickly(channel.frames.next()).await.unwrap();
            let LogFrame::Entries(entries) = frame else { continue };
            for Entry { number, id: own, op } in entries {
                if let Op::Refused { id, error } = decode(&op).unwrap()
                    && id == entry
                {
                    channel.sink.send(&Position { number, id: Some(own) }).await.unwrap();
                    return (error.code, channel);
                }
            }
        }
    }
}

impl Log {
    /// The number that the node acknowledges, or none if it ends the stream.
    pub async fn offer(&mut self, entries: Vec<Entry>) -> Option<u64> {
        self.channel.sink.send(&LogFrame::Entries(entries)).await.ok()?;
        quickly(self.channel.frames.next::<Position>()).await.ok().map(|position| position.number)
    }
}

/// Writes `bytes` on a new stream with no framing, and gives all that comes before the node ends it.
/// `Network` cannot do that: it writes only true lengths.
pub async fn raw(identity: &Identity, at: SocketAddr, bytes: &[u8], then_end: bool) -> Vec<u8> {
    const NEGOTIATION: &[u8] = b"\x13/multistream/1.0.0\n\x0c/pairtask/1\n";
    let keypair = Keypair::ed25519_from_bytes(identity.seed()).unwrap();
    let mut transport = quic::tokio::Transport::new(quic::Config::new(&keypair));
    let address = format!("/ip4/{}/udp/{}/quic-v1", at.ip(), at.port()).parse().unwrap();
    let options = DialOpts { role: Endpoint::Dialer, port_use: PortUse::New };
    let (_, mut connection) = transport.dial(address, options).unwrap().await.unwrap();
    let mut stream = poll_fn(|cx| Pin::new(&mut connection).poll_outbound(cx)).await.unwrap();
    let mut answer = vec![0; NEGOTIATION.len()];
    stream.write_all(NEGOTIATION).await.unwrap();
    quickly(stream.read_exact(&mut answer)).await.unwrap();
    assert_eq!(std::mem::take(&mut answer), NEGOTIATION);
    // The node may end the stream before it has all of this.
    if stream.write_all(bytes).await.is_ok() && then_end {
        stream.close().await.ok();
    }
    quickly(stream.read_to_end(&mut answer)).await.ok();
    poll_fn(|cx| Pin::new(&mut connection).poll_close(cx)).await.ok();
    answer
}

pub async fn quickly<T>(answer: impl Future<Output = T>) -> T {
    tokio::time::timeout(QUICKLY, answer).await.unwrap()
}

pub fn framed(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

pub fn cbor(value: &impl Serialize) -> Vec<u8> {
    encode(value).unwrap()
}

pub fn hello() -> Opening {
    let name = "bob".parse().unwrap();
    Opening::Log(Hello { name, addresses: Vec::new(), relay: None, sealing_key: None, now: None })
}

pub fn letter(to: &str, text: &str) -> Letter {
    Letter {
        from: "codex".parse().unwrap(),
        to: to.parse().unwrap(),
        text: text.to_owned(),
        in_reply_to: None,
        ack_requested: false,
        sent_at: Timestamp::now(),
        purpose: None,
        attachments: Vec::new(),
    }
}
