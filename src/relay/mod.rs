//! The relay: a meeting point for pairing, circuits between nodes that cannot reach each other,
//! and a mailbox for when they are not up together. It is trusted with nothing but delivery.

mod boxes;
mod mailbox;
mod members;
mod metrics;
mod visits;

use std::{
    fs, io,
    net::SocketAddr,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
};

use crate::{
    model::{
        Code, Error, Result, WorkspaceKey,
        invitation::HostPort,
        relay::{RelayAddress, RelayPoint, Token},
    },
    net::{Gate, Network, Role, interfaces},
    node::Home,
};

pub struct Options {
    /// The relay keeps its state in `relay/` there.
    pub home: Home,
    pub listen: Vec<SocketAddr>,
    /// A host, with a port if that differs outside.
    pub public: Option<String>,
    pub disk_bytes: u64,
    pub metrics: Option<SocketAddr>,
}

#[derive(Serialize)]
pub struct Started {
    pub address: RelayAddress,
    pub key: WorkspaceKey,
    pub listening: Vec<SocketAddr>,
    /// Who can reach the address, where it is one of this machine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usable_from: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<SocketAddr>,
}

struct Server {
    token: Token,
    network: OnceLock<Network>,
    members: Mutex<members::Members>,
    boxes: boxes::Boxes,
    /// Parcels in memory at once.
    parcels: Semaphore,
    counters: metrics::Counters,
}

/// With parcels of at most 4 MiB, this bounds their memory.
const MAX_PARCELS_AT_ONCE: usize = 64;
const SWEEP_EVERY: Duration = Duration::from_hours(1);
const FAREWELL: Duration = Duration::from_millis(500);

/// Serves until it is interrupted. `on_ready` is called once it can be reached.
pub async fn run(options: Options, on_ready: impl FnOnce(Started)) -> Result<()> {
    crate::node::prepare_process();
    let home = Home::locate(Some(options.home.path().join("relay")))?;
    home.prepare()?;
    let lock = home.node_lock()?;
    lock.try_lock().map_err(|_| {
        let why = format!("a relay is already running in {}", home.path().display());
        Error::new(Code::DuplicateId, why, "stop it, or give this one another `--home`")
    })?;
    let identity = home.identity()?;
    let server = Server::open(home.path(), options.disk_bytes);
    let server = Arc::new(
        server.map_err(|e| Error::io(format_args!("opening {}", home.path().display()), e))?,
    );

    let served = Arc::clone(&server);
    let network = Network::start(&identity, Role::Relay, move |connection, channel| {
        tokio::spawn(visits::serve(Arc::clone(&served), connection, channel));
    });
    let network = network.map_err(|e| Error::io("starting the network", e))?;
    server.network.set(network.clone()).ok();
    server.enforce_membership();
    let listening = listen(&network, &options.listen, &home.path().join("port")).await?;
    let (address, usable_from) = public_address(options.public.as_deref(), &listening)?;
    let metrics = options.metrics.map(|at| metrics::serve(&server, at)).transpose()?;
    let listen_for = |kind| signal(kind).map_err(|e| Error::io("listening for signals", e));
    let (mut terminate, mut interrupt) =
        (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);

    let (key, token) = (identity.key(), server.token);
    let address = RelayAddress { point: RelayPoint { address, key }, token };
    on_ready(Started { address, key, listening, usable_from, metrics });
    let mut sweep = tokio::time::interval(SWEEP_EVERY);
    loop {
        tokio::select! {
            _ = sweep.tick() => server.sweep(),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    tokio::time::timeout(FAREWELL, network.close()).await.ok();
    Ok(())
}

impl Server {
    fn open(folder: &Path, disk_bytes: u64) -> io::Result<Self> {
        let (file, holders) = (folder.join("token"), folder.join("holders"));
        if !file.exists() {
            // Deleting the token is how it is changed, and those who held the old one are out.
            fs::remove_dir_all(&holders).ok();
            write_whole(&file, hex::encode(rand::random::<[u8; 16]>()).as_bytes())?;
        }
        let token = hex::FromHex::from_hex(fs::read(&file)?.trim_ascii());
        Ok(Self {
            token: Token(token.map_err(|_| io::Error::other("its token is damaged"))?),
            network: OnceLock::new(),
            members: Mutex::new(members::Members::open(holders)?),
            boxes: boxes::Boxes::open(folder.join("boxes"), disk_bytes)?,
            parcels: Semaphore::new(MAX_PARCELS_AT_ONCE),
            counters: metrics::Counters::default(),
        })
    }

    /// Lets exactly the members in, and ends the connections of any other who was.
    fn enforce_membership(&self) {
        let (known, expelled) = self.members.lock().roll_call();
        let Some(network) = self.network.get() else { return };
        network.set_gate(Gate { known, open_to_strangers: true, ..Gate::default() });
        expelled.into_iter().for_each(|key| network.disconnect(key));
    }

    fn sweep(self: &Arc<Self>) {
        self.members.lock().forget_absent();
        self.enforce_membership();
        self.clear_boxes();
    }

    /// Throws away old parcels, and those between two who may no longer exchange any.
    fn clear_boxes(self: &Arc<Self>) {
        let server = Arc::clone(self);
        tokio::task::spawn_blocking(move || {
            server.boxes.sweep(|from, to| server.members.lock().are_paired(from, to))
        });
    }
}

/// Port 0 means the port of the last run, which nodes remember, or of the address before it.
async fn listen(network: &Network, wanted: &[SocketAddr], memo: &Path) -> Result<Vec<SocketAddr>> {
    let mut port = fs::read_to_string(memo).ok().and_then(|port| port.parse().ok());
    let mut listening = Vec::new();
    for address in wanted {
        let bound = network.listen(*address, port).await.map_err(|error| {
            let why = format!("the relay cannot listen on {address}: {error}");
            Error::new(Code::InvalidConfig, why, "give `--listen` a free port of this machine")
        })?;
        port = Some(bound.port());
        listening.push(bound);
    }
    let port = port.unwrap_or_default().to_string();
    write_whole(memo, port.as_bytes()).map_err(|e| Error::io("remembering the port", e))?;
    Ok(listening)
}

fn public_address(
    public: Option<&str>,
    listening: &[SocketAddr],
) -> Result<(HostPort, Option<&'static str>)> {
    let port = listening.first().map_or(0, SocketAddr::port);
    let Some(host) = public else {
        let own = interfaces::reachable_at(listening).into_iter().next().ok_or_else(|| {
            Error::new(Code::InvalidConfig, "this machine has no address", "give `--public HOST`")
        })?;
        return Ok((own.into(), Some(interfaces::reach(own.ip()))));
    };
    let literal = host.parse().map(|ip| SocketAddr::new(ip, port).into());
    literal
        .or_else(|_| host.parse())
        .or_else(|_| format!("{host}:{port}").parse())
        .map(|address| (address, None))
}

/// Whole or not at all, and on the disk before it returns.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut aside = tempfile::NamedTempFile::new_in(folder)?;
    io::Write::write_all(&mut aside, bytes)?;
    aside.as_file().sync_all()?;
    aside.persist(path)?;
    fs::File::open(folder)?.sync_all()
}
