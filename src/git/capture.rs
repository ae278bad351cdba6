//! Copies a change out of the user's repository, into a folder that no rebase or gc can touch.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::Path,
};

use git2::Oid;

use super::{
    branch, commit,
    exclude::Exclusions,
    failure::Doing,
    folder::{Draft, Folder, Record},
    object::Layered,
    outline::{Outline, Pinned},
    pack::{self, OnEntry, Store},
    pin,
    repo::Repo,
    revision::{self, Revision, refusal},
    scan::{Scan, Scanner},
    send::write_pack,
    tree::Node,
    worktree,
};
use crate::model::{
    Code, Error, Result,
    code::{Capture, Content, Finding, Followed, Manifest, Pins, RepoId},
};

/// The head that stands for uncommitted work.
const WORKTREE: &str = "WORKTREE";

pub struct CaptureRequest<'a> {
    pub repo: &'a Path,
    pub base: &'a str,
    /// A revision, or `WORKTREE`.
    pub head: &'a str,
    /// The branch to follow, where it is not the head's own.
    pub follow: Option<&'a str>,
    pub exclude: &'a [String],
    pub earlier: Option<Earlier<'a>>,
    /// `None` for a review that stays on this machine.
    pub scan: Option<Scan<'a>>,
    /// Bounds the new pack, and what it expands to.
    pub max_bytes: u64,
}

/// The previous round, whose objects need not travel again.
pub struct Earlier<'a> {
    pub folder: &'a Path,
    /// Whether the reviewer is known to hold its context too.
    pub with_context: bool,
}

/// Pins the change and makes the folder `into`, which then holds all that a request carries.
pub fn capture(request: &CaptureRequest, into: &Path) -> Result<Capture> {
    let mut repo = Repo::discover(request.repo)?;
    let uncommitted = request.head == WORKTREE;
    if uncommitted && let Some(other) = revision::meanings(&repo, WORKTREE).first() {
        let message = format!("{WORKTREE} is ambiguous: it means uncommitted work, and {other}");
        return Err(refusal(message, "rename that ref, or give its full name"));
    }
    let base = revision::parse(&repo, request.base)?;
    let tip = if uncommitted {
        revision::parse(&repo, "HEAD")?
    } else {
        named_head(&repo, request.head)?
    };
    let branch =
        if uncommitted { tip.branch.clone() } else { followed_branch(&repo, request, &tip)? };
    let off_branch = tip.branch.is_none() && !branch::is_reachable(&repo, tip.commit)?;
    let fork = pin::fork(&repo, base.commit, tip.commit)?;
    let mut commits = pin::commits(&repo, fork, tip.commit)?;

    let snapshot =
        uncommitted.then(|| worktree::snapshot(&mut repo, tip.commit, into)).transpose()?;
    let head = snapshot.as_ref().map_or(tip.commit, |snapshot| snapshot.commit);
    commits.insert(head);
    let id = repo.id()?;
    let copy = pin::pins(&repo, fork, head)
        .and_then(|pins| copy(&repo, request, pins, &commits, into).map_err(as_refusal))
        .map_err(|error| explain_empty(error, uncommitted))?;

    // No branch will ever have uncommitted work as its tip.
    let followed = branch.clone().filter(|_| !uncommitted);
    Ok(Capture {
        repo: id,
        manifest: copy.manifest,
        followed: followed.map(|branch| Followed { branch, base_branch: base.branch }),
        branch,
        off_branch,
        untracked: snapshot.map(|snapshot| snapshot.untracked).unwrap_or_default(),
        findings: copy.findings,
        files: copy.files,
        bytes: copy.bytes,
    })
}

/// Adds the files of the head that are neither excluded nor already in the folder, as the context
/// pack. Running it again keeps that pack if it still holds the right files.
///
/// Returns the findings in those files and the size of the pack.
pub fn capture_context(
    repo: &RepoId,
    folder: &Path,
    manifest: &Manifest,
    exclude: &[String],
    scan: Scan,
    max_bytes: u64,
) -> Result<(Vec<Finding>, u64)> {
    let (folder, _) = Folder::open(folder, manifest)?;
    let attempts = folder.own_packs(Content::Context)?;
    let mut others = folder.packs()?;
    others.retain(|pack| !attempts.contains(pack));
    let sent = folder.store_of(&others)?;
    let outline = Outline::new(&sent, Pinned::new(manifest)?)?;
    let mut files = Exclusions::new(exclude)?.context(&sent, &outline)?;
    files.retain(|file| !sent.contains(file.id));
    let wanted: BTreeSet<_> = files.iter().map(|file| file.id).collect();

    let mut kept = None;
    for pack in attempts {
        if kept.is_none() && folder.store_of([&pack])?.ids().eq(wanted.iter().copied()) {
            kept = Some(pack);
        } else {
            folder.remove(&pack)?;
        }
    }
    let scanner = Scanner::new(scan, files.iter().map(named));
    let Some(pack) = kept else {
        let repo = Repo::open(&repo.0)?;
        return add_pack(&repo, &folder, &wanted, Content::Context, &scanner, max_bytes);
    };
    let file = File::open(&pack).doing("opening a pack")?;
    let reread =
        |on_entry: OnEntry| pack::verify(&file, outline.pinned.format(), max_bytes, on_entry);
    Ok((scanner.alongside(&file, reread)?.1, size(&pack)?))
}

