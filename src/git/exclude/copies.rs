//! Finds the changed files that hold the lines of an excluded file, the original.
//!
//! The similarity of renames will not do: padding lowers it, and a large file fills its few
//! buckets, and so would seem to hold anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{BufRead, BufReader, Read},
};

use git2::Oid;

use crate::{
    git::{delta::Delta, failure::Doing, object::Objects, tree::Node},
    model::Result,
};

/// A longer line counts as several, so that binary and minified files can be compared too.
const MAX_LINE_BYTES: u64 = 64;
/// A large original is known by its start, so that a data set costs no more than a source file.
const MAX_ORIGINAL_LINES: usize = 20_000;
/// Keeps the index to some 30 MiB. Further originals take another pass over the change.
const MAX_INDEXED_LINES: usize = 250_000;

/// Those of `suspects` that would give away one of `originals`.
pub fn among<'a>(
    objects: &dyn Objects,
    suspects: &[&'a Delta],
    originals: &BTreeSet<Oid>,
) -> Result<Vec<&'a Delta>> {
    let mut found = BTreeMap::new();
    let mut originals = originals.iter().copied().peekable();
    while originals.peek().is_some() {
        let index = Index::of_next(objects, &mut originals)?;
        for &suspect in suspects {
            if index.is_given_away_by(objects, suspect)? {
                found.insert(suspect.path(), suspect);
            }
        }
    }
    Ok(found.into_values().collect())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    hash: u64,
    bytes: usize,
}

#[derive(Default)]
struct Index {
    /// The originals that have each line.
    owners: BTreeMap<Line, Vec<Oid>>,
    /// The bytes in each original's distinct lines.
    sizes: BTreeMap<Oid, usize>,
}

impl Index {
    /// Takes as many originals as fit.
    fn of_next(objects: &dyn Objects, originals: &mut impl Iterator<Item = Oid>) -> Result<Self> {
        let (mut index, mut indexed) = (Self::default(), 0);
        while indexed < MAX_INDEXED_LINES
            && let Some(id) = originals.next()
        {
            for line in lines(objects, id, MAX_ORIGINAL_LINES, |_| true)? {
                index.owners.entry(line).or_default().push(id);
                *index.sizes.entry(id).or_default() += line.bytes;
                indexed += 1;
            }
        }
        Ok(index)
    }

    /// A template holds much of its original too, but never all, and its edits bring in no more.
    fn is_given_away_by(&self, objects: &dyn Objects, delta: &Delta) -> Result<bool> {
        let known = |side: Option<&Node>| match side.filter(|side| side.mode.has_blob()) {
            Some(side) => {
                lines(objects, side.id, usize::MAX, |line| self.owners.contains_key(line))
            }
            None => Ok(BTreeSet::new()),
        };
        // A deletion shows the whole file, as an addition does.
        let before = known(delta.after().and(delta.before()))?;
        let latest = known(Some(delta.latest()))?;
        let gained = self.shares(latest.difference(&before));
        let (before, latest) = (self.shares(&before), self.shares(&latest));
        Ok(before.iter().any(|(id, &held)| held == self.sizes[id])
            || gained.keys().any(|id| 2 * latest[id] >= self.sizes[id]))
    }

    /// How many bytes of each original are in these lines of the index.
    fn shares<'a>(&self, lines: impl IntoIterator<Item = &'a Line>) -> BTreeMap<Oid, usize> {
        let mut shares = BTreeMap::new();
        for line in lines {
            for &id in &self.owners[line] {
                *shares.entry(id).or_default() += line.bytes;
            }
        }
        shares
    }
}

/// The distinct lines among a file's first `limit`. One of mere punctuation says nothing.
fn lines(
    objects: &dyn Objects,
    id: Oid,
    limit: usize,
    wanted: impl Fn(&Line) -> bool,
) -> Result<BTreeSet<Line>> {
    let mut content = BufReader::new(objects.stream(id)?);
    let (mut lines, mut buffer) = (BTreeSet::new(), Vec::new());
    for _ in 0..limit {
        buffer.clear();
        let read = (&mut content).take(MAX_LINE_BYTES).read_until(b'\n', &mut buffer);
        if read.doing("comparing files")? == 0 {
            break;
        }
        let text = buffer.trim_ascii();
        if text.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()) {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
            lines.extend(Some(Line { hash, bytes: text.len() }).filter(&wanted));
        }
    }
    Ok(lines)
}
