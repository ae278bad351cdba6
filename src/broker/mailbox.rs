//! The log by way of a relay's mailbox: what should lie there for a peer, and what may be taken
//! from there. Only the peer's own acknowledgement frees anything, so a relay can only delay.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::{
    Cx, Peer, Query, Rule, addresses,
    link::{Take, Unsent},
    mail::attachments::ServeFile,
    outbox, reviews,
};
use crate::{
    model::{
        Id, Place, Result, WorkspaceKey,
        code::{Content, Part},
        limits::MAX_ATTACHMENTS,
        relay::{Parcel, ParcelName},
        review::{ReviewState, Side},
        wire::{Opening, Position, SealingKey, encode},
    },
    store::{
        records::ContextState,
        tables::{KEPT, KEPT_FILES, LINKS, OUTBOXES},
    },
};

/// What should lie in the mailbox, given the parcels that do. None until the peer has given its key.
pub struct Outstanding<'a>(pub &'a BTreeSet<ParcelName>);

pub struct Due {
    pub sealing_key: SealingKey,
    /// Of the acknowledgement and the log, the parcels that still serve, and those to add now.
    pub keep: BTreeSet<ParcelName>,
    pub add: Vec<(ParcelName, Parcel)>,
    /// The packs and attachments that the peer will ask for, the most urgent first.
    pub cargo: Vec<Opening>,
    /// Whether the peer has confirmed everything.
    pub is_settled: bool,
    /// This workspace's relay, as the peer was last told.
    pub knows_relay: Option<WorkspaceKey>,
}

/// Which of the peer's parcels to take next.
pub struct NextParcel<'a>(pub &'a BTreeSet<ParcelName>);

/// A parcel whose seal and signature have been checked.
pub struct Collect(pub Parcel);

/// A last parcel with fewer entries is made anew with the next, so that a trickle leaves few.
const SMALL_PARCEL_ENTRIES: u64 = 32;

impl Query for Outstanding<'_> {
    type By = Peer;
    type Reply = Option<Due>;

    fn answer(self, cx: &Cx, Peer(key): Peer) -> Result<Option<Due>> {
        let Some(sealing_key) = addresses::paired(cx, &key)?.and_then(|peer| peer.sealing_key)
        else {
            return Ok(None);
        };
        let (link, cargo) = (cx.expect(LINKS, &key)?, cargo(cx, key)?);
        let is_settled = link.numbered == link.confirmed && cargo.is_empty();
        let mut due = Due {
            sealing_key,
            keep: BTreeSet::new(),
            add: Vec::new(),
            cargo,
            is_settled,
            knows_relay: link.knows_relay,
        };
        let ack = ParcelName::Ack { number: link.received.number };
        if self.0.contains(&ack) {
            due.keep.insert(ack);
        } else {
            due.add.push((ack, Parcel::Ack(link.received)));
        }

        let (mut covered, mut small_last) = (link.confirmed.number, None);
        for name in self.0 {
            let ParcelName::Log { first, last, mark } = *name else { continue };
            let row = cx.get(OUTBOXES, &(key, last))?;
            let is_current = row.is_some_and(|row| mark == mark_of(row.id, link.revisions));
            if is_current && first <= covered + 1 && last > covered {
                small_last = (last - covered < SMALL_PARCEL_ENTRIES).then_some((*name, covered));
                covered = last;
                due.keep.insert(*name);
            }
        }
        if covered < link.numbered.number {
            let next = batch(cx, key, small_last.map_or(covered, |(_, before)| before))?;
            match (next, small_last) {
                // It is full by its bytes.
                (Some((name, _)), _) if due.keep.contains(&name) => {
                    due.add.extend(batch(cx, key, covered)?)
                }
                (next, replaced) => {
                    due.keep.retain(|name| replaced.is_none_or(|(small, _)| small != *name));
                    due.add.extend(next);
                }
            }
        }
        Ok(Some(due))
    }
}

