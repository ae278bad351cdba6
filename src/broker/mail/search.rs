//! Finding words in a long history without reading it.
//!
//! Messages are gathered into spans, and each span has a filter with one bit set for every four
//! bytes that follow each other in its texts. A span that lacks one of a query's bits cannot hold
//! it. The filters are an eighth of the texts, and cost a commit a page only when a span is closed.

use std::cmp::Reverse;

use either::Either;
use serde_bytes::ByteBuf;

use crate::{
    broker::Cx,
    model::{MessageId, Result},
    store::{
        records::{Message, OpenSpan},
        tables::{MESSAGES, OPEN_SPAN, SPAN_FILTERS, SPANS, TEXTS},
    },
};

const SPAN_MESSAGES: usize = 64;
/// So that its filter fits two pages of the store.
const SPAN_BYTES: u64 = 60_000;
const GRAM_BYTES: usize = 4;
/// How much of a chain is read before the filters are. It must reach past the open span, and
/// spares a short history the filters of everyone else's.
const READ_FIRST: usize = 4 * SPAN_MESSAGES;
/// Filters that are read at once, and spans that one commit of a prune looks at.
const BATCH: usize = 32;

pub(super) fn add(cx: &mut Cx, message: &Message) -> Result<()> {
    let mut span = cx
        .get(OPEN_SPAN, &())?
        .filter(|span| !span.messages.is_empty())
        .unwrap_or(OpenSpan { first_stamp: message.stamp, ..OpenSpan::default() });
    span.messages.push(message.id);
    span.text_bytes += message.text_bytes;
    if span.messages.len() == SPAN_MESSAGES || span.text_bytes >= SPAN_BYTES {
        let OpenSpan { first_stamp, messages, .. } = std::mem::take(&mut span);
        close(cx, first_stamp, messages)?;
    }
    cx.put(OPEN_SPAN, &(), &span)
}

/// Adds, once, the messages of a store of format 1.
pub fn add_stored(cx: &mut Cx) -> Result<()> {
    // A restore or a deadline may have added some already.
    for (first_stamp, _) in cx.all(SPANS, &())? {
        close(cx, first_stamp, Vec::new())?;
    }
    cx.delete(OPEN_SPAN, &());
    super::messages::all_in_order(cx)?.iter().try_for_each(|message| add(cx, message))
}

/// Makes a batch of filters again without the texts that are gone, and gives where to go on.
pub(super) fn forget_pruned(cx: &mut Cx, from: u64) -> Result<Option<u64>> {
    let mut next = None;
    for (first_stamp, messages) in cx.list(SPANS, &(), &from, BATCH)? {
        let kept = stored(cx, &messages)?;
        if kept.len() < messages.len() {
            close(cx, first_stamp, messages)?;
        }
        next = Some(first_stamp + 1);
    }
    Ok(next)
}

/// The messages of `chain` that may hold `query`, which is in lower case.
pub(super) fn narrow<'a>(
    cx: &'a Cx,
    query: &'a str,
    chain: impl Iterator<Item = Result<Message>> + 'a,
    is_in_chain: impl Fn(&Message) -> bool + 'a,
) -> impl Iterator<Item = Result<Message>> + 'a {
    if query.len() < GRAM_BYTES {
        return Either::Left(chain);
    }
    let mut chain = chain.take(READ_FIRST + 1).enumerate();
    let (mut before, mut found) = (None, Vec::new());
    let mut next = move || {
        if let Some((count, message)) = chain.next() {
            before = message.as_ref().ok().filter(|_| count == READ_FIRST).map(|it| it.stamp);
            return message.map(Some);
        }
        while let Some(stamp) = before.filter(|_| found.is_empty()) {
            before = next_span(cx, query, stamp)?;
            let Some(first_stamp) = before else { break };
            found = stored(cx, &cx.expect(SPANS, &first_stamp)?.1)?;
            found.retain(|message| message.stamp < stamp && is_in_chain(message));
        }
        Ok(found.pop())
    };
    Either::Right(std::iter::from_fn(move || next().transpose()))
}

/// The newest span that starts before `stamp` and may hold `query`.
fn next_span(cx: &Cx, query: &str, mut stamp: u64) -> Result<Option<u64>> {
    // Where hits are close together, most of a full batch would be read again.
    for count in [1, 4].into_iter().chain(std::iter::repeat(BATCH)) {
        let filters = cx.list(SPAN_FILTERS, &(), &Reverse(stamp.saturating_sub(1)), count)?;
        let Some((last, _)) = filters.last() else { break };
        stamp = *last;
        let may_hold =
            |filter: &[u8]| bits(query, filter.len()).all(|(at, bit)| filter[at] & bit != 0);
        if let Some((first_stamp, _)) = filters.iter().find(|(_, filter)| may_hold(filter)) {
            return Ok(Some(*first_stamp));
        }
    }
    Ok(None)
}

/// Writes the span of those of `messages` that are still stored, or deletes it if none is.
fn close(cx: &mut Cx, first_stamp: u64, messages: Vec<MessageId>) -> Result<()> {
    let messages: Vec<_> = stored(cx, &messages)?.iter().map(|message| message.id).collect();
    if messages.is_empty() {
        cx.delete(SPANS, &first_stamp);
        cx.delete(SPAN_FILTERS, &Reverse(first_stamp));
        return Ok(());
    }
    let mut ids: Vec<_> = messages.iter().map(|id| id.public()).collect();
    ids.dedup();
    let texts = ids.iter().map(|id| Ok(cx.expect(TEXTS, id)?.to_lowercase()));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let mut filter = vec![0; texts.iter().map(String::len).sum::<usize>() / 8 + 1];
    for text in &texts {
        bits(text, filter.len()).for_each(|(at, bit)| filter[at] |= bit);
    }
    cx.put(SPANS, &first_stamp, &(first_stamp, messages))?;
    cx.put(SPAN_FILTERS, &Reverse(first_stamp), &(first_stamp, ByteBuf::from(filter)))
}

fn stored(cx: &Cx, ids: &[MessageId]) -> Result<Vec<Message>> {
    ids.iter().filter_map(|id| cx.get(MESSAGES, id).transpose()).collect()
}

/// The byte and the bit that each gram of `text` has in a filter. This is part of the format.
fn bits(text: &str, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    text.as_bytes().array_windows::<GRAM_BYTES>().map(move |gram| {
        let hash = u64::from(u32::from_le_bytes(*gram).wrapping_mul(0x9e37_79b1));
        let bit = (hash * filter_bytes as u64 * 8) >> 32;
        ((bit / 8) as usize, 1 << (bit % 8))
    })
}
