//! Which objects make up a change. Sender and receiver work it out alike, each from the pins.

use std::collections::BTreeSet;

use git2::{ObjectFormat, Oid};

use super::{
    delta::{self, Delta},
    failure::invalid_pack,
    object::{Objects, oid},
    path::TreePath,
    rename::{self, Rename},
    tree::{self, Node},
};
use crate::model::{
    Result,
    code::{Manifest, Pins},
};

/// A manifest in the types that git work needs.
pub struct Pinned {
    pub base: Oid,
    pub base_tree: Oid,
    pub head_tree: Oid,
    pub withheld: BTreeSet<TreePath>,
}

pub struct Outline {
    pub pinned: Pinned,
    /// Without renames.
    pub deltas: Vec<Delta>,
    trees: Vec<Oid>,
}

impl Pinned {
    pub fn new(manifest: &Manifest) -> Result<Self> {
        let Pins { base, head, base_tree, head_tree } = &manifest.pins;
        if [head, base_tree, head_tree].iter().any(|id| id.as_str().len() != base.as_str().len()) {
            return Err(invalid_pack("its pins mix SHA-1 and SHA-256"));
        }
        Ok(Self {
            base: oid(base)?,
            base_tree: oid(base_tree)?,
            head_tree: oid(head_tree)?,
            withheld: manifest.withheld.iter().map(|path| TreePath::parse(&path.0)).collect(),
        })
    }

    pub fn format(&self) -> ObjectFormat {
        self.base.object_format()
    }

    pub fn withholds(&self, node: &Node) -> bool {
        self.withheld.contains(&node.path)
    }

    pub fn compare(&self, objects: &dyn Objects) -> Result<Vec<Delta>> {
        delta::compare(objects, self.base_tree, self.head_tree)
    }

    pub fn head_blobs(&self, objects: &dyn Objects) -> Result<Vec<Node>> {
        let mut files = tree::list(objects, Node::root(self.head_tree))?;
        files.retain(|file| file.mode.has_blob());
        Ok(files)
    }
}

impl Outline {
    /// Fails if a tree is missing or unsafe.
    pub fn new(objects: &dyn Objects, pinned: Pinned) -> Result<Self> {
        let trees = tree::survey(objects, [pinned.base_tree, pinned.head_tree])?;
        Ok(Self { deltas: pinned.compare(objects)?, pinned, trees })
    }

    /// Both sides of each changed file that is not withheld.
    pub fn touched(&self) -> impl Iterator<Item = &Node> {
        self.deltas.iter().flat_map(Delta::blobs).filter(|node| !self.pinned.withholds(node))
    }

    /// All that a first round carries. The base's commit is there to prove the base's tree.
    pub fn objects(&self, commits: &[Oid]) -> BTreeSet<Oid> {
        let structure = commits.iter().chain([&self.pinned.base]).chain(&self.trees).copied();
        structure.chain(self.touched().map(|node| node.id)).collect()
    }

    pub fn renames(&self, objects: &dyn Objects) -> Result<Vec<Rename>> {
        rename::detect(objects, &self.deltas, |node| !self.pinned.withholds(node))
    }
}
