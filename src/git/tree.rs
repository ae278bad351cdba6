//! Trees: parsed strictly, measured before they are walked, listed, and searched by path.

use std::{cmp::Ordering, collections::BTreeMap};

use git2::Oid;

use super::{
    failure::invalid_pack,
    inert,
    object::{Kind, Objects},
    path::TreePath,
};
use crate::model::Result;

/// Walks recurse, and an export holds one descriptor for each level.
const MAX_DEPTH: usize = 200;
/// Bounds a listing in memory; four times the size of Chromium.
const MAX_PATHS: u64 = 2_000_000;
/// A tree may repeat its subtrees, but a few small objects must not stand for millions of paths.
const FREE_PATHS: u64 = 100_000;
const MAX_REPETITION: u64 = 20;
const MAX_MEAN_PATH_BYTES: u64 = 256;

/// The values are git's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Folder = 0o040000,
    File = 0o100644,
    Executable = 0o100755,
    Symlink = 0o120000,
    Submodule = 0o160000,
}

/// Something at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub path: TreePath,
    pub mode: Mode,
    pub id: Oid,
}

pub struct Tree {
    id: Oid,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub mode: Mode,
    pub id: Oid,
}

/// The trees under `roots`, once it is known that they are all there and safe to walk.
pub fn survey(objects: &dyn Objects, roots: [Oid; 2]) -> Result<Vec<Oid>> {
    let mut survey = Survey { objects, extents: BTreeMap::new(), distinct_entries: 0 };
    for root in roots {
        let extent = survey.measure(root, 0)?;
        let max_paths = MAX_PATHS.min(FREE_PATHS + MAX_REPETITION * survey.distinct_entries);
        if extent.paths > max_paths || extent.path_bytes > max_paths * MAX_MEAN_PATH_BYTES {
            return Err(invalid_pack(format!(
                "its trees expand to too many paths: the limit for them is {max_paths}, of {MAX_MEAN_PATH_BYTES} bytes on average"
            )));
        }
    }
    Ok(survey.extents.into_keys().collect())
}

/// What is at `path`, which may be a folder.
pub fn find(objects: &dyn Objects, root: Oid, path: &TreePath) -> Result<Option<Node>> {
    let mut node = Node::root(root);
    for name in path.names() {
        if node.mode != Mode::Folder {
            return Ok(None);
        }
        let tree = Tree::read(objects, node.id)?;
        match tree.entries()?.iter().find(|entry| entry.name == name) {
            Some(entry) => node = entry.below(&node.path),
            None => return Ok(None),
        }
    }
    Ok(Some(node))
}

/// Everything but folders at or below `top`, in git's order.
pub fn list(objects: &dyn Objects, top: Node) -> Result<Vec<Node>> {
    let mut files = Vec::new();
    let mut pending = vec![top];
    while let Some(node) = pending.pop() {
        if node.mode == Mode::Folder {
            let tree = Tree::read(objects, node.id)?;
            pending.extend(tree.entries()?.iter().rev().map(|entry| entry.below(&node.path)));
        } else {
            files.push(node);
        }
    }
    Ok(files)
}

impl Mode {
    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    pub fn has_blob(self) -> bool {
        self.is_regular() || self == Self::Symlink
    }

    pub fn is_same_type(self, other: Self) -> bool {
        self == other || (self.is_regular() && other.is_regular())
    }

    /// Early versions of git wrote other permissions, and some tools pad with a zero.
    fn parse(digits: &[u8]) -> Option<Self> {
        let bits = u16::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?;
        match bits & 0o170000 {
            0o040000 => Some(Self::Folder),
            0o100000 if bits & 0o100 == 0 => Some(Self::File),
            0o100000 => Some(Self::Executable),
            0o120000 => Some(Self::Symlink),
            0o160000 => Some(Self::Submodule),
            _ => None,
        }
    }
}

impl Node {
    pub fn root(id: Oid) -> Self {
        Self { path: TreePath::default(), mode: Mode::Folder, id }
    }
}

impl Tree {
    pub fn read(objects: &dyn Objects, id: Oid) -> Result<Self> {
        Ok(Self { id, bytes: objects.read(id, Kind::Tree)? })
    }

