//! Finding words in a long history without reading it.
//!
//! Messages are gathered into spans, and each span has a filter with one bit set for every four
//! bytes that follow each other in its texts. A span that lacks one of a query's bits cannot hold
//! it. Common words set their bits in every span, so a second filter, of every eight bytes, is asked
//! next. Each is an eighth of the texts, and costs a commit pages only when a span is closed.

use std::cmp::Reverse;

use serde_bytes::ByteBuf;

use crate::{
    broker::Cx,
    model::{MessageId, Result},
    store::{
        records::{Message, OpenSpan},
        tables::{MESSAGES, OPEN_SPAN, PHRASE_FILTERS, SPAN_FILTERS, SPANS, TEXTS},
    },
};

const SPAN_MESSAGES: usize = 64;
/// So that its filter fits two pages of the store.
const SPAN_BYTES: u64 = 60_000;
const GRAM_BYTES: usize = 4;
const PHRASE_BYTES: usize = 8;
/// How much of a chain is read before the filters are. It must reach past the open span, and
/// spares a short history the filters of everyone else's.
const READ_FIRST: usize = 4 * SPAN_MESSAGES;
/// After so many messages of other chains, the query is common there and the filters are no help.
const MAX_OTHERS: usize = 20_000;
/// Filters that are read at once, and spans that one commit of a prune looks at.
const BATCH: usize = 32;

pub fn add(cx: &mut Cx, message: &Message) -> Result<()> {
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

/// The messages of a chain that may hold `query`, which is in lower case. `back_from` walks it.
pub(super) fn narrow<'a, C: Iterator<Item = Result<Message>> + 'a>(
    cx: &'a Cx,
    query: &'a str,
    start: Option<MessageId>,
    back_from: impl Fn(Option<MessageId>) -> C + 'a,
    is_in_chain: impl Fn(&Message) -> bool + 'a,
) -> impl Iterator<Item = Result<Message>> + 'a {
    let mut chain = back_from(start);
    let mut chain_left = if query.len() < GRAM_BYTES { usize::MAX } else { READ_FIRST };
    let (mut last, mut looked_from, mut found, mut others) = (None, u64::MAX, Vec::new(), 0);
    let mut next = move |last: Option<(MessageId, u64)>| {
        while let Some((id, stamp)) = last.filter(|_| chain_left == 0 && found.is_empty()) {
            if others > MAX_OTHERS {
                (chain, chain_left) = (back_from(Some(id)), usize::MAX);
                chain.next();
            } else {
                let Some(first_stamp) = next_span(cx, query, looked_from.min(stamp))? else {
                    break;
                };
                (looked_from, found) =
                    (first_stamp, stored(cx, &cx.expect(SPANS, &first_stamp)?.1)?);
                others += found.extract_if(.., |it| it.stamp >= stamp || !is_in_chain(it)).count();
            }
        }
        if chain_left == 0 {
            return Ok(found.pop());
        }
        chain_left -= 1;
        chain.next().transpose()
    };
    std::iter::from_fn(move || {
        let message = next(last).transpose()?;
        last = message.as_ref().ok().map(|message| (message.id, message.stamp));
        Some(message)
    })
}

/// The newest span that starts before `stamp` and may hold `query`.
fn next_span(cx: &Cx, query: &str, mut stamp: u64) -> Result<Option<u64>> {
    // Where hits are close together, most of a full batch would be read again.
    for count in [1, 4].into_iter().chain(std::iter::repeat(BATCH)) {
        let filters = cx.list(SPAN_FILTERS, &(), &Reverse(stamp.saturating_sub(1)), count)?;
        let Some((last, _)) = filters.last() else { break };
        stamp = *last;
        for (first_stamp, filter) in filters {
            if may_hold::<GRAM_BYTES>(&filter, query)
                && may_hold::<PHRASE_BYTES>(&cx.expect(PHRASE_FILTERS, &first_stamp)?, query)
            {
                return Ok(Some(first_stamp));
            }
        }
    }
    Ok(None)
}

/// Writes the span of those of `messages` that are still stored, or deletes it if none is.
pub fn close(cx: &mut Cx, first_stamp: u64, messages: Vec<MessageId>) -> Result<()> {
    let messages: Vec<_> = stored(cx, &messages)?.iter().map(|message| message.id).collect();
    if messages.is_empty() {
        cx.delete(SPANS, &first_stamp);
        cx.delete(PHRASE_FILTERS, &first_stamp);
        cx.delete(SPAN_FILTERS, &Reverse(first_stamp));
        return Ok(());
    }
    let mut ids: Vec<_> = messages.iter().map(|id| id.public()).collect();
    ids.dedup();
    // A store of format 1 can have a copy whose text was pruned, and that must not stop its migration.
    let texts = ids.iter().map(|id| Ok(cx.get(TEXTS, id)?.unwrap_or_default().to_lowercase()));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    cx.put(SPANS, &first_stamp, &(first_stamp, messages))?;
    cx.put(PHRASE_FILTERS, &first_stamp, &filter_of::<PHRASE_BYTES>(&texts))?;
    cx.put(SPAN_FILTERS, &Reverse(first_stamp), &(first_stamp, filter_of::<GRAM_BYTES>(&texts)))
}

/// Without those that a prune has marked, whose texts may be gone already.
fn stored(cx: &Cx, ids: &[MessageId]) -> Result<Vec<Message>> {
    let kept = |id| Ok(cx.get(MESSAGES, id)?.filter(|message| !message.is_pruned));
    ids.iter().filter_map(|id| kept(id).transpose()).collect()
}

fn filter_of<const GRAM: usize>(texts: &[String]) -> ByteBuf {
    let mut filter = vec![0; texts.iter().map(String::len).sum::<usize>() / 8 + 1];
    for text in texts {
        bits::<GRAM>(text, filter.len()).for_each(|(at, bit)| filter[at] |= bit);
    }
    filter.into()
}

fn may_hold<const GRAM: usize>(filter: &[u8], query: &str) -> bool {
    bits::<GRAM>(query, filter.len()).all(|(at, bit)| filter[at] & bit != 0)
}

/// The byte and the bit that each gram of `text` has in a filter. This is part of the format.
fn bits<const GRAM: usize>(text: &str, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    text.as_bytes().array_windows::<GRAM>().map(move |gram| {
        let mut word = [0; 8];
        word[..GRAM].copy_from_slice(gram);
        let hash = u64::from_le_bytes(word).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let bit = (hash * filter_bytes as u64 * 8) >> 32;
        ((bit / 8) as usize, 1 << (bit % 8))
    })
}
