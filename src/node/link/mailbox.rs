//! While a link is down: taking the peer's parcels from the relay, and leaving there what it will need.

use std::{
    collections::BTreeSet,
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_bytes::ByteBuf;
use tokio::sync::watch;

use super::Link;
use crate::{
    broker::mailbox::{Collect, Due, NextParcel, Outstanding, cargo_name},
    model::{
        Code, Error,
        ops::Deposit,
        relay::{CHUNK_BYTES, Parcel, ParcelName, Survey},
        wire::{Opening, SealingKey},
    },
    net::{Reach, seal},
    node::{
        Node,
        backoff::Backoff,
        blocking,
        relays::{Counter, Relay},
        transfer,
    },
};

#[derive(Default)]
pub struct State {
    /// Whether nothing has changed since a round that left nothing to do.
    is_stored: AtomicBool,
    is_untold: AtomicBool,
    /// Signalled after each look into the mailbox that found chunks.
    pub has_chunks: watch::Sender<()>,
    /// One round at a time.
    busy: tokio::sync::Mutex<()>,
}

/// A link that is only changing its path needs no mailbox, and a burst makes one parcel.
const SETTLE: Duration = Duration::from_millis(300);
/// Between two looks at the log, so that messages do not wait behind a large pack.
const CHUNKS_PER_ROUND: usize = 8;

impl State {
    pub fn note_change(&self) {
        self.is_stored.store(false, Ordering::Relaxed);
    }

    pub fn deposit(&self) -> Deposit {
        let is_stored = self.is_stored.load(Ordering::Relaxed) && self.busy.try_lock().is_ok();
        match is_stored {
            false => Deposit::Pending,
            true if self.is_untold.load(Ordering::Relaxed) => Deposit::Untold,
            true => Deposit::Stored,
        }
    }
}

pub(super) async fn keep_in_step(node: &Node, link: &Link) {
    let (mut relays, mut urged) = (node.peers.relays.changes(), link.urged.subscribe());
    let (mut flowing, mut backoff) = (link.flowing.subscribe(), Backoff::new());
    loop {
        let mut has_failed = false;
        if !node.peers.relays.shared_with(link).is_empty() {
            tokio::time::sleep(SETTLE).await;
            urged.mark_unchanged();
            relays.mark_unchanged();
            flowing.mark_unchanged();
            let outcome = match link.connection() {
                Some(_) => clear(node, link).await,
                None => tokio::select! {
                    outcome = exchange(node, link) => outcome,
                    _ = flowing.wait_for(|connection| connection.as_ref().is_some_and(|c| c.is_live())) => continue,
                },
            };
            has_failed =
                outcome.inspect_err(|error| link.note_failure("the mailbox", error)).is_err();
        }
        if !has_failed {
            backoff = Backoff::new();
        }
        node.access.note_change();
        let was_reached = link.paths.reach() != Reach::None;
        tokio::select! {
            _ = relays.changed() => {}
            _ = urged.changed() => {}
            _ = flowing.changed() => {}
            () = link.paths.until_reach(|reach| (reach != Reach::None) != was_reached) => {}
            () = backoff.wait(), if has_failed => {}
        }
        link.mailbox.note_change();
    }
}

/// For a node that is stopping. What a live link has not confirmed goes to the mailbox too.
pub async fn flush(node: &Node, link: &Link) {
    let relays = node.peers.relays.shared_with(link);
    let is_settled = || {
        link.access
            .ask(Outstanding(&BTreeSet::new()))
            .ok()
            .flatten()
            .is_none_or(|due| due.is_settled)
    };
    if relays.is_empty() || (link.connection().is_some() && is_settled()) {
        return;
    }
    for relay in relays {
        relay.await_first_try().await;
    }
    if let Err(error) = exchange(node, link).await {
        tracing::warn!(key = %link.key, %error, "what waits for a workspace is not in its mailbox");
    }
}

/// The chunk that has the byte at `offset` of what `opening` asks for from its start: the size of
/// the whole, and the bytes from `offset` on.
pub async fn chunk(
    node: &Node,
    link: &Link,
    opening: &Opening,
    offset: u64,
) -> io::Result<Option<(u64, Vec<u8>)>> {
    let name = ParcelName::Chunk { cargo: cargo_name(opening)?, index: offset / CHUNK_BYTES };
    for relay in node.peers.relays.shared_with(link) {
        let Ok(Some(mut counter)) = relay.counter(link.key).await else { continue };
        if let Ok(Some(Parcel::Chunk { total, bytes })) = take(link, &mut counter, name).await {
            let rest = bytes.get((offset % CHUNK_BYTES) as usize..).unwrap_or_default();
            return Ok(Some((total, rest.to_vec())));
        }
    }
    Ok(None)
}

/// Collects at every relay that both attend, and leaves at the first that answers all that is due.
async fn exchange(node: &Node, link: &Link) -> io::Result<()> {
    let _alone = link.mailbox.busy.lock().await;
    link.mailbox.is_stored.store(true, Ordering::Relaxed);
    let unfinished = scopeguard::guard((), |()| link.mailbox.note_change());
    let (mut failure, mut stored_at) = (None, None);
    // A relay that fails must not keep the peer's parcels at the other from being collected.
    for relay in node.peers.relays.shared_with(link) {
        match visit(node, link, &relay, stored_at.is_none()).await {
            Ok(is_there) => stored_at = stored_at.or(is_there.then_some(relay.key)),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let Some(relay) = stored_at else { return failure.map_or(Ok(()), Err) };
    let due = link.access.ask(Outstanding(&BTreeSet::new()))?;
    let is_known =
        due.is_some_and(|due| [due.knows_relay, link.their_relay()].contains(&Some(relay)));
    link.mailbox.is_untold.store(!is_known, Ordering::Relaxed);
    scopeguard::ScopeGuard::into_inner(unfinished);
    failure.map_or(Ok(()), Err)
}

/// Says whether the relay is there.
async fn visit(node: &Node, link: &Link, relay: &Relay, may_add: bool) -> io::Result<bool> {
    let mut left = Vec::new();
    while let Some(mut counter) = relay.counter(link.key).await? {
        let survey = counter.survey().await?;
        if !left.iter().all(|name| survey.outbound.contains(name)) {
            return Err(io::Error::other("the relay does not keep what it is given"));
        }
        left = round(node, link, &mut counter, survey, may_add).await?;
        if left.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives the parcels that it left, which are none once that was all.
async fn round(
    node: &Node,
    link: &Link,
    counter: &mut Counter,
    mut survey: Survey,
    may_add: bool,
) -> io::Result<Vec<ParcelName>> {
    if survey.inbound.iter().any(|name| matches!(name, ParcelName::Chunk { .. })) {
        link.mailbox.has_chunks.send_replace(());
    }
    let (mut missing, mut failure) = (Vec::new(), None);
    // The peer's acknowledgements come first, as they may leave less to send.
    while let Some(name) = link.access.ask(NextParcel(&survey.inbound))? {
        survey.inbound.remove(&name);
        if let Some(parcel) = take(link, counter, name).await? {
            match link.access.submit(Collect(parcel)).await {
                // The rest waits, and this node's own parcels need not.
                Err(error) if error.code == Code::RateLimited => {
                    failure = Some(error);
                    break;
                }
                outcome => outcome?,
            }
        }
    }
    let Some(Due { sealing_key, mut keep, add, cargo, .. }) =
        link.access.ask(Outstanding(&survey.outbound))?
    else {
        return Ok(Vec::new());
    };
    for opening in &cargo {
        let file = match transfer::file_for(node, &link.access, opening).await {
            Ok(file) => file,
            // Any other is a refusal: a grant has gone, and then so have its chunks.
            Err(error) => {
                failure = failure.or(Some(error).filter(|e| e.code == Code::NodeUnavailable));
                continue;
            }
        };
        let (cargo, total) = (cargo_name(opening)?, file.metadata()?.len());
        for index in 0..total.div_ceil(CHUNK_BYTES) {
            let name = ParcelName::Chunk { cargo, index };
            keep.insert(name);
            if !survey.outbound.contains(&name) && missing.len() < CHUNKS_PER_ROUND {
                missing.push((name, file.clone(), index * CHUNK_BYTES, total));
            }
        }
    }
    counter.withdraw(survey.outbound.difference(&keep).copied().collect()).await?;
    let mut left = Vec::new();
    if !may_add {
        return Ok(left);
    }
    for (name, parcel) in add {
        leave(link, counter, sealing_key, name, move || Ok(parcel)).await?;
        left.push(name);
    }
    for (name, file, offset, total) in missing {
        leave(link, counter, sealing_key, name, move || read_chunk(file, offset, total)).await?;
        left.push(name);
    }
    match failure {
        Some(error) if left.is_empty() => Err(error.into()),
        _ => Ok(left),
    }
}

/// With the link up, nothing of this node's need lie at a relay.
async fn clear(node: &Node, link: &Link) -> io::Result<()> {
    let _alone = link.mailbox.busy.lock().await;
    if node.stopping.is_cancelled() {
        return Ok(());
    }
    for relay in node.peers.relays.shared_with(link) {
        relay.withdraw_all(link.key).await?;
    }
    Ok(())
}

async fn take(link: &Link, counter: &mut Counter, name: ParcelName) -> io::Result<Option<Parcel>> {
    let Some(sealed) = counter.get(name).await? else { return Ok(None) };
    let (from, setting) = (link.key, Arc::clone(&link.access.setting));
    let parcel = blocking(move || Ok(seal::open(from, &setting.identity, name, &sealed))).await?;
    if parcel.is_none() {
        tracing::warn!(%from, ?name, "a parcel is damaged or forged, and is thrown away");
        counter.discard(name).await?;
    }
    Ok(parcel)
}

async fn leave(
    link: &Link,
    counter: &mut Counter,
    sealing_key: SealingKey,
    name: ParcelName,
    parcel: impl FnOnce() -> io::Result<Parcel> + Send + 'static,
) -> io::Result<()> {
    let (to, setting) = ((link.key, sealing_key), Arc::clone(&link.access.setting));
    let sealed = blocking(move || {
        let sealed = parcel().and_then(|parcel| seal::seal(&setting.identity, to, name, &parcel));
        sealed.map_err(|e| Error::io("making a parcel", e))
    });
    counter.put(name, sealed.await?).await
}

fn read_chunk(file: PathBuf, offset: u64, total: u64) -> io::Result<Parcel> {
    let mut bytes = vec![0; (total - offset).min(CHUNK_BYTES) as usize];
    std::fs::File::open(file)?.read_exact_at(&mut bytes, offset)?;
    Ok(Parcel::Chunk { total, bytes: ByteBuf::from(bytes) })
}
