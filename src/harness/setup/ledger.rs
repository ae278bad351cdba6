//! What it takes to give each file its old bytes back. It belongs to the user, not to a workspace,
//! as the clients' files do.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use similar::{Algorithm, DiffTag};

use super::{
    changes::{Changes, missing_folders, real_path, remove_empty},
    layout::folder_from,
};
use crate::model::{Error, Result};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// By real path.
    pub files: BTreeMap<PathBuf, Record>,
    /// Those that we made.
    folders: BTreeSet<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// Of the text that we left.
    sha256: String,
    /// Our lines, and what stood in their place; no copy is kept of the rest, which may hold
    /// credentials. None if we made the file.
    replaced: Option<Vec<(Range<usize>, String)>>,
}

impl Ledger {
    /// Without it, our parts are still found by their names.
    pub fn load(changes: &mut Changes) -> Result<Self> {
        let text = changes.read(&path()?)?.unwrap_or_default();
        let mut ledger: Self = serde_json::from_str(&text).unwrap_or_default();
        ledger.folders.retain(|folder| folder.exists());
        Ok(ledger)
    }

    /// Makes the changes, together with the record of them.
    pub fn commit(mut self, mut changes: Changes) -> Result<()> {
        let path = path()?;
        self.folders.extend(changes.new_folders().into_iter().chain(missing_folders(&path)));
        let text =
            serde_json::to_string(&self).map_err(|e| Error::io("recording the set-up", e))?;
        changes.write(&path, (!self.files.is_empty()).then_some(text))?;
        changes.commit()?;
        remove_empty(self.folders.iter());
        Ok(())
    }
}

impl Record {
    pub fn new(original: Option<&str>, written: &str) -> Self {
        let replaced = original.map(|original| {
            let (ours, theirs) = (lines(written), lines(original));
            similar::capture_diff_slices(Algorithm::Myers, &ours, &theirs)
                .iter()
                .filter(|step| step.tag() != DiffTag::Equal)
                .map(|step| (step.old_range(), theirs[step.new_range()].concat()))
                .collect()
        });
        Self { sha256: hash(written), replaced }
    }

    pub fn was_created(&self) -> bool {
        self.replaced.is_none()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.sha256 == hash(text)
    }

    /// The original of a text that [`Self::matches`], or none if there was no file.
    pub fn undo(&self, written: &str) -> Option<String> {
        let (ours, mut text, mut next) = (lines(written), String::new(), 0);
        let kept = |range| ours.get(range).map(<[&str]>::concat).unwrap_or_default();
        for (range, theirs) in self.replaced.as_ref()? {
            text += &(kept(next..range.start) + theirs);
            next = next.max(range.end);
        }
        Some(text + &kept(next..ours.len()))
    }
}

fn path() -> Result<PathBuf> {
    Ok(real_path(&folder_from("XDG_STATE_HOME", ".local/state")?.join("pairtask/setup.json")))
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
