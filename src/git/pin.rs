//! Pins a change to its merge base and its head, and tells when its branch has moved on.

use std::{collections::BTreeSet, path::Path};

use git2::{ErrorCode, Oid};

use super::{
    commit::Commit,
    failure::Doing,
    object::{object_id, oid, parse_hex},
    repo::Repo,
    revision::{self, refusal},
};
use crate::model::{
    Code, Error, Result,
    code::{Followed, Pins, Range, RepoId},
};

const DEEPEN: &str = "run `git fetch --unshallow`, or `git fetch --deepen=N`, then try again";

/// The pins that a request for this range would get.
pub fn resolve(folder: &Path, base: &str, head: &str) -> Result<Pins> {
    let repo = Repo::discover(folder)?;
    let (base, head) = (revision::parse(&repo, base)?, revision::parse(&repo, head)?);
    let fork = fork(&repo, base.commit, head.commit)?;
    commits(&repo, fork, head.commit)?;
    pins(&repo, fork, head.commit)
}

/// Where the branch is now, if that is not at the pinned head. A deleted branch has not moved.
pub fn moved(repo: &RepoId, followed: &Followed, pinned: &Range) -> Result<Option<Range>> {
    let repo = Repo::open(&repo.0)?;
    let tip_of = |branch: &str| match repo.git.refname_to_id(branch) {
        Err(cause) if cause.code() == ErrorCode::NotFound => Ok(None),
        tip => tip.map(Some).doing("reading a branch"),
    };
    let pinned_head = oid(&pinned.head)?;
    let Some(tip) = tip_of(&followed.branch)?.filter(|&tip| tip != pinned_head) else {
        return Ok(None);
    };
    let pinned_base = oid(&pinned.base)?;
    let base_branch = followed.base_branch.as_ref().filter(|&base| *base != followed.branch);
    let base = base_branch.map_or(Ok(None), |base| tip_of(base))?.unwrap_or(pinned_base);
    // A branch that now shares no history with its base has moved all the same.
    let base = fork(&repo, base, tip).unwrap_or(pinned_base);
    Ok(Some(Range { base: object_id(base)?, head: object_id(tip)? }))
}

/// The merge base that `git diff base...head` uses.
pub fn fork(repo: &Repo, base: Oid, head: Oid) -> Result<Oid> {
    let found = match repo.git.merge_bases(base, head) {
        Err(cause) if cause.code() == ErrorCode::NotFound => Vec::new(),
        found => found.doing("finding the merge base")?.to_vec(),
    };
    match found[..] {
        [only] => Ok(only),
        [] if repo.git.is_shallow() => {
            Err(refusal("this shallow clone does not reach the merge base".into(), DEEPEN))
        }
        [] => Err(refusal(
            format!("{base:.7} and {head:.7} have no history in common"),
            "give as `base` the branch that the work started from",
        )),
        // Which of several is taken depends on the order of git's own walk.
        _ => {
            let git = repo.program().args(["merge-base", &base.to_string(), &head.to_string()]);
            parse_hex(git.run("finding the merge base")?.trim_ascii())
        }
    }
}

/// The commits that `head` has and `fork` has not.
pub fn commits(repo: &Repo, fork: Oid, head: Oid) -> Result<BTreeSet<Oid>> {
    let walk = || {
        let mut walk = repo.git.revwalk()?;
        walk.push(head)?;
        walk.hide(fork)?;
        walk.collect::<Result<BTreeSet<_>, _>>()
    };
    let commits = walk().doing("walking the change's commits")?;
    if repo.git.is_shallow() {
        // Behind a cut there may be a later merge base, and so a different change.
        let cuts =
            std::fs::read(repo.git.commondir().join("shallow")).doing("reading a shallow clone")?;
        let mut cuts = cuts.split(|&byte| byte == b'\n').filter_map(|line| parse_hex(line).ok());
        if let Some(cut) = cuts.find(|cut| commits.contains(cut)) {
            return Err(refusal(
                format!("this shallow clone ends inside the change, at {cut:.7}"),
                DEEPEN,
            ));
        }
    }
    Ok(commits)
}

/// Refuses ends that have the same tree.
pub fn pins(repo: &Repo, fork: Oid, head: Oid) -> Result<Pins> {
    let tree = |commit| object_id(Commit::read(repo, commit)?.tree()?);
    let (base_tree, head_tree) = (tree(fork)?, tree(head)?);
    let pins = Pins { base: object_id(fork)?, head: object_id(head)?, base_tree, head_tree };
    if pins.base_tree == pins.head_tree { Err(empty_change(&pins)) } else { Ok(pins) }
}

pub fn empty_change(pins: &Pins) -> Error {
    let message = if pins.base == pins.head {
        format!("there is nothing to review: the base already contains {}", pins.head.short())
    } else {
        format!("there is nothing to review: {} changes no file", pins.range())
    };
    Error::new(Code::EmptyChange, message, "check that `base` and `head` are not swapped")
}
