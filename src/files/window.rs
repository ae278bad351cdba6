//! Reads content of any size as overlapping windows, cut at line ends where there are any.

use std::io::Read;

use memchr::{memchr_iter, memrchr};

use crate::model::{Error, Result};

const WINDOW: usize = 1 << 20;
/// Anything up to this long is whole in some window; a 4096-bit private key takes a fifth of it.
pub const OVERLAP: usize = 16 << 10;

const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

pub struct Windows<R> {
    content: R,
    window: Window,
    /// What has been read beyond the window's end.
    ahead: Vec<u8>,
    finished: bool,
}

#[derive(Default)]
pub struct Window {
    pub bytes: Vec<u8>,
    pub offset: u64,
    /// The line that the window starts in, counted from 1.
    pub line: usize,
}

impl<R: Read> Windows<R> {
    /// `content` starts at that offset and line of its file.
    pub fn new(content: R, offset: u64, line: usize) -> Self {
        let window = Window { bytes: Vec::new(), offset, line };
        Self { content, window, ahead: Vec::new(), finished: false }
    }

    pub fn advance(&mut self) -> Result<Option<&Window>> {
        if self.finished {
            return Ok(None);
        }
        let Window { bytes, offset, line } = &mut self.window;
        let passed = line_start_near(bytes, bytes.len().saturating_sub(OVERLAP), OVERLAP);
        *offset += passed as u64;
        *line = line.saturating_add(count_newlines(&bytes[..passed]));
        bytes.drain(..passed);
        bytes.append(&mut self.ahead);

        let room = WINDOW - bytes.len();
        bytes.reserve(OVERLAP);
        let read = (&mut self.content)
            .take(room as u64)
            .read_to_end(bytes)
            .map_err(|cause| Error::io("reading a file", cause))?;
        self.finished = read < room;
        if !self.finished {
            self.ahead = bytes.split_off(line_start_near(bytes, WINDOW, WINDOW / 2));
        }
        Ok(Some(&self.window))
    }

    /// Gives `read` each window's line and bytes. Every window of UTF-16 gets the file's mark.
    pub fn read_each(mut self, mut read: impl FnMut(usize, &[u8])) -> Result<()> {
        let mut mark = None;
        while let Some(Window { bytes, offset, line }) = self.advance()? {
            match mark {
                Some(mark) => read(*line, &[mark, &bytes[*offset as usize % 2..]].concat()),
                None => read(*line, bytes),
            }
            if *offset == 0 {
                mark = UTF16_MARKS.into_iter().find(|mark| bytes.starts_with(mark));
            }
        }
        Ok(())
    }
}

pub fn count_newlines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

/// The start of the line that `position` is in, or `position` if that is more than `reach` back.
fn line_start_near(bytes: &[u8], position: usize, reach: usize) -> usize {
    let from = position.saturating_sub(reach);
    memrchr(b'\n', &bytes[from..position]).map_or(position, |end| from + end + 1)
}
