//! Putting pairtask into a client's own files, and taking it out again.

mod changes;
mod document;
mod entry;
mod layout;
mod ledger;
mod part;
mod standalone;
mod text;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use changes::{Action, ChangeView, Changes, real_path};
use clap::ValueEnum;
pub use document::Document;
pub use entry::Entry;
pub use layout::{Layout, config_home, user_home};
use ledger::{Ledger, Record};
use part::Part;
pub use part::{OwnHook, list, own_hooks};
pub use standalone::standalone;

use super::{ClientKind, Wiring, skills};
use crate::model::{Code, Error, Result};

/// Changes to any number of clients, of which none is made before [`Self::commit`].
pub struct Plan {
    changes: Changes,
    ledger: Ledger,
    /// Files of ours that the user has edited, and that are therefore left alone.
    pub edited: Vec<PathBuf>,
}

/// What pairtask has in one file.
enum Share {
    Parts(Vec<Part>),
    /// None for a file that only an earlier version had.
    Whole(Option<String>),
}

/// This binary by its name on PATH, if it is there: an upgrade moves what that name links to.
pub fn lasting_path(program: &Path) -> Result<PathBuf> {
    let mut named = which::which_all("pairtask").into_iter().flatten();
    let same = named.find(|path| path.is_absolute() && real_path(path) == real_path(program));
    let program = same.unwrap_or_else(|| program.to_owned());
    require_text(&program).map(|()| program)
}

/// Settings files hold text, one setting a line.
pub fn require_text(path: &Path) -> Result<()> {
    if path.to_str().is_some_and(|text| !text.contains(char::is_control)) {
        return Ok(());
    }
    let why = format!("the path {path:?} cannot be written into a settings file");
    Err(Error::new(Code::InvalidArgument, why, "use one in UTF-8, with no control characters"))
}

impl Plan {
    pub fn new() -> Result<Self> {
        let mut changes = Changes::default();
        Ok(Self { ledger: Ledger::load(&mut changes)?, changes, edited: Vec::new() })
    }

    /// A settings file as it will be; empty if there is none.
    pub fn document(&mut self, file: &Path) -> Result<Document> {
        text::parse(file, &self.changes.read(file)?.unwrap_or_default())
    }

    pub fn entry(&mut self, layout: &Layout) -> Result<Option<Entry>> {
        Ok(Entry::read(layout, &self.document(&layout.servers)?.get(layout.entry())))
    }

    /// Gives the wiring that it used: an agent that has a name keeps it unless another is given.
    pub fn install(&mut self, mut wiring: Wiring) -> Result<Wiring> {
        let layout = Layout::of(wiring.client)?;
        let entry = self.entry(&layout)?;
        let was_set_up = entry.as_ref().is_some_and(|entry| entry.is_ours);
        let (agent, extra) = entry.map(|e| (e.wiring.agent, e.extra)).unwrap_or_default();
        wiring.agent = wiring.agent.or(agent);
        for (file, share) in self.shares(&layout, &wiring, &extra, true) {
            let (key, now) = (real_path(&file), self.changes.read(&file)?);
            let is_recorded = self.ledger.files.contains_key(&key);
            let original = match is_recorded || was_set_up {
                true => self.without(&file, &share, &wiring)?,
                false => now.clone(),
            };
            let written = match &share {
                Share::Whole(text) if *text != now && self.is_edited(&key, now.as_deref()) => {
                    self.edited.push(file);
                    continue;
                }
                Share::Whole(text) => text.clone(),
                Share::Parts(parts) => {
                    let saved = now.as_deref().unwrap_or_default();
                    Some(text::edit(&file, saved, |document| {
                        parts.iter().try_for_each(|part| part.put(document, &wiring))
                    })?)
                }
            };
            if written == now && (is_recorded || was_set_up) {
                continue;
            }
            match &written {
                Some(text) => self.ledger.files.insert(key, Record::new(original.as_deref(), text)),
                None => self.ledger.files.remove(&key),
            };
            self.changes.write(&file, written)?;
        }
        Ok(wiring)
    }

