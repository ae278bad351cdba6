//! Observing an inbox without owning or draining it.

use std::collections::BTreeMap;

use super::{frames, history, inbox};
use crate::{
    broker::{Cx, Member, Rule},
    model::{
        Name, Result,
        ops::{Messages, Watch},
        page::{Space, bad_cursor},
    },
    store::{
        records::InboxEntry,
        tables::{INBOXES, MESSAGES, STAMP},
    },
};

const MAX_LISTED: usize = 200;

/// It writes nothing, and is a rule only so that it can wait in the commit loop.
impl Rule for Watch {
    type By = Member;
    type Reply = Messages;

    /// The cursor holds the stamp to go on from, and the one at which the watch began. Mail from
    /// then on is shown even if its owner has taken it meanwhile.
    fn apply(self, cx: &mut Cx, Member(owner): Member) -> Result<Messages> {
        let parse = |cursor: &str| {
            cursor.split_once('-').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()))
        };
        let (mut next, began): (u64, u64) = match &self.cursor {
            Some(cursor) => parse(cursor).ok_or_else(bad_cursor)?,
            None => (0, cx.get(STAMP, &())?.unwrap_or(0) + 1),
        };
        let mut entries = arrivals(cx, &owner, next.max(began))?;
        entries
            .extend(cx.list(INBOXES, &owner, &next, MAX_LISTED)?.into_iter().map(|e| (e.stamp, e)));
        let (mut space, mut messages) = (Space::new(cx.page_bytes), Vec::new());
        for entry in entries.into_values().take(MAX_LISTED) {
            let entry = InboxEntry { shown_in: None, ..entry };
            let frame = frames::inbox_frame(cx, &entry, &cx.expect(MESSAGES, &entry.message)?)?;
            if !space.take(&frame) {
                break;
            }
            messages.push(frame);
            next = entry.stamp + 1;
        }
        Ok(Messages { messages, next_cursor: Some(format!("{next}-{began}")) })
    }
}

/// What has been delivered to `owner` from `since` on, by stamp.
fn arrivals(cx: &Cx, owner: &Name, since: u64) -> Result<BTreeMap<u64, InboxEntry>> {
    let mut arrivals = BTreeMap::new();
    for message in history::back_from(cx, owner, inbox::mailbox(cx, owner)?.latest) {
        let message = message?;
        if message.stamp < since {
            break;
        }
        if message.to.is(owner) && message.audience.is_none() {
            let entry = InboxEntry {
                stamp: message.stamp,
                message: message.id,
                is_refusal: false,
                shown_in: None,
            };
            arrivals.insert(entry.stamp, entry);
        }
    }
    Ok(arrivals)
}
