//! One paired workspace's link: a stream that carries this node's log there, and one that carries
//! its log here. Each side sends on the newest connection, so the two never need to agree on one.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesOrdered};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::{Access, Node, transfer::Cargo};
use crate::{
    broker::{
        Caller,
        directory::OwnProfile,
        link::{Confirm, Greet, Restart, Resume, Resumption, Take, Unsent},
    },
    model::{
        WorkspaceKey,
        limits::MAX_PEER_ADDRESSES,
        wire::{Hello, LogFrame, Opening, Welcome},
    },
    net::{Channel, Connection, Frames, Network, Sink, Transport},
};

pub struct Link {
    pub newest: watch::Receiver<Option<Connection>>,
    addresses: Mutex<Vec<SocketAddr>>,
    path: Mutex<Option<String>>,
    has_news: Notify,
    pub stopped: CancellationToken,
    /// Signalled when the peer opens its log.
    pub greeted: Notify,
    /// Ends the stream that now carries the peer's log.
    receiving: Mutex<CancellationToken>,
    /// How many of each kind of cargo are fetched at once.
    downloads: [Semaphore; 3],
}

/// Waits that double after each failure.
pub struct Backoff(Duration);

const FIRST_RETRY: Duration = Duration::from_millis(10);
/// A peer that comes back dials first, so this matters only where it cannot reach this node.
const LAST_RETRY: Duration = Duration::from_secs(15);
const STEADY_AFTER: Duration = Duration::from_secs(1);
const WELCOME_TIMEOUT: Duration = Duration::from_secs(15);
/// Forgetting confirmed entries can wait, and one commit then does it for many.
const CONFIRM_EVERY: Duration = Duration::from_millis(50);
/// Frames that are being committed while the next is read.
const FRAMES_IN_FLIGHT: usize = 16;

impl Link {
    pub fn start(
        node: &Arc<Node>,
        network: Network,
        key: WorkspaceKey,
        addresses: Vec<SocketAddr>,
        newest: watch::Receiver<Option<Connection>>,
    ) -> Arc<Self> {
        let link = Arc::new(Self {
            newest,
            addresses: Mutex::new(addresses),
            path: Mutex::default(),
            has_news: Notify::new(),
            stopped: CancellationToken::new(),
            greeted: Notify::new(),
            receiving: Mutex::default(),
            downloads: [2, 1, 4].map(Semaphore::new),
        });
        let sending = keep_sending(Arc::clone(node), network, key, Arc::clone(&link));
        tokio::spawn(link.stopped.clone().run_until_cancelled_owned(sending));
        link
    }

    pub fn wake(&self) {
        self.has_news.notify_one();
    }

    pub fn stop(&self) {
        self.stopped.cancel();
    }

    pub fn set_addresses(&self, addresses: Vec<SocketAddr>) {
        *self.addresses.lock() = addresses;
    }

    pub fn path(&self) -> Option<String> {
        self.path.lock().clone()
    }

    pub fn downloads(&self, cargo: Cargo) -> &Semaphore {
        &self.downloads[cargo as usize]
    }
}

impl Backoff {
    pub fn new() -> Self {
        Self(FIRST_RETRY)
    }

    pub async fn wait(&mut self) {
        let wait = self.0;
        self.0 = (wait * 2).min(LAST_RETRY);
        tokio::time::sleep(wait).await;
    }
}

/// Takes in the peer's log: commits each frame with its position, and only then acknowledges it.
pub async fn receive(
    node: &Arc<Node>,
    access: &Access,
    connection: &Connection,
    mut channel: Channel,
    hello: Hello,
) -> io::Result<()> {
    // The older stream ends before the position is read, or it could move that position on.
    let this_stream = node.peers.link(&connection.key).map(|link| {
        link.greeted.notify_waiters();
        let this_stream = link.stopped.child_token();
        std::mem::replace(&mut *link.receiving.lock(), this_stream.clone()).cancel();
        this_stream
    });
    let seen_at = dial_back(connection, &hello);
    let welcome = access.submit(Greet { hello, seen_at }).await?;
    let this_stream = match (&welcome, this_stream) {
        (Welcome::Unpaired, _) => return channel.finish(&welcome).await,
        // The pairing is a moment old and its link not started yet; the peer tries again.
        (_, None) => return Ok(()),
        (_, Some(this_stream)) => this_stream,
    };
    channel.sink.send(&welcome).await?;
    // The peer is there, so this is the moment for this node's log to try again too.
    node.peers.wake(&connection.key);
    channel.frames.allow_large();
    let mut commits = FuturesOrdered::new();
    loop {
        tokio::select! {
            biased;
            () = this_stream.cancelled() => return Ok(()),
            Some(position) = commits.next() => channel.sink.send(&position?).await?,
            frame = channel.frames.next(), if commits.len() < FRAMES_IN_FLIGHT => match frame? {
                LogFrame::Entries(entries) => commits.push_back(access.submit(Take(entries))),
                LogFrame::Restart(position) => access.submit(Restart(position)).await?,
            },
        }
    }
}

