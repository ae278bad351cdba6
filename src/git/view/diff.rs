//! The `diff` view. Every changed file is in it: shown, or summarised in a line in brackets.

use std::{fmt::Debug, io::Write};

use sha2::{Digest, Sha256};

use super::{invalid, page::Pager};
use crate::{
    git::{change::Change, content::Pair, delta::Delta, failure::Doing, patch, path::TreePath},
    model::{
        Result,
        code::{FileNote, FileStatus, Page},
    },
};

/// A longer patch fills several pages, and each would cost the whole comparison again.
const MAX_UNCACHED_BYTES: usize = 128 << 10;

pub fn read(change: &Change, within: &TreePath, pager: Pager) -> Result<Page> {
    let deltas = deltas_within(change, within)?;
    pager.fill(deltas.len(), |item| {
        let delta = &deltas[item];
        cached(change, (delta, is_asked_for(delta, within)), || render(change, delta, within))
    })
}

/// Renders a long patch only once. `inputs` is all that its text depends on.
pub fn cached(
    change: &Change,
    inputs: impl Debug,
    render: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let name = format!("{}.patch", hex::encode(Sha256::digest(format!("{inputs:?}"))));
    if let Some(text) = change.folder.read_cached(&name) {
        return Ok(text);
    }
    let text = render()?;
    if text.len() > MAX_UNCACHED_BYTES {
        // On a full disk reading is slower, but still works.
        let _ = change.folder.cached(&name, |mut file| file.write_all(&text).doing("caching"));
    }
    Ok(text)
}

pub fn is_asked_for(delta: &Delta, path: &TreePath) -> bool {
    delta.sides().any(|side| side.path == *path)
}

/// Refuses a path with no changes, because an empty page would read as nothing to object to.
pub fn deltas_within(change: &Change, within: &TreePath) -> Result<Vec<Delta>> {
    let mut deltas = change.deltas()?;
    deltas.retain(|delta| delta.is_within(within));
    if deltas.is_empty() {
        let hint = "leave `path` out, or read an unchanged file with the `file` view";
        return Err(invalid(format!("the change touches nothing at `{within}`"), hint));
    }
    Ok(deltas)
}

pub fn render(change: &Change, delta: &Delta, asked_for: &TreePath) -> Result<Vec<u8>> {
    // As git does, since a patch cannot turn a file into a link.
    if let Delta::Changed { old, new } = delta
        && delta.status() == FileStatus::TypeChanged
    {
        let gone = render(change, &Delta::Deleted(old.clone()), asked_for)?;
        return Ok([gone, render(change, &Delta::Added(new.clone()), asked_for)?].concat());
    }
    render_pair(delta, &Pair::load(change, delta)?, asked_for)
}

pub fn render_pair(delta: &Delta, pair: &Pair, asked_for: &TreePath) -> Result<Vec<u8>> {
    let sizes = format!("{} -> {} bytes", pair.old.size(), pair.new.size());
    let is_asked_for = is_asked_for(delta, asked_for);
    let body = match (pair.note(delta), pair.texts()) {
        (Some(FileNote::Withheld), _) => {
            "[withheld: the requester kept this file's content]\n".into()
        }
        (_, None) if !patch::changes_content(delta) => Vec::new(),
        (Some(FileNote::Binary), _) => format!("[binary file, not shown: {sizes}]\n").into(),
        (_, None) => {
            format!("[too large to compare: {sizes}; read it with the `file` view]\n").into()
        }
        (Some(FileNote::Generated), Some((old, new))) if !is_asked_for && old != new => {
            let (added, deleted) = patch::count(old, new)?;
            format!("[generated file, not shown: +{added} -{deleted} lines; give its `path` to see them]\n").into()
        }
        (_, Some((old, new))) => patch::hunks(delta, old, new)?,
    };
    Ok([patch::header(delta).into_bytes(), body].concat())
}