    /// In git's order, whatever order they are stored in.
    pub fn entries(&self) -> Result<Vec<Entry<'_>>> {
        let mut entries = Vec::new();
        let mut rest = self.bytes.as_slice();
        while !rest.is_empty() {
            let entry = self.take_entry(&mut rest);
            entries
                .push(entry.ok_or_else(|| invalid_pack(format!("tree {} is malformed", self.id)))?);
        }
        entries.sort_by(Entry::order);
        Ok(entries)
    }

    fn take_entry<'a>(&self, rest: &mut &'a [u8]) -> Option<Entry<'a>> {
        let (label, after) = rest.split_at(memchr::memchr(0, rest)?);
        let (mode, name) = label.split_at(label.iter().position(|&byte| byte == b' ')?);
        let (id, after) = after[1..].split_at_checked(self.id.as_bytes().len())?;
        *rest = after;
        Some(Entry { name: &name[1..], mode: Mode::parse(mode)?, id: Oid::from_bytes(id).ok()? })
    }
}

impl Entry<'_> {
    pub fn below(&self, folder: &TreePath) -> Node {
        Node { path: folder.join(self.name), mode: self.mode, id: self.id }
    }

    /// A folder sorts as if its name ended in a slash.
    pub fn order(&self, other: &Self) -> Ordering {
        let shared = self.name.len().min(other.name.len());
        let next = |entry: &Self| {
            entry.name.get(shared).copied().or((entry.mode == Mode::Folder).then_some(b'/'))
        };
        self.name[..shared].cmp(&other.name[..shared]).then_with(|| next(self).cmp(&next(other)))
    }
}

/// Reads each distinct tree once, so its cost does not depend on what the trees expand to.
struct Survey<'a> {
    objects: &'a dyn Objects,
    extents: BTreeMap<Oid, Extent>,
    distinct_entries: u64,
}

/// What a tree expands to.
#[derive(Clone, Copy, Default)]
struct Extent {
    paths: u64,
    path_bytes: u64,
    depth: usize,
}

impl Survey<'_> {
    fn measure(&mut self, id: Oid, level: usize) -> Result<Extent> {
        let known = self.extents.get(&id).copied();
        if level + known.map_or(1, |extent| extent.depth) > MAX_DEPTH {
            return Err(invalid_pack(format!("its paths are more than {MAX_DEPTH} levels deep")));
        }
        if let Some(extent) = known {
            return Ok(extent);
        }
        let children = self.children(id)?;
        let mut extent = Extent::default();
        for (name_length, folder) in children {
            let below = folder.map_or(Ok(Extent::default()), |id| self.measure(id, level + 1))?;
            let paths = below.paths.saturating_add(1);
            let bytes = paths.saturating_mul(name_length + 1).saturating_add(below.path_bytes);
            extent.paths = extent.paths.saturating_add(paths);
            extent.path_bytes = extent.path_bytes.saturating_add(bytes);
            extent.depth = extent.depth.max(below.depth + 1);
        }
        self.extents.insert(id, extent);
        Ok(extent)
    }

    /// Checks a tree's names, and gives the length of each, with the ID if it is a folder's.
    fn children(&mut self, id: Oid) -> Result<Vec<(u64, Option<Oid>)>> {
        let tree = Tree::read(self.objects, id)?;
        let mut entries = tree.entries()?;
        self.distinct_entries += entries.len() as u64;
        if self.distinct_entries > 2 * MAX_PATHS {
            return Err(invalid_pack(format!(
                "its trees hold too many paths: the limit is {MAX_PATHS} at each end"
            )));
        }
        let refuse = |why, name: &[u8]| {
            let name = TreePath::new(&name[..name.len().min(100)]);
            Err(invalid_pack(format!("tree {id} has {why} `{name}`")))
        };
        if let Some(entry) = entries.iter().find(|entry| inert::is_unsafe(entry.name)) {
            return refuse("an entry with the unsafe name", entry.name);
        }
        entries.sort_by_key(|entry| entry.name);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return refuse("two entries named", pair[0].name);
        }
        let folder = |entry: &Entry| (entry.mode == Mode::Folder).then_some(entry.id);
        Ok(entries.iter().map(|entry| (entry.name.len() as u64, folder(entry))).collect())
    }
}
