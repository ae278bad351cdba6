//! Making and opening the redb database, and refusing one that is damaged or of a newer format.

use std::{fs::File, path::Path};

use redb::{Builder, Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{FORMAT, Tree, disk::Disk};
use crate::model::{Code, Error, Result};

const FORMAT_TABLE: TableDefinition<(), u64> = TableDefinition::new("format");
/// redb's default of 1 GiB would let an idle node grow with its history.
const CACHE_BYTES: usize = 16 << 20;
/// Checking every page reads the whole file, so a larger one is checked only after a crash.
const CHECKED_BYTES: u64 = 32 << 20;

pub fn builder() -> Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Builds the store aside, so that any file at `path` is either whole or damaged, never new.
pub fn create(path: &Path, from: Option<&Database>) -> Result<()> {
    let aside = path.with_extension("new");
    let build = || -> Result<(), Box<dyn std::error::Error>> {
        File::create(&aside)?;
        let database = builder().create(&aside)?;
        fill(&database, from)?;
        database.close()?;
        std::fs::rename(&aside, path)?;
        Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
    };
    build().map_err(|cause| Error::io(format_args!("creating {}", path.display()), cause))
}

/// Gives a database its format and its tables, with the rows of one commit of `from`.
pub fn fill(database: &Database, from: Option<&Database>) -> Result<(), redb::Error> {
    let (txn, snapshot) = (database.begin_write()?, from.map(Database::begin_read).transpose()?);
    txn.open_table(FORMAT_TABLE)?.insert((), FORMAT)?;
    for tree in Tree::ALL {
        let mut rows = txn.open_table(tree.definition())?;
        let Some(snapshot) = &snapshot else { continue };
        for row in snapshot.open_table(tree.definition())?.iter()? {
            let (key, value) = row?;
            rows.insert(key.value(), value.value())?;
        }
    }
    Ok(txn.commit()?)
}

pub fn open(path: &Path) -> Result<Database> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(
            Code::Io,
            format!("the store {} cannot be opened: {cause}", path.display()),
            "check free space and permissions; if the file is damaged, `pairtask restore` a backup",
        )
    };
    let check = |format: Result<_, redb::Error>| match format.map_err(|e| unreadable(&e))? {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(other) => Err(Error::new(
            Code::Unsupported,
            format!("the store has format {other}, and this version reads format {FORMAT}"),
            "run the newer pairtask that wrote it",
        )),
        None => Err(unreadable(&"it is not a pairtask store")),
    };
    // Opening to write changes the file, and one that is refused must stay as it is.
    let is_small = path.metadata().is_ok_and(|file| file.len() <= CHECKED_BYTES);
    match builder().set_check_integrity_on_open(is_small).open_read_only(path) {
        Ok(untouched) => drop(check(format_of(&untouched))?),
        // It was not closed, and only opening it to write repairs that.
        Err(redb::DatabaseError::RepairAborted) => {}
        Err(cause) => return Err(unreadable(&cause)),
    }
    let file = File::options().read(true).write(true).open(path).map_err(|e| unreadable(&e))?;
    let database = builder().create_with_backend(Disk::new(file)).map_err(|e| unreadable(&e))?;
    if check(format_of(&database))? < FORMAT {
        fill(&database, None).map_err(|e| unreadable(&e))?;
    }
    Ok(database)
}

pub fn format_of(database: &impl ReadableDatabase) -> Result<Option<u64>, redb::Error> {
    match database.begin_read()?.open_table(FORMAT_TABLE) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(table?.get(())?.map(|format| format.value())),
    }
}
