//! Changes to the user's files: worked out in memory, then made all together or not at all.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::Serialize;
use similar::TextDiff;
use tempfile::NamedTempFile;

use super::document::line_at;
use crate::model::{Code, Error, Result};

/// Files by their real paths, so that two links to one file are one change.
#[derive(Default)]
pub struct Changes(BTreeMap<PathBuf, Change>);

/// A text of none is a file that is not there.
struct Change {
    before: Option<String>,
    after: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ChangeView {
    pub path: PathBuf,
    pub action: Action,
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Change,
    Delete,
}

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

impl Changes {
    /// The file as it will be.
    pub fn read(&mut self, file: &Path) -> Result<Option<String>> {
        Ok(self.change(file)?.after.clone())
    }

    pub fn write(&mut self, file: &Path, text: Option<String>) -> Result<()> {
        self.change(file).map(|change| change.after = text)
    }

    pub fn list(&self) -> Vec<ChangeView> {
        let view = |(path, Change { before, after }): (&PathBuf, &Change)| {
            let action = match (before, after) {
                (None, _) => Action::Create,
                (_, None) => Action::Delete,
                _ => Action::Change,
            };
            let name = path.to_string_lossy();
            let [before, after] = [before, after].map(|text| text.as_deref().unwrap_or_default());
            // Lines around a change may hold another server's credentials.
            let lines = TextDiff::from_lines(before, after);
            let diff = lines.unified_diff().context_radius(0).header(&name, &name).to_string();
            ChangeView { path: path.clone(), action, diff }
        };
        self.pending().map(view).collect()
    }

    /// The folders that would have to be made, outermost first.
    pub fn new_folders(&self) -> BTreeSet<PathBuf> {
        let files = self.pending().filter(|(_, change)| change.after.is_some());
        files.flat_map(|(file, _)| missing_folders(file)).collect()
    }

    /// Everything is written aside before anything is moved into place.
    pub fn commit(&self) -> Result<()> {
        let folders = self.new_folders();
        let staged: Result<Vec<_>> =
            self.pending().map(|(file, change)| Ok((file, change.stage(file)?))).collect();
        let staged = staged.inspect_err(|_| remove_empty(folders.iter()))?;
        staged.into_iter().try_for_each(|(file, aside)| {
            match aside {
                Some(aside) => aside.persist(file).map(drop).map_err(io::Error::from),
                None => fs::remove_file(file),
            }
            .map_err(|e| Error::io(format_args!("writing {}", file.display()), e))
        })
    }

    fn pending(&self) -> impl Iterator<Item = (&PathBuf, &Change)> {
        self.0.iter().filter(|(_, change)| change.before != change.after)
    }

    fn change(&mut self, file: &Path) -> Result<&mut Change> {
        Ok(match self.0.entry(real_path(file)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let before = read(file)?;
                new.insert(Change { after: before.clone(), before })
            }
        })
    }
}

impl Change {
    fn stage(&self, file: &Path) -> Result<Option<NamedTempFile>> {
        let write_aside = || {
            let old = fs::metadata(file).ok().map(|metadata| metadata.permissions());
            if old.as_ref().is_some_and(Permissions::readonly) {
                return Err(io::Error::other("it is read-only"));
            }
            let Some(text) = &self.after else { return Ok(None) };
            crate::files::make_folder_for(file)?;
            let mut aside = NamedTempFile::new_in(file.parent().unwrap_or(file))?;
            aside.write_all(text.as_bytes())?;
            // Clients go on to keep credentials in the files that we make.
            aside.as_file().set_permissions(old.unwrap_or(Permissions::from_mode(0o600)))?;
            aside.as_file().sync_all().map(|()| Some(aside))
        };
        let aside = write_aside().map_err(|e| {
            let hint = "nothing was changed; make it writable, or copy in what `--dry-run` shows";
            Error::new(Code::Io, format!("{} cannot be written: {e}", file.display()), hint)
        })?;
        if read(file)? != self.before {
            let why = format!("another program has just changed {}", file.display());
            return Err(Error::new(Code::Io, why, "nothing was changed; run the command again"));
        }
        Ok(aside)
    }
}

/// Where a write to `path` lands, even through a link to something that is not there yet.
pub fn real_path(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { break };
        let folder = match folder.canonicalize() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => real_path(folder),
            real => real.unwrap_or_else(|_| folder.to_owned()),
        };
        match fs::read_link(folder.join(name)) {
            Ok(target) => path = folder.join(target),
            Err(_) => return folder.join(name),
        }
    }
    path
}

pub fn missing_folders(file: &Path) -> impl Iterator<Item = PathBuf> {
    file.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned)
}

/// Takes folders outermost first, and leaves those that hold anything.
pub fn remove_empty<'a>(folders: impl DoubleEndedIterator<Item = &'a PathBuf>) {
    folders.rev().for_each(|folder| drop(fs::remove_dir(folder)));
}

pub fn unusable(file: &Path, why: impl std::fmt::Display) -> Error {
    let hint = "correct that file, then run the command again; no file was changed";
    Error::new(Code::InvalidConfig, format!("{}: {why}", file.display()), hint)
}

fn read(file: &Path) -> Result<Option<String>> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unusable(file, error)),
        Ok(bytes) => String::from_utf8(bytes).map(Some).map_err(|e| {
            let line = line_at(e.as_bytes(), e.utf8_error().valid_up_to());
            unusable(file, format_args!("line {line}: it is not saved as UTF-8"))
        }),
    }
}
