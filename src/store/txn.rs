//! Typed reads and writes on a snapshot and its overlay.

use std::{collections::BTreeMap, marker::PhantomData};

use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable};
use serde::{Serialize, de::DeserializeOwned};

use super::Tree;
use crate::model::{
    Error, Result,
    wire::{decode, encode},
};

pub struct Txn {
    trees: [Layers; 2],
    /// What each write replaced in its overlay, oldest first.
    undo: Vec<(Tree, Vec<u8>, Option<Change>)>,
}

/// The rows of one tree whose keys start with one byte. Values are CBOR.
pub struct Table<K, V> {
    tree: Tree,
    prefix: u8,
    types: PhantomData<fn(K) -> V>,
}

/// Something that can be written as bytes that sort as it does, and that no longer key starts with.
pub trait Key {
    fn write(&self, out: &mut Vec<u8>);
}

/// A point to roll back to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

struct Layers {
    snapshot: ReadOnlyTable<&'static [u8], &'static [u8]>,
    overlay: BTreeMap<Vec<u8>, Change>,
}

/// A new value, or none for a deletion.
type Change = Option<Vec<u8>>;

impl Txn {
    pub fn get<K: Key, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<Option<V>> {
        let (layers, key) = (&self.trees[table.tree as usize], table.key(key));
        match layers.overlay.get(&key) {
            Some(change) => change.as_deref().map(decode).transpose(),
            None => {
                let row = layers.snapshot.get(&key[..]).map_err(read_failed)?;
                row.map(|row| decode(row.value())).transpose()
            }
        }
    }

    pub fn put<K: Key, V: Serialize>(
        &mut self,
        table: Table<K, V>,
        key: &K,
        value: &V,
    ) -> Result<()> {
        self.change(table.tree, table.key(key), Some(encode(value)?));
        Ok(())
    }

    pub fn delete<K: Key, V>(&mut self, table: Table<K, V>, key: &K) {
        self.change(table.tree, table.key(key), None);
    }

    /// Every value whose key starts with `group`, in key order.
    pub fn all<K, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        group: &impl Key,
    ) -> Result<Vec<V>> {
        self.list(table, group, &(), usize::MAX)
    }

    /// Up to `limit` values whose keys start with `group` and go on with `from` or later.
    pub fn list<K, V: DeserializeOwned>(
        &self,
        table: Table<K, V>,
        group: &impl Key,
        from: &impl Key,
        limit: usize,
    ) -> Result<Vec<V>> {
        let layers = &self.trees[table.tree as usize];
        let group = table.key(group);
        let mut start = group.clone();
        from.write(&mut start);

        let mut stored = layers.snapshot.range(&start[..]..).map_err(read_failed)?;
        let mut next_stored = || {
            let row = stored.next().transpose().map_err(read_failed)?;
            Ok::<_, Error>(row.filter(|(key, _)| key.value().starts_with(&group)))
        };
        let changes = layers.overlay.range(start.clone()..);
        let mut changes = changes.take_while(|(key, _)| key.starts_with(&group)).peekable();

        let mut values = Vec::new();
        let mut row = next_stored()?;
        while values.len() < limit {
            let row_key = row.as_ref().map(|(key, _)| key.value());
            match changes.next_if(|(key, _)| row_key.is_none_or(|row_key| &key[..] <= row_key)) {
                Some((key, change)) => {
                    values.extend(change.as_deref().map(decode).transpose()?);
                    if row_key == Some(key) {
                        row = next_stored()?;
                    }
                }
                None => {
                    let Some((_, value)) = &row else { break };
                    values.push(decode(value.value())?);
                    row = next_stored()?;
                }
            }
        }
        Ok(values)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.undo.len())
    }

    pub fn has_changes(&self) -> bool {
        !self.undo.is_empty()
    }

    pub fn roll_back(&mut self, mark: Mark) {
        for (tree, key, replaced) in self.undo.drain(mark.0..).rev() {
            let overlay = &mut self.trees[tree as usize].overlay;
            match replaced {
                Some(change) => overlay.insert(key, change),
                None => overlay.remove(&key),
            };
        }
    }

    pub(super) fn begin(database: &Database) -> Result<Self> {
        let read = database.begin_read().map_err(read_failed)?;
        let layers = |tree: Tree| {
            let snapshot = read.open_table(tree.definition()).map_err(read_failed)?;
            Ok::<_, Error>(Layers { snapshot, overlay: BTreeMap::new() })
        };
        Ok(Self { trees: [layers(Tree::Live)?, layers(Tree::Archive)?], undo: Vec::new() })
    }

    pub(super) fn commit(self, database: &Database) -> Result<()> {
        if !self.has_changes() {
            return Ok(());
        }
        // The snapshots end here, so that redb can reuse the pages that this commit frees.
        let overlays = self.trees.map(|layers| layers.overlay);
        let write = || -> Result<(), redb::Error> {
            let txn = database.begin_write()?;
            for (tree, overlay) in Tree::ALL.into_iter().zip(overlays) {
                if overlay.is_empty() {
                    continue;
                }
                let mut rows = txn.open_table(tree.definition())?;
                for (key, change) in overlay {
                    match change {
                        Some(value) => rows.insert(&key[..], &value[..])?,
                        None => rows.remove(&key[..])?,
                    };
                }
            }
            Ok(txn.commit()?)
        };
        write().map_err(|cause| Error::io("writing the store", cause))
    }

    fn change(&mut self, tree: Tree, key: Vec<u8>, change: Change) {
        let replaced = self.trees[tree as usize].overlay.insert(key.clone(), change);
        self.undo.push((tree, key, replaced));
    }
}

impl<K, V> Table<K, V> {
    pub const fn live(prefix: u8) -> Self {
        Self { tree: Tree::Live, prefix, types: PhantomData }
    }

    pub(super) const fn archive(prefix: u8) -> Self {
        Self { tree: Tree::Archive, prefix, types: PhantomData }
    }

    fn key(self, key: &impl Key) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        bytes.push(self.prefix);
        key.write(&mut bytes);
        bytes
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Table<K, V> {}

fn read_failed(cause: impl std::fmt::Display) -> Error {
    Error::io("reading the store", cause)
}
