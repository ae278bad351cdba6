//! A diff with line numbers, and each comment under its line.

use super::rows::{Row, painted, toned};
use crate::{
    model::{label, review::Comment},
    render::paint::{self, Tone},
};

/// Leaves in `comments` those that are on no line of the diff.
pub fn rows(diff: &str, comments: &mut Vec<Comment>) -> Vec<Row> {
    let (mut rows, mut file, mut next) = (Vec::new(), "", None::<u32>);
    for line in diff.lines() {
        let mut number = None;
        match (line.bytes().next(), &mut next) {
            (Some(b'@'), _) => {
                next = line
                    .split_once(" +")
                    .and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
            }
            (Some(b' ' | b'+'), Some(next)) => {
                number = Some(std::mem::replace(next, next.saturating_add(1)))
            }
            (Some(b'-' | b'\\'), Some(_)) => {}
            _ if line.starts_with("diff ") => {
                (file, next) = ("", None);
                rows.push(Row::default());
            }
            _ if line.starts_with("+++ ") => {
                file = line.trim_start_matches("+++ b/").trim_end_matches('\t');
                continue;
            }
            _ if line.starts_with("--- ") || line.starts_with("index ") => continue,
            _ => {}
        }
        let margin = number.map_or_else(|| "     ".to_owned(), |number| format!("{number:>4} "));
        rows.push(
            Row { words: painted(line, paint::diff), ..Row::default() }
                .behind(toned(Tone::Faint, &margin)),
        );
        let is_here = |comment: &mut Comment| {
            number.is_some() && comment.line == number && comment.file == file
        };
        rows.extend(comments.extract_if(.., is_here).flat_map(|comment| remark(&comment)));
    }
    rows
}

fn remark(comment: &Comment) -> Vec<Row> {
    let mut rows =
        vec![Row { words: painted(&label(&comment.severity), paint::report), ..Row::default() }];
    rows.extend(super::markdown::rows(&comment.comment));
    if let Some(better) = &comment.suggestion {
        rows.push(Row::of(Tone::Faint, "Suggestion:"));
        rows.extend(better.lines().map(|line| Row::of(Tone::Accent, line)));
    }
    rows.into_iter().map(|row| row.behind(toned(Tone::Wary, "   ┃ "))).collect()
}
