//! How far the packs in transit have come.

use std::collections::{BTreeMap, btree_map::Entry};

use parking_lot::Mutex;

use crate::model::{ReviewId, code::Content, ops::Transfer, review::Progress};

#[derive(Default)]
pub struct Transfers(Mutex<BTreeMap<Key, Option<Progress>>>);

/// Lists a transfer for as long as it lives.
pub struct Tracker<'a>(&'a Transfers, Key);

/// A fetch is its review's only one, and has turn 0; each serving has a turn of its own.
type Key = (ReviewId, Content, u64);

impl Transfers {
    /// None if that fetch is already under way.
    pub fn fetching(&self, review: ReviewId, content: Content) -> Option<Tracker<'_>> {
        let key = (review, content, 0);
        let mut transfers = self.0.lock();
        let Entry::Vacant(free) = transfers.entry(key) else { return None };
        free.insert(None);
        Some(Tracker(self, key))
    }

    pub fn serving(&self, review: ReviewId, content: Content) -> Tracker<'_> {
        Tracker(self, (review, content, rand::random_range(1..=u64::MAX)))
    }

    pub fn of(&self, review: ReviewId) -> Option<Progress> {
        let all = (review, Content::Change, 0)..=(review, Content::Context, u64::MAX);
        self.0.lock().range(all).find_map(|(_, progress)| *progress)
    }

    pub fn all(&self) -> Vec<Transfer> {
        let transfer = |(key, progress): (&Key, &Option<Progress>)| {
            progress.map(|progress| Transfer { review_id: key.0, progress })
        };
        self.0.lock().iter().filter_map(transfer).collect()
    }
}

impl Tracker<'_> {
    pub fn report(&self, progress: Progress) {
        self.0.0.lock().insert(self.1, Some(progress));
    }
}

impl Drop for Tracker<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
