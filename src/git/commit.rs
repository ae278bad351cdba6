//! Commits, and the walk from a head to its base where older history is absent.

use std::collections::BTreeMap;

use git2::Oid;

use super::{
    failure::invalid_pack,
    object::{Kind, Objects, oid, parse_hex},
};
use crate::model::{Result, code::Pins};

/// Bounds the walk's memory. The widest merge in Linux has 66.
const MAX_PARENTS: usize = 256;

pub struct Commit(Vec<u8>);

/// The commits after the base, each before its parents. Parents that are not `in_range` are older
/// history. Fails unless the head leads to the base and both have the pinned trees.
pub fn range(
    objects: &dyn Objects,
    pins: &Pins,
    in_range: impl Fn(Oid) -> bool,
) -> Result<Vec<Oid>> {
    let (base, head) = (oid(&pins.base)?, oid(&pins.head)?);
    for (end, tree) in [(base, &pins.base_tree), (head, &pins.head_tree)] {
        if Commit::read(objects, end)?.tree()? != oid(tree)? {
            return Err(invalid_pack(format!("commit {end} does not have the pinned tree")));
        }
    }

    let mut parents_of = BTreeMap::new();
    let mut children = BTreeMap::<Oid, usize>::new();
    let mut pending = vec![head];
    while let Some(id) = pending.pop() {
        if id == base || parents_of.contains_key(&id) || !in_range(id) {
            continue;
        }
        let parents = Commit::read(objects, id)?.parents()?;
        parents.iter().for_each(|&parent| *children.entry(parent).or_default() += 1);
        pending.extend(&parents);
        parents_of.insert(id, parents);
    }
    if !children.contains_key(&base) {
        return Err(invalid_pack("its commits do not lead from the head to the base"));
    }

    let mut ordered = Vec::new();
    let mut ready = vec![head];
    while let Some(id) = ready.pop() {
        let Some(parents) = parents_of.remove(&id) else { continue };
        ordered.push(id);
        for parent in parents {
            if *children.entry(parent).and_modify(|waiting| *waiting -= 1).or_default() == 0 {
                ready.push(parent);
            }
        }
    }
    Ok(ordered)
}

impl Commit {
    pub fn read(objects: &dyn Objects, id: Oid) -> Result<Self> {
        objects.read(id, Kind::Commit).map(Self)
    }

    /// As for git, only the first line can name the tree, and only those right after it the parents.
    pub fn tree(&self) -> Result<Oid> {
        let first = self.headers().next().and_then(|line| line.strip_prefix(b"tree "));
        parse_hex(first.unwrap_or_default())
    }

    pub fn parents(&self) -> Result<Vec<Oid>> {
        let parents = || self.headers().skip(1).map_while(|line| line.strip_prefix(b"parent "));
        if parents().nth(MAX_PARENTS).is_some() {
            return Err(invalid_pack(format!("a commit has more than {MAX_PARENTS} parents")));
        }
        parents().map(parse_hex).collect()
    }

    /// `Name <address> seconds zone`.
    pub fn author(&self) -> &[u8] {
        self.headers().find_map(|line| line.strip_prefix(b"author ")).unwrap_or_default()
    }

    pub fn message(&self) -> &[u8] {
        memchr::memmem::find(&self.0, b"\n\n").map_or(&[], |end| &self.0[end + 2..])
    }

    fn headers(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty())
    }
}
