//! The `file` view: one file's content, of any size.

use std::io::Read;

use super::page::{Pager, Position};
use crate::{
    git::{change::Change, content::Body, failure::Doing, tree::Mode},
    model::{Result, code::Page},
};

/// The remarks about a file are item 0.
const CONTENT: usize = 1;

pub fn read(change: &Change, path: &str, mut pager: Pager) -> Result<Page> {
    let (file, in_head) = change.locate(path)?;
    let mut remarks = String::new();
    if !in_head {
        remarks += "[not in the head: this is the file as the base has it]\n";
    }
    if file.mode == Mode::Symlink {
        remarks += "[symbolic link: its content is the path that it points to]\n";
    }
    let instead = match Body::load_up_to(change, &file, 0)? {
        Body::Large(size) => {
            if pager.start.item < CONTENT && !remarks.is_empty() {
                pager.push_line(remarks.as_bytes());
            }
            let offset = pager.start.offset;
            let mut bytes = Vec::new();
            // A little more than fits, so that no character is cut by the reading.
            let mut content =
                change.stream_from(file.id, offset)?.take((pager.room() as u64).saturating_add(4));
            content.read_to_end(&mut bytes).doing("reading a file")?;
            let offset = offset.saturating_add(pager.push(&bytes) as u64);
            let next = Position { item: CONTENT, offset, lines: 0 };
            return Ok(if offset < size { pager.until(next) } else { pager.end() });
        }
        Body::Text(text) => text,
        Body::Binary(size) => format!("[binary file, not shown: {size} bytes]\n").into(),
        Body::Withheld => "[withheld: the requester kept this file's content]\n".into(),
        Body::Absent => {
            "[not here: the change does not touch this file, and it was not sent]\n".into()
        }
    };
    pager.fill(1, |_| Ok([remarks.as_bytes(), &instead].concat()))
}
