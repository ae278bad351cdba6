//! The views that list things: `files`, `tree` and `log`.

use jiff::{Timestamp, tz::Offset};

use super::{diff::deltas_within, invalid, page::Pager};
use crate::{
    git::{
        change::Change,
        commit::Commit,
        content::Pair,
        path::TreePath,
        tree::{self, Mode, Node},
    },
    model::{
        Result,
        code::{ChangedFile, Page},
    },
};

pub fn changed_files(change: &Change, within: &TreePath, pager: Pager) -> Result<Page> {
    let deltas = deltas_within(change, within)?;
    pager.fill(deltas.len(), |item| {
        Ok(describe(&Pair::load(change, &deltas[item])?.summary(&deltas[item])?).into())
    })
}

pub fn tree(change: &Change, within: &TreePath, pager: Pager) -> Result<Page> {
    let files = head_files(change, within)?;
    pager.fill(files.len(), |item| {
        let file = &files[item];
        let remark = match file.mode {
            _ if change.pinned.withholds(file) => " [withheld]",
            Mode::Submodule => " [submodule]",
            _ if !change.has(file)? => " [not here]",
            Mode::Symlink => " [symlink]",
            _ => "",
        };
        Ok(format!("{}{remark}\n", file.path).into())
    })
}

pub fn log(change: &Change, pager: Pager) -> Result<Page> {
    let commits = change.record.commits()?;
    pager.fill(commits.len(), |item| {
        let commit = Commit::read(change, commits[item])?;
        let mut text = format!("commit {}\n", commits[item]).into_bytes();
        if let parents @ [_, _, ..] = &commit.parents()?[..] {
            let parents: Vec<_> = parents.iter().map(|parent| format!("{parent:.7}")).collect();
            text.extend(format!("Merge: {}\n", parents.join(" ")).bytes());
        }
        let author = String::from_utf8_lossy(commit.author());
        let (name, time) = author.split_at(author.rfind('>').map_or(0, |end| end + 1));
        let date = date(time).unwrap_or_else(|| time.trim().into());
        text.extend(format!("Author: {name}\nDate:   {date}\n\n").bytes());
        // Indented, so that a message cannot pass for another commit.
        for line in commit.message().trim_ascii_end().split(|&byte| byte == b'\n') {
            text.extend([b"    ", line, b"\n"].concat());
        }
        text.push(b'\n');
        Ok(text)
    })
}

pub fn head_files(change: &Change, within: &TreePath) -> Result<Vec<Node>> {
    let top = tree::find(change, change.pinned.head_tree, within)?.ok_or_else(|| {
        let hint = "give a path from the repository's root, or leave `path` out";
        invalid(format!("the head has nothing at `{within}`"), hint)
    })?;
    tree::list(change, top)
}

fn describe(file: &ChangedFile) -> String {
    let letter = file.status.letter();
    let from = file.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
    let counts =
        file.additions.zip(file.deletions).map(|(added, deleted)| format!(" +{added} -{deleted}"));
    let note = file.note.map(|note| format!(" [{note:?}]").to_lowercase());
    format!(
        "{letter} {from}{}{}{}\n",
        file.path,
        counts.unwrap_or_default(),
        note.unwrap_or_default()
    )
}

/// From `seconds ±hhmm`.
fn date(time: &str) -> Option<String> {
    let (seconds, zone) = time.trim().split_once(' ')?;
    let zone = i32::from(zone.parse::<i16>().ok()?);
    let offset = Offset::from_seconds(zone / 100 * 3600 + zone % 100 * 60).ok()?;
    Some(
        Timestamp::from_second(seconds.parse().ok()?).ok()?.display_with_offset(offset).to_string(),
    )
}
