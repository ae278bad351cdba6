//! Which files differ between two trees.

use std::cmp::Ordering;

use git2::Oid;

use super::{
    object::Objects,
    path::TreePath,
    tree::{self, Mode, Node, Tree},
};
use crate::model::{Result, code::FileStatus};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    Added(Node),
    Deleted(Node),
    Changed { old: Node, new: Node },
    Renamed { old: Node, new: Node, percent: u8 },
}

/// In git's order, without renames. Subtrees that are equal are not read.
pub fn compare(objects: &dyn Objects, old: Oid, new: Oid) -> Result<Vec<Delta>> {
    let mut deltas = Vec::new();
    compare_nodes(objects, Node::root(old), Node::root(new), &mut deltas)?;
    Ok(deltas)
}

impl Delta {
    pub fn between(old: Option<Node>, new: Option<Node>) -> Option<Self> {
        match (old, new) {
            (Some(old), Some(new)) => Some(Self::Changed { old, new }),
            (Some(old), None) => Some(Self::Deleted(old)),
            (None, new) => new.map(Self::Added),
        }
    }

    pub fn before(&self) -> Option<&Node> {
        match self {
            Self::Added(_) => None,
            Self::Deleted(old) | Self::Changed { old, .. } | Self::Renamed { old, .. } => Some(old),
        }
    }

    pub fn after(&self) -> Option<&Node> {
        (!matches!(self, Self::Deleted(_))).then(|| self.latest())
    }

    /// The new side, or the old one of a deleted file.
    pub fn latest(&self) -> &Node {
        match self {
            Self::Added(node) | Self::Deleted(node) => node,
            Self::Changed { new, .. } | Self::Renamed { new, .. } => new,
        }
    }

    pub fn path(&self) -> &TreePath {
        &self.latest().path
    }

    pub fn sides(&self) -> impl Iterator<Item = &Node> {
        self.before().into_iter().chain(self.after())
    }

    /// The sides that have content in this repository, which a submodule has not.
    pub fn blobs(&self) -> impl Iterator<Item = &Node> {
        self.sides().filter(|side| side.mode.has_blob())
    }

    pub fn is_within(&self, path: &TreePath) -> bool {
        self.sides().any(|side| side.path.is_within(path))
    }

    pub fn status(&self) -> FileStatus {
        match self {
            Self::Added(_) => FileStatus::Added,
            Self::Deleted(_) => FileStatus::Deleted,
            Self::Renamed { .. } => FileStatus::Renamed,
            Self::Changed { old, new } if old.mode.is_same_type(new.mode) => FileStatus::Modified,
            Self::Changed { .. } => FileStatus::TypeChanged,
        }
    }
}

/// Both are folders, or neither is: in git's order a folder and a file never share a place.
fn compare_nodes(objects: &dyn Objects, old: Node, new: Node, out: &mut Vec<Delta>) -> Result<()> {
    if old == new {
        return Ok(());
    }
    if new.mode != Mode::Folder {
        out.push(Delta::Changed { old, new });
        return Ok(());
    }
    let (old_tree, new_tree) = (Tree::read(objects, old.id)?, Tree::read(objects, new.id)?);
    let (mut gone, mut come) = (old_tree.entries()?, new_tree.entries()?);
    gone.reverse();
    come.reverse();
    loop {
        let order = match (gone.last(), come.last()) {
            (Some(a), Some(b)) => a.order(b),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        match (gone.pop_if(|_| order.is_le()), come.pop_if(|_| order.is_ge())) {
            (Some(a), Some(b)) if (a.id, a.mode) == (b.id, b.mode) => {}
            (Some(a), Some(b)) => {
                compare_nodes(objects, a.below(&old.path), b.below(&new.path), out)?
            }
            (Some(a), None) => {
                out.extend(
                    tree::list(objects, a.below(&old.path))?.into_iter().map(Delta::Deleted),
                );
            }
            (None, Some(b)) => {
                out.extend(tree::list(objects, b.below(&new.path))?.into_iter().map(Delta::Added));
            }
            (None, None) => return Ok(()),
        }
    }
}
