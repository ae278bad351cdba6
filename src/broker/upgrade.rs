//! Every step that brings the rows of an older store up to date. All of them share the first commit
//! of a start, so a crash leaves the rows as they were.

use super::{
    Cx, audit,
    mail::{conversations, inbox, receipts, search},
};
use crate::{
    model::{MessageId, Result},
    store::{
        Key, Table, Value,
        records::Profile,
        tables::{
            AGENTS, AUDIT, INBOXES, MESSAGES, OPEN_SPAN, RECEIPTS, SPANS, UNCHAINED_RECEIPTS,
        },
    },
};

/// Few, since finding the place again costs little.
const ROWS_AT_ONCE: usize = 16;

/// The caller stores the profile, which says what has been done.
pub fn bring_up_to_date(cx: &mut Cx, profile: &mut Profile) -> Result<()> {
    if !std::mem::replace(&mut profile.has_conversations, true) {
        link_conversations(cx)?;
        count_unread(cx)?;
    }
    if !std::mem::replace(&mut profile.has_indexes, true) {
        make_search_filters(cx)?;
        chain_receipts(cx)?;
        index_audit(cx)?;
    }
    Ok(())
}

fn link_conversations(cx: &mut Cx) -> Result<()> {
    for id in oldest_first(cx)? {
        let mut message = cx.expect(MESSAGES, &id)?;
        if message.inbox.is_some() && message.to.name.is_operator() {
            conversations::count_unread(cx, &message, u64::saturating_add)?;
        }
        conversations::link(cx, &mut message)?;
        if message.before_in_common.is_some() {
            cx.put(MESSAGES, &message.id, &message)?;
        }
    }
    Ok(())
}

fn count_unread(cx: &mut Cx) -> Result<()> {
    for agent in cx.all(AGENTS, &())? {
        let unread =
            cx.all(INBOXES, &agent.id)?.iter().filter(|entry| entry.shown_in.is_none()).count();
        inbox::update_mailbox(cx, &agent.id, |mailbox| mailbox.unread = unread as u64)?;
    }
    Ok(())
}

fn make_search_filters(cx: &mut Cx) -> Result<()> {
    // A restore or a deadline may have made some already.
    for (first_stamp, _) in cx.all(SPANS, &())? {
        search::close(cx, first_stamp, Vec::new())?;
    }
    cx.delete(OPEN_SPAN, &());
    for id in oldest_first(cx)? {
        let message = cx.expect(MESSAGES, &id)?;
        search::add(cx, &message)?;
    }
    Ok(())
}

fn chain_receipts(cx: &mut Cx) -> Result<()> {
    for owner in cx.all(AGENTS, &())?.into_iter().map(|agent| agent.id) {
        for receipt in cx.all(UNCHAINED_RECEIPTS, &owner)? {
            let id = receipt.message_id.id();
            cx.delete(UNCHAINED_RECEIPTS, &(owner.clone(), id));
            if cx.get(RECEIPTS, &id)?.is_none() {
                receipts::put(cx, &owner, receipt)?;
            }
        }
    }
    Ok(())
}

fn index_audit(cx: &mut Cx) -> Result<()> {
    let kinds = gather(cx, AUDIT, |(stamp, record)| (stamp, record.kind))?;
    kinds.into_iter().try_for_each(|(stamp, kind)| audit::index(cx, stamp, kind))
}

/// Every message that is in a history.
fn oldest_first(cx: &Cx) -> Result<Vec<MessageId>> {
    let mut stored = gather(cx, MESSAGES, |message| (message.id, message.stamp))?;
    stored.retain(|(_, stamp)| *stamp != 0);
    stored.sort_by_key(|(_, stamp)| *stamp);
    Ok(stored.into_iter().map(|(id, _)| id).collect())
}

/// The key and one detail of every row, without ever holding all the rows.
fn gather<K: Key + Copy, V: Value, D>(
    cx: &Cx,
    table: Table<K, V>,
    pick: impl Fn(V) -> (K, D),
) -> Result<Vec<(K, D)>> {
    let (mut gathered, mut from) = (Vec::new(), None);
    loop {
        let rows = cx.list(table, &(), &from, ROWS_AT_ONCE + 1)?;
        let mut picked = rows.into_iter().map(&pick);
        gathered.extend(picked.by_ref().take(ROWS_AT_ONCE));
        let Some((next, _)) = picked.next() else { return Ok(gathered) };
        from = Some(next);
    }
}
