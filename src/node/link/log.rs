//! The log in each direction, on a stream of its own. Each side sends on the connection that it
//! finds best, so the two never need to agree on one.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream::FuturesOrdered};

use super::{Link, forget_false_starts, observe};
use crate::{
    broker::{
        directory::OwnProfile,
        greeting::Greet,
        link::{Confirm, Lost, Restart, Resume, Resumption, Take, Unsent, is_full},
        relays::Told,
    },
    model::{
        Result,
        limits::MAX_PEER_ADDRESSES,
        ops::Health,
        wire::{Entry, Hello, LogFrame, Opening, Position, Welcome},
    },
    net::{Channel, Connection, Frames, Sink, Transport, seal},
    node::{
        Access, Node,
        backoff::{AfterDrop, Backoff},
        commit::now,
    },
};

const WELCOME_TIMEOUT: Duration = Duration::from_secs(15);
/// Forgetting confirmed entries can wait, and one commit then does it for many.
const CONFIRM_EVERY: Duration = Duration::from_millis(50);
/// Each frame costs the peer a sync. So this long passes after a frame of a busy log, and before
/// one of receipts alone. Any other goes at once.
const PACE: Duration = Duration::from_millis(15);
const BUSY_ENTRIES: usize = 6;
/// Frames that are being committed while the next is read. Local callers wait behind them.
const FRAMES_IN_FLIGHT: usize = 4;
/// What those may weigh before reading waits: two of the largest.
const BYTES_IN_FLIGHT: usize = 8 << 20;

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
        node.peers.relays.shared_with(&link).iter().for_each(|relay| relay.try_again());
        link.health.lock().clock_skew_seconds =
            hello.now.map(|theirs| theirs.duration_since(now()).as_secs());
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
    // Also while it waits for a peer that reads no acknowledgements, so that such streams never add up.
    this_stream.run_until_cancelled(take_entries(access, channel)).await.unwrap_or(Ok(()))
}

async fn take_entries(access: &Access, mut channel: Channel) -> io::Result<()> {
    let (mut commits, mut bytes_in_flight) = (FuturesOrdered::new(), 0);
    loop {
        let has_room = commits.len() < FRAMES_IN_FLIGHT && bytes_in_flight < BYTES_IN_FLIGHT;
        tokio::select! {
            biased;
            Some((position, bytes)) = commits.next() => {
                let position: Result<Position> = position;
                bytes_in_flight -= bytes;
                channel.sink.send(&position?).await?;
            }
            frame = channel.frames.next(), if has_room => match frame? {
                LogFrame::Entries(entries) => {
                    let weight = |entry: &Entry| size_of::<Entry>() + entry.op.len();
                    let bytes: usize = entries.iter().map(weight).sum();
                    bytes_in_flight += bytes;
                    commits.push_back(access.submit(Take(entries)).map(move |taken| (taken, bytes)));
                }
                LogFrame::Restart(position) => access.submit(Restart(position)).await?,
            },
        }
    }
}

/// Where the peer behind `connection` can be dialled. Only an inbound TCP port says nothing of that.
fn dial_back(connection: &Connection, hello: &Hello) -> Option<SocketAddr> {
    if connection.is_outbound || connection.transport != Transport::Tcp {
        return connection.direct_address();
    }
    hello.addresses.first().map(|told| SocketAddr::new(connection.address.ip(), told.port()))
}

