//! Every bound that a caller can meet, with its reason.

use std::num::{NonZeroU32, NonZeroU64};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Code, Error, Result};

/// The limits that `[limits]` in `config.toml` can change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Per sender. Stops a looping agent long before it fills a disk.
    pub messages_per_minute: NonZeroU32,
    /// Per paired workspace, of all that it sends. Each entry may add to the audit record.
    #[serde(deserialize_with = "link_entries")]
    pub link_entries_per_hour: NonZeroU32,
    /// Unacknowledged local messages per inbox.
    pub inbox_messages: u64,
    #[serde(deserialize_with = "text_bytes")]
    pub text_bytes: usize,
    /// The disk that one workspace's code may take here, and likewise its unread mail.
    pub workspace_bytes: u64,
    /// Keeps one noisy workspace from burying everyone else's reviews.
    pub open_reviews: usize,
    /// How long a request may stay undecided.
    pub request_expiry_seconds: NonZeroU64,
    /// How long an agent may leave a review that it accepted untouched.
    pub review_idle_seconds: NonZeroU64,
    /// Per agent, with no word from a person. Ends a ring of agents that answer each other.
    pub wakes_in_a_row: NonZeroU32,
}

/// What an MCP result may weigh: the strictest client cuts at 12 kB.
pub const AGENT_PAGE_BYTES: usize = 9_000;
/// What one reply to the CLI may weigh; it asks again until it has everything.
pub const CLI_PAGE_BYTES: usize = 4 << 20;
/// Rounds of a run without approval before the operator is asked, unless they say otherwise.
pub const ROUNDS: u32 = 5;
/// Below every client's time-out for a call.
pub const MAX_WAIT_SECONDS: f64 = 30.0;
/// The most that `text_bytes` can be raised to, so that any text fits one operation on the link.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// Small enough that the receiver's commit of one frame keeps nobody waiting long.
pub const MAX_FRAME_ENTRIES: usize = 256;
/// One operation on the link.
pub const MAX_OPERATION_BYTES: usize = 2 << 20;
/// A scope, a reason, a retry key or a description, which are always shown whole.
pub const MAX_NOTE_BYTES: usize = 2_000;
/// A verdict's summary or one of its comments, each of which must fit an MCP result.
pub const MAX_COMMENT_BYTES: usize = 7_000;
/// Agents that one workspace can tell another about.
pub const MAX_SHARED_AGENTS: usize = 500;
/// Addresses kept for one peer, so that it cannot turn this node into a port scanner.
pub const MAX_PEER_ADDRESSES: usize = 8;
/// Long enough to pass a code on, and too short for it to be found in a chat log later.
pub const INVITATION_LASTS: std::time::Duration = std::time::Duration::from_mins(10);
/// Three guesses at 33 bits leave a guesser one chance in billions.
pub const MAX_PAIRING_GUESSES: u8 = 3;
/// Far fewer than there are slots, so that a free slot is quickly found.
pub const MAX_OPEN_INVITATIONS: usize = 300;

pub const MAX_ATTACHMENT_BYTES: u64 = 1 << 30;
/// Per message, so that their list fits an MCP result beside the text.
pub const MAX_ATTACHMENTS: usize = 8;
/// A task's title, a claim, or a field of a status: one line each.
pub const MAX_TITLE_BYTES: usize = 300;
/// The task of a pair-programming run, which its first notice shows whole.
pub const MAX_RUN_TASK_BYTES: usize = 4_000;

impl Default for Limits {
    fn default() -> Self {
        const HOUR: NonZeroU64 = NonZeroU64::new(3600).unwrap();
        Self {
            messages_per_minute: const { NonZeroU32::new(600).unwrap() },
            link_entries_per_hour: const { NonZeroU32::new(360_000).unwrap() },
            inbox_messages: 10_000,
            text_bytes: 256 << 10,
            workspace_bytes: 4 << 30,
            open_reviews: 500,
            wakes_in_a_row: const { NonZeroU32::new(50).unwrap() },
            request_expiry_seconds: const { NonZeroU64::new(7 * 24 * HOUR.get()).unwrap() },
            review_idle_seconds: const { NonZeroU64::new(2 * HOUR.get()).unwrap() },
        }
    }
}

/// Refuses `what` if it is over `limit` bytes.
pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::new(
        Code::TooLarge,
        format!("{what} has {bytes} bytes, and the limit is {limit}"),
        "shorten it or split it",
    ))
}

fn text_bytes<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let too_much = || de::Error::custom(format!("`text_bytes` can be at most {MAX_TEXT_BYTES}"));
    Some(usize::deserialize(from)?).filter(|bytes| *bytes <= MAX_TEXT_BYTES).ok_or_else(too_much)
}

fn link_entries<'de, D: Deserializer<'de>>(from: D) -> Result<NonZeroU32, D::Error> {
    let too_few = || de::Error::custom(format!("one frame can have {MAX_FRAME_ENTRIES} entries"));
    let fits_a_frame = |limit: &NonZeroU32| limit.get() as usize >= MAX_FRAME_ENTRIES;
    Some(NonZeroU32::deserialize(from)?).filter(fits_a_frame).ok_or_else(too_few)
}
