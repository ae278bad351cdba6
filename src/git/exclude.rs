//! The paths that an operator keeps home, and the content that has to stay with them.

use std::{collections::BTreeSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use git2::{ObjectType, Oid};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{
    delta::Delta,
    object::Objects,
    outline::Outline,
    path::TreePath,
    rename::{RENAMED, Scorer},
    repo::Repo,
    tree::{self, Node},
};
use crate::model::{Code, Error, Result};

/// Bounds the search for edited copies of excluded files that the change does not touch.
const MAX_COPY_PAIRS: usize = 1_000_000;

/// Refuses a pattern that is malformed, or that could not match what it seems to.
pub fn check_globs(globs: &[String]) -> Result<()> {
    let is_on_disk = |glob: &&String| {
        let mut folders = Path::new(glob).ancestors().filter(|folder| folder.parent().is_some());
        glob.starts_with('/') && folders.any(|folder| folder.join(".git").exists())
    };
    if let Some(glob) = globs.iter().find(is_on_disk) {
        return Err(invalid(
            glob,
            "it is a path on this machine, and `/` means the repository's root",
        ));
    }
    Exclusions::new(globs).map(drop)
}

/// Patterns as in `.gitignore`. Where there is doubt they match more: case is ignored, and
/// `name/` also matches a file.
pub struct Exclusions(GlobSet);

impl Exclusions {
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for text in globs {
            let pattern = anchor(text).map_err(|why| invalid(text, why))?;
            for pattern in [format!("{pattern}/**"), pattern] {
                let glob = GlobBuilder::new(&pattern)
                    .literal_separator(true)
                    .case_insensitive(true)
                    .build();
                set.add(glob.map_err(|cause| invalid(text, cause.kind()))?);
            }
        }
        set.build().map(Self).map_err(|cause| invalid(&globs.join(" "), cause))
    }

    /// The changed paths that stay home: those that match, and those whose content is, or is
    /// mostly, that of a file that stays home.
    pub fn withheld(
        &self,
        repo: &Repo,
        trees: &dyn Objects,
        outline: &Outline,
    ) -> Result<BTreeSet<TreePath>> {
        let home = self.files_at_home(trees, outline)?;
        let contents = contents(&home)?;
        let (mut withheld, others): (Vec<_>, Vec<_>) = outline.deltas.iter().partition(|delta| {
            self.matches(delta.path()) || delta.blobs().any(|side| contents.contains(&side.id))
        });

        if !home.is_empty() && !others.is_empty() {
            let changed: Vec<_> = withheld.iter().flat_map(|delta| delta.blobs()).collect();
            let compared = others.iter().flat_map(|delta| delta.blobs()).chain(changed.clone());
            repo.fetch_missing(compared.map(|node| node.id))?;
            let absent = repo.missing(contents)?;
            let untouched = home.iter().filter(|file| !absent.contains(&file.id));
            let originals: Vec<_> =
                changed.into_iter().chain(untouched.take(MAX_COPY_PAIRS / others.len())).collect();
            withheld.extend(resembling(repo, &others, &originals)?);
        }

        // What has just been withheld may be in yet another changed file, byte for byte.
        let contents = self::contents(withheld.iter().flat_map(|delta| delta.blobs()))?;
        let twins = others
            .into_iter()
            .filter(|delta| delta.after().is_some_and(|new| contents.contains(&new.id)));
        Ok(withheld.into_iter().chain(twins).map(|delta| delta.path().clone()).collect())
    }

    /// The files of the head that may follow as context.
    pub fn context(&self, trees: &dyn Objects, outline: &Outline) -> Result<Vec<Node>> {
        let home = contents(&self.files_at_home(trees, outline)?)?;
        let mut files = outline.pinned.head_blobs(trees)?;
        files.retain(|file| !self.keeps(file, outline) && !home.contains(&file.id));
        Ok(files)
    }

    /// In either tree.
    fn files_at_home(&self, trees: &dyn Objects, outline: &Outline) -> Result<Vec<Node>> {
        if self.0.is_empty() && outline.pinned.withheld.is_empty() {
            return Ok(Vec::new());
        }
        let mut files = tree::list(trees, Node::root(outline.pinned.head_tree))?;
        files.extend(outline.deltas.iter().filter_map(Delta::before).cloned());
        files.retain(|file| file.mode.has_blob() && self.keeps(file, outline));
        Ok(files)
    }

    fn keeps(&self, file: &Node, outline: &Outline) -> bool {
        self.matches(&file.path) || outline.pinned.withholds(file)
    }

    fn matches(&self, path: &TreePath) -> bool {
        self.0.is_match(OsStr::from_bytes(path.as_bytes()))
    }
}

fn resembling<'a>(
    repo: &Repo,
    suspects: &[&'a Delta],
    originals: &[&Node],
) -> Result<Vec<&'a Delta>> {
    let mut scorer = Scorer::new(repo);
    let mut found = BTreeSet::new();
    // The originals that the change touches come first, in case the scorer's effort runs out.
    for original in originals {
        for (position, suspect) in suspects.iter().enumerate() {
            if scorer.score(original, suspect.latest())? < RENAMED {
                continue;
            }
            // A file that was always much like it, such as its template, has not copied it.
            match suspect {
                Delta::Changed { old, .. } if scorer.score(original, old)? >= RENAMED => {}
                _ => drop(found.insert(position)),
            }
        }
    }
    Ok(found.into_iter().map(|position| suspects[position]).collect())
}

/// An empty file has nothing to give away, and is the twin of every other.
fn contents<'a>(files: impl IntoIterator<Item = &'a Node>) -> Result<BTreeSet<Oid>> {
    let mut ids: BTreeSet<_> = files.into_iter().map(|file| file.id).collect();
    if let Some(format) = ids.first().map(Oid::object_format) {
        let empty = Oid::hash_object_ext(ObjectType::Blob, b"", format);
        ids.remove(&empty.map_err(|cause| Error::io("hashing", cause))?);
    }
    Ok(ids)
}

/// The pattern as a glob from the repository's root.
fn anchor(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if names.is_empty() {
        return Err("it names no path");
    }
    if text.starts_with('!') {
        return Err("a pattern cannot bring files back in");
    }
    if text.starts_with("~/") || names.contains(&"..") {
        return Err("it points out of the repository");
    }
    if text.contains("[:") {
        return Err("named character classes are not known");
    }
    let (_, outside_braces) = text.chars().fold((0, false), |(depth, found), c| match c {
        '{' => (depth + 1, found),
        '}' => (depth - 1, found),
        _ => (depth, found || (c == ',' && depth == 0)),
    });
    if outside_braces && !text.contains("\\,") {
        return Err("it looks like a list; give each pattern by itself, or write a comma as `\\,`");
    }
    let at_root = text.starts_with('/') || text.starts_with("./");
    Ok(format!("{}{}", if at_root { "" } else { "**/" }, names.join("/")))
}

fn invalid(pattern: &str, why: impl std::fmt::Display) -> Error {
    Error::new(
        Code::InvalidArgument,
        format!("cannot exclude {pattern:?}: {why}"),
        "write it as in .gitignore, such as `*.pem`, `secrets/` or `/config/prod.toml`",
    )
}
