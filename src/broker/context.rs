//! What a rule works with: the transaction, the time and the effects so far.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use super::{Effect, Occasion, Setting};
use crate::{
    model::{Code, Error, Id, Result, Timestamp, limits::Limits},
    store::{Key, Table, Txn, Value, tables::STAMP},
};

pub struct Cx<'a> {
    txn: &'a mut Txn,
    pub(super) setting: &'a Setting,
    pub(super) limits: &'a Limits,
    pub(super) now: Timestamp,
    pub(super) page_bytes: usize,
    effects: Vec<Effect>,
}

impl<'a> Cx<'a> {
    pub(super) fn new(txn: &'a mut Txn, occasion: Occasion<'a>) -> Self {
        let Occasion { setting, now, page_bytes, .. } = occasion;
        Self { txn, setting, limits: &setting.limits, now, page_bytes, effects: Vec::new() }
    }

    /// Runs `work`, and takes back its writes and effects if it fails.
    pub(super) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (mark, effects) = (self.txn.mark(), self.effects.len());
        work(self).inspect_err(|_| {
            self.txn.roll_back(mark);
            self.effects.truncate(effects);
        })
    }

    pub(super) fn effect(&mut self, effect: Effect) {
        if self.effects.last() != Some(&effect) {
            self.effects.push(effect);
        }
    }

    pub(super) fn into_effects(self) -> Vec<Effect> {
        self.effects
    }

    /// A number above every earlier one, even if the clock went back.
    pub(super) fn stamp(&mut self) -> Result<u64> {
        let last = self.get(STAMP, &())?.unwrap_or(0);
        let stamp = u64::try_from(self.now.as_microsecond()).unwrap_or(0).max(last + 1);
        self.put(STAMP, &(), &stamp)?;
        Ok(stamp)
    }

    /// While the clock is behind the stamps they only count up, and a restored store would give the
    /// same ones again. So each start then skips a random few minutes of them.
    pub(super) fn skip_stamps(&mut self, salt: u32) -> Result<()> {
        match self.get(STAMP, &())? {
            Some(last) if last as i64 > self.now.as_microsecond() + 1_000_000 => {
                self.put(STAMP, &(), &(last + u64::from(salt >> 4)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn mint(&mut self) -> Result<Id> {
        Ok(Id::new(&self.setting.key, self.stamp()?))
    }

    pub(super) fn after(&self, wait: Duration) -> Timestamp {
        self.now.checked_add(wait).unwrap_or(Timestamp::MAX)
    }

    /// A row that another row refers to.
    pub(super) fn expect<K: Key, V: Value>(&self, table: Table<K, V>, key: &K) -> Result<V> {
        self.expect_shared(table, key).map(Arc::unwrap_or_clone)
    }

    /// The same, without a copy of a large value.
    pub(super) fn expect_shared<K: Key, V: Value>(
        &self,
        table: Table<K, V>,
        key: &K,
    ) -> Result<Arc<V>> {
        self.peek(table, key)?.ok_or_else(|| {
            let what = std::any::type_name::<V>();
            Error::new(Code::Io, format!("the store lacks a {what}"), "`pairtask restore` a backup")
        })
    }
}

impl Deref for Cx<'_> {
    type Target = Txn;

    fn deref(&self) -> &Txn {
        self.txn
    }
}

impl DerefMut for Cx<'_> {
    fn deref_mut(&mut self) -> &mut Txn {
        self.txn
    }
}
