//! What kind of content a file has, and so whether it is shown or summarised.

use std::io::Read;

use super::{
    change::Change,
    delta::Delta,
    failure::Doing,
    object::{Kind, Objects},
    patch,
    path::TreePath,
    tree::{Mode, Node},
};
use crate::files::window::count_newlines;
use crate::model::{
    Result,
    code::{ChangedFile, FileNote, FileStatus},
};

/// A diff needs both sides in memory, and about a hundred bytes for each line.
const MAX_TEXT_BYTES: u64 = 8 << 20;
const MAX_TEXT_LINES: usize = 400_000;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// Known by name alone. A marker in the content would let any file fold itself away.
const GENERATED_NAMES: &[&str] = &[
    "Cargo.lock",
    "Gemfile.lock",
    "Package.resolved",
    "Pipfile.lock",
    "Podfile.lock",
    "bun.lock",
    "composer.lock",
    "deno.lock",
    "flake.lock",
    "go.sum",
    "go.work.sum",
    "gradle.lockfile",
    "mix.lock",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pdm.lock",
    "pixi.lock",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pubspec.lock",
    "uv.lock",
    "yarn.lock",
];
const GENERATED_ENDINGS: &[&str] = &[".min.js", ".min.mjs", ".min.css", ".js.map", ".css.map"];

/// Sizes are in bytes.
pub enum Body {
    Text(Vec<u8>),
    /// Text that can be streamed, but is too much to compare.
    Large(u64),
    Binary(u64),
    Withheld,
    Absent,
}

/// The two sides of a changed file. One that does not exist is empty text.
pub struct Pair {
    pub old: Body,
    pub new: Body,
}

impl Body {
    pub fn load(change: &Change, file: &Node) -> Result<Self> {
        Self::load_up_to(change, file, MAX_TEXT_BYTES)
    }

    /// Text of more than `max_bytes` is left unread.
    pub fn load_up_to(change: &Change, file: &Node, max_bytes: u64) -> Result<Self> {
        if change.pinned.withholds(file) {
            return Ok(Self::Withheld);
        }
        if file.mode == Mode::Submodule {
            return Ok(Self::Text(format!("Subproject commit {}\n", file.id).into()));
        }
        if !change.has(file)? {
            return Ok(Self::Absent);
        }
        let size = change.size(file.id, Kind::Blob)?;
        let mut content = change.stream(file.id)?;
        let mut text = patch::opening(&mut content)?;
        if patch::is_binary(&text) {
            return Ok(Self::Binary(size));
        }
        if size > max_bytes {
            return Ok(Self::Large(size));
        }
        content.read_to_end(&mut text).doing("reading a file")?;
        Ok(if count_newlines(&text) > MAX_TEXT_LINES {
            Self::Large(size)
        } else {
            Self::Text(text)
        })
    }

    pub fn of_side(change: &Change, side: Option<&Node>) -> Result<Self> {
        side.map_or(Ok(Self::Text(Vec::new())), |file| Self::load(change, file))
    }

    pub fn text(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::Large(size) | Self::Binary(size) => *size,
            Self::Withheld | Self::Absent => 0,
        }
    }
}

impl Pair {
    pub fn load(change: &Change, delta: &Delta) -> Result<Self> {
        Ok(Self {
            old: Body::of_side(change, delta.before())?,
            new: Body::of_side(change, delta.after())?,
        })
    }

    pub fn texts(&self) -> Option<(&[u8], &[u8])> {
        self.old.text().zip(self.new.text())
    }

    pub fn note(&self, delta: &Delta) -> Option<FileNote> {
        let either = |is: fn(&Body) -> bool| is(&self.old) || is(&self.new);
        let has_mode = |mode| delta.sides().any(|side| side.mode == mode);
        let notes = [
            (FileNote::Withheld, either(|body| matches!(body, Body::Withheld | Body::Absent))),
            (FileNote::Binary, either(|body| matches!(body, Body::Binary(_)))),
            (FileNote::Large, either(|body| matches!(body, Body::Large(_)))),
            (FileNote::Submodule, has_mode(Mode::Submodule)),
            (FileNote::Symlink, has_mode(Mode::Symlink)),
            (
                FileNote::Lfs,
                either(|body| body.text().is_some_and(|text| text.starts_with(LFS_POINTER))),
            ),
            (FileNote::Generated, delta.sides().all(|side| is_generated(&side.path))),
        ];
        notes.into_iter().find_map(|(note, applies)| applies.then_some(note))
    }

    pub fn summary(&self, delta: &Delta) -> Result<ChangedFile> {
        let counts = self.texts().map(|(old, new)| patch::count(old, new)).transpose()?;
        let renamed = delta.before().filter(|_| delta.status() == FileStatus::Renamed);
        Ok(ChangedFile {
            path: delta.path().quoted(),
            status: delta.status(),
            old_path: renamed.map(|old| old.path.quoted()),
            additions: counts.map(|(added, _)| added),
            deletions: counts.map(|(_, deleted)| deleted),
            note: self.note(delta),
        })
    }
}

fn is_generated(path: &TreePath) -> bool {
    let name = path.file_name();
    GENERATED_NAMES.iter().any(|generated| name == generated.as_bytes())
        || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
}
