//! Colour for a line of text. It only ever stresses what the words say, so nothing is lost without it.

use std::sync::LazyLock;

use ratatui::style::Style;
use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Accent,
    Good,
    Wary,
    Bad,
    Remote,
}

/// Cuts a line into parts.
pub type Painter = fn(&str) -> Vec<(Tone, &str)>;

const WORDS: [(Tone, &str); 6] = [
    (Tone::Remote, r"\[remote\]"),
    (Tone::Strong, r"`[^`]+`|^[A-Z][A-Z ]+$|^(?:Agents|Links|Claims|hint:)"),
    (Tone::Accent, r"\b[0-9a-v]{20}\b"),
    (
        Tone::Bad,
        r"^error:|credential\?|\b(?:not connected|refused|failed|blocke[dr]|declined|changes_requested|escalated|Denied|FAIL)\b",
    ),
    (
        Tone::Wary,
        r"\b(?:held|queued|stale|paused|correction|input_required|untracked|[Ww]aiting on|Waits because|warn)\b",
    ),
    (Tone::Good, r"\b(?:[Aa]pproved|completed|connected|ok)\b"),
];

static STRESSED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&WORDS.map(|(_, words)| format!("({words})")).join("|")).ok());

impl Tone {
    /// Of the terminal's own sixteen colours, which suit its background.
    pub fn style(self) -> Style {
        let style = Style::new();
        match self {
            Self::Plain => style,
            Self::Strong => style.bold(),
            Self::Faint => style.dim(),
            Self::Accent => style.cyan(),
            Self::Good => style.green(),
            Self::Wary => style.yellow(),
            Self::Bad => style.red(),
            Self::Remote => style.magenta().bold(),
        }
    }
}

/// As no-color.org asks.
pub fn is_wanted() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}

pub fn plain(line: &str) -> Vec<(Tone, &str)> {
    vec![(Tone::Plain, line)]
}

/// For what the other modules here make. Quoted text gets no colour, so it cannot borrow any.
pub fn report(line: &str) -> Vec<(Tone, &str)> {
    if let Some(quoted) = line.strip_prefix("  |") {
        return vec![(Tone::Faint, "  |"), (Tone::Plain, quoted)];
    }
    let (mut parts, mut done) = (Vec::new(), 0);
    for groups in STRESSED.iter().flat_map(|words| words.captures_iter(line)) {
        for (group, (tone, _)) in groups.iter().skip(1).zip(WORDS) {
            let Some(found) = group else { continue };
            parts.extend([(Tone::Plain, &line[done..found.start()]), (tone, found.as_str())]);
            done = found.end();
        }
    }
    parts.push((Tone::Plain, &line[done..]));
    parts
}

pub fn diff(line: &str) -> Vec<(Tone, &str)> {
    let tone = match line.as_bytes() {
        [b'd', b'i', b'f', b'f', b' ', ..] => Tone::Strong,
        [b'@', ..] => Tone::Accent,
        [b'+', ..] => Tone::Good,
        [b'-', ..] => Tone::Bad,
        [b' ', ..] => Tone::Plain,
        _ => Tone::Faint,
    };
    vec![(tone, line)]
}
