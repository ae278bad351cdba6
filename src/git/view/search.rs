//! The `search` view: the lines of the head that contain a text.

use aho_corasick::AhoCorasick;
use memchr::{memchr, memrchr};

use super::{
    invalid,
    list::head_files,
    page::{Pager, Position},
};
use crate::files::window::{OVERLAP, Windows, count_newlines};
use crate::{
    git::{change::Change, failure::Doing, patch::is_binary, path::TreePath, tree::Node},
    model::{Result, code::Page},
};

/// Must fit in the overlap of two windows.
const MAX_QUERY_BYTES: usize = OVERLAP / 16;
/// How much of a long line is shown on each side of a match.
const MARGIN: usize = 160;
/// A page ends after a few seconds of searching, even if it is not full.
const MAX_BYTES_PER_PAGE: u64 = 1 << 30;

/// The query is literal, and ignores case unless it has a capital letter.
pub fn read(change: &Change, query: &str, within: &TreePath, pager: Pager) -> Result<Page> {
    if query.len() > MAX_QUERY_BYTES || query.contains('\n') {
        let message = format!("a query is one line of at most {MAX_QUERY_BYTES} bytes");
        return Err(invalid(message, "search for a shorter piece of the text"));
    }
    let ignore_case = !query.contains(char::is_uppercase);
    let finder = AhoCorasick::builder().ascii_case_insensitive(ignore_case).build([query]);
    let start = pager.start;
    let mut search =
        Search { change, finder: finder.doing("searching")?, pager, bytes: 0, matched: false };

    let files = head_files(change, within)?;
    for (item, file) in files.iter().enumerate().skip(start.item) {
        let from =
            if item == start.item { start } else { Position { item, ..Position::default() } };
        if search.bytes > MAX_BYTES_PER_PAGE {
            search.pager.push_line(b"[the search goes on with the next page]\n");
            return Ok(search.pager.until(from));
        }
        if let Some(next) = search.file(file, from)? {
            return Ok(search.pager.until(next));
        }
    }

    let mut absent = 0;
    for file in files.iter().filter(|file| file.mode.has_blob()) {
        absent += usize::from(!change.has(file)?);
    }
    let none = if search.matched || start != Position::default() { "" } else { "no matches; " };
    let closing = match (absent, none) {
        (0, "") => return Ok(search.pager.end()),
        (0, _) => "[no matches]\n".into(),
        _ => format!(
            "[{none}{absent} of {} files are not here, and were not searched]\n",
            files.len()
        ),
    };
    if search.pager.push_line(closing.as_bytes()) {
        return Ok(search.pager.end());
    }
    Ok(search.pager.until(Position { item: files.len(), ..Position::default() }))
}

struct Search<'a> {
    change: &'a Change,
    finder: AhoCorasick,
    pager: Pager,
    bytes: u64,
    matched: bool,
}

impl Search<'_> {
    /// Returns where to go on, if the page filled up in this file.
    fn file(&mut self, file: &Node, from: Position) -> Result<Option<Position>> {
        if !file.mode.has_blob() || !self.change.has(file)? {
            return Ok(None);
        }
        let content = self.change.stream_from(file.id, from.offset)?;
        let mut windows = Windows::new(content, from.offset, from.lines.saturating_add(1));
        // Windows overlap, and a long line spans several.
        let mut reported = 0;
        let mut is_text = true;
        while let Some(window) = windows.advance()? {
            let bytes = window.bytes.as_slice();
            self.bytes += bytes.len() as u64;
            is_text &= window.offset > 0 || !is_binary(bytes);
            let (mut at, mut line) = (0, window.line);
            while let Some(found) = self.finder.find(&bytes[at..]) {
                let (start, end) = (at + found.start(), at + found.end());
                let line_start = memrchr(b'\n', &bytes[..start]).map_or(0, |before| before + 1);
                let line_end =
                    memchr(b'\n', &bytes[end..]).map_or(bytes.len(), |after| end + after);
                line = line.saturating_add(count_newlines(&bytes[at..start]));
                at = line_end;
                if line <= reported {
                    continue;
                }
                reported = line;
                let hit = if is_text {
                    let excerpt =
                        excerpt(&bytes[line_start..line_end], start - line_start, found.len());
                    [format!("{}:{line}:", file.path).into_bytes(), excerpt].concat()
                } else {
                    format!("{}: [binary file matches]\n", file.path).into()
                };
                if !self.pager.push_line(&hit) {
                    let offset = window.offset + line_start as u64;
                    let next = Position { item: from.item, offset, lines: line - 1 };
                    return Ok(Some(if is_text { next } else { from }));
                }
                self.matched = true;
                if !is_text {
                    return Ok(None);
                }
            }
        }
        Ok(None)
    }
}

fn excerpt(line: &[u8], start: usize, length: usize) -> Vec<u8> {
    let is_boundary = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    let from = (start.saturating_sub(MARGIN)..start).find(is_boundary).unwrap_or(start);
    let end = start + length;
    let to = (end..=line.len().min(end + MARGIN)).rfind(is_boundary).unwrap_or(end);
    let cut = |is_cut| if is_cut { "…".as_bytes() } else { b"" };
    [cut(from > 0), &line[from..to], cut(to < line.len()), b"\n"].concat()
}
