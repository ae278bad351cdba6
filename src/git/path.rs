//! Paths in a tree, which are bytes, and how they are written for people.

use std::fmt::{self, Write};

use crate::model::code::FilePath;

/// The characters that git escapes by a letter, with that letter.
const ESCAPES: [(u8, u8); 9] = [
    (0x07, b'a'),
    (0x08, b'b'),
    (b'\t', b't'),
    (b'\n', b'n'),
    (0x0b, b'v'),
    (0x0c, b'f'),
    (b'\r', b'r'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

/// The root is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TreePath(Vec<u8>);

impl TreePath {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// Takes a path as it is displayed, or as a person would type it.
    pub fn parse(text: &str) -> Self {
        let bytes = unquote(text).unwrap_or_else(|| text.into());
        let names = bytes.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
        Self(names.collect::<Vec<_>>().join(&b'/'))
    }

    pub fn join(&self, name: &[u8]) -> Self {
        if self.is_root() { Self::new(name) } else { Self([&self.0, name].join(&b'/')) }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    pub fn file_name(&self) -> &[u8] {
        self.names().next_back().unwrap_or_default()
    }

    /// Whether this is `other`, or lies below it.
    pub fn is_within(&self, other: &Self) -> bool {
        let rest = self.0.strip_prefix(other.as_bytes());
        other.is_root() || rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
    }

    pub fn quoted(&self) -> FilePath {
        FilePath(self.to_string())
    }
}

/// Whether a character shows as nothing, or reorders its neighbours. HFS+ ignores most of these.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs_quotes = |c: char| c.is_control() || is_invisible(c) || matches!(c, '"' | '\\');
        if let Ok(plain) = str::from_utf8(&self.0)
            && !plain.contains(needs_quotes)
        {
            return f.write_str(plain);
        }
        f.write_char('"')?;
        for &byte in &self.0 {
            match ESCAPES.iter().find(|(raw, _)| *raw == byte) {
                Some(&(_, letter)) => write!(f, "\\{}", char::from(letter))?,
                None if matches!(byte, b' '..=b'~') => f.write_char(byte.into())?,
                None => write!(f, "\\{byte:03o}")?,
            }
        }
        f.write_char('"')
    }
}

fn unquote(text: &str) -> Option<Vec<u8>> {
    let mut rest = text.strip_circumfix('"', '"')?.bytes();
    let mut bytes = Vec::new();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let first = rest.next()?;
        bytes.push(match ESCAPES.iter().find(|(_, letter)| *letter == first) {
            Some(&(raw, _)) => raw,
            None => {
                let digits = [first, rest.next()?, rest.next()?];
                u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
            }
        });
    }
    Some(bytes)
}
