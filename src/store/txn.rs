//! Typed reads and writes on a snapshot and its overlay.

use std::{
    any::Any, cell::RefCell, collections::BTreeMap, marker::PhantomData, ops::Bound, sync::Arc,
};

use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable};

use super::{
    Tree,
    row::{Erased, Recent, Row, Value},
};
use crate::model::{Error, Result, wire::decode};

pub struct Txn {
    trees: [Layers; 2],
    /// What each write replaced in its overlay, oldest first.
    undo: Vec<(Tree, KeyBytes, Option<Row>)>,
}

/// The rows of one tree whose keys start with one byte. Values are CBOR.
pub struct Table<K, V> {
    tree: Tree,
    prefix: u8,
    is_hot: bool,
    types: PhantomData<fn(K) -> V>,
}

/// Something that can be written as bytes that sort as it does, and that no longer key starts with.
pub trait Key {
    fn write(&self, out: &mut KeyBytes);
}

/// Most keys fit without an allocation.
pub type KeyBytes = smallvec::SmallVec<u8, 48>;

/// A point to roll back to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

struct Layers {
    snapshot: ReadOnlyTable<&'static [u8], &'static [u8]>,
    /// Only the writer's, since it alone knows that nothing has changed since.
    recent: Option<RefCell<Recent>>,
    overlay: BTreeMap<KeyBytes, Row>,
}

impl Txn {
    pub fn get<K: Key, V: Value>(&self, table: Table<K, V>, key: &K) -> Result<Option<V>> {
        Ok(self.peek(table, key)?.map(Arc::unwrap_or_clone))
    }

    /// Like [`Self::get`], without a copy of a large value.
    pub fn peek<K: Key, V: Value>(&self, table: Table<K, V>, key: &K) -> Result<Option<Arc<V>>> {
        let (layers, key) = (&self.trees[table.tree as usize], table.key(key));
        let mut recent = layers.recent.as_ref().map(RefCell::borrow_mut);
        if let Some(row) = layers.overlay.get(&key).cloned().or_else(|| recent.as_mut()?.get(&key))
        {
            return row.map(typed).transpose();
        }
        let stored = layers.snapshot.get(&key[..]).map_err(read_failed)?;
        let bytes = stored.as_ref().map(|stored| stored.value());
        let value = bytes.map(decode).transpose()?.map(Arc::new);
        if let Some(recent) = &mut recent {
            recent.insert(key, value.clone().map(|value| value as _), bytes.map_or(0, <[u8]>::len));
        }
        Ok(value)
    }

    pub fn put<K: Key, V: Value>(&mut self, table: Table<K, V>, key: &K, value: &V) -> Result<()> {
        if !table.is_hot {
            // A path may not be text, and at the commit that would fail everyone's operations.
            value.encoded()?;
        }
        self.change(table.tree, table.key(key), Some(Arc::new(value.clone())));
        Ok(())
    }

    pub fn delete<K: Key, V>(&mut self, table: Table<K, V>, key: &K) {
        self.change(table.tree, table.key(key), None);
    }

    /// Every value whose key starts with `group`, in key order.
    pub fn all<K, V: Value>(&self, table: Table<K, V>, group: &impl Key) -> Result<Vec<V>> {
        self.list(table, group, &(), usize::MAX)
    }

