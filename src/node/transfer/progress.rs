//! How far the transfers under way have come.

use std::collections::{BTreeMap, btree_map::Entry};

use parking_lot::Mutex;

use super::Cargo;
use crate::model::{Id, ops::Transfer, review::Progress};

#[derive(Default)]
pub struct Transfers(Mutex<BTreeMap<Key, Option<Progress>>>);

/// Lists a transfer for as long as it lives.
pub struct Tracker<'a>(&'a Transfers, Key);

/// By review or message. A fetch is the only one of its kind, and has turn 0; each serving has a
/// turn of its own.
type Key = (Id, Cargo, u64);

impl Transfers {
    /// None if that fetch is already under way.
    pub fn fetching(&self, id: Id, cargo: Cargo) -> Option<Tracker<'_>> {
        let key = (id, cargo, 0);
        let mut transfers = self.0.lock();
        let Entry::Vacant(free) = transfers.entry(key) else { return None };
        free.insert(None);
        Some(Tracker(self, key))
    }

    pub fn serving(&self, id: Id, cargo: Cargo) -> Tracker<'_> {
        Tracker(self, (id, cargo, rand::random_range(1..=u64::MAX)))
    }

    pub fn of(&self, id: Id) -> Option<Progress> {
        let all = (id, Cargo::Change, 0)..=(id, Cargo::Attachment, u64::MAX);
        self.0.lock().range(all).find_map(|(_, progress)| *progress)
    }

    pub fn all(&self) -> Vec<Transfer> {
        let transfer = |(key, progress): (&Key, &Option<Progress>)| {
            progress.map(|progress| Transfer { id: key.0, progress })
        };
        self.0.lock().iter().filter_map(transfer).collect()
    }
}

impl Tracker<'_> {
    pub fn cargo(&self) -> Cargo {
        self.1.1
    }

    pub fn report(&self, progress: Progress) {
        self.0.0.lock().insert(self.1, Some(progress));
    }
}

impl Drop for Tracker<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
