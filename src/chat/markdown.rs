//! Markdown for a terminal. An agent reads all of a message, so the operator must too: addresses,
//! HTML and link definitions are shown, where a browser would hide them.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;

use super::rows::{Row, span, toned};
use crate::render::paint::Tone;

#[derive(Default)]
struct Writer {
    rows: Vec<Row>,
    row: Row,
    styles: Vec<Style>,
    blocks: Vec<Block>,
    /// What to show after each link that is open.
    targets: Vec<String>,
    wants_gap: bool,
}

enum Block {
    Quote,
    List,
}

/// Deeper nesting would leave no room for the words.
const MAX_DEPTH: usize = 6;

pub fn rows(text: &str) -> Vec<Row> {
    let (mut writer, parser) =
        (Writer::default(), Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH));
    // The parser keeps only the first definition of a name, and reports no other.
    if parser.reference_definitions().iter().next().is_some() {
        return source(text);
    }
    parser.into_offset_iter().for_each(|(event, place)| writer.take(event, &text[place]));
    writer.end_row();
    writer.rows
}

pub fn source(text: &str) -> Vec<Row> {
    text.lines().map(|line| Row::of(Tone::Plain, line)).collect()
}

impl Writer {
    fn take(&mut self, event: Event, source: &str) {
        match event {
            // These are more often a name, as in `__init__`, than a stress.
            Event::Start(Tag::Strong | Tag::Emphasis)
            | Event::End(TagEnd::Strong | TagEnd::Emphasis)
                if source.starts_with('_') =>
            {
                let is_strong =
                    matches!(event, Event::Start(Tag::Strong) | Event::End(TagEnd::Strong));
                self.write(if is_strong { "__" } else { "_" }, Style::new());
            }
            Event::Start(tag) => self.open(tag, source),
            Event::End(tag) => self.close(tag),
            Event::Code(code) => self.write(&code, Tone::Accent.style()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(&text, Style::new())
            }
            Event::SoftBreak | Event::HardBreak => self.end_row(),
            Event::Rule => {
                self.write("───", Tone::Faint.style());
                self.end_row();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag, source: &str) {
        let mut style = Style::new();
        match tag {
            Tag::Heading { .. } => style = style.bold().underlined(),
            Tag::Strong => style = style.bold(),
            Tag::Emphasis => style = style.italic(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::CodeBlock(kind) => {
                self.end_row();
                if let CodeBlockKind::Fenced(language) = kind {
                    self.write(&language, Tone::Faint.style());
                    self.end_row();
                }
                style = Tone::Accent.style();
            }
            Tag::BlockQuote(_) => self.nest(Block::Quote),
            Tag::List(_) => self.nest(Block::List),
            Tag::Item => {
                self.end_row();
                let number = source
                    .split_whitespace()
                    .next()
                    .filter(|mark| mark.starts_with(|c: char| c.is_ascii_digit()));
                self.row.bullet = format!("{} ", crate::model::harmless(number.unwrap_or("•")));
            }
            Tag::Link { dest_url, title, .. } | Tag::Image { dest_url, title, .. } => {
                self.targets.push(format!("{dest_url} {title}").trim_end().to_owned());
                style = style.underlined();
            }
            _ => {}
        }
        self.styles.push(self.styles.last().map_or(style, |outer| outer.patch(style)));
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                let is_shown = |target: &String| {
                    self.row.words.last().is_some_and(|last| last.content == *target)
                };
                if let Some(target) = self.targets.pop().filter(|target| !is_shown(target)) {
                    self.write(&format!(" ({target})"), Tone::Faint.style());
                }
            }
            _ => {
                self.end_row();
                if matches!(tag, TagEnd::List(_) | TagEnd::BlockQuote(_)) {
                    self.blocks.pop();
                }
                self.wants_gap = self.blocks.is_empty();
            }
        }
    }

    fn nest(&mut self, block: Block) {
        self.end_row();
        self.blocks.push(block);
    }

    fn write(&mut self, text: &str, style: Style) {
        let style = self.styles.last().map_or(style, |outer| outer.patch(style));
        for line in text.split_inclusive('\n') {
            self.row.words.push(span(line.trim_end_matches(['\r', '\n']), style));
            if line.ends_with('\n') {
                self.end_row();
            }
        }
    }

    fn end_row(&mut self) {
        if self.row.words.is_empty() && self.row.bullet.is_empty() {
            return;
        }
        let mut row = std::mem::take(&mut self.row);
        // An item's bullet takes the place of its list's indent.
        let depth = self.blocks.len().saturating_sub(usize::from(!row.bullet.is_empty()));
        let margin = |block: &Block| {
            toned(Tone::Faint, if matches!(block, Block::Quote) { "> " } else { "  " })
        };
        row.margin = self.blocks.iter().take(depth.min(MAX_DEPTH)).map(margin).collect();
        self.rows.extend(std::mem::take(&mut self.wants_gap).then(Row::default));
        self.rows.push(row);
    }
}

#[cfg(test)]
mod tests {
    use super::{super::rows::wrap_all, rows};

    fn shown(text: &str) -> String {
        wrap_all(&rows(text), 60).iter().map(|line| format!("{line}\n")).collect()
    }

    #[test]
    fn structure_is_shown_and_nothing_is_hidden() {
        assert_eq!(
            shown("# Plan\n\n1. **one**\n   - `two`\n\n> said\n\n```rust\na\n\nb\n```"),
            "Plan\n\n1. one\n  • two\n\n> said\n\nrust\na\n\nb\n"
        );
        assert_eq!(
            shown("[docs](http://a.example 'run it') <!-- psst -->"),
            "docs (http://a.example run it) <!-- psst -->\n"
        );
        assert_eq!(shown("hi\n\n[a]: one\n[a]: two"), "hi\n\n[a]: one\n[a]: two\n");
        assert_eq!(shown("3. rm __init__.py\n7."), "3. rm __init__.py\n7. \n");
        assert_eq!(shown("a\u{e0064}"), "a\\u{e0064}\n");
        assert_eq!(shown("&#27;[2J"), "\\u{1b}[2J\n");
    }
}
