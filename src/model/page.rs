//! Fitting replies into a page.

use std::{io, str::FromStr};

use serde::Serialize;

use super::{Code, Error, Result};

/// What is left of a page, in bytes of JSON.
pub struct Space {
    left: usize,
    is_empty: bool,
}

const LONGEST_ESCAPE_BYTES: usize = r"\u0000".len();

impl Space {
    pub fn new(bytes: usize) -> Self {
        Self { left: bytes, is_empty: true }
    }

    /// Takes room for `item` if there is enough. The first always fits, so paging always advances.
    pub fn take(&mut self, item: &impl Serialize) -> bool {
        let bytes = weight(item) + 1;
        let fits = bytes <= self.left || self.is_empty;
        if fits {
            *self = Self { left: self.left.saturating_sub(bytes), is_empty: false };
        }
        fits
    }

    /// The first of `items`, as many as there is room for.
    pub fn fill<T: Serialize>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().take_while(|item| self.take(item)).collect()
    }

    pub fn left(&self) -> usize {
        self.left
    }
}

/// The longest start of `text` that weighs at most `bytes` as a JSON string.
pub fn fitting(text: &str, bytes: usize) -> &str {
    if text.len() * LONGEST_ESCAPE_BYTES <= bytes {
        return text;
    }
    let mut end = text.floor_char_boundary(bytes);
    loop {
        let excess = weight(&&text[..end]).saturating_sub(bytes + 2);
        if excess == 0 {
            return &text[..end];
        }
        // This never cuts more than it must.
        end = text.floor_char_boundary(end.saturating_sub(excess.div_ceil(LONGEST_ESCAPE_BYTES)));
    }
}

pub fn parse_cursor<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    cursor.filter(|text| !text.is_empty()).map(|t| t.parse().map_err(|_| bad_cursor())).transpose()
}

pub fn bad_cursor() -> Error {
    Error::new(
        Code::InvalidArgument,
        "that cursor is not from this listing",
        "pass `next_cursor` unchanged with the same arguments, or leave it out to start again",
    )
}

fn weight(item: &impl Serialize) -> usize {
    struct Scale(usize);

    impl io::Write for Scale {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut scale = Scale(0);
    serde_json::to_writer(&mut scale, item).map_or(0, |()| scale.0)
}
