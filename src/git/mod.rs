//! Git repositories and the code of reviews: I/O that knows no rules.
//!
//! A review's code lives in a folder of its own, a minimal bare repository. [`capture`] copies a
//! change out of the user's repository into one, [`pack_file`] names the file to send, [`admit`]
//! checks what arrived and makes the reviewer's folder of it, and [`Change`] reads either.
//!
//! Everything here blocks. `docs/code.md` says what travels and what is refused.

mod admit;
mod ancestry;
mod attachment;
mod branch;
mod capture;
mod change;
mod commit;
mod content;
mod delta;
mod exclude;
mod export;
mod failure;
mod fence;
mod folder;
mod inert;
mod notes;
mod object;
mod outline;
mod pack;
mod patch;
mod path;
mod pin;
mod program;
mod rename;
mod repo;
mod revision;
mod scan;
mod send;
mod settings;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod workplace;
mod worktree;

pub use admit::{admit, admit_context};
pub use ancestry::{continues, is_at_tip};
pub use attachment::{inert_name, repo_of_file};
pub use branch::default_range;
pub use capture::{CaptureRequest, Earlier, capture, capture_context};
pub use change::Change;
pub use exclude::check_globs;
pub use fence::{fence_around, fenced, fenced_making};
pub use notes::{add_note_line, read_note};
pub use pin::{moved, resolve};
pub use repo::repo_id;
pub use send::pack_file;
pub use settings::lend_settings;
pub use view::ReadRequest;
pub use workplace::{commit_work, make_workplace, remove_workplace, swept_in};
pub use worktree::has_uncommitted;
