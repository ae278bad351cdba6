//! Everything that the CLI prints goes through here, so that no one's text can drive a terminal.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;

use crate::model::{Error, Timestamp, review::Progress};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    /// Prints `value` as a line of JSON, or as the text that `render` makes of it.
    pub fn show<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> String) {
        // A reader that has gone, as `head` does, is no failure of the command.
        self.show_unless_closed(value, render);
    }

    /// Like [`Self::show`], and says whether anyone is still reading.
    pub fn show_unless_closed<T: Serialize>(
        self,
        value: &T,
        render: impl FnOnce(&T) -> String,
    ) -> bool {
        let text = if self.json {
            // JSON leaves these unescaped, and inside its strings `\u` escapes mean the same.
            escape(&serde_json::to_string(value).unwrap_or_default(), |c| {
                format!("\\u{:04x}", u32::from(c))
            })
        } else {
            harmless(render(value).trim_end_matches('\n'))
        };
        writeln!(io::stdout().lock(), "{text}").is_ok()
    }

    /// Like [`Self::show`], for one piece of a text that goes on exactly where it stops.
    pub fn show_part(self, value: &impl Serialize, text: &str) {
        if self.json {
            return self.show(value, |_| String::new());
        }
        let mut out = io::stdout().lock();
        out.write_all(harmless(text).as_bytes()).and_then(|()| out.flush()).ok();
    }

    pub fn fail(self, error: &Error) -> ExitCode {
        if self.json {
            self.show(&serde_json::json!({ "error": error }), |_| String::new());
        } else {
            let text = format!(
                "error: {}\nhint: {}",
                error.message.replace('\n', "\n  "),
                line(&error.hint)
            );
            writeln!(io::stderr(), "{}", harmless(&text)).ok();
        }
        ExitCode::FAILURE
    }

    /// Ends the process with a word on standard error, as a hook does to be heard.
    pub fn exit_with(self, status: i32, text: &str) -> ! {
        writeln!(io::stderr(), "{text}").ok();
        std::process::exit(status)
    }

    /// Whether a person is there to answer questions and watch progress.
    pub fn is_interactive(self) -> bool {
        !self.json && io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    /// Rewrites the last line of the terminal; an empty text clears it.
    pub fn status_line(self, text: &str) {
        if self.is_interactive() {
            let mut terminal = io::stdout().lock();
            write!(terminal, "\r\x1b[K{}", harmless(text)).and_then(|()| terminal.flush()).ok();
        }
    }
}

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
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| line(&cell))).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let mut text = String::new();
    for row in &rows {
        let mut padded = String::new();
        for (cell, width) in row.iter().zip(widths) {
            // Formatting panics on widths past 16 bits.
            write!(padded, "{cell:0$}  ", width.min(200)).ok();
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

/// `text` as it can safely be printed.
pub fn harmless(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |c| c.escape_default().to_string())
}

/// Spells out control characters, and those that reorder or break lines unseen.
fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
