//! A review's code, on either side.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use git2::Oid;

use super::{
    content::{Body, Pair},
    delta::Delta,
    export,
    failure::Doing,
    folder::{Folder, Record},
    object::{Header, Kind, Objects},
    outline::Pinned,
    pack::Store,
    path::TreePath,
    rename,
    repo::Repo,
    tree::{self, Mode, Node},
    view::{self, ReadRequest},
};
use crate::files::window::{Windows, count_newlines};
use crate::model::{
    Code, Error, Result,
    code::{ChangedFile, FilePath, Manifest, Page, RepoId},
};

/// Further into a file than this, decompressing from its start for each page would be felt.
const MAX_SKIPPED_BYTES: u64 = 1 << 20;

pub struct Change {
    pub(super) folder: Folder,
    pub(super) record: Record,
    pub(super) pinned: Pinned,
    pub(super) store: Store,
    beside: Option<Repo>,
}

impl Change {
    /// `beside` is the repository of a local review, from which the head's untouched files are
    /// read. If it is gone they are reported as not here, and the change can still be read.
    pub fn open(folder: &Path, manifest: &Manifest, beside: Option<&RepoId>) -> Result<Self> {
        let (folder, record) = Folder::open(folder, manifest)?;
        let beside = beside.and_then(|repo| Repo::open(&repo.0).ok());
        Ok(Self { pinned: Pinned::new(manifest)?, store: folder.store()?, folder, record, beside })
    }

    /// The first `limit` changed files, and how many there are in all.
    pub fn files(&self, limit: usize) -> Result<(Vec<ChangedFile>, usize)> {
        let deltas = self.deltas()?;
        let files = deltas.iter().take(limit).map(|delta| Pair::load(self, delta)?.summary(delta));
        Ok((files.collect::<Result<_>>()?, deltas.len()))
    }

    /// Every path that the change touches; a rename has two.
    pub fn paths(&self) -> Result<Vec<FilePath>> {
        Ok(self.pinned.compare(&self.store)?.iter().map(|delta| delta.path().quoted()).collect())
    }

    /// One page, whose text takes at most about `budget` bytes as a JSON string.
    pub fn read(&self, request: &ReadRequest, budget: usize) -> Result<Page> {
        view::read(self, request, budget)
    }

    /// Refuses a place that a comment cannot be about. Lines are those of the head, or of the base
    /// for a file that only the base has.
    pub fn check_place(&self, file: &str, line: Option<u32>) -> Result<()> {
        let (file, _) = self.locate(file)?;
        let Some(line) = line else { return Ok(()) };
        let refuse = |why: String| {
            let hint = "take the line from the `file` view, or leave `line` out";
            Err(Error::new(Code::InvalidArgument, format!("{} {why}", file.path), hint))
        };
        if line == 0 {
            return refuse("has no line 0: lines are counted from 1".into());
        }
        let lines = match Body::load(self, &file)? {
            Body::Text(text) => count_lines(text.as_slice(), line)?,
            Body::Large(_) => count_lines(self.stream(file.id)?, line)?,
            Body::Binary(_) => return refuse("is binary, and has no lines".into()),
            Body::Withheld => return refuse("was withheld, so its lines are not known".into()),
            Body::Absent => return refuse("is not here, so its lines are not known".into()),
        };
        if lines < line as usize {
            return refuse(format!("has no line {line}: it ends at line {lines}"));
        }
        Ok(())
    }

    /// Writes the files of the head that are here to `into`, read-only, replacing what was there.
    /// Returns the bytes written.
    pub fn export(&self, into: &Path, max_bytes: u64) -> Result<u64> {
        export::write(self, into, max_bytes)
    }

    pub(super) fn deltas(&self) -> Result<Vec<Delta>> {
        Ok(rename::apply(self.pinned.compare(&self.store)?, &self.record.renames))
    }

    /// The file in the head, else in the base, and whether it is in the head.
    pub(super) fn locate(&self, path: &str) -> Result<(Node, bool)> {
        let path = TreePath::parse(path);
        let mut why = "is in neither the head nor the base";
        for (root, in_head) in [(self.pinned.head_tree, true), (self.pinned.base_tree, false)] {
            match tree::find(&self.store, root, &path)? {
                Some(node) if node.mode != Mode::Folder => return Ok((node, in_head)),
                Some(_) => why = "is a folder",
                None => {}
            }
        }
        let hint = "give a file's path from the repository's root, as the `tree` view lists it";
        Err(Error::new(Code::InvalidArgument, format!("`{path}` {why}"), hint))
    }

    /// Whether the content of a file that has a blob can be read.
    pub(super) fn has(&self, file: &Node) -> Result<bool> {
        let beside = |repo: &Repo| repo.contains(file.id);
        Ok(!self.pinned.withholds(file)
            && (self.store.contains(file.id) || self.beside.as_ref().map_or(Ok(false), beside)?))
    }

    /// A file's content from `offset` on, at a cost that does not grow with the offset.
    pub(super) fn stream_from(&self, id: Oid, offset: u64) -> Result<Box<dyn Read + '_>> {
        if offset <= MAX_SKIPPED_BYTES {
            let mut content = self.stream(id)?;
            io::copy(&mut (&mut content).take(offset), &mut io::sink()).doing("reading a file")?;
            return Ok(content);
        }
        let unpacked = self.folder.cached(&id.to_string(), |mut file| {
            io::copy(&mut self.stream(id)?, &mut file).map(drop).doing("unpacking a large file")
        })?;
        let mut file = File::open(unpacked).doing("reading a file")?;
        let offset = offset.min(self.size(id, Kind::Blob)?);
        file.seek(io::SeekFrom::Start(offset)).doing("reading a file")?;
        Ok(Box::new(file))
    }
}

/// Callers reach objects only by way of the pinned trees, so `beside` shows nothing else.
impl Objects for Change {
    fn header(&self, id: Oid) -> Result<Option<Header>> {
        match &self.beside {
            Some(repo) if !self.store.contains(id) => repo.header(id),
            _ => self.store.header(id),
        }
    }

    fn stream(&self, id: Oid) -> Result<Box<dyn Read + '_>> {
        match &self.beside {
            Some(repo) if !self.store.contains(id) => repo.stream(id),
            _ => self.store.stream(id),
        }
    }
}

/// Stops counting once there are `enough`.
fn count_lines(content: impl Read, enough: u32) -> Result<usize> {
    let mut windows = Windows::new(content, 0, 1);
    let mut lines = 0;
    while lines < enough as usize
        && let Some(window) = windows.advance()?
    {
        let unfinished = window.bytes.last().is_some_and(|&last| last != b'\n');
        lines = window.line - 1 + count_newlines(&window.bytes) + usize::from(unfinished);
    }
    Ok(lines)
}