impl Query for NextParcel<'_> {
    type By = Peer;
    type Reply = Option<ParcelName>;

    fn answer(self, cx: &Cx, Peer(key): Peer) -> Result<Option<ParcelName>> {
        let link = cx.expect(LINKS, &key)?;
        let is_next = |name: &ParcelName| match *name {
            ParcelName::Ack { number } => number > link.confirmed.number,
            ParcelName::Log { first, last, .. } => {
                (first..=last).contains(&link.received.number.saturating_add(1))
            }
            ParcelName::Chunk { .. } => false,
        };
        Ok(self.0.iter().copied().find(is_next))
    }
}

impl Rule for Collect {
    type By = Peer;
    type Reply = ();

    /// A parcel from another history, as after a restore, is left for the next live link to settle.
    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<()> {
        match self.0 {
            Parcel::Ack(position) => outbox::confirm(cx, key, position).map(drop),
            Parcel::Log { after, entries } => {
                let received = cx.expect(LINKS, &key)?.received;
                let mut places = entries
                    .iter()
                    .map(|entry| Position { number: entry.number, id: Some(entry.id) });
                if after == received || places.any(|place| place == received) {
                    Take(entries).apply(cx, Peer(key))?;
                }
                Ok(())
            }
            Parcel::Chunk { .. } => Ok(()),
        }
    }
}

/// What names the chunks of a pack or an attachment, given the request for it from its start.
pub fn cargo_name(opening: &Opening) -> Result<u64> {
    Ok(digest(&encode(opening)?))
}

fn batch(cx: &Cx, key: WorkspaceKey, after: u64) -> Result<Option<(ParcelName, Parcel)>> {
    let (link, entries) = (cx.expect(LINKS, &key)?, Unsent(after).answer(cx, Peer(key))?);
    let Some(last) = entries.last() else { return Ok(None) };
    let name = ParcelName::Log {
        first: after + 1,
        last: last.number,
        mark: mark_of(last.id, link.revisions),
    };
    let before = cx.get(OUTBOXES, &(key, after))?;
    let after = before.map_or(link.confirmed, |row| Position { number: after, id: Some(row.id) });
    Ok(Some((name, Parcel::Log { after, entries })))
}

fn cargo(cx: &Cx, key: WorkspaceKey) -> Result<Vec<Opening>> {
    let (place, mut urgent, mut context) = (Place::There(key), Vec::new(), Vec::new());
    for kept in cx.all(KEPT, &(place, Side::Requester))?.into_iter().filter(|kept| kept.open) {
        let ask = reviews::load(cx, kept.review)?;
        let fetch = |content, whole| Opening::Fetch {
            review: ask.key.id,
            part: Part { content, whole },
            offset: 0,
        };
        if ask.state == ReviewState::Queued {
            urgent.push(fetch(Content::Change, false));
            // Nobody is there to say whether the earlier round has been kept.
            urgent.extend(ask.request.builds_on.map(|_| fetch(Content::Change, true)));
        }
        context
            .extend((ask.context == ContextState::Ready).then(|| fetch(Content::Context, false)));
    }
    for kept in cx.all(KEPT_FILES, &place)?.into_iter().filter(|kept| kept.until.is_none()) {
        let is_served =
            |index: &usize| ServeFile(kept.message, *index).answer(cx, Peer(key)).is_ok();
        let served = (0..MAX_ATTACHMENTS).take_while(is_served);
        urgent.extend(served.map(|index| Opening::Attachment {
            message: kept.message,
            index,
            offset: 0,
        }));
    }
    Ok([urgent, context].concat())
}

fn mark_of(last: Id, revisions: u64) -> u64 {
    digest(&last.to_key().chain(revisions.to_be_bytes()).collect::<Vec<_>>())
}

fn digest(bytes: &[u8]) -> u64 {
    let hash = Sha256::digest(bytes);
    u64::from_be_bytes(std::array::from_fn(|at| hash[at]))
}