pub(super) async fn keep_sending(node: Arc<Node>, link: Arc<Link>) {
    let (mut backoff, mut after_drop) = (Backoff::new(), AfterDrop::new());
    loop {
        let connection = link.paths.other_than(None).await;
        after_drop.note_taken();
        let ended = tokio::select! {
            ended = send(&node, &link, &connection) => Some(ended),
            _ = link.paths.other_than(Some(&connection)) => None,
            () = link.has_moved.notified() => None,
        };
        let was_up = link.flowing.send_replace(None).is_some();
        if was_up {
            observe(&mut link.health.lock(), &connection);
            link.health.lock().round_trip_ms = None;
            backoff = Backoff::new();
        }
        let Some(ended) = ended else { continue };
        ended.inspect_err(|error| link.note_failure(format_args!("over {connection}"), error)).ok();
        let Health { last_contact, last_failure, .. } = link.health.lock().clone();
        if let Some(heard) = last_contact.filter(|_| was_up) {
            tracing::info!(key = %link.key, failure = last_failure, "the link is down");
            drop(link.access.submit(Lost(heard)));
        }
        tokio::select! {
            // A peer that welcomes the log and then drops it, as one does that is past its
            // allowance, must not be called again for each new entry.
            () = after_drop.wait(), if was_up => {}
            () = backoff.wait(), if !was_up => {}
            () = link.has_news.notified(), if !was_up => {}
            _ = link.paths.other_than(Some(&connection)) => {}
        }
    }
}

/// Sends this node's log from where the peer has it, for as long as the stream lasts.
async fn send(node: &Node, link: &Link, connection: &Connection) -> io::Result<()> {
    let (access, mut channel) = (&link.access, connection.open().await?);
    let hello = hello(node)?;
    let relay = hello.relay.as_ref().map(|relay| relay.key);
    channel.sink.send(&Opening::Log(hello)).await?;
    let welcome = tokio::time::timeout(WELCOME_TIMEOUT, channel.frames.next()).await??;
    let position = match access.submit(Resume(welcome)).await? {
        Resumption::NotNow => return Ok(()),
        Resumption::From(position) => position,
        Resumption::Afresh(position) => {
            channel.sink.send(&LogFrame::Restart(position)).await.map(|()| position)?
        }
    };
    access.submit(Told(relay)).await?;
    tracing::info!(key = %connection.key, %connection, "the link is up");
    forget_false_starts(&mut link.health.lock());
    link.flowing.send_replace(Some(connection.clone()));
    node.changes.send_replace(());
    let Err(error) = tokio::select! {
        ended = send_entries(access, link, &mut channel.sink, position.number) => ended,
        ended = hear_acknowledgements(access, &mut channel.frames) => ended,
    };
    Err(error)
}

fn hello(node: &Node) -> io::Result<Hello> {
    let (profile, mut addresses) = (node.access.ask(OwnProfile)?, node.peers.addresses());
    addresses.truncate(MAX_PEER_ADDRESSES);
    Ok(Hello {
        name: profile.name,
        addresses,
        relay: profile.relay.map(|relay| relay.point),
        sealing_key: Some(seal::sealing_key(&node.access.setting.identity)),
        now: Some(now()),
    })
}

async fn send_entries(
    access: &Access,
    link: &Link,
    sink: &mut Sink,
    mut sent: u64,
) -> io::Result<!> {
    let mut rested_at = tokio::time::Instant::now();
    loop {
        let entries = access.ask(Unsent(sent))?;
        if let Some(last) = entries.last() {
            (sent, rested_at) = (last.number, tokio::time::Instant::now() + PACE);
            let is_busy = entries.len() >= BUSY_ENTRIES && !is_full(&entries);
            sink.send(&LogFrame::Entries(entries)).await?;
            if is_busy {
                tokio::time::sleep_until(rested_at).await;
            }
            continue;
        }
        let receipts = async {
            link.has_receipts.notified().await;
            tokio::time::sleep_until(rested_at).await;
        };
        tokio::select! {
            () = link.has_news.notified() => {}
            () = receipts => {}
        }
    }
}

async fn hear_acknowledgements(access: &Access, frames: &mut Frames) -> io::Result<!> {
    loop {
        let mut latest = frames.next().await?;
        let until = tokio::time::Instant::now() + CONFIRM_EVERY;
        while let Ok(later) = tokio::time::timeout_at(until, frames.next()).await {
            latest = later?;
        }
        access.submit(Confirm(latest)).await?;
    }
}
