//! The durable store: typed tables in one redb file.
//!
//! Work is done on a [`Txn`], a snapshot with an overlay of unwritten changes. redb cannot roll
//! back one operation of a batch, but the overlay can, and a key that a batch rewrites many times
//! reaches the disk once. There is one writer, so its snapshot is never behind.

mod disk;
mod file;
pub mod records;
mod row;
pub mod tables;
mod txn;

use std::path::Path;

use parking_lot::{Mutex, RwLock};
use redb::{Database, StorageBackend, TableDefinition};
use row::Recent;
pub use row::Value;
pub use txn::{Key, KeyBytes, Mark, Table, Txn};

use crate::model::{Error, Result};

/// Raised whenever an older version must no longer write the store. The broker's `Start` migrates the rows.
pub const FORMAT: u64 = 2;

pub struct Store {
    open: Box<dyn Fn() -> Result<Database> + Send + Sync>,
    /// Empty after a failure, until the file can be opened again.
    database: RwLock<Option<Database>>,
    /// Taken by each write, and given back only if that succeeds.
    recent: Mutex<[Recent; 2]>,
}

/// Rows live in one of two trees, so that a commit touches few pages however long the history is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tree {
    /// What is in flight. It stays small and shallow.
    Live,
    /// What only grows. New rows go to its ends.
    Archive,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            file::create(path, None)?;
        }
        let path = path.to_owned();
        Self::opened_by(move || file::open(&path))
    }

    /// A store on another disk than a file, such as one that a test can make fail.
    pub fn on<D: StorageBackend>(disk: impl Fn() -> D + Send + Sync + 'static) -> Result<Self> {
        let open = move || {
            let database = file::builder().create_with_backend(disk())?;
            if file::format_of(&database)?.is_none() {
                file::fill(&database, None)?;
            }
            Ok::<_, redb::Error>(database)
        };
        Self::opened_by(move || open().map_err(|cause| Error::io("opening the store", cause)))
    }

    /// Writes the last commit to a new store at `path`, while the writer goes on.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        file::create(path, Some(self.database.read().as_ref().ok_or_else(closed)?))
    }

    /// Runs `work` on the last commit, without waiting for the writer.
    pub fn read<T>(&self, work: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let database = self.database.read();
        work(&mut Txn::begin(database.as_ref().ok_or_else(closed)?, None)?)
    }

    /// Runs `work`, then writes what it changed and syncs. Only the commit loop calls this.
    pub fn write<T>(&self, work: impl FnOnce(&mut Txn) -> T) -> Result<T> {
        if self.database.read().is_none() {
            *self.database.write() = Some((self.open)()?);
        }
        let outcome = self.database.read().as_ref().ok_or_else(closed).and_then(|database| {
            let mut recent = self.recent.lock();
            let mut txn = Txn::begin(database, Some(std::mem::take(&mut recent)))?;
            let value = work(&mut txn);
            *recent = txn.commit(database)?;
            Ok(value)
        });
        if outcome.is_err() {
            // After an I/O error redb refuses everything until it is opened again.
            let mut database = self.database.write();
            *database = None;
            *database = (self.open)().ok();
        }
        outcome
    }

    /// Closes the file cleanly, which spares the next start a repair.
    pub fn close(&self) {
        self.database.write().take();
    }

    fn opened_by(open: impl Fn() -> Result<Database> + Send + Sync + 'static) -> Result<Self> {
        Ok(Self {
            database: RwLock::new(Some(open()?)),
            recent: Mutex::default(),
            open: Box::new(open),
        })
    }
}

impl Tree {
    const ALL: [Self; 2] = [Self::Live, Self::Archive];

    fn definition(self) -> TableDefinition<'static, &'static [u8], &'static [u8]> {
        TableDefinition::new(match self {
            Self::Live => "live",
            Self::Archive => "archive",
        })
    }
}

fn closed() -> Error {
    Error::io("reading the store", "it is closed after a failed write")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::model::Code;

    const NUMBERS: Table<u64, u64> = Table::live(200);

    #[test]
    fn reads_agree_with_a_map_through_rollbacks_copies_and_restarts() {
        let (folder, mut dice) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
        let (path, copy) = (folder.path().join("store"), folder.path().join("copy"));
        let mut model = BTreeMap::new();
        let check = |txn: &mut Txn, model: &BTreeMap<u64, u64>, from: u64| {
            let wanted: Vec<_> = model.range(from..).map(|(_, value)| *value).take(20).collect();
            assert_eq!(txn.list(NUMBERS, &(), &from, 20).unwrap(), wanted);
            assert_eq!(txn.get(NUMBERS, &from).unwrap().as_ref(), model.get(&from));
            Ok(())
        };
        for _ in 0..6 {
            let store = Store::open(&path).unwrap();
            for _ in 0..40 {
                let change = |txn: &mut Txn| {
                    let (mark, before) = (txn.mark(), model.clone());
                    for _ in 0..[1, 3, 10, 90][dice.random_range(..4_usize)] {
                        let (key, value) = (dice.random_range(..100), dice.random());
                        if dice.random() {
                            txn.put(NUMBERS, &key, &value).unwrap();
                            model.insert(key, value);
                        } else {
                            txn.delete(NUMBERS, &key);
                            model.remove(&key);
                        }
                        check(txn, &model, dice.random_range(..100)).unwrap();
                    }
                    if dice.random_ratio(1, 5) {
                        txn.roll_back(mark);
                        model = before;
                    }
                };
                store.write(change).unwrap();
                store.read(|txn| check(txn, &model, dice.random_range(..100))).unwrap();
            }
            store.copy_to(&copy).unwrap();
            Store::open(&copy).unwrap().read(|txn| check(txn, &model, 0)).unwrap();
        }
    }

    #[test]
    fn a_newer_or_damaged_store_is_refused_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        drop(Store::open(&path).unwrap());
        let database = Database::open(&path).unwrap();
        let txn = database.begin_write().unwrap();
        txn.open_table(TableDefinition::<(), u64>::new("format"))
            .unwrap()
            .insert((), FORMAT + 1)
            .unwrap();
        txn.commit().unwrap();
        drop(database);
        let newer = std::fs::read(&path).unwrap();
        assert_eq!(Store::open(&path).err().unwrap().code, Code::Unsupported);
        assert!(std::fs::read(&path).unwrap() == newer);

        for damaged in ["", "not a store"] {
            std::fs::write(&path, damaged).unwrap();
            assert_eq!(Store::open(&path).err().unwrap().code, Code::Io);
            assert_eq!(std::fs::read_to_string(&path).unwrap(), damaged);
        }
    }
}
