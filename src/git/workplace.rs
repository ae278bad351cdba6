//! The worktree and branch in which the writer of a pair-programming run works.

use std::{fs, path::Path};

use super::{branch, failure::Doing, path::TreePath, program::Git, repo::Repo, revision::refusal};
use crate::model::{
    Name, Result,
    code::{FilePath, Range, Workplace},
};

/// Inside the checkout, because that is all that a sandboxed agent may write to.
const FOLDER: &str = ".pairtask-runs";
const COMMITTER: &str = "pairtask@localhost";
const MAKING: &str = "making the writer's worktree";

/// Makes a worktree on a new branch, at the commit that `folder` has checked out.
pub fn make_workplace(folder: &Path, label: &str) -> Result<Workplace> {
    let repo = Repo::discover(folder)?;
    let head = repo.git.head().ok().and_then(|head| head.target());
    let (Some(origin), Some(head)) = (repo.git.workdir(), head) else {
        return Err(refusal(
            "a run starts from a checked-out commit".into(),
            "use a checkout that has a first commit",
        ));
    };
    let origin = origin.canonicalize().doing(MAKING)?;
    let (worktree, branch) = (origin.join(FOLDER).join(label), format!("pairtask/{label}"));
    fs::create_dir_all(origin.join(FOLDER)).doing(MAKING)?;
    // The folder ignores itself, so the user's own ignore files stay as they are.
    let ignore = fs::File::create_new(origin.join(FOLDER).join(".gitignore"));
    ignore.map_or(Ok(()), |mut file| std::io::Write::write_all(&mut file, b"*\n")).doing(MAKING)?;
    let add = repo.program().in_worktree(&origin).args([
        "worktree",
        "add",
        "--quiet",
        "--no-track",
        "-b",
        &branch,
        "--",
    ]);
    add.args([&worktree]).args([head.to_string()]).run(MAKING)?;
    Ok(Workplace {
        git_dir: Repo::open(&worktree)?.git.path().to_owned(),
        origin,
        worktree,
        branch,
        base: branch::checked_out(&repo).unwrap_or_else(|| head.to_string()),
    })
}

/// Undoes [`make_workplace`], for a run that was refused after all.
pub fn remove_workplace(place: &Workplace) -> Result<()> {
    let repo = Repo::discover(&place.origin)?;
    let git = || repo.program().in_worktree(&place.origin);
    git().args(["worktree", "remove", "--"]).args([&place.worktree]).run(MAKING)?;
    git().args(["branch", "--quiet", "-D", "--", &place.branch]).run(MAKING).map(drop)
}

/// Commits what the worktree holds, for a writer whose sandbox lets it edit but not commit.
pub fn commit_work(place: &Workplace, writer: &Name, message: &str) -> Result<()> {
    const DOING: &str = "committing the writer's work";
    let repo = Repo::open(&place.git_dir)?;
    let git = || Git::new(&place.git_dir).in_worktree(&place.worktree);
    if branch::checked_out(&repo) != Some(format!("refs/heads/{}", place.branch)) {
        return Err(refusal(
            "the worktree is not on the run's branch".into(),
            &format!("switch it to {}", place.branch),
        ));
    }
    git().args(["add", "--all"]).run(DOING)?;
    if git().args(["diff-index", "--cached", "--name-only", "HEAD"]).run(DOING)?.is_empty() {
        return Ok(());
    }
    let commit = git()
        .env("GIT_AUTHOR_NAME", writer.as_str())
        .env("GIT_AUTHOR_EMAIL", format!("{writer}@localhost"));
    let commit = commit.env("GIT_COMMITTER_NAME", "pairtask").env("GIT_COMMITTER_EMAIL", COMMITTER);
    commit
        .args(["commit", "--quiet", "--no-gpg-sign", &format!("--message={message}")])
        .run(DOING)
        .map(drop)
}

/// The files that [`commit_work`] swept into the range. Nobody chose to track them.
pub fn swept_in(place: &Workplace, range: &Range) -> Result<Vec<FilePath>> {
    let log = [
        "log",
        "-z",
        "--format=",
        "--name-only",
        "--no-renames",
        "--diff-filter=A",
        "--no-show-signature",
    ];
    let (by_node, range) =
        (format!("--committer=<{COMMITTER}>"), format!("{}..{}", range.base, range.head));
    let added = Git::new(&place.git_dir)
        .args(log)
        .args([by_node, range])
        .run("listing the writer's new files")?;
    let paths = added.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    Ok(paths.map(|path| TreePath::new(path).quoted()).collect())
}
