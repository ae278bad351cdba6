//! From what a user typed to one commit, without guessing.

use git2::{ErrorCode, Oid, Reference};

use super::repo::Repo;
use crate::model::{Code, Error, Result};

/// git takes no shorter run of hex digits for an object's ID.
const MIN_ID_DIGITS: usize = 4;

pub struct Revision {
    pub commit: Oid,
    /// The full name of the branch, local or remote-tracking, where the revision is just that.
    pub branch: Option<String>,
}

pub fn parse(repo: &Repo, text: &str) -> Result<Revision> {
    if text.is_empty() || text.contains("..") || text.contains([':', '\0']) {
        let hint = "give one branch, tag or commit ID for `base`, and one for `head`";
        return Err(refusal(format!("{text:?} is not a single revision"), hint));
    }
    let name = text.split(['~', '^']).next().unwrap_or(text);
    let name = name.split("@{").next().unwrap_or(name);
    let meanings = meanings(repo, name);
    if meanings.len() > 1 {
        let message = format!("{name:?} is ambiguous: it names {}", meanings.join(" and "));
        return Err(refusal(message, "give the full ref name or the full commit ID"));
    }

    let spelled = if name == "@" { text.replacen('@', "HEAD", 1) } else { text.into() };
    let (object, reference) =
        repo.git.revparse_ext(&spelled).map_err(|cause| unresolved(repo, text, name, &cause))?;
    let commit = object.peel_to_commit().map_err(|_| {
        refusal(format!("{text:?} is not a commit"), "give a branch, a tag or a commit ID")
    })?;
    let tip = reference.and_then(|reference| reference.resolve().ok());
    let branch = tip.filter(|tip| tip.target() == Some(commit.id())).as_ref().and_then(branch_name);
    Ok(Revision { commit: commit.id(), branch })
}

/// Everything that git could take `name` for.
pub fn meanings(repo: &Repo, name: &str) -> Vec<String> {
    let places = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"];
    let mut meanings: Vec<_> = places.iter().map(|place| format!("{place}{name}")).collect();
    meanings.push(format!("refs/remotes/{name}/HEAD"));
    meanings.retain(|full| repo.git.refname_to_id(full).is_ok());

    if name.len() >= MIN_ID_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        match repo.git.find_object_by_prefix(name, None) {
            Ok(object) if object.peel_to_commit().is_ok() => meanings.push(object.id().to_string()),
            Err(cause) if cause.code() == ErrorCode::Ambiguous => meanings.push("objects".into()),
            _ => {}
        }
    }
    meanings
}

pub fn branch_name(reference: &Reference) -> Option<String> {
    let name = str::from_utf8(reference.name_bytes()).ok()?;
    (reference.is_branch() || reference.is_remote()).then(|| name.into())
}

pub fn refusal(message: String, hint: &str) -> Error {
    Error::new(Code::InvalidRevision, message, hint)
}

fn unresolved(repo: &Repo, text: &str, name: &str, cause: &git2::Error) -> Error {
    // libgit2 also calls it ambiguous when there are too few digits for an ID.
    if cause.code() == ErrorCode::Ambiguous && name.len() >= MIN_ID_DIGITS {
        let message = format!("{text:?} is ambiguous: it starts the IDs of several objects");
        return refusal(message, "give the full commit ID");
    }
    let hint = if repo.git.is_shallow() {
        "this clone is shallow: run `git fetch --unshallow`, and fetch the branch if it is not here"
    } else {
        "check the name with `git branch --all`, or get it with `git fetch`"
    };
    refusal(format!("{text:?} names no commit in this repository"), hint)
}
