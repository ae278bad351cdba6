//! Starting and stopping a node.

use std::{
    fs::{File, TryLockError},
    os::unix::net::UnixStream,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use super::{
    Access, Door, Home, Node,
    commit::Writer,
    config::{self, Config},
    dispatch,
    folders::Folders,
    peers, presence, session,
    transfer::Transfers,
};
use crate::{
    broker::{
        Caller, Setting, directory::Start, introductions::UnfinishedErrands,
        mail::attachments::UnfinishedFiles, reviews::code::Unfinished,
    },
    model::{Code, Error, Result, ops::NodeStatus},
    store::Store,
};

/// With one older file kept, the log never takes more than twice this.
const LOG_BYTES: usize = 4 << 20;
/// How long to wait for a node that holds the lock but does not answer: it is ending or starting.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);
/// How long peers and clients get to hear that this node is going.
const FAREWELL: Duration = Duration::from_millis(500);
/// How long a stopping node goes on filling mailboxes. It is within the patience of `down`.
const LAST_POST: Duration = Duration::from_secs(20);

/// Runs the node of `home` until it is told to stop. `on_ready` is called once it can be reached.
/// One that `is_on_demand` makes way when its binary is replaced.
pub async fn run(home: Home, is_on_demand: bool, on_ready: impl FnOnce(NodeStatus)) -> Result<()> {
    prepare_process();
    home.prepare()?;
    let config = Config::load(&home)?;
    let lock = lock(&home).await?;
    start_log(&home, config.log);

    let (identity, limits) = (home.identity()?, config.limits.clone());
    let setting = Arc::new(Setting {
        key: identity.key(),
        identity,
        limits,
        agents_may_pair: config.agents_may_pair,
        files: home.files(),
    });
    if !home.store().exists() && home.reviews().exists() {
        let why = format!("the store {} is missing", home.store().display());
        return Err(Error::new(
            Code::Io,
            why,
            "put it back, or `pairtask restore` a backup; a new home must pair again",
        ));
    }
    let store = Arc::new(Store::open(&home.store())?);
    let (orders, queue) = mpsc::channel();
    let (outlet, mut effects) = tokio::sync::mpsc::unbounded_channel();
    // No revision of an earlier node must pass for one of this.
    let revision = tokio::sync::watch::Sender::new(u64::from(rand::random::<u32>()) << 20);
    let writer = Writer::new(Arc::clone(&store), Arc::clone(&setting), revision.clone());
    let writer = std::thread::Builder::new()
        .name("writer".into())
        .spawn(move || writer.run(&queue, &outlet));
    let writer = writer.map_err(|e| Error::io("starting the writer", e))?;
    let access = Access::new(store, setting, orders, revision);

    let served = async {
        let node = assemble(home, access.clone(), config, is_on_demand).await?;
        let listen_for = |kind| signal(kind).map_err(|e| Error::io("listening for signals", e));
        let (mut terminate, mut interrupt) =
            (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
        session::open_doors(&node)?;
        tracing::info!(key = %access.setting.key, version = env!("CARGO_PKG_VERSION"), "started");
        on_ready(dispatch::status(&node, &access.as_caller(Caller::Operator))?);
        loop {
            tokio::select! {
                Some(effects) = effects.recv() => node.carry_out(effects),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                () = node.stopping.cancelled() => break,
            }
        }
        node.stopping.cancel();
        tokio::time::timeout(FAREWELL, session::close_doors(&node)).await.ok();
        tokio::time::timeout(LAST_POST, peers::flush(&node)).await.ok();
        tokio::time::timeout(FAREWELL, node.peers.close()).await.ok();
        Ok(())
    };
    let outcome = served.await;
    access.stop_writer();
    writer.join().ok();
    tracing::info!("stopped");
    // The ports are this process's until it exits, and so must the lock be.
    std::mem::forget(lock);
    outcome
}

/// For a server: its files are private, and it may open many, since each TCP connection is one.
pub fn prepare_process() {
    /// macOS starts at 256, and may refuse more than this.
    const OPEN_MAX: u64 = 10_240;
    umask(rustix::fs::Mode::from_raw_mode(0o077));
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.unwrap_or(OPEN_MAX)));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
}

async fn assemble(
    home: Home,
    access: Access,
    config: Config,
    is_on_demand: bool,
) -> Result<Arc<Node>> {
    let start = Start {
        default_name: config::default_name(),
        configured_name: config.name,
        configured_relay: config.relay,
        listen: config.listen_override.clone(),
        salt: rand::random(),
    };
    let remembered = access.submit(start).await?.listen;
    let listen = config.listen_override.or(config.listen).or(remembered);
    let ((code, reviews), (files, fetches)) =
        (access.ask(Unfinished)?, access.ask(UnfinishedFiles)?);
    let unfinished = [reviews, fetches, access.ask(UnfinishedErrands)?].concat();
    let node = Arc::new(Node {
        alerts: super::alerts::Alerts::new(config.notify),
        program: super::program::Program::running().filter(|_| is_on_demand),
        pruning: tokio::sync::Mutex::default(),
        peers: peers::Peers::new(listen),
        presence: presence::Presence::default(),
        waiters: super::waking::Waiters::default(),
        folders: Folders::open(&home, &code, &files, &unfinished)?,
        transfers: Transfers::default(),
        changes: tokio::sync::watch::Sender::default(),
        sessions: tokio_util::task::TaskTracker::new(),
        stopping: tokio_util::sync::CancellationToken::new(),
        home,
        access,
    });
    presence::Presence::restore(&node)?;
    // Local work goes on even where the port cannot be had; `status` says so.
    if let Err(error) = peers::reconcile(&node).await {
        tracing::error!(%error, "the network did not start");
    }
    node.carry_out(unfinished.into_iter().collect());
    Ok(node)
}

async fn lock(home: &Home) -> Result<File> {
    let (file, started) = (home.node_lock()?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(Error::io("locking the home", error)),
            Err(TryLockError::WouldBlock) => {}
        }
        let answers =
            home.socket(Door::Operator).and_then(|s| UnixStream::connect(&s.path)).is_ok();
        if answers || started.elapsed() > LOCK_PATIENCE {
            return Err(Error::new(
                Code::DuplicateId,
                format!("a node is already running in {}", home.path().display()),
                "stop it with `pairtask down`, or use another `--home`",
            ));
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn start_log(home: &Home, level: LevelFilter) {
    let limit = ContentLimit::BytesSurpassed(LOG_BYTES);
    let file = FileRotate::new(home.log(), AppendCount::new(1), limit, Compression::None, None);
    // Libraries speak only when the operator asks for everything.
    let others = if level == LevelFilter::TRACE { LevelFilter::DEBUG } else { LevelFilter::ERROR };
    let filter = Targets::new().with_default(others).with_target("pairtask", level);
    let to_file = tracing_subscriber::fmt::layer().with_writer(std::sync::Mutex::new(file));
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(to_file),
    )
    .ok();
    // A node with a dead thread would hang its callers. One that ends is started again.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(%panic, "the node is ending");
        std::process::exit(101);
    }));
}
