//! Noticing that the binary has been replaced, as by an upgrade.

use std::{os::unix::fs::MetadataExt, path::PathBuf};

pub struct Program {
    path: PathBuf,
    file: (u64, u64),
}

impl Program {
    pub fn running() -> Option<Self> {
        let path = std::env::current_exe().ok()?;
        Some(Self { file: file_at(&path)?, path })
    }

    /// A running binary cannot be written to, so another version is another file.
    pub fn is_replaced(&self) -> bool {
        file_at(&self.path).is_some_and(|file| file != self.file)
    }
}

fn file_at(path: &std::path::Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
