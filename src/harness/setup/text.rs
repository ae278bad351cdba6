//! Editing a file as it was saved: its byte order mark and each line's ending stay.

use std::path::Path;

use similar::{ChangeTag, TextDiff, TextMerge};

use super::{
    changes::unusable,
    document::{Document, Flaw},
    layout::format_of,
};
use crate::model::Result;

const BOM: char = '\u{feff}';

pub fn parse(file: &Path, saved: &str) -> Result<Document> {
    Document::parse(format_of(file), &plain(saved)).map_err(|why| unusable(file, why))
}

/// `saved` after `change`.
pub fn edit(
    file: &Path,
    saved: &str,
    change: impl FnOnce(&mut Document) -> Result<(), Flaw>,
) -> Result<String> {
    let mut document = parse(file, saved)?;
    let untouched = document.text();
    change(&mut document).map_err(|why| unusable(file, why))?;
    let edited = document.text();
    if edited == untouched {
        return Ok(saved.to_owned());
    }
    // TOML's printer gathers dotted keys that were apart. A merge takes our change without that.
    let plain = plain(saved);
    let merged = TextMerge::from_lines(&untouched, &plain, &edited).to_string();
    let means_the_same =
        parse(file, &merged).is_ok_and(|merged| merged.get("") == document.get(""));
    Ok(saved_like(saved, if means_the_same { &merged } else { &edited }))
}

fn plain(saved: &str) -> String {
    saved.trim_start_matches(BOM).replace("\r\n", "\n")
}

fn saved_like(saved: &str, edited: &str) -> String {
    let (body, plain) = (saved.trim_start_matches(BOM), plain(saved));
    let is_crlf = body.matches("\r\n").count() * 2 > body.matches('\n').count();
    let [old, new, as_saved] =
        [&plain, edited, body].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut text = saved[..saved.len() - body.len()].to_owned();
    for line in TextDiff::from_slices(&old, &new).iter_all_changes() {
        match (line.tag(), line.old_index()) {
            (ChangeTag::Equal, Some(index)) => text += as_saved[index],
            (ChangeTag::Insert, _) if is_crlf => text += &line.value().replace('\n', "\r\n"),
            (ChangeTag::Insert, _) => text += line.value(),
            _ => {}
        }
    }
    text
}
