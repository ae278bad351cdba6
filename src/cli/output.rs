//! Everything that the CLI prints goes through here, so that no one's text can drive a terminal.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    process::ExitCode,
};

use ratatui::backend::IntoCrossterm;
use serde::Serialize;

use crate::{
    model::{Error, escape, harmless},
    render::{line, paint},
};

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
                c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
            })
        } else {
            painted(&io::stdout(), &harmless(render(value).trim_end_matches('\n')), paint::report)
        };
        writeln!(io::stdout().lock(), "{text}").is_ok()
    }

    /// Like [`Self::show`], for one piece of a text that goes on exactly where it stops.
    pub fn show_part(self, value: &impl Serialize, text: &str, painter: paint::Painter) {
        if self.json {
            return self.show(value, |_| String::new());
        }
        let mut out = io::stdout().lock();
        out.write_all(painted(&io::stdout(), &harmless(text), painter).as_bytes())
            .and_then(|()| out.flush())
            .ok();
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
            writeln!(io::stderr(), "{}", painted(&io::stderr(), &harmless(&text), paint::report))
                .ok();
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

/// The file of an `--out`, which never takes the place of another.
pub fn new_file(path: &Path) -> Result<BufWriter<File>, Error> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.map(BufWriter::new).map_err(|cause| Error::writing(path, cause))
}

fn painted(stream: &impl IsTerminal, text: &str, painter: paint::Painter) -> String {
    if !stream.is_terminal() || !paint::is_wanted() {
        return text.to_owned();
    }
    let paint_line = |line| {
        let parts = painter(line).into_iter().map(|(tone, part)| match tone.style() {
            style if style == ratatui::style::Style::new() => part.to_owned(),
            style => style.into_crossterm().apply(part).to_string(),
        });
        parts.collect::<String>()
    };
    text.split('\n').map(paint_line).collect::<Vec<_>>().join("\n")
}