    pub fn remove(&mut self, wiring: &Wiring) -> Result<()> {
        let layout = Layout::of(wiring.client)?;
        let entry = self.entry(&layout)?;
        let with_skills = !self.shares_skills(&layout)?;
        let wiring = entry.as_ref().map_or(wiring, |entry| &entry.wiring);
        for (file, share) in self.shares(&layout, wiring, &[], with_skills) {
            let key = real_path(&file);
            // What a person put there by hand is not ours to undo.
            let is_theirs = match &entry {
                Some(entry) => !entry.is_ours,
                None => matches!(share, Share::Whole(_)),
            };
            if is_theirs && !self.ledger.files.contains_key(&key) {
                continue;
            }
            let (now, original) = (self.changes.read(&file)?, self.without(&file, &share, wiring)?);
            if matches!(share, Share::Whole(_)) && self.is_edited(&key, now.as_deref()) {
                self.edited.push(file.clone());
            }
            self.ledger.files.remove(&key);
            self.changes.write(&file, original)?;
        }
        Ok(())
    }

    pub fn changes(&self) -> Vec<ChangeView> {
        self.changes.list()
    }

    pub fn commit(self) -> Result<()> {
        self.ledger.commit(self.changes)
    }

    fn shares(
        &self,
        layout: &Layout,
        wiring: &Wiring,
        extra: &[String],
        with_skills: bool,
    ) -> BTreeMap<PathBuf, Share> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (file, part) in layout.parts(wiring, extra) {
            parts.entry(file).or_default().push(part);
        }
        let mut whole = BTreeMap::from_iter(layout.plugin(wiring).map(|(f, text)| (f, Some(text))));
        if let Some(folder) = layout.skills.as_deref().filter(|_| with_skills).map(real_path) {
            let earlier = self.ledger.files.keys().filter(|file| file.starts_with(&folder));
            whole.extend(earlier.map(|file| (file.clone(), None)));
            for (path, text) in skills::files() {
                whole.insert(folder.join(path), Some(text.to_owned()));
            }
        }
        let parts = parts.into_iter().map(|(file, parts)| (file, Share::Parts(parts)));
        parts.chain(whole.into_iter().map(|(file, text)| (file, Share::Whole(text)))).collect()
    }

    /// The file as it would be had pairtask never touched it.
    fn without(&mut self, file: &Path, share: &Share, wiring: &Wiring) -> Result<Option<String>> {
        let Some(now) = self.changes.read(file)? else { return Ok(None) };
        let record = self.ledger.files.get(&real_path(file));
        if let Some(record) = record.filter(|record| record.matches(&now)) {
            return Ok(record.undo(&now));
        }
        match share {
            Share::Whole(text) => Ok(Some(now).filter(|now| Some(now) != text.as_ref())),
            Share::Parts(parts) => {
                let rest = text::edit(file, &now, |document| {
                    parts.iter().for_each(|part| part.take(document, wiring));
                    Ok(())
                })?;
                let is_empty = rest.chars().all(|c| c.is_whitespace() || "{}".contains(c));
                Ok((!is_empty || !record.is_some_and(Record::was_created)).then_some(rest))
            }
        }
    }

    fn is_edited(&self, file: &Path, text: Option<&str>) -> bool {
        self.ledger.files.get(file).zip(text).is_some_and(|(record, text)| !record.matches(text))
    }

    /// Whether another client that is set up reads the same folder of skills.
    fn shares_skills(&mut self, layout: &Layout) -> Result<bool> {
        let folder = |layout: &Layout| layout.skills.as_deref().map(real_path);
        for client in ClientKind::value_variants().iter().filter(|other| **other != layout.client) {
            let other = Layout::of(*client)?;
            // A file that cannot be read just now may still hold our entry.
            let is_recorded = self.ledger.files.contains_key(&real_path(&other.servers));
            if folder(&other) == folder(layout)
                && self.entry(&other).map_or(is_recorded, |entry| entry.is_some_and(|e| e.is_ours))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
