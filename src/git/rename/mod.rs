//! Pairs deleted files with added ones, with the results of `git diff -M`.
//!
//! libgit2 measures similarity differently and pairs other files, and `git` itself stops at the
//! first file whose content was withheld.

mod similarity;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use serde::{Deserialize, Serialize};

use self::similarity::{IDENTICAL, RENAMED, Score, Scorer};
use super::{delta::Delta, object::Objects, tree::Node};
use crate::model::Result;

/// What a file that kept its name needs, to be paired without a look at other candidates.
const SURELY_MOVED: Score = RENAMED.midpoint(IDENTICAL);
/// The square of git's default `diff.renameLimit`.
const MAX_PAIRS: usize = 1000 * 1000;
/// How many candidates git weighs: among identical files, and among similar ones.
const IDENTICAL_CANDIDATES: usize = 100;
const SIMILAR_CANDIDATES: usize = 4;

/// Two positions in a list of deltas.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rename {
    deleted: usize,
    added: usize,
    percent: u8,
}

/// Content is compared only where `readable` says so.
pub fn detect(
    objects: &dyn Objects,
    deltas: &[Delta],
    readable: impl Fn(&Node) -> bool,
) -> Result<Vec<Rename>> {
    let mut pairing = Pairing::default();
    for (position, delta) in deltas.iter().enumerate() {
        match delta {
            Delta::Deleted(old) => pairing.deleted.insert(position, old),
            Delta::Added(new) => pairing.added.insert(position, new),
            _ => None,
        };
    }
    pairing.pair_identical();
    pairing.deleted.retain(|_, node| readable(node));
    pairing.added.retain(|_, node| readable(node));
    let mut scorer = Scorer::new(objects);
    pairing.pair_namesakes(&mut scorer)?;
    pairing.pair_similar(&mut scorer)?;
    Ok(pairing.renames)
}

/// A renamed file takes the place of its new path.
pub fn apply(deltas: Vec<Delta>, renames: &[Rename]) -> Vec<Delta> {
    let mut slots: Vec<_> = deltas.into_iter().map(Some).collect();
    for &Rename { deleted, added, percent } in renames {
        if let (Some(Some(Delta::Deleted(old))), Some(Some(Delta::Added(new)))) =
            (slots.get(deleted), slots.get(added))
        {
            slots[added] = Some(Delta::Renamed { old: old.clone(), new: new.clone(), percent });
            slots[deleted] = None;
        }
    }
    slots.into_iter().flatten().collect()
}

/// Files that have no partner yet, by position.
type Unpaired<'a> = BTreeMap<usize, &'a Node>;

#[derive(Default)]
struct Pairing<'a> {
    deleted: Unpaired<'a>,
    added: Unpaired<'a>,
    renames: Vec<Rename>,
}

#[derive(Clone, Copy)]
struct Candidate {
    /// Higher is better: the score, then whether the file kept its name.
    merit: (Score, bool),
    deleted: usize,
    added: usize,
}

impl Pairing<'_> {
    fn pair_identical(&mut self) {
        let mut by_content = BTreeMap::<_, VecDeque<_>>::new();
        let content = |node: &Node| (node.id, node.mode.is_regular(), node.mode.has_blob());
        for (&position, &old) in &self.deleted {
            by_content.entry(content(old)).or_default().push_back((position, old));
        }
        for (added, new) in self.added.clone() {
            let Some(twins) = by_content.get_mut(&content(new)) else { continue };
            let mut near = twins.iter().take(IDENTICAL_CANDIDATES);
            let namesake = near.position(|(_, old)| is_namesake(old, new));
            if let Some((deleted, _)) = twins.remove(namesake.unwrap_or(0)) {
                self.pair(deleted, added, IDENTICAL);
            }
        }
    }

    fn pair_namesakes(&mut self, scorer: &mut Scorer) -> Result<()> {
        let added = by_unique_name(&self.added);
        for (name, (deleted, old)) in by_unique_name(&self.deleted) {
            let Some(&(added, new)) = added.get(name) else { continue };
            let score = scorer.score(old, new)?;
            if score >= SURELY_MOVED {
                self.pair(deleted, added, score);
            }
        }
        Ok(())
    }

    fn pair_similar(&mut self, scorer: &mut Scorer) -> Result<()> {
        if self.deleted.len().saturating_mul(self.added.len()) > MAX_PAIRS {
            return Ok(());
        }
        let mut candidates = Vec::new();
        for (&added, new) in &self.added {
            // Ties are settled by these places, so a newcomer takes the very place that it wins.
            let mut best: [Option<Candidate>; SIMILAR_CANDIDATES] = Default::default();
            let merit = |place: &Option<Candidate>| place.map(|candidate| candidate.merit);
            for (&deleted, old) in &self.deleted {
                let found = (scorer.score(old, new)?, is_namesake(old, new));
                if let Some(worst) = best.iter_mut().min_by_key(|place| merit(place))
                    && merit(worst) < Some(found)
                {
                    *worst = Some(Candidate { merit: found, deleted, added });
                }
            }
            candidates.extend(best.into_iter().flatten().filter(|best| best.merit.0 >= RENAMED));
        }
        candidates.sort_by_key(|candidate| Reverse(candidate.merit));
        for Candidate { merit: (score, _), deleted, added } in candidates {
            if self.deleted.contains_key(&deleted) && self.added.contains_key(&added) {
                self.pair(deleted, added, score);
            }
        }
        Ok(())
    }

    fn pair(&mut self, deleted: usize, added: usize, score: Score) {
        self.deleted.remove(&deleted);
        self.added.remove(&added);
        self.renames.push(Rename { deleted, added, percent: (score * 100 / IDENTICAL) as u8 });
    }
}

fn is_namesake(old: &Node, new: &Node) -> bool {
    old.path.file_name() == new.path.file_name()
}

fn by_unique_name<'a>(files: &Unpaired<'a>) -> BTreeMap<&'a [u8], (usize, &'a Node)> {
    let (mut unique, mut repeated) = (BTreeMap::new(), BTreeSet::new());
    for (&position, &node) in files {
        if unique.insert(node.path.file_name(), (position, node)).is_some() {
            repeated.insert(node.path.file_name());
        }
    }
    unique.retain(|name, _| !repeated.contains(name));
    unique
}
