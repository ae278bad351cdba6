//! A review's folder: a bare repository with no refs, a few packs and a record.
//!
//! ```text
//! HEAD  config  refs/
//! record.json                                     what was worked out when the folder was made
//! objects/pack/{change,context}-SUM.{pack,idx}    this round's packs
//! objects/pack/earlier-*                          hard links to those of earlier rounds
//! cache/                                          whatever can be made again from the packs
//! ```

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use git2::{ObjectFormat, Oid};
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use super::{
    failure::Doing,
    object::{object_id, oid},
    outline::Outline,
    pack::{Store, Verified},
    rename::Rename,
};
use crate::model::{
    Code, Error, Result,
    code::{Content, Manifest, ObjectId},
};

const RECORD: &str = "record.json";
const PACKS: &str = "objects/pack";
const CACHE: &str = "cache";
const EARLIER: &str = "earlier-";

pub struct Folder {
    path: PathBuf,
    format: ObjectFormat,
}

/// Spares each reader the walk through the commits and the search for renames.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub manifest: Manifest,
    pub renames: Vec<Rename>,
    commits: Vec<ObjectId>,
}

/// A folder under a temporary name, removed unless it is published.
pub struct Draft {
    pub folder: Folder,
    temporary: TempDir,
}

impl Folder {
    /// Fails unless the folder was made for this manifest, so no review can show another's code.
    pub fn open(path: &Path, manifest: &Manifest) -> Result<(Self, Record)> {
        let found = Self::find(path)?.filter(|(_, record)| record.manifest == *manifest);
        found.ok_or_else(|| {
            let message = format!("the code of {} is not here", manifest.pins.range());
            Error::new(
                Code::NotFound,
                message,
                "it is removed when a review ends; request a new one",
            )
        })
    }

    pub fn find(path: &Path) -> Result<Option<(Self, Record)>> {
        let record: Record = match fs::read(path.join(RECORD)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => serde_json::from_slice(&read.doing("reading a review's record")?)
                .doing("reading a review's record")?,
        };
        let format = oid(&record.manifest.pins.base)?.object_format();
        Ok(Some((Self { path: path.into(), format }, record)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn store(&self) -> Result<Store> {
        self.store_of(&self.packs()?)
    }

    pub fn store_of<'a>(&self, packs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Store> {
        let mut store = Store::default();
        packs.into_iter().try_for_each(|pack| store.add(pack, self.format))?;
        Ok(store)
    }

    /// The packs that have their index, which is written last.
    pub fn packs(&self) -> Result<Vec<PathBuf>> {
        let mut packs = Vec::new();
        for entry in fs::read_dir(self.path.join(PACKS)).doing("listing a review's packs")? {
            let path = entry.doing("listing a review's packs")?.path();
            if path.extension().is_some_and(|extension| extension == "idx") {
                packs.push(path.with_extension("pack"));
            }
        }
        packs.sort();
        Ok(packs)
    }

    /// The packs of this round.
    pub fn own_packs(&self, content: Content) -> Result<Vec<PathBuf>> {
        let mut packs = self.packs()?;
        packs.retain(|pack| file_name(pack).starts_with(label(content)));
        Ok(packs)
    }

    /// Links `pack` in, durably. Doing so twice is harmless.
    pub fn install(&self, pack: &Path, verified: &Verified, content: Content) -> Result<PathBuf> {
        let packs = self.path.join(PACKS);
        let installed = packs.join(format!("{}-{}.pack", label(content), verified.checksum));
        link(pack, &installed)?;
        sync(&installed)?;
        let mut index = NamedTempFile::new_in(&packs).doing("writing a pack's index")?;
        index.write_all(verified.index.as_bytes()).doing("writing a pack's index")?;
        keep(index, &installed.with_extension("idx"))?;
        Ok(installed)
    }

    pub fn remove(&self, pack: &Path) -> Result<()> {
        fs::remove_file(pack.with_extension("idx")).doing("removing a pack")?;
        fs::remove_file(pack).doing("removing a pack")?;
        sync(&self.path.join(PACKS))
    }

    pub fn temporary_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(&self.path).doing("creating a file")
    }

    /// The file of that name, written by `fill` the first time that it is asked for.
    pub fn cached(&self, name: &str, fill: impl FnOnce(&File) -> Result<()>) -> Result<PathBuf> {
        let cache = self.path.join(CACHE);
        let path = cache.join(name);
        if !path.exists() {
            let file = self.temporary_file()?;
            fill(file.as_file())?;
            unless_there(fs::create_dir(&cache)).doing("creating a folder")?;
            keep(file, &path)?;
            sync(&self.path)?;
        }
        Ok(path)
    }

    /// What [`Self::cached`] holds under that name, if anything.
    pub fn read_cached(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.path.join(CACHE).join(name)).ok()
    }

