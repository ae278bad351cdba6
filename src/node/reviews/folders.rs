//! Where reviews' code lies under the home, and clearing it away.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    broker::{Effect, reviews::code::Ticket},
    git::Change,
    model::{
        CodeId, Error, Result, ReviewId,
        code::{Content, Part},
    },
};

#[derive(Clone)]
pub struct Folders(PathBuf);

/// Marks the folder as the node's own, since whatever else is in it gets deleted.
const MARKER: &str = ".pairtask";

impl Folders {
    /// Removes what a crash left behind: all but the code in use and the transfers to resume.
    pub fn open(root: PathBuf, in_use: &BTreeSet<CodeId>, work: &[Effect]) -> Result<Self> {
        let folders = Self(root);
        let mut keep: BTreeSet<_> =
            in_use.iter().flat_map(|c| [folders.code(*c), folders.export(*c)]).collect();
        for effect in work {
            if let Effect::Fetch(review, content) = *effect {
                keep.extend(folders.downloads(review, content));
            }
        }
        folders
            .sweep(&keep)
            .map_err(|e| Error::io(format_args!("preparing {}", folders.0.display()), e))?;
        Ok(folders)
    }

    pub fn code(&self, code: CodeId) -> PathBuf {
        self.0.join(format!("{code}.git"))
    }

    pub fn export(&self, code: CodeId) -> PathBuf {
        self.0.join(code.to_string())
    }

    pub fn download(&self, review: ReviewId, part: Part) -> PathBuf {
        let whole = if part.whole { "-whole" } else { "" };
        self.0.join(format!("{review}-{}{whole}.part", crate::model::label(&part.content)))
    }

    /// Opens the code that `ticket` allows reading.
    pub fn change(&self, ticket: &Ticket) -> Result<Change> {
        Change::open(&self.code(ticket.code.clone()?), &ticket.manifest, ticket.beside.as_ref())
    }

    pub fn discard(&self, code: CodeId) {
        remove_later(vec![self.export(code), self.code(code)]);
    }

    pub fn discard_export(&self, code: CodeId) {
        remove_later(vec![self.export(code)]);
    }

    pub fn discard_downloads(&self, review: ReviewId, content: Content) {
        remove_later(self.downloads(review, content).into());
    }

    fn downloads(&self, review: ReviewId, content: Content) -> [PathBuf; 2] {
        [false, true].map(|whole| self.download(review, Part { content, whole }))
    }

    fn sweep(&self, keep: &BTreeSet<PathBuf>) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let marker = self.0.join(MARKER);
        let found = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.path()));
        let mut found = found.collect::<io::Result<Vec<_>>>()?;
        if found.is_empty() {
            return fs::File::create(marker)?.sync_all();
        }
        if !found.contains(&marker) {
            return Err(io::Error::other("it holds files that pairtask did not put there"));
        }
        found.retain(|path| *path != marker && !keep.contains(path));
        remove_later(found);
        Ok(())
    }
}

fn remove_later(paths: Vec<PathBuf>) {
    tokio::task::spawn_blocking(move || paths.iter().for_each(|path| remove(path)));
}

fn remove(path: &Path) {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(%error, path = %path.display(), "removing failed; the next start tries again");
    }
}
