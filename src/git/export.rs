//! Writes the head as plain, read-only files that no tool will obey.
//!
//! Each entry is created anew, relative to its folder's descriptor, and no link is ever made. So
//! nothing can lead out of the export, and names that a file system confuses cannot overwrite
//! each other.

use std::{
    fs::{self, File},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use git2::Oid;
use rustix::{
    fs::{Mode as Permissions, OFlags, fsync, mkdirat, openat},
    io::Errno,
};

use super::{
    change::Change,
    failure::{Doing, too_large},
    folder::{publish, temporary_beside},
    inert,
    object::{Kind, Objects},
    tree::{Entry, Mode, Node, Tree},
};
use crate::model::Result;

/// Added to a name that a tool would act on.
pub const INERT_SUFFIX: &[u8] = b".untrusted";
/// Leaves room for a suffix within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;
/// With more files than this, flushing the file system once is quicker than flushing each.
const MAX_SYNCED_SINGLY: usize = 500;
const WRITING: &str = "writing the export";

pub fn write(change: &Change, into: &Path, max_bytes: u64) -> Result<u64> {
    let (mut bytes, mut files) = (0u64, 0);
    for file in change.pinned.head_blobs(change)? {
        if change.has(&file)? {
            bytes = bytes.saturating_add(change.size(file.id, Kind::Blob)?);
            files += 1;
        }
    }
    if bytes > max_bytes {
        return Err(too_large(max_bytes));
    }

    let draft = temporary_beside(into)?;
    let root = OwnedFd::from(File::open(draft.path()).doing(WRITING)?);
    // Elsewhere, a sync of the file system may return before it is done.
    let sync_singly = files <= MAX_SYNCED_SINGLY || !cfg!(target_os = "linux");
    let mut export = Export { change, sync_singly, clashes: 0 };
    export.fill(&root, &Node::root(change.pinned.head_tree))?;
    #[cfg(target_os = "linux")]
    if !sync_singly {
        rustix::fs::syncfs(&root).doing(WRITING)?;
    }
    remove_export(into)?;
    publish(draft, into)?;
    Ok(bytes)
}

pub fn remove_export(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.doing("removing the earlier export"),
    }
}

struct Export<'a> {
    change: &'a Change,
    sync_singly: bool,
    /// Numbers the names that had to be changed.
    clashes: usize,
}

impl Export<'_> {
    fn fill(&mut self, folder: &OwnedFd, node: &Node) -> Result<()> {
        let tree = Tree::read(self.change, node.id)?;
        let entries = tree.entries()?;
        let is_repository = entries.iter().any(|entry| inert::marks_repository(entry.name));
        let is_active = |name| {
            inert::is_active(node.path.file_name(), name) || (is_repository && inert::is_head(name))
        };
        // Renamed entries come last, so that they never take the name of another.
        let (renamed, plain): (Vec<&Entry>, Vec<_>) =
            entries.iter().partition(|entry| is_active(entry.name));
        let plain = plain.into_iter().map(|entry| (entry, entry.name.to_vec()));
        let renamed = renamed.into_iter().map(|entry| (entry, [entry.name, INERT_SUFFIX].concat()));
        for (entry, name) in plain.chain(renamed) {
            let child = entry.below(&node.path);
            if child.mode == Mode::Folder {
                let created = self.create(name, |name| {
                    mkdirat(folder, name, Permissions::from_raw_mode(0o755))?;
                    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                    openat(folder, name, flags, Permissions::empty())
                })?;
                self.fill(&created, &child)?;
            } else if child.mode.has_blob() && self.change.has(&child)? {
                let permissions = if child.mode == Mode::Executable { 0o555 } else { 0o444 };
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let permissions = Permissions::from_raw_mode(permissions);
                let created = self.create(name, |name| openat(folder, name, flags, permissions))?;
                self.copy(child.id, created)?;
            }
        }
        self.sync(folder)
    }

    /// Takes another name where the file system refuses this one, or already has one like it.
    fn create(
        &mut self,
        mut name: Vec<u8>,
        create: impl Fn(&[u8]) -> Result<OwnedFd, Errno>,
    ) -> Result<OwnedFd> {
        let mut stem = String::from_utf8_lossy(&name).into_owned();
        stem.truncate(stem.floor_char_boundary(MAX_STEM_BYTES));
        let mut is_original = true;
        loop {
            match create(&name) {
                Err(Errno::EXIST) => {}
                Err(Errno::NAMETOOLONG | Errno::ILSEQ) if is_original => {}
                created => return created.doing(WRITING),
            }
            is_original = false;
            self.clashes += 1;
            name = format!("{stem}~{}", self.clashes).into();
        }
    }

    fn copy(&self, id: Oid, to: OwnedFd) -> Result<()> {
        let mut file = File::from(to);
        io::copy(&mut self.change.stream(id)?, &mut file).doing(WRITING)?;
        self.sync(&file.into())
    }

    fn sync(&self, file: &OwnedFd) -> Result<()> {
        if self.sync_singly { fsync(file).doing(WRITING) } else { Ok(()) }
    }
}
