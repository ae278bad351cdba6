//! The `since_previous` view: what the author changed between two rounds.
//!
//! Each file of the previous round is first carried over to the new base, by a three-way merge,
//! and then compared with the new head. What a rebase brought in is on both sides, and cancels out.

use std::collections::{BTreeMap, BTreeSet};

use git2::{MergeFileInput, MergeFileOptions};

use super::{diff, invalid, page::Pager};
use crate::{
    git::{
        change::Change,
        content::{Body, Pair},
        delta::{self, Delta},
        failure::Doing,
        outline::Pinned,
        path::TreePath,
        rename,
        tree::{self, Node},
    },
    model::{
        Code, Error, Result,
        code::{Manifest, Page},
    },
};

#[derive(Debug)]
enum Step {
    /// From the previous round's file to this one's, on the same version of the base.
    Edited(Delta),
    /// Both rounds change the file, and so did the base between them.
    Rebased { then: Delta, now: Delta },
    /// Only the previous round changes the file, and the base has changed it since.
    Dropped(Delta),
}

pub fn read(
    change: &Change,
    previous: Option<&Manifest>,
    within: &TreePath,
    pager: Pager,
) -> Result<Page> {
    let previous = previous
        .ok_or_else(|| invalid("this review supersedes no other".into(), "read the `diff` view"))?;
    let previous = Pinned::new(previous)?;
    if ![previous.base_tree, previous.head_tree].iter().all(|&tree| change.store.contains(tree)) {
        let message = "the code of the previous round is no longer here";
        return Err(Error::new(Code::NotFound, message, "read the `diff` view"));
    }
    let mut steps = steps(change, &previous)?;
    steps.retain(|step| step.delta().is_within(within));
    steps.sort_by(|a, b| a.delta().path().cmp(b.delta().path()));

    // The steps come between an opening and a closing remark. A page that starts among them
    // starts in one that shows something, so each page can tell whether any did.
    let mut shown = false;
    pager.fill(steps.len() + 2, |item| {
        let Some(position) = item.checked_sub(1) else {
            return Ok(base_remark(&previous, &change.pinned).into());
        };
        let Some(step) = steps.get(position) else {
            let place = if within.is_root() { String::new() } else { format!(" at `{within}`") };
            let remark = format!("[the author changed nothing{place} since the previous round]\n");
            return Ok(if shown { Vec::new() } else { remark.into() });
        };
        let inputs = (step, diff::is_asked_for(step.delta(), within));
        let text = diff::cached(change, inputs, || step.render(change, within))?;
        shown |= !text.is_empty();
        Ok(text)
    })
}

/// The author chooses the base, and could move it past commits that nobody has reviewed.
fn base_remark(previous: &Pinned, present: &Pinned) -> String {
    let (was, is) = (previous.base, present.base);
    if was == is {
        return String::new();
    }
    format!(
        "[the base has changed from {was} to {is}; \
        what the new base contains is not part of this review, and is not shown]\n"
    )
}

fn steps(change: &Change, previous: &Pinned) -> Result<Vec<Step>> {
    // A file is known by its path in the base, which a rename in either round leaves alone.
    let origin = |delta: &Delta| delta.before().unwrap_or(delta.latest()).path.clone();
    let earlier = with_renames(change, previous.compare(change)?)?;
    let mut earlier: BTreeMap<_, _> =
        earlier.into_iter().map(|delta| (origin(&delta), delta)).collect();

    let present = change.deltas()?;
    let moves = moves_in_base(change, previous, earlier.values().chain(&present))?;

    let (mut steps, mut edits) = (Vec::new(), Vec::new());
    for now in present {
        // What was withheld then and is shown now is all new to the reviewer.
        let was_seen = |then: &Delta| {
            !previous.withholds(then.latest()) || change.pinned.withholds(now.latest())
        };
        let path = origin(&now);
        let then = match moves.get(&path) {
            Some(was) => {
                earlier.remove(was).filter(was_seen).and_then(|then| moved(&then, was, &path))
            }
            None => earlier.remove(&path).filter(was_seen),
        };
        match then {
            Some(then) if then.before() == now.before() => {
                edits.extend(edit(then.after(), now.after()))
            }
            Some(then) => steps.push(Step::Rebased { then, now }),
            None => edits.extend(edit(now.before(), now.after())),
        }
    }
    for (origin, then) in earlier {
        let in_base = tree::find(change, change.pinned.base_tree, &origin)?;
        if in_base.as_ref() == then.before() {
            edits.extend(edit(then.after(), then.before()));
        } else if tree::find(change, change.pinned.head_tree, then.path())?.as_ref() != then.after()
        {
            steps.push(Step::Dropped(then));
        }
    }
    steps.extend(with_renames(change, edits)?.into_iter().map(Step::Edited));
    Ok(steps)
}

