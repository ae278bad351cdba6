//! Branches: the default one, the one that a commit is the tip of, and whether any reaches it.

use std::{
    collections::{BTreeSet, BinaryHeap},
    path::Path,
};

use git2::{Commit, Oid};

use super::{
    failure::Doing,
    repo::Repo,
    revision::{self, branch_name, refusal},
};
use crate::model::Result;

const USUAL_DEFAULTS: [&str; 4] = ["main", "master", "trunk", "develop"];
/// How far past a commit's date its descendants are looked for, since clocks can be wrong.
const MAX_OLDER_COMMITS: usize = 1000;

/// The default branch, and the checked-out branch or `HEAD`.
///
/// Of the default branch's local and remote-tracking copies it takes the one that the work left
/// last, so that a stale copy does not add other people's commits to the change.
pub fn default_range(folder: &Path) -> Result<(String, String)> {
    let repo = Repo::discover(folder)?;
    let head = revision::parse(&repo, "HEAD")?;
    let mut copies = default_branch(&repo);
    if copies.len() > 1 {
        copies.retain(|(name, _)| Some(name) != head.branch.as_ref());
    }
    let fork = |tip| repo.git.merge_base(tip, head.commit).ok();
    let is_later = |a, b| match (fork(a), fork(b)) {
        (Some(a), Some(b)) => repo.git.graph_descendant_of(a, b) == Ok(true),
        (a, _) => a.is_some(),
    };
    let base =
        copies.into_iter().reduce(|best, next| if is_later(next.1, best.1) { next } else { best });
    let (base, _) = base.ok_or_else(|| {
        refusal(
            "this repository has no default branch".into(),
            "give the range, as in `BASE..HEAD`",
        )
    })?;
    let head = head.branch.map_or_else(|| "HEAD".into(), |branch| shortest(&repo, &branch));
    Ok((shortest(&repo, &base), head))
}

pub fn checked_out(repo: &Repo) -> Option<String> {
    branch_name(&repo.git.head().ok()?)
}

/// A local branch whose tip is `commit`, the checked-out one first.
pub fn with_tip(repo: &Repo, commit: Oid) -> Result<Option<String>> {
    let branches = repo.git.references_glob("refs/heads/*").doing("listing branches")?;
    let at_commit = branches.flatten().filter(|branch| branch.target() == Some(commit));
    let current = checked_out(repo);
    let names = at_commit.filter_map(|branch| branch_name(&branch));
    Ok(names.min_by_key(|name| (Some(name) != current.as_ref(), name.clone())))
}

/// Whether a branch or a tag reaches `commit`. The walk goes newest first, and gives up soon after
/// the commit's date; libgit2's would go through all history if there is an old tag.
pub fn is_reachable(repo: &Repo, commit: Oid) -> Result<bool> {
    let dated = |commit: Commit| (commit.time().seconds(), commit.id());
    let walk = || {
        let mut pending = BinaryHeap::new();
        for glob in ["refs/heads/*", "refs/remotes/*", "refs/tags/*"] {
            let tips = repo.git.references_glob(glob)?.flatten();
            pending.extend(tips.filter_map(|tip| tip.peel_to_commit().ok()).map(dated));
        }
        let mut reached: BTreeSet<_> = pending.iter().map(|&(_, id)| id).collect();
        let (date, _) = dated(repo.git.find_commit(commit)?);
        let mut older = 0;
        while !reached.contains(&commit)
            && older < MAX_OLDER_COMMITS
            && let Some((time, id)) = pending.pop()
        {
            older += usize::from(time < date);
            let child = repo.git.find_commit(id)?;
            pending.extend(child.parents().filter(|parent| reached.insert(parent.id())).map(dated));
        }
        Ok::<_, git2::Error>(reached.contains(&commit))
    };
    walk().doing("walking the branches")
}

/// The full name and the tip of each copy of the default branch, the local one first.
fn default_branch(repo: &Repo) -> Vec<(String, Oid)> {
    let origins =
        repo.git.find_reference("refs/remotes/origin/HEAD").and_then(|head| head.resolve());
    let origins = origins.ok().as_ref().and_then(branch_name);
    let configured = repo.git.config().and_then(|config| config.get_string("init.defaultBranch"));
    let copies = |name: &str| -> Vec<_> {
        let places = ["refs/heads", "refs/remotes/origin", "refs/remotes/upstream"];
        let names = places.iter().map(|place| format!("{place}/{name}"));
        names.filter_map(|full| repo.git.refname_to_id(&full).ok().map(|tip| (full, tip))).collect()
    };
    let named = origins.as_deref().and_then(|full| full.strip_prefix("refs/remotes/origin/"));
    let names = named.into_iter().chain(configured.as_deref().ok()).chain(USUAL_DEFAULTS);
    names.map(copies).find(|copies| !copies.is_empty()).unwrap_or_default()
}

fn shortest(repo: &Repo, full: &str) -> String {
    let short = full.strip_prefix("refs/heads/").or_else(|| full.strip_prefix("refs/remotes/"));
    short.filter(|short| revision::meanings(repo, short) == [full]).unwrap_or(full).into()
}
