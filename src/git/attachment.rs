//! What git makes of a file that someone wants to attach.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{exclude::Exclusions, export::INERT_SUFFIX, inert, path::TreePath, repo::Repo};
use crate::model::{attachment::FileName, code::RepoId};

/// The repository that `file`, a canonical path, is one of the files of: not ignored, not inside
/// its git folder, and not excluded. Whatever cannot be told counts as none.
pub fn repo_of_file(file: &Path, exclude: &[String]) -> Option<RepoId> {
    let repo = Repo::discover(file.parent()?).ok()?;
    let root = repo.git.workdir()?.canonicalize().ok()?;
    let path = file.strip_prefix(&root).ok()?;
    let listed = repo.program().in_worktree(&root).env("GIT_LITERAL_PATHSPECS", "1");
    let listed =
        listed.args(["ls-files", "--cached", "--others", "--exclude-standard", "--"]).args([path]);
    let is_known = !listed.run("asking git about an attachment").ok()?.is_empty();
    let is_excluded =
        Exclusions::new(exclude).ok()?.matches(&TreePath::new(path.as_os_str().as_bytes()));
    repo.id().ok().filter(|_| is_known && !is_excluded)
}

/// The name to store an attachment under, so that no agent or editor loads it unasked.
pub fn inert_name(name: &FileName) -> PathBuf {
    let name = name.as_str().as_bytes();
    let suffix =
        if inert::is_active(b"", name) || inert::is_unsafe(name) { INERT_SUFFIX } else { b"" };
    OsStr::from_bytes(&[name, suffix].concat()).into()
}
