//! Text on its way to the screen. All of it is made harmless here, and a row keeps its margin on
//! every line that it wraps to, so that no one's words can start a line of their own.

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use crate::{
    model::harmless,
    render::paint::{self, Tone},
};

#[derive(Clone, Default)]
pub struct Row {
    pub margin: Vec<Span<'static>>,
    /// Before the first line, with as much blank before the others.
    pub bullet: String,
    pub words: Vec<Span<'static>>,
}

pub fn span(text: &str, style: Style) -> Span<'static> {
    Span::styled(harmless(text).replace('\n', "\\n").replace('\t', "    "), style)
}

pub fn toned(tone: Tone, text: &str) -> Span<'static> {
    span(text, tone.style())
}

pub fn painted(line: &str, painter: paint::Painter) -> Vec<Span<'static>> {
    painter(line).into_iter().map(|(tone, part)| toned(tone, part)).collect()
}

/// What `render` made.
pub fn report(text: &str) -> Vec<Row> {
    let row = |line: &str| {
        let words = line.trim_start_matches(' ');
        match line.strip_prefix("  | ") {
            Some(quoted) => {
                Row { margin: vec![toned(Tone::Faint, "  │ ")], ..Row::of(Tone::Plain, quoted) }
            }
            None => {
                // A field's value wraps under itself.
                let value =
                    words.split_once("  ").map(|(_, value)| value.trim_start()).filter(|value| {
                        line.len() - value.len() < 20 && words.starts_with(char::is_lowercase)
                    });
                let (label, words) = words.split_at(words.len() - value.unwrap_or(words).len());
                Row {
                    bullet: harmless(label),
                    margin: vec![Span::raw(" ".repeat(line.len() - label.len() - words.len()))],
                    words: painted(words, paint::report),
                }
            }
        }
    };
    text.lines().map(row).collect()
}

impl Row {
    pub fn of(tone: Tone, text: &str) -> Self {
        Self { words: vec![toned(tone, text)], ..Self::default() }
    }

    pub fn behind(mut self, margin: Span<'static>) -> Self {
        self.margin.insert(0, margin);
        self
    }

    pub fn wrap(&self, width: u16) -> Vec<Line<'static>> {
        let taken = self.margin.iter().map(Span::width).sum::<usize>() + self.bullet.width();
        let room = usize::from(width).saturating_sub(taken).max(2);
        let text: String = self.words.iter().map(|span| &*span.content).collect();
        let options =
            textwrap::Options::new(room).word_splitter(textwrap::WordSplitter::NoHyphenation);
        let (mut words, mut word_start, mut done) = (self.words.iter().peekable(), 0, 0);
        let mut lines = Vec::new();
        for piece in textwrap::wrap(&text, options) {
            let bullet = if lines.is_empty() {
                self.bullet.clone()
            } else {
                " ".repeat(self.bullet.width())
            };
            let mut line = Line::from_iter(self.margin.iter().cloned().chain([Span::raw(bullet)]));
            let start = done + text[done..].find(&*piece).unwrap_or(0);
            done = start + piece.len();
            while let Some(word) = words.peek() {
                let word_end = word_start + word.content.len();
                let part = text.get(word_start.max(start)..word_end.min(done));
                line.extend(part.map(|part| Span::styled(part.to_owned(), word.style)));
                if word_end > done {
                    break;
                }
                word_start = word_end;
                words.next();
            }
            lines.push(line);
        }
        lines
    }
}

pub fn wrap_all(rows: &[Row], width: u16) -> Vec<Line<'static>> {
    rows.iter().flat_map(|row| row.wrap(width)).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn wrapping_keeps_every_visible_character_within_the_width_and_behind_the_margin() {
        let pieces = [
            "a",
            "word",
            " ",
            "   ",
            "日本語",
            "é",
            "\n",
            "\x1b[2J",
            "\t",
            "\u{202e}",
            "xxxxxxxxxxxxxxxxxxxxxxxx",
        ];
        let mut dice = StdRng::seed_from_u64(7);
        for _ in 0..500 {
            let words = (0..dice.random_range(0..30))
                .map(|_| toned(Tone::Plain, pieces[dice.random_range(0..pieces.len())]));
            let row = Row { words: words.collect(), ..Row::default() }.behind(Span::raw("│"));
            let lines: Vec<_> = row.wrap(12).iter().map(ToString::to_string).collect();
            assert!(
                lines.iter().all(|line| line.starts_with('│') && line.width() <= 12),
                "{lines:?}"
            );
            let shown = lines.concat().replace(['│', ' '], "");
            assert_eq!(shown, Line::from(row.words).to_string().replace(' ', ""));
            assert!(!shown.contains(char::is_control));
        }
    }
}
