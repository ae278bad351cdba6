//! Replies as people read them, in the CLI and in the chat. Someone else's text is always on one
//! line or behind a bar, so that it cannot pose as ours.

pub mod approvals;
pub mod messages;
pub mod paint;
pub mod reviews;
pub mod runs;
pub mod status;
pub mod tasks;
pub mod workspaces;

use std::fmt::Write as _;

use unicode_width::UnicodeWidthStr;

use crate::model::{Timestamp, harmless, review::Progress};

/// Someone else's text on one line, so that it cannot pose as the next.
pub fn line(text: &str) -> String {
    text.replace('\n', "\\n")
}

/// Someone else's text behind a bar on every line, so that it cannot pose as ours.
pub fn quoted(text: &str) -> String {
    text.lines().fold(String::new(), |all, line| all + "  | " + line + "\n")
}

/// Aligned rows of a label and a value, leaving out those without a value.
pub fn fields<const N: usize>(rows: [(&str, Option<String>); N]) -> String {
    table(rows.into_iter().filter_map(|(label, value)| Some([format!("  {label}"), value?])))
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| harmless(&line(&cell)))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let mut text = String::new();
    for row in &rows {
        let mut padded = String::new();
        for (cell, width) in row.iter().zip(widths) {
            // One huge cell must not pad every row.
            padded += cell;
            padded += &" ".repeat(width.min(200).saturating_sub(cell.width()) + 2);
        }
        writeln!(text, "{}", padded.trim_end()).ok();
    }
    text
}

/// The items with commas between them, or none if there are none.
pub fn listed(items: impl IntoIterator<Item: ToString>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(", "))
}

/// What to add to a listing that has more.
pub fn more(cursor: Option<&String>) -> String {
    cursor.map(|cursor| format!("For older ones, add `--cursor {cursor}`.")).unwrap_or_default()
}

pub fn ago(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs() {
        ..5 => "just now".to_owned(),
        seconds => format!("{} ago", span(seconds)),
    }
}

pub fn span(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", (seconds + 30) / 60),
        7200..172_800 => format!("{} h", (seconds + 1800) / 3600),
        _ => format!("{} days", (seconds + 43_200) / 86_400),
    }
}

pub fn progress(Progress { bytes, total }: Progress) -> String {
    format!("{:.1} of {:.1} MB", bytes as f64 / 1e6, total as f64 / 1e6)
}