    pub fn bytes(&self) -> Result<u64> {
        bytes_below(&self.path).doing("measuring a review's folder")
    }
}

impl Record {
    pub fn new(
        manifest: &Manifest,
        outline: &Outline,
        commits: &[Oid],
        store: &Store,
    ) -> Result<Self> {
        Ok(Self {
            manifest: manifest.clone(),
            renames: outline.renames(store)?,
            commits: commits.iter().copied().map(object_id).collect::<Result<_>>()?,
        })
    }

    /// Those after the base, the head first.
    pub fn commits(&self) -> Result<Vec<Oid>> {
        self.commits.iter().map(oid).collect()
    }
}

impl Draft {
    pub fn beside(into: &Path, format: ObjectFormat) -> Result<Self> {
        let temporary = temporary_beside(into)?;
        let path = temporary.path().to_owned();
        for folder in [PACKS, "refs"] {
            fs::create_dir_all(path.join(folder)).doing("creating a folder")?;
        }
        Ok(Self { folder: Folder { path, format }, temporary })
    }

    /// Links in the packs of the round at `earlier`, and gives the commits that need not travel
    /// again. Those count only while the base is the same: a new base may have absorbed some of
    /// them, which a receiver, having no history, could not tell.
    pub fn inherit(&self, earlier: &Path, with_context: bool, base: &ObjectId) -> Result<Vec<Oid>> {
        let found =
            Folder::find(earlier)?.filter(|(folder, _)| folder.format == self.folder.format);
        let Some((earlier, record)) = found else { return Ok(Vec::new()) };
        for pack in earlier.packs()? {
            let name = file_name(&pack).trim_start_matches(EARLIER);
            if with_context || name.starts_with(label(Content::Change)) {
                let linked = self.folder.path.join(PACKS).join(format!("{EARLIER}{name}"));
                link(&pack, &linked)?;
                link(&pack.with_extension("idx"), &linked.with_extension("idx"))?;
            }
        }
        if record.manifest.pins.base == *base { record.commits() } else { Ok(Vec::new()) }
    }

    /// Returns the size of the folder.
    pub fn publish(self, record: &Record, into: &Path) -> Result<u64> {
        let Folder { path, format } = &self.folder;
        let config = format!(
            "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[extensions]\n\tobjectformat = {}\n",
            format.str()
        );
        let record = serde_json::to_string(record).doing("writing a review's record")?;
        for (name, text) in
            [("HEAD", "ref: refs/heads/none\n"), ("config", &config), (RECORD, &record)]
        {
            fs::write(path.join(name), text).doing("writing a review's folder")?;
        }
        for name in ["HEAD", "config", RECORD, "objects", ""] {
            sync(&path.join(name))?;
        }
        let bytes = self.folder.bytes()?;
        publish(self.temporary, into)?;
        Ok(bytes)
    }
}

/// On the file system of `path`, so that it can be renamed to it.
pub fn temporary_beside(path: &Path) -> Result<TempDir> {
    TempDir::new_in(parent(path)).doing("creating a folder")
}

/// Gives a folder whose contents are on disk its name, durably.
pub fn publish(mut folder: TempDir, into: &Path) -> Result<()> {
    publish_from(folder.path(), into).map(|()| folder.disable_cleanup(true))
}

/// Like [`publish`], for a folder that its caller clears away on failure.
pub fn publish_from(folder: &Path, into: &Path) -> Result<()> {
    fs::rename(folder, into).doing("moving a folder into place")?;
    sync(parent(into)).inspect_err(|_| drop(fs::remove_dir_all(into)))
}

/// The first file to take a name keeps it, so a transfer that is under way never sees it change.
fn keep(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all().doing("syncing a file")?;
    link(file.path(), path)?;
    drop(file);
    sync(parent(path))
}

fn link(from: &Path, to: &Path) -> Result<()> {
    unless_there(fs::hard_link(from, to)).doing("linking a file")
}

fn unless_there(created: io::Result<()>) -> io::Result<()> {
    created.or_else(
        |cause| if cause.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(cause) },
    )
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).doing("syncing a file")
}

fn bytes_below(path: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // A temporary file of another thread may be gone by now.
        let Ok(metadata) = entry.metadata() else { continue };
        bytes += if metadata.is_dir() { bytes_below(&entry.path())? } else { metadata.len() };
    }
    Ok(bytes)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."))
}

fn file_name(pack: &Path) -> &str {
    pack.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn label(content: Content) -> &'static str {
    match content {
        Content::Change => "change",
        Content::Context => "context",
    }
}
