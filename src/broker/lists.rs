//! Each party's list of its reviews, tasks or runs, newest first.

use std::cmp::Reverse;

use serde::Serialize;

use super::Cx;
use crate::{
    model::{
        Endpoint, Name, Place, Result,
        page::{Space, parse_cursor},
    },
    store::{Table, Value},
};

pub type List<K> = Table<(Name, Reverse<u64>), (u64, K)>;

const MAX_LISTED: usize = 50;
/// Bounds the time of one call; a filter that gets no further returns a cursor.
const MAX_VISITED: usize = 5_000;

pub fn add<K: Value>(cx: &mut Cx, list: List<K>, owner: Name, key: K) -> Result<()> {
    let stamp = cx.stamp()?;
    set(cx, list, owner, stamp, Some(key))
}

/// Adds `key` to the lists of those `parties` that are agents here.
pub fn add_for_agents<K: Value + Copy>(
    cx: &mut Cx,
    list: List<K>,
    parties: &[&Endpoint],
    key: K,
) -> Result<()> {
    let mut agents =
        parties.iter().filter(|party| party.place == Place::Here && !party.name.is_operator());
    agents.try_for_each(|agent| add(cx, list, agent.name.clone(), key))
}

/// Sets whether `key`, which was made at `stamp`, is in the list.
pub fn set<K: Value>(
    cx: &mut Cx,
    list: List<K>,
    owner: Name,
    stamp: u64,
    key: Option<K>,
) -> Result<()> {
    match key {
        Some(key) => cx.put(list, &(owner, Reverse(stamp)), &(stamp, key))?,
        None => cx.delete(list, &(owner, Reverse(stamp))),
    }
    Ok(())
}

pub fn latest<K: Value>(cx: &Cx, list: List<K>, owner: &Name) -> Result<Option<K>> {
    Ok(cx.list(list, owner, &(), 1)?.pop().map(|(_, key)| key))
}

/// What the start of an ID is looked for in.
pub fn recent<K: Value>(cx: &Cx, list: List<K>, owner: &Name) -> Result<Vec<K>> {
    Ok(cx
        .list(list, owner, &(), super::prefixes::RECENT)?
        .into_iter()
        .map(|(_, key)| key)
        .collect())
}

/// One page of what `view` makes of the list, and the cursor of the next.
pub fn page<K: Value, V: Serialize>(
    cx: &Cx,
    list: List<K>,
    owner: &Name,
    cursor: Option<&str>,
    view: impl Fn(K) -> Result<Option<V>>,
) -> Result<(Vec<V>, Option<String>)> {
    let mut from = parse_cursor(cursor)?.unwrap_or(u64::MAX);
    let (mut space, mut views) = (Space::new(cx.page_bytes), Vec::new());
    for visited in 0.. {
        let Some((stamp, key)) = cx.list(list, owner, &Reverse(from), 1)?.pop() else { break };
        let view = view(key)?;
        if visited == MAX_VISITED
            || view.as_ref().is_some_and(|view| views.len() == MAX_LISTED || !space.take(view))
        {
            return Ok((views, Some(stamp.to_string())));
        }
        views.extend(view);
        from = stamp - 1;
    }
    Ok((views, None))
}
