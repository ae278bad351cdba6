//! Every step that brings the rows of an older store up to date. All of them share the first commit
//! of a start, so a crash leaves the rows as they were.

use super::{
    Cx, audit,
    mail::{conversations, inbox, receipts, search},
};
use crate::{
    model::Result,
    store::{
        records::{Message, Profile},
        tables::{
            AGENTS, AUDIT, INBOXES, MESSAGES, OPEN_SPAN, RECEIPTS, SPANS, UNCHAINED_RECEIPTS,
        },
    },
};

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
    for mut message in oldest_first(cx)? {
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
    oldest_first(cx)?.iter().try_for_each(|message| search::add(cx, message))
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
    let mut records = cx.all(AUDIT, &())?.into_iter();
    records.try_for_each(|(stamp, record)| audit::index(cx, stamp, record.kind))
}

/// Every message that is in a history.
fn oldest_first(cx: &Cx) -> Result<Vec<Message>> {
    let mut stored = cx.all(MESSAGES, &())?;
    stored.retain(|message| message.stamp != 0);
    stored.sort_by_key(|message| message.stamp);
    Ok(stored)
}
