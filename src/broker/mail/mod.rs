//! Mail: sending it, the queues in which it may wait, inboxes, and history.

pub(super) mod arrival;
pub mod attachments;
pub(super) mod broadcast;
pub(super) mod conversations;
pub(super) mod frames;
pub(super) mod history;
pub(super) mod inbox;
pub(super) mod messages;
pub mod post;
pub mod prune;
pub(super) mod receipts;
pub(super) mod search;
pub(super) mod stages;
pub(super) mod threads;
mod watch;