struct Copied {
    manifest: Manifest,
    findings: Vec<Finding>,
    files: usize,
    bytes: u64,
}

fn copy(
    repo: &Repo,
    request: &CaptureRequest,
    pins: Pins,
    in_range: &BTreeSet<Oid>,
    into: &Path,
) -> Result<Copied> {
    let exclusions = Exclusions::new(request.exclude)?;
    let draft = Draft::beside(into, repo.git.object_format())?;
    let mut sent_commits = BTreeSet::new();
    if let Some(earlier) = &request.earlier {
        sent_commits.extend(draft.inherit(earlier.folder, earlier.with_context, &pins.base)?);
    }
    let sent = draft.folder.store()?;

    let commits = commit::range(repo, &pins, |id| in_range.contains(&id))?;
    let mut manifest = Manifest { pins, withheld: Vec::new() };
    let outline = outline(repo, &sent, &manifest, &commits, &exclusions)?;
    manifest.withheld = outline.pinned.withheld.iter().map(|path| path.quoted()).collect();

    let mut wanted = outline.objects(&commits);
    wanted.retain(|&id| !sent.contains(id));
    wanted.extend(commits.iter().filter(|id| !sent_commits.contains(id)));
    let scanner = request.scan.map_or_else(Scanner::idle, |scan| {
        let commits = commits.iter().chain([&outline.pinned.base]);
        let commits = commits.map(|&id| (id, format!("commit {id:.7}")));
        let carried = commits.chain(outline.touched().map(named));
        Scanner::new(scan, carried.filter(|&(id, _)| !sent.contains(id)))
    });
    let (findings, bytes) =
        add_pack(repo, &draft.folder, &wanted, Content::Change, &scanner, request.max_bytes)?;

    let record = Record::new(&manifest, &outline, &commits, &draft.folder.store()?)?;
    draft.publish(&record, into)?;
    Ok(Copied { manifest, findings, files: outline.deltas.len() - record.renames.len(), bytes })
}

fn outline(
    repo: &Repo,
    sent: &Store,
    manifest: &Manifest,
    commits: &[Oid],
    exclusions: &Exclusions,
) -> Result<Outline> {
    let pinned = Pinned::new(manifest)?;
    repo.fetch_trees(&[pinned.base_tree, pinned.head_tree])?;
    let trees = Layered(sent, repo);
    let mut outline = Outline::new(&trees, pinned)?;
    if outline.deltas.is_empty() {
        return Err(pin::empty_change(&manifest.pins));
    }
    outline.pinned.withheld = exclusions.withheld(repo, &trees, &outline, commits)?;
    Ok(outline)
}

/// Returns the findings in the pack, and its size.
fn add_pack(
    repo: &Repo,
    folder: &Folder,
    wanted: &BTreeSet<Oid>,
    content: Content,
    scanner: &Scanner,
    max_bytes: u64,
) -> Result<(Vec<Finding>, u64)> {
    repo.fetch_missing(wanted.iter().copied())?;
    let temporary = folder.temporary_file()?;
    let file = temporary.as_file();
    let write = |on_entry: OnEntry| write_pack(repo, wanted, content, file, max_bytes, on_entry);
    let (verified, findings) = scanner.alongside(file, write)?;
    Ok((findings, size(&folder.install(temporary.path(), &verified, content)?)?))
}

fn named_head(repo: &Repo, head: &str) -> Result<Revision> {
    revision::parse(repo, head).map_err(|error| {
        if head.eq_ignore_ascii_case(WORKTREE) && revision::meanings(repo, head).is_empty() {
            return refusal(error.message, "for uncommitted work write WORKTREE, in capitals");
        }
        error
    })
}

/// Says where the work may be, which only a request can act on.
fn explain_empty(mut error: Error, uncommitted: bool) -> Error {
    match error.code {
        Code::EmptyChange if uncommitted => {
            error.hint = "ignored files and uncommitted work inside a submodule are left out; \
                to review a submodule, give its folder as `repo`"
                .into();
        }
        Code::EmptyChange => error.hint += "; for uncommitted work give WORKTREE as `head`",
        _ => {}
    }
    error
}

/// `ref`, else the head if it names a branch, else a branch whose tip is the head.
fn followed_branch(
    repo: &Repo,
    request: &CaptureRequest,
    head: &Revision,
) -> Result<Option<String>> {
    match (request.follow, &head.branch) {
        (Some(name), _) => revision::parse(repo, name)?.branch.map(Some).ok_or_else(|| {
            refusal(format!("{name:?} is not a branch"), "give a branch as `ref`, or leave it out")
        }),
        (None, Some(branch)) => Ok(Some(branch.clone())),
        (None, None) => branch::with_tip(repo, head.commit),
    }
}

/// What a receiver would refuse is refused here, where the author can do something about it.
fn as_refusal(error: Error) -> Error {
    if error.code != Code::InvalidPack {
        return error;
    }
    refusal(error.message, "check the repository with `git fsck`, and review commits that pass")
}

fn named(file: &Node) -> (Oid, String) {
    (file.id, file.path.to_string())
}

fn size(pack: &Path) -> Result<u64> {
    Ok(fs::metadata(pack).doing("measuring a pack")?.len())
}
