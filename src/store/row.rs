//! Rows as values, and those that the writer has lately used.
//!
//! Most operations touch the same few rows. Kept as values, each is decoded once, and encoded once
//! for each commit that changes it.

use std::{any::Any, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::KeyBytes;
use crate::model::{Result, wire::encode};

/// What a table can hold.
pub trait Value: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

/// A value of any table, or none for a key that has no row.
pub type Row = Option<Arc<dyn Erased>>;

pub trait Erased: Any + Send + Sync {
    fn encoded(&self) -> Result<Vec<u8>>;
}

/// Committed rows of one tree. When the newer half is full, the older is dropped.
#[derive(Default)]
pub struct Recent {
    newer: Rows,
    older: Rows,
    newer_bytes: usize,
}

#[expect(clippy::disallowed_types, reason = "it is never iterated")]
type Rows = std::collections::HashMap<KeyBytes, (Row, usize), foldhash::fast::RandomState>;

/// Holds the messages that are in flight under a heavy load.
const HALF_BYTES: usize = 512 << 10;
/// About what a row takes here beyond its encoded size.
const OVERHEAD_BYTES: usize = 256;

impl<V: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Value for V {}

impl<V: Value> Erased for V {
    fn encoded(&self) -> Result<Vec<u8>> {
        encode(self)
    }
}

impl Recent {
    pub fn get(&mut self, key: &KeyBytes) -> Option<Row> {
        if let Some((row, _)) = self.newer.get(key) {
            return Some(row.clone());
        }
        let (key, (row, bytes)) = self.older.remove_entry(key)?;
        self.insert(key, row.clone(), bytes);
        Some(row)
    }

    pub fn insert(&mut self, key: KeyBytes, row: Row, bytes: usize) {
        if self.newer_bytes > HALF_BYTES {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer_bytes = 0;
        }
        let replaced = self.newer.insert(key, (row, bytes));
        self.newer_bytes += bytes + OVERHEAD_BYTES;
        self.newer_bytes -= replaced.map_or(0, |(_, bytes)| bytes + OVERHEAD_BYTES);
    }
}
