//! A backup is a gzipped tar of the key, the settings, one commit of the store, and the code and
//! attachments that it refers to.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read},
    path::{Path, PathBuf},
};

use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

use super::{Home, Node, blocking, commit::now};
use crate::{
    broker::{self, Caller, Occasion, Setting, restore::Restored},
    model::{Code, Error, Result, limits::Limits, ops::BackedUp},
    store::Store,
};

/// What a restore replaces. The store comes last, as that is the step that counts.
const PARTS: [&str; 5] = ["reviews", "files", "config.toml", "identity.key", "store.redb"];

pub(super) async fn write(node: &Node, file: PathBuf) -> Result<BackedUp> {
    let (home, access) = (node.home.clone(), node.access.clone());
    if file.symlink_metadata().is_ok() {
        return Err(Error::writing(&file, io::ErrorKind::AlreadyExists.into()));
    }
    blocking(move || {
        let failed = |cause| Error::writing(&file, cause);
        let folder = file.parent().unwrap_or(&file);
        let scratch = tempfile::tempdir_in(folder).map_err(failed)?;
        let store = scratch.path().join("store.redb");
        access.copy_store(&store)?;
        let pack = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            let mut tar =
                tar::Builder::new(GzEncoder::new(BufWriter::new(&mut draft), Compression::fast()));
            tar.append_path_with_name(&store, "store.redb")?;
            PARTS[..4].iter().try_for_each(|part| append(&mut tar, home.path(), part.as_ref()))?;
            tar.into_inner()?.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?;
            draft.as_file().sync_all()?;
            let bytes = draft.persist_noclobber(&file)?.metadata()?.len();
            File::open(folder)?.sync_all().map(|()| bytes)
        };
        Ok(BackedUp { bytes: pack().map_err(failed)?, file: file.clone() })
    })
    .await
}

/// A backup that has been unpacked and checked, and has changed nothing yet.
pub struct Unpacked(tempfile::TempDir);

impl Unpacked {
    pub fn from(file: &Path, home: &Home) -> Result<Self> {
        let unfit = |cause: &dyn std::fmt::Display| {
            let why = format!("{} is no whole backup: {cause}", file.display());
            Error::new(
                Code::InvalidArgument,
                why,
                "nothing was changed; give a file from `pairtask backup`",
            )
        };
        home.prepare()?;
        let folder = tempfile::tempdir_in(home.path()).map_err(|e| Error::io("unpacking", e))?;
        let unpack = || {
            let mut tar = tar::Archive::new(GzDecoder::new(BufReader::new(File::open(file)?)));
            tar.unpack(folder.path())?;
            // The checksum comes after the archive's end.
            io::copy(&mut tar.into_inner(), &mut io::sink())?;
            folder.path().join("store.redb").metadata()?;
            sync_tree(folder.path())
        };
        unpack().map_err(|cause| unfit(&cause))?;
        let inside = Home::locate(Some(folder.path().to_owned()))?;
        let identity = inside.identity().map_err(|cause| unfit(&cause))?;
        let setting = Setting {
            key: identity.key(),
            identity,
            limits: Limits::default(),
            agents_may_pair: false,
            files: home.files(),
        };
        let occasion =
            Occasion { setting: &setting, now: now(), caller: &Caller::Node, page_bytes: 0 };
        Store::open(&inside.store())?.write(|txn| broker::apply(txn, occasion, Restored))??;
        Ok(Self(folder))
    }

    /// Gives the folder in which what was in the home is kept, if anything was.
    pub fn replace(self, home: &Home) -> Result<Option<PathBuf>> {
        let lock = home.node_lock()?;
        lock.try_lock().map_err(|_| {
            Error::new(
                Code::DuplicateId,
                "the node was started again",
                "stop what starts it, and restore again",
            )
        })?;
        let aside = home.path().join(format!("replaced-{}", now().strftime("%Y%m%d-%H%M%S%.3f")));
        let swap = || {
            for part in PARTS {
                let (old, new) = (home.path().join(part), self.0.path().join(part));
                if old.symlink_metadata().is_ok() {
                    fs::create_dir_all(&aside)?;
                    // At no moment is the home without its key or its store.
                    let keep =
                        if old.is_file() && new.exists() { fs::hard_link } else { fs::rename };
                    keep(old.clone(), aside.join(part))?;
                }
                if new.exists() {
                    fs::rename(new, old)?;
                }
            }
            File::open(home.path())?.sync_all()
        };
        swap().map_err(|cause| Error::io("restoring", cause))?;
        Ok(aside.exists().then_some(aside))
    }
}

/// What has gone since the store was copied belongs to a review or a message that is done with.
fn append(tar: &mut tar::Builder<impl io::Write>, home: &Path, name: &Path) -> io::Result<()> {
    let path = home.join(name);
    // Exports and unfinished downloads are made again.
    let is_spare = name.parent() == Some("reviews".as_ref())
        && name.extension() != Some("git".as_ref())
        && !name.ends_with(super::folders::MARKER);
    let outcome = match path.is_dir() {
        _ if is_spare => Ok(()),
        true => fs::read_dir(&path).and_then(|mut entries| {
            tar.append_dir(name, &path)?;
            entries.try_for_each(|entry| append(tar, home, &name.join(entry?.file_name())))
        }),
        false => File::open(path).and_then(|file| append_file(tar, name, file)),
    };
    outcome
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// An attachment may be growing, and `tar` would copy more of it than its header says.
fn append_file(tar: &mut tar::Builder<impl io::Write>, name: &Path, file: File) -> io::Result<()> {
    let (mut header, metadata) = (tar::Header::new_gnu(), file.metadata()?);
    header.set_metadata(&metadata);
    let mut content = file.take(metadata.len());
    tar.append_data(&mut header, name, &mut content)?;
    match content.limit() {
        0 => Ok(()),
        _ => Err(io::Error::other(format!("{} shrank meanwhile; try again", name.display()))),
    }
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_symlink() {
        return Err(io::Error::other("it has a link"));
    }
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}
