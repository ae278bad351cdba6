//! The durable store: typed tables in one redb file.
//!
//! Work is done on a [`Txn`], a snapshot with an overlay of unwritten changes. redb cannot roll
//! back one operation of a batch, but the overlay can, and a key that a batch rewrites many times
//! reaches the disk once. There is one writer, so its snapshot is never behind.

pub mod records;
pub mod tables;
mod txn;

use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};
pub use txn::{Key, Mark, Table, Txn};

use crate::model::{Code, Error, Result};

/// Raised, with a migration, whenever a record that was released can no longer be read.
pub const FORMAT: u64 = 1;

pub struct Store {
    path: PathBuf,
    /// Empty after a failure, until the file can be opened again.
    database: RwLock<Option<Database>>,
}

/// Rows live in one of two trees, so that a commit touches few pages however long the history is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tree {
    /// What is in flight. It stays small and shallow.
    Live,
    /// What only grows. New rows go to its ends.
    Archive,
}

const FORMAT_TABLE: TableDefinition<(), u64> = TableDefinition::new("format");
/// redb's default of 1 GiB would let an idle node grow with its history.
const CACHE_BYTES: usize = 16 << 20;

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            create(path)?;
        }
        Ok(Self { path: path.to_owned(), database: RwLock::new(Some(open(path)?)) })
    }

    /// Runs `work` on the last commit, without waiting for the writer.
    pub fn read<T>(&self, work: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let database = self.database.read();
        work(&mut Txn::begin(database.as_ref().ok_or_else(closed)?)?)
    }

    /// Runs `work`, then writes what it changed and syncs. Only the commit loop calls this.
    pub fn write<T>(&self, work: impl FnOnce(&mut Txn) -> T) -> Result<T> {
        if self.database.read().is_none() {
            *self.database.write() = Some(open(&self.path)?);
        }
        let outcome = self.database.read().as_ref().ok_or_else(closed).and_then(|database| {
            let mut txn = Txn::begin(database)?;
            let value = work(&mut txn);
            txn.commit(database).map(|()| value)
        });
        if outcome.is_err() {
            // After an I/O error redb refuses everything until it is opened again.
            let mut database = self.database.write();
            *database = None;
            *database = open(&self.path).ok();
        }
        outcome
    }

    /// Closes the file cleanly, which spares the next start a repair.
    pub fn close(&self) {
        self.database.write().take();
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

/// Builds the store aside, so that any file at `path` is either whole or damaged, never new.
fn create(path: &Path) -> Result<()> {
    let aside = path.with_extension("new");
    let build = || -> Result<(), Box<dyn std::error::Error>> {
        std::fs::File::create(&aside)?;
        let database = Database::create(&aside)?;
        let txn = database.begin_write()?;
        txn.open_table(FORMAT_TABLE)?.insert((), FORMAT)?;
        for tree in Tree::ALL {
            txn.open_table(tree.definition())?;
        }
        txn.commit()?;
        database.close()?;
        std::fs::rename(&aside, path)?;
        Ok(std::fs::File::open(path.parent().unwrap_or(path))?.sync_all()?)
    };
    build().map_err(|cause| Error::io(format_args!("creating {}", path.display()), cause))
}

fn open(path: &Path) -> Result<Database> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(
            Code::Io,
            format!("the store {} cannot be opened: {cause}", path.display()),
            "check free space and permissions; if the file is damaged, restore the home from a copy",
        )
    };
    let database =
        Database::builder().set_cache_size(CACHE_BYTES).open(path).map_err(|e| unreadable(&e))?;
    match format_of(&database).map_err(|e| unreadable(&e))? {
        Some(FORMAT) => Ok(database),
        Some(other) => Err(Error::new(
            Code::Unsupported,
            format!("the store has format {other}, and this version reads format {FORMAT}"),
            "run the newer pairtask that wrote it",
        )),
        None => Err(unreadable(&"it is not a pairtask store")),
    }
}

fn format_of(database: &Database) -> Result<Option<u64>, redb::Error> {
    match database.begin_read()?.open_table(FORMAT_TABLE) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(table?.get(())?.map(|format| format.value())),
    }
}

fn closed() -> Error {
    Error::io("reading the store", "it is closed after a failed write")
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBERS: Table<u64, u64> = Table::live(200);

    #[test]
    fn a_listing_sees_unwritten_changes_and_a_rollback_takes_them_back() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("store")).unwrap();
        let put = |txn: &mut Txn, n: u64| txn.put(NUMBERS, &n, &n).unwrap();
        store.write(|txn| [1, 3, 5].map(|n| put(txn, n))).unwrap();
        let change = |txn: &mut Txn| {
            put(txn, 2);
            let mark = txn.mark();
            put(txn, 4);
            txn.delete(NUMBERS, &1);
            assert_eq!(txn.list(NUMBERS, &(), &(), 3).unwrap(), [2, 3, 4]);
            txn.roll_back(mark);
        };
        store.write(change).unwrap();
        assert_eq!(store.read(|txn| txn.all(NUMBERS, &())).unwrap(), [1, 2, 3, 5]);
    }

    #[test]
    fn a_newer_or_damaged_store_is_refused_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        drop(Store::open(&path).unwrap());
        let database = Database::open(&path).unwrap();
        let txn = database.begin_write().unwrap();
        txn.open_table(FORMAT_TABLE).unwrap().insert((), FORMAT + 1).unwrap();
        txn.commit().unwrap();
        drop(database);
        assert_eq!(Store::open(&path).err().unwrap().code, Code::Unsupported);

        for damaged in ["", "not a store"] {
            std::fs::write(&path, damaged).unwrap();
            assert_eq!(Store::open(&path).err().unwrap().code, Code::Io);
            assert_eq!(std::fs::read_to_string(&path).unwrap(), damaged);
        }
    }
}
