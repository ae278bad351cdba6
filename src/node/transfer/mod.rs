//! Packs and attachments on streams of their own: from disk to disk, and resumed after any break.

mod download;
mod progress;
mod upload;

pub use download::Download;
pub use progress::{Tracker, Transfers};
pub use upload::{file_for, upload};

use crate::model::code::Content;

/// What a transfer carries. Each kind takes turns apart, so that no large one holds up a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cargo {
    Change,
    Context,
    Attachment,
}

impl From<Content> for Cargo {
    fn from(content: Content) -> Self {
        if content == Content::Change { Self::Change } else { Self::Context }
    }
}
