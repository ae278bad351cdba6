//! How mail comes to the notice of an agent that is not asking for it.

use serde::{Deserialize, Serialize};

/// All that a wake-up ever says. Some routes give it the user's authority, so it is fixed.
pub const NUDGE: &str = "You have new pairtask mail. Call the pairtask receive tool and handle it.";

/// One conversation of a client, which its hooks, its adapter and its shell have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub pid: u32,
    /// For a client that holds several conversations in one process.
    pub thread: Option<String>,
}

/// Whether an agent can be woken, and by what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    /// Claude Code's `asyncRewake` hook.
    Hook,
    Channel,
    /// `codex queue`.
    Queue,
    /// Each review starts a process. Other mail is only kept.
    Worker,
    WorkerStopped,
    /// Its window is open, and looks at its mail when someone types there.
    Typing,
    /// It is set up, and has no window open.
    Closed,
    /// It has been woken too often with no word from a person.
    Halted,
    /// It has no hooks, or a route from a newer version.
    #[default]
    #[serde(other)]
    None,
}

/// Why an answer is not on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stall {
    Idle,
    Budget,
}

impl Window {
    pub fn is(&self, other: &Self) -> bool {
        self.thread == other.thread && (self.thread.is_some() || self.pid == other.pid)
    }
}

impl Stall {
    /// In words that follow the agent's name.
    pub fn explained(self) -> &'static str {
        match self {
            Self::Idle => "has gone idle without answering",
            Self::Budget => "has spent its budget, and goes on once that is renewed",
        }
    }
}

impl Wake {
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Hook | Self::Channel | Self::Queue | Self::Worker)
    }

    /// For a table.
    pub fn briefly(self) -> &'static str {
        match self {
            Self::Hook | Self::Channel | Self::Queue => "can be woken",
            Self::Worker => "worker",
            Self::WorkerStopped => "worker, stopped",
            Self::Typing => "wakes when you type",
            Self::Closed => "window closed",
            Self::Halted => "waking halted",
            Self::None => "cannot be woken",
        }
    }

    /// In words that follow the agent's name.
    pub fn explained(self) -> &'static str {
        match self {
            Self::Hook => "is woken by a hook",
            Self::Channel => "is woken by a channel",
            Self::Queue => "is woken by codex queue",
            Self::Worker => "is a worker, which reads only reviews",
            Self::WorkerStopped => "is a worker that is not running",
            Self::Typing => "cannot be woken until someone types in its window",
            Self::Closed => "cannot be woken until someone opens its window and types in it",
            Self::Halted => "is not woken again until its operator writes to it",
            Self::None => "cannot be woken, and gets mail when it calls receive",
        }
    }
}
