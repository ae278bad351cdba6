//! Cuts a view into pages.
//!
//! A view is a list of items, such as the files of a diff. A cursor names an item and a byte in
//! it, so a page is made without making those before it.

use sha2::{Digest, Sha256};

use super::{ReadRequest, invalid};
use crate::model::{
    Error, Result,
    code::{Page, Pins},
};

/// Room for any one character, so that each page gets further.
const MIN_BUDGET: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    pub item: usize,
    pub offset: u64,
    /// The lines before `offset`, for a view that numbers them.
    pub lines: usize,
}

pub struct Pager {
    pub start: Position,
    text: String,
    room: usize,
    /// What is being read. A cursor is good for nothing else.
    subject: Sha256,
}

impl Pager {
    pub fn new(pins: &Pins, request: &ReadRequest, budget: usize) -> Result<Self> {
        let ReadRequest { view, path, query, .. } = request;
        let (path, query) = (path.unwrap_or_default(), query.unwrap_or_default());
        let subject = Sha256::new_with_prefix(format!(
            "{} {} {view:?} {path:?} {query:?}",
            pins.base, pins.head
        ));
        let room = budget.max(MIN_BUDGET);
        let mut pager = Self { start: Position::default(), text: String::new(), room, subject };
        if let Some(cursor) = request.cursor.filter(|cursor| !cursor.is_empty()) {
            let start = parse(cursor).filter(|&start| pager.cursor(start) == cursor);
            pager.start = start.ok_or_else(bad_cursor)?;
        }
        Ok(pager)
    }

    /// The page of a view whose items each fit in memory.
    pub fn fill(
        mut self,
        count: usize,
        mut render: impl FnMut(usize) -> Result<Vec<u8>>,
    ) -> Result<Page> {
        let mut offset = self.start.offset as usize;
        for item in self.start.item..count {
            let bytes = render(item)?;
            offset += self.push(bytes.get(offset..).ok_or_else(bad_cursor)?);
            if offset < bytes.len() {
                return Ok(self.until(Position { item, offset: offset as u64, lines: 0 }));
            }
            offset = 0;
        }
        Ok(self.end())
    }

    /// Takes as many whole lines as fit, or part of a line that is longer than a page, and returns
    /// the number of bytes taken. A byte that is not UTF-8 is written as `\xNN`.
    pub fn push(&mut self, bytes: &[u8]) -> usize {
        // No byte takes less room than one, and what follows a character cannot change it.
        let bytes = &bytes[..bytes.len().min(self.room.saturating_add(4))];
        let mut taken = 0;
        let mut line_end = (!self.text.is_empty()).then_some((0, self.text.len()));
        for chunk in bytes.utf8_chunks() {
            let valid = chunk.valid().chars().map(Ok);
            for piece in valid.chain(chunk.invalid().iter().map(Err)) {
                let Some(room) = self.room.checked_sub(piece.map_or(5, escaped_length)) else {
                    let (taken, length) = line_end.unwrap_or((taken, self.text.len()));
                    self.text.truncate(length);
                    self.room = 0;
                    return taken;
                };
                self.room = room;
                match piece {
                    Ok(character) => self.text.push(character),
                    Err(byte) => self.text.push_str(&format!("\\x{byte:02x}")),
                }
                taken += piece.map_or(1, char::len_utf8);
                if piece == Ok('\n') {
                    line_end = Some((taken, self.text.len()));
                }
            }
        }
        taken
    }

    /// Takes a short line whole, even past the budget if the page is empty, or not at all.
    pub fn push_line(&mut self, line: &[u8]) -> bool {
        if !self.text.is_empty() {
            return self.push(line) == line.len();
        }
        let room = std::mem::replace(&mut self.room, usize::MAX);
        self.push(line);
        self.room = room.saturating_sub(usize::MAX - self.room);
        true
    }

    pub fn room(&self) -> usize {
        self.room
    }

    pub fn until(self, next: Position) -> Page {
        Page { next_cursor: Some(self.cursor(next)), text: self.text }
    }

    pub fn end(self) -> Page {
        Page { text: self.text, next_cursor: None }
    }

    /// The check at its end catches a mistyped cursor, which would otherwise skip text unnoticed.
    fn cursor(&self, Position { item, offset, lines }: Position) -> String {
        let position = format!("{item}.{offset}.{lines}");
        let check = self.subject.clone().chain_update(&position).finalize();
        format!("{position}.{}", hex::encode(&check[..4]))
    }
}

fn parse(cursor: &str) -> Option<Position> {
    let mut numbers = cursor.split('.').map(|number| number.parse::<usize>().ok());
    let mut next = || numbers.next().flatten();
    Some(Position { item: next()?, offset: next()? as u64, lines: next()? })
}

fn bad_cursor() -> Error {
    invalid(
        "this cursor does not belong to this review, view, path and query".into(),
        "pass `next_cursor` unchanged with the same arguments, or leave it out to start again",
    )
}

/// In a JSON string.
fn escaped_length(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' => 6,
        _ => character.len_utf8(),
    }
}