    /// Up to `limit` values whose keys start with `group` and go on with `from` or later.
    pub fn list<K, V: Value>(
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
                    values.extend(change.clone().map(typed).transpose()?.map(Arc::unwrap_or_clone));
                    if row_key == Some(&key[..]) {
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

    pub(super) fn begin(database: &Database, recent: Option<[Recent; 2]>) -> Result<Self> {
        let read = database.begin_read().map_err(read_failed)?;
        let mut recent = recent.into_iter().flatten().map(RefCell::new);
        let mut layers = |tree: Tree| {
            let snapshot = read.open_table(tree.definition()).map_err(read_failed)?;
            Ok::<_, Error>(Layers { snapshot, recent: recent.next(), overlay: BTreeMap::new() })
        };
        Ok(Self { trees: [layers(Tree::Live)?, layers(Tree::Archive)?], undo: Vec::new() })
    }

    /// Gives the recent rows for the next transaction.
    pub(super) fn commit(self, database: &Database) -> Result<[Recent; 2]> {
        let has_changes = self.has_changes();
        // The snapshots end here, so that redb can reuse the pages that this commit frees.
        let mut trees =
            self.trees.map(|it| (it.overlay, it.recent.unwrap_or_default().into_inner()));
        let mut write = || -> Result<(), Box<dyn std::error::Error>> {
            let txn = database.begin_write()?;
            for (tree, (overlay, recent)) in Tree::ALL.into_iter().zip(&mut trees) {
                if overlay.is_empty() {
                    continue;
                }
                let mut changes = Vec::with_capacity(overlay.len());
                for (key, row) in std::mem::take(overlay) {
                    let bytes = row.as_deref().map(Erased::encoded).transpose()?;
                    recent.insert(key.clone(), row, bytes.as_ref().map_or(0, Vec::len));
                    changes.push((key, bytes));
                }
                write_in_order(&mut txn.open_table(tree.definition())?, changes)?;
            }
            Ok(txn.commit()?)
        };
        if has_changes {
            write().map_err(|cause| Error::io("writing the store", cause))?;
        }
        Ok(trees.map(|(_, recent)| recent))
    }

    fn change(&mut self, tree: Tree, key: KeyBytes, change: Row) {
        let replaced = self.trees[tree as usize].overlay.insert(key.clone(), change);
        self.undo.push((tree, key, replaced));
    }
}

impl<K, V> Table<K, V> {
    pub const fn live(prefix: u8) -> Self {
        Self { tree: Tree::Live, prefix, is_hot: false, types: PhantomData }
    }

    pub(super) const fn archive(prefix: u8) -> Self {
        Self { tree: Tree::Archive, prefix, is_hot: false, types: PhantomData }
    }

    /// For rows that each message writes, and that can always be encoded.
    pub(super) const fn hot(self) -> Self {
        Self { is_hot: true, ..self }
    }

    fn key(self, key: &impl Key) -> KeyBytes {
        let mut bytes = KeyBytes::new();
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

/// New rows that follow each other go in as one run, which builds each page once.
fn write_in_order(
    rows: &mut redb::Table<&[u8], &[u8]>,
    changes: Vec<(KeyBytes, Option<Vec<u8>>)>,
) -> Result<(), Box<dyn std::error::Error>> {
    let mut changes = changes.into_iter().peekable();
    while let Some((key, value)) = changes.next() {
        let Some(value) = value else {
            rows.remove(&key[..])?;
            continue;
        };
        let is_new = rows.insert(&key[..], &value[..])?.is_none();
        if !is_new
            || changes.peek().is_none_or(|(next, value)| next[0] != key[0] || value.is_none())
        {
            continue;
        }
        let mut gap = rows.lower_bound_mut(Bound::Excluded(&key[..]))?;
        let end = gap.peek_next()?.map(|(end, _)| KeyBytes::from(end.value()));
        let fits = |(key, value): &(KeyBytes, Option<_>)| {
            value.is_some() && end.as_ref().is_none_or(|end| key < end)
        };
        while let Some((key, Some(value))) = changes.next_if(fits) {
            gap.insert_before(&key[..], &value[..])?;
        }
        gap.close()?;
    }
    Ok(())
}

fn typed<V: Value>(value: Arc<dyn Erased>) -> Result<Arc<V>> {
    let value: Arc<dyn Any + Send + Sync> = value;
    value.downcast().map_err(|_| read_failed("two tables have one number"))
}

fn read_failed(cause: impl std::fmt::Display) -> Error {
    Error::io("reading the store", cause)
}