/// Where the peer behind `connection` can be dialled. Only an inbound TCP port says nothing of that.
fn dial_back(connection: &Connection, hello: &Hello) -> Option<SocketAddr> {
    if connection.is_outbound || connection.transport == Transport::Quic {
        return Some(connection.address);
    }
    hello.addresses.first().map(|told| SocketAddr::new(connection.address.ip(), told.port()))
}

async fn keep_sending(node: Arc<Node>, network: Network, key: WorkspaceKey, link: Arc<Link>) {
    let access = node.access.as_caller(Caller::Remote(key));
    let (mut newest, mut backoff) = (link.newest.clone(), Backoff::new());
    loop {
        let (connection, started) = (newest.borrow_and_update().clone(), Instant::now());
        let attempt = async {
            match connection {
                Some(connection) => send(&node, &access, &link, connection).await.err(),
                None => {
                    let addresses = link.addresses.lock().clone();
                    network.dial(Some(key), &addresses).await.err()
                }
            }
        };
        let ended = tokio::select! {
            failure = attempt => Some(failure),
            () = next_connection(&mut newest) => None,
        };
        if link.path.lock().take().is_some() {
            tracing::info!(%key, failure = ?ended, "the link is down");
            // A peer that welcomes the log and then drops it must not be called in a tight loop.
            if started.elapsed() > STEADY_AFTER {
                backoff = Backoff::new();
            }
        }
        let Some(failure) = ended else { continue };
        tracing::debug!(%key, ?failure, "linking will be tried again");
        tokio::select! {
            () = backoff.wait() => {}
            () = link.has_news.notified() => {}
            () = next_connection(&mut newest) => {}
        }
    }
}

/// Ends when there is another connection to use. Merely losing one is no reason to hurry.
async fn next_connection(newest: &mut watch::Receiver<Option<Connection>>) {
    while newest.changed().await.is_ok() {
        if newest.borrow().is_some() {
            return;
        }
    }
    std::future::pending().await
}

/// Sends this node's log from where the peer has it, for as long as the stream lasts.
async fn send(node: &Node, access: &Access, link: &Link, connection: Connection) -> io::Result<()> {
    let mut channel = connection.open().await?;
    let mut addresses = node.peers.addresses();
    addresses.truncate(MAX_PEER_ADDRESSES);
    let hello = Hello { name: node.access.ask(OwnProfile)?.name, addresses };
    channel.sink.send(&Opening::Log(hello)).await?;
    let welcome = tokio::time::timeout(WELCOME_TIMEOUT, channel.frames.next()).await??;
    let position = match access.submit(Resume(welcome)).await? {
        Resumption::NotNow => return Ok(()),
        Resumption::From(position) => position,
        Resumption::Afresh(position) => {
            channel.sink.send(&LogFrame::Restart(position)).await.map(|()| position)?
        }
    };
    tracing::info!(key = %connection.key, %connection, "the link is up");
    *link.path.lock() = Some(connection.to_string());
    node.changes.send_replace(());
    let Err(error) = tokio::select! {
        ended = send_entries(access, link, &mut channel.sink, position.number) => ended,
        ended = hear_acknowledgements(access, &mut channel.frames) => ended,
    };
    Err(error)
}

async fn send_entries(
    access: &Access,
    link: &Link,
    sink: &mut Sink,
    mut sent: u64,
) -> io::Result<Infallible> {
    loop {
        let entries = access.ask(Unsent(sent))?;
        match entries.last() {
            None => link.has_news.notified().await,
            Some(last) => {
                sent = last.number;
                sink.send(&LogFrame::Entries(entries)).await?;
            }
        }
    }
}

async fn hear_acknowledgements(access: &Access, frames: &mut Frames) -> io::Result<Infallible> {
    loop {
        let mut latest = frames.next().await?;
        let until = tokio::time::Instant::now() + CONFIRM_EVERY;
        while let Ok(later) = tokio::time::timeout_at(until, frames.next()).await {
            latest = later?;
        }
        access.submit(Confirm(latest)).await?;
    }
}
