//! Where reviews' code and attachments lie under the home, and clearing them away.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::Home;
use crate::{
    broker::{Effect, reviews::code::Ticket},
    git::Change,
    model::{
        CodeId, Error, Result, ReviewId,
        code::{Content, Part},
        label,
    },
};

#[derive(Clone)]
pub struct Folders {
    reviews: PathBuf,
    files: PathBuf,
}

/// Marks a folder as the node's own, since whatever else is in it gets deleted.
pub const MARKER: &str = ".pairtask";

impl Folders {
    /// Removes what a crash left behind: all but the folders in use and the transfers to resume.
    pub fn open(
        home: &Home,
        code: &BTreeSet<CodeId>,
        files: &BTreeSet<CodeId>,
        work: &[Effect],
    ) -> Result<Self> {
        let folders = Self { reviews: home.reviews(), files: home.files() };
        let mut keep: BTreeSet<_> =
            code.iter().flat_map(|c| [folders.code(*c), folders.export(*c)]).collect();
        keep.extend(files.iter().map(|files| folders.files(*files)));
        for effect in work {
            if let Effect::Fetch(review, content) = *effect {
                keep.extend(folders.downloads(review, content));
            }
        }
        for root in [&folders.reviews, &folders.files] {
            sweep(root, &keep)
                .map_err(|e| Error::io(format_args!("preparing {}", root.display()), e))?;
        }
        Ok(folders)
    }

    pub fn code(&self, code: CodeId) -> PathBuf {
        self.reviews.join(format!("{code}.git"))
    }

    pub fn export(&self, code: CodeId) -> PathBuf {
        self.reviews.join(code.to_string())
    }

    pub fn files(&self, files: CodeId) -> PathBuf {
        self.files.join(files.to_string())
    }

    pub fn download(&self, review: ReviewId, part: Part) -> PathBuf {
        let whole = if part.whole { "-whole" } else { "" };
        self.reviews.join(format!("{review}-{}{whole}.part", label(&part.content)))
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

    pub fn discard_files(&self, files: CodeId) {
        remove_later(vec![self.files(files)]);
    }

    pub fn discard_downloads(&self, review: ReviewId, content: Content) {
        remove_later(self.downloads(review, content).into());
    }

    fn downloads(&self, review: ReviewId, content: Content) -> [PathBuf; 2] {
        [false, true].map(|whole| self.download(review, Part { content, whole }))
    }
}

fn sweep(root: &Path, keep: &BTreeSet<PathBuf>) -> io::Result<()> {
    fs::create_dir_all(root)?;
    let marker = root.join(MARKER);
    let mut found =
        fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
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

fn remove_later(paths: Vec<PathBuf>) {
    tokio::task::spawn_blocking(move || paths.iter().for_each(|path| remove(path)));
}

fn remove(path: &Path) {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(%error, path = %path.display(), "removing failed; the next start tries again");
    }
}
