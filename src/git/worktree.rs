//! Turns uncommitted work into a commit that exists only in a temporary folder.
//!
//! `git add` does the reading, on a copy of the index, because only git applies ignore rules,
//! sparse patterns, line endings and filters exactly as a real commit would.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use git2::{Oid, StatusOptions};
use tempfile::TempDir;

use super::{
    commit::Commit, failure::Doing, fence, folder::temporary_beside, object::parse_hex,
    path::TreePath, repo::Repo, revision::refusal,
};
use crate::model::{Error, Result, code::FilePath};

const READING: &str = "reading uncommitted work";

pub struct Snapshot {
    /// The checked-out commit itself, if nothing is uncommitted.
    pub commit: Oid,
    pub untracked: Vec<FilePath>,
    /// Holds the new objects, which the repository can read for as long as this lives.
    _scratch: TempDir,
}

pub fn snapshot(repo: &mut Repo, parent: Oid, beside: &Path) -> Result<Snapshot> {
    let root = repo.git.workdir().map(Path::to_owned).ok_or_else(|| {
        refusal("a bare repository has no uncommitted work".into(), "give a branch as `head`")
    })?;
    fence::check(&root)?;
    let temporary = temporary_beside(beside)?;
    let scratch = temporary.path().canonicalize().doing(READING)?;
    prepare(repo, &scratch).doing(READING)?;
    repo.divert_objects(&scratch.join("objects"))?;

    let git =
        || {
            let lfs = format!("lfs.storage={}", scratch.join("lfs").display());
            let git =
                repo.program().in_worktree(&root).env("GIT_INDEX_FILE", scratch.join("index"));
            git.args(["-c", &lfs, "-c", "core.splitIndex=false", "-c", "core.safecrlf=false"])
                .args(["-c", "core.fsync=none", "-c", "add.ignoreErrors=false"])
        };
    let others = git().args(["ls-files", "-z", "--others", "--exclude-standard"]).run(READING)?;
    let others = others.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    let untracked = others.clone().map(|path| TreePath::new(path.trim_suffix(b"/")).quoted());
    git()
        .args(["add", "--all", "--sparse"])
        .run(READING)
        .map_err(|failure| repository_without_commit(&root, others).unwrap_or(failure))?;
    let tree = parse_hex(git().args(["write-tree", "--missing-ok"]).run(READING)?.trim_ascii())?;

    let mut commit = parent;
    if tree != Commit::read(repo, parent)?.tree()? {
        // Nothing in it depends on the clock, so the same work always gets the same pin.
        let time = repo.git.find_commit(parent).doing(READING)?.time().seconds().max(0);
        let by = format!("pairtask <pairtask@localhost> {time} +0000");
        let text = format!(
            "tree {tree}\nparent {parent}\nauthor {by}\ncommitter {by}\n\nUncommitted work\n"
        );
        let file = scratch.join("commit");
        fs::write(&file, text).doing(READING)?;
        let write =
            git().args(["hash-object", "-w", "-t", "commit", "--no-filters", "--"]).args([file]);
        commit = parse_hex(write.run(READING)?.trim_ascii())?;
    }
    Ok(Snapshot { commit, untracked: untracked.collect(), _scratch: temporary })
}

/// Whether a tracked file seems to differ from the last commit. It is only for a reminder, so no
/// filter runs, and a repository that cannot be read has none.
pub fn has_uncommitted(folder: &Path) -> bool {
    let changes = |repo: Repo| {
        let listed = repo.git.statuses(Some(StatusOptions::new().exclude_submodules(true)));
        listed.is_ok_and(|changes| !changes.is_empty())
    };
    Repo::discover(folder).is_ok_and(changes)
}

/// git lists a nested repository as a folder, and can add it only as the commit that it is at.
fn repository_without_commit<'a>(
    root: &Path,
    untracked: impl Iterator<Item = &'a [u8]>,
) -> Option<Error> {
    let folder = untracked.filter_map(|path| path.strip_suffix(b"/")).find(|folder| {
        let nested = Repo::open(&root.join(OsStr::from_bytes(folder)));
        nested.is_ok_and(|nested| nested.git.head().is_err())
    })?;
    Some(refusal(
        format!("`{}` is a git repository of its own, with no commit", TreePath::new(folder)),
        "add it to .gitignore, commit in it, or remove its `.git`",
    ))
}

fn prepare(repo: &Repo, scratch: &Path) -> io::Result<()> {
    fs::create_dir_all(scratch.join("objects/info"))?;
    fs::create_dir(scratch.join("objects/pack"))?;
    let objects = repo.git.commondir().join("objects");
    fs::write(scratch.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;

    let mut index = match File::open(repo.git.path().join("index")) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        index => index?,
    };
    let mut copy = File::create(scratch.join("index"))?;
    io::copy(&mut index, &mut copy)?;
    // git trusts a file's recorded size and time only if the index is younger than the file.
    copy.set_modified(index.metadata()?.modified()?)
}