fn with_renames(change: &Change, deltas: Vec<Delta>) -> Result<Vec<Delta>> {
    let readable = |node: &Node| change.store.contains(node.id) && !change.pinned.withholds(node);
    let renames = rename::detect(change, &deltas, readable)?;
    Ok(rename::apply(deltas, &renames))
}

/// The old path by the new, of the `touched` files that were renamed between the two bases.
fn moves_in_base<'a>(
    change: &Change,
    previous: &Pinned,
    touched: impl Iterator<Item = &'a Delta>,
) -> Result<BTreeMap<TreePath, TreePath>> {
    let touched: BTreeSet<_> = touched.filter_map(Delta::before).map(|old| &old.path).collect();
    let mut deltas = delta::compare(change, previous.base_tree, change.pinned.base_tree)?;
    deltas.retain(|delta| touched.contains(delta.path()));
    let moves = with_renames(change, deltas)?.into_iter().filter_map(|delta| match delta {
        Delta::Renamed { old, new, .. } => Some((new.path, old.path)),
        _ => None,
    });
    Ok(moves.collect())
}

/// The same change, had the file been at `to` all along.
fn moved(delta: &Delta, from: &TreePath, to: &TreePath) -> Option<Delta> {
    let carry = |side: &Node| Node {
        path: if side.path == *from { to } else { &side.path }.clone(),
        ..side.clone()
    };
    Delta::between(delta.before().map(carry), delta.after().map(carry))
}

/// A move becomes a deletion and an addition, to be paired again by what the rounds have in common.
fn edit(old: Option<&Node>, new: Option<&Node>) -> Vec<Delta> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Some(old), Some(new)) if old.path != new.path => {
            vec![Delta::Deleted(old.clone()), Delta::Added(new.clone())]
        }
        _ => Delta::between(old.cloned(), new.cloned()).into_iter().collect(),
    }
}

impl Step {
    fn delta(&self) -> &Delta {
        match self {
            Self::Edited(delta) | Self::Rebased { now: delta, .. } | Self::Dropped(delta) => delta,
        }
    }

    fn render(&self, change: &Change, asked_for: &TreePath) -> Result<Vec<u8>> {
        let (remark, delta) = match self {
            Self::Edited(delta) => return diff::render(change, delta, asked_for),
            Self::Rebased { then, now } => match replay(change, then, now, asked_for)? {
                Some(text) => return Ok(text),
                None => {
                    ("has changed in the base too; this is the whole of its present change", now)
                }
            },
            Self::Dropped(then) => {
                ("is no longer in the change; this is what the previous round did", then)
            }
        };
        let remark = format!("[{} {remark}]\n", delta.path());
        Ok([remark.into_bytes(), diff::render(change, delta, asked_for)?].concat())
    }
}

/// `None` unless all four versions are text files.
fn replay(
    change: &Change,
    then: &Delta,
    now: &Delta,
    asked_for: &TreePath,
) -> Result<Option<Vec<u8>>> {
    let (Some(reviewed), Some(head)) = (then.after(), now.after()) else {
        return Ok((then.after() == now.after()).then(Vec::new));
    };
    let (earlier, present) = (Pair::load(change, then)?, Pair::load(change, now)?);
    let (Some((old_base, old_head)), Some((new_base, _))) = (earlier.texts(), present.texts())
    else {
        return Ok(None);
    };
    let input = |content| {
        let mut input = MergeFileInput::new();
        input.content(content);
        input
    };
    let merge = || {
        let mut options = MergeFileOptions::new();
        options.our_label("previous round")?.their_label("new base")?;
        git2::merge_file(&input(old_base), &input(old_head), &input(new_base), Some(&mut options))
    };
    let merged = merge().doing("carrying a file over to the new base")?;

    let mut old = reviewed.clone();
    if let (Some(was), Some(is)) = (then.before(), now.before())
        && was.mode == reviewed.mode
    {
        old.mode = is.mode;
    }
    if present.new.text() == Some(merged.content())
        && (&old.path, old.mode) == (&head.path, head.mode)
    {
        return Ok(Some(Vec::new()));
    }
    let pair = Pair { old: Body::Text(merged.content().to_vec()), new: present.new };
    let mut text = Vec::new();
    if !merged.is_automergeable() {
        let remark = "conflicted with the new base; this is how the author resolved it";
        text.extend(format!("[{} {remark}]\n", head.path).bytes());
    }
    text.extend(diff::render_pair(&Delta::Changed { old, new: head.clone() }, &pair, asked_for)?);
    Ok(Some(text))
}
