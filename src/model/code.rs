//! What is said about code: commits, paths, the files of a change, and suspected credentials.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Error};

/// The full ID of a git object, SHA-1 or SHA-256, in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectId(String);

/// A path in a git tree. One that is not plain UTF-8 is written as git quotes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FilePath(pub String);

/// A repository, by the canonical path of the git folder that all its worktrees share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RepoId(pub PathBuf);

/// The folders that a sandboxed agent controls, by their canonical paths. What the node does on
/// that agent's behalf stays inside them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    pub project: PathBuf,
    /// The git folder of a linked worktree or a submodule, which is outside the project.
    pub repository: Option<PathBuf>,
}

/// The two ends of a change. `base` is always the merge base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub base: ObjectId,
    pub head: ObjectId,
}

/// A range together with the two trees whose difference is reviewed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    pub base: ObjectId,
    pub head: ObjectId,
    pub base_tree: ObjectId,
    pub head_tree: ObjectId,
}

/// What a review's code must be. It travels with the request, and packs are checked against it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub pins: Pins,
    /// Changed paths whose contents stayed home.
    pub withheld: Vec<FilePath>,
}

/// The branch that a request follows, and what to measure it against once it has moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Followed {
    /// A full ref name.
    pub branch: String,
    /// The full ref name of the base, where the request named one.
    pub base_branch: Option<String>,
}

/// A change, as the requester's node copied it out of a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    pub repo: RepoId,
    pub manifest: Manifest,
    pub followed: Option<Followed>,
    /// The full ref name of the branch that the work is on; for uncommitted work, the checked-out one.
    pub branch: Option<String>,
    /// Whether an end is reachable from no branch or tag, as a stash is.
    pub off_branch: bool,
    /// Files of uncommitted work that git does not track.
    pub untracked: Vec<FilePath>,
    pub findings: Vec<Finding>,
    pub files: usize,
    /// The size of the pack that would be sent.
    pub bytes: u64,
}

/// A worktree and a branch that were made for a writer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workplace {
    /// The checkout that it was made from, where its work is to be merged.
    pub origin: PathBuf,
    pub worktree: PathBuf,
    /// The worktree's git folder. Its `.git` file is the writer's to edit, and is never followed.
    pub git_dir: PathBuf,
    pub branch: String,
    /// The full name of the branch that it started from, or else that commit.
    pub base: String,
}

/// One of the packs that a reviewer's node can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub content: Content,
    /// Whether to include what an earlier round carried, for a receiver that no longer has it.
    pub whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The commits of the range, the trees of its two ends, and the touched files.
    Change,
    /// The other files of the head.
    Context,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: FilePath,
    pub status: FileStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_path: Option<FilePath>,
    /// Line counts are absent where `note` says why there are no lines to count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub additions: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletions: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<FileNote>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Added,
    Deleted,
    Modified,
    Renamed,
    TypeChanged,
}

/// Why a file is not ordinary text to read line by line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileNote {
    Binary,
    Generated,
    Large,
    Lfs,
    Submodule,
    Symlink,
    Withheld,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum View {
    #[default]
    Diff,
    SincePrevious,
    Files,
    Log,
    Tree,
    File,
    Search,
}

/// A piece of a long text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// Something that looks like a credential. It never holds the secret itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// A path, or what else was read, such as "message" or "commit 4f2a91c".
    pub file: String,
    pub line: usize,
    pub rule: String,
    /// Depends on the secret alone, so that a release covers it wherever it turns up again.
    pub fingerprint: String,
}

impl Fence {
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        [&self.project].into_iter().chain(&self.repository).map(PathBuf::as_path)
    }
}

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl TryFrom<String> for ObjectId {
    type Error = Error;

    fn try_from(hex: String) -> Result<Self, Error> {
        let is_hex = hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if is_hex && matches!(hex.len(), 40 | 64) {
            return Ok(Self(hex));
        }
        Err(Error::new(Code::InvalidRevision, "not a full object ID", "give 40 or 64 hex digits"))
    }
}

impl FileStatus {
    /// As `git status --short` writes it.
    pub fn letter(self) -> char {
        match self {
            Self::Added => 'A',
            Self::Deleted => 'D',
            Self::Modified => 'M',
            Self::Renamed => 'R',
            Self::TypeChanged => 'T',
        }
    }
}

impl Pins {
    pub fn range(&self) -> Range {
        Range { base: self.base.clone(), head: self.head.clone() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The folder that people know the repository by.
impl fmt::Display for RepoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.parent().filter(|_| self.0.ends_with(".git")).unwrap_or(&self.0).display().fmt(f)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.base.short(), self.head.short())
    }
}
