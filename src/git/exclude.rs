//! The paths that an operator keeps home, and the content that has to stay with them.

mod copies;

use std::{collections::BTreeSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use git2::{ObjectType, Oid};
use globset::{ErrorKind, GlobBuilder, GlobSet, GlobSetBuilder};
use unicode_normalization::UnicodeNormalization;

use super::{
    commit::Commit,
    delta::Delta,
    object::Objects,
    outline::Outline,
    path::TreePath,
    repo::Repo,
    revision::refusal,
    tree::{self, Mode, Node, Tree},
};
use crate::model::{Code, Error, Result};

/// The trees inside a range are not surveyed, and a few objects can stand for endless paths.
const MAX_RANGE_PATHS: usize = 4_000_000;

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

/// Patterns as in `.gitignore`. Where there is doubt they match more: case and the encoding of
/// accents are ignored, `name/` also matches a file, and brackets also stand for themselves.
pub struct Exclusions(GlobSet);

impl Exclusions {
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for text in globs {
            let pattern = anchor(text).map_err(|why| invalid(text, why))?;
            let spellings = folded(&pattern).into_iter().chain([pattern]);
            for pattern in spellings.flat_map(|pattern| [literally(&pattern), pattern]) {
                for pattern in [format!("{pattern}/**"), pattern] {
                    let glob = GlobBuilder::new(&pattern)
                        .literal_separator(true)
                        .case_insensitive(true)
                        .build();
                    match glob {
                        Ok(glob) => drop(set.add(glob)),
                        // `[user-id]` is no character class, but is a fine name.
                        Err(cause) if matches!(cause.kind(), ErrorKind::InvalidRange(..)) => {}
                        Err(cause) => return Err(invalid(text, cause.kind())),
                    }
                }
            }
        }
        set.build().map(Self).map_err(|cause| invalid(&globs.join(" "), cause))
    }

    /// The changed paths that stay home: those that match, and copies of a file that matches in
    /// the base or in one of `commits`.
    pub fn withheld(
        &self,
        repo: &Repo,
        trees: &dyn Objects,
        outline: &Outline,
        commits: &[Oid],
    ) -> Result<BTreeSet<TreePath>> {
        if self.0.is_empty() {
            return Ok(BTreeSet::new());
        }
        let mut roots = vec![outline.pinned.base_tree];
        for &commit in commits {
            roots.push(Commit::read(repo, commit)?.tree()?);
        }
        repo.fetch_trees(&roots)?;
        let originals = contents(&self.matching(trees, &roots)?)?;
        let (mut withheld, others): (Vec<_>, Vec<_>) = outline.deltas.iter().partition(|delta| {
            self.matches(delta.path()) || delta.blobs().any(|side| originals.contains(&side.id))
        });

        if !originals.is_empty() && !others.is_empty() {
            let suspects = others.iter().flat_map(|delta| delta.blobs()).map(|side| side.id);
            repo.fetch_missing(suspects.chain(originals.iter().copied()))?;
            withheld.extend(copies::among(repo, &others, &originals)?);
        }

        // What has just been withheld may be in yet another changed file, byte for byte.
        let contents = contents(withheld.iter().flat_map(|delta| delta.blobs()))?;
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

    /// The files that match under any of `roots`. A folder that they share is read once.
    fn matching(&self, trees: &dyn Objects, roots: &[Oid]) -> Result<Vec<Node>> {
        let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending: Vec<_> = roots.iter().copied().map(Node::root).collect();
        while let Some(folder) = pending.pop() {
            for entry in Tree::read(trees, folder.id)?.entries()? {
                let node = entry.below(&folder.path);
                let list = match node.mode {
                    Mode::Folder => &mut pending,
                    mode if mode.has_blob() && self.matches(&node.path) => &mut files,
                    _ => continue,
                };
                if seen.insert((node.path.clone(), node.id)) {
                    list.push(node);
                }
            }
            if seen.len() > MAX_RANGE_PATHS {
                let message = format!(
                    "the range has more than {MAX_RANGE_PATHS} paths to look for excluded files in"
                );
                return Err(refusal(message, "review fewer commits, or squash them"));
            }
        }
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

    pub fn matches(&self, path: &TreePath) -> bool {
        let path = path.as_bytes();
        self.0.is_match(OsStr::from_bytes(path))
            || folded(&String::from_utf8_lossy(path)).is_some_and(|path| self.0.is_match(path))
    }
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
    // `./` may have been typed in any folder.
    Ok(format!("{}{}", if text.starts_with('/') { "" } else { "**/" }, names.join("/")))
}

/// One spelling for text that is not all ASCII, since globs compare bytes. macOS keeps `Ä` as an `A`
/// and an accent, where git and a keyboard give one letter.
fn folded(text: &str) -> Option<String> {
    (!text.is_ascii()).then(|| text.nfc().flat_map(char::to_lowercase).collect())
}

/// The glob that takes the pattern for a name. `*` and `?` match themselves as they are.
fn literally(pattern: &str) -> String {
    let escape = |c| matches!(c, '[' | ']' | '{' | '}' | '\\').then_some('\\');
    pattern.chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
}

fn invalid(pattern: &str, why: impl std::fmt::Display) -> Error {
    Error::new(
        Code::InvalidArgument,
        format!("cannot exclude {pattern:?}: {why}"),
        "write it as in .gitignore, such as `*.pem`, `secrets/` or `/config/prod.toml`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accents_match_however_they_are_encoded_and_in_either_case() {
        let spellings = ["Verträge", "Vertra\u{308}ge", "VERTRÄGE", "VERTRA\u{308}GE"];
        let path = |folder: &str| TreePath::new(format!("src/{folder}/a.txt"));
        for pattern in spellings {
            let exclusions = Exclusions::new(&[format!("{pattern}/")]).unwrap();
            assert!(spellings.iter().all(|folder| exclusions.matches(&path(folder))), "{pattern}");
            assert!(!exclusions.matches(&path("Verträge-alt")));
        }
    }
}
