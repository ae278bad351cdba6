//! A pair-programming run as its parties and their operator see it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Id, ReviewId,
    code::{FilePath, ObjectId},
    frame::Origin,
    review::Assessment,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Writing,
    Reviewing,
    Approved,
    Escalated,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    Writer,
    Reviewer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunView {
    pub run_id: Id,
    /// The reader's own role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approach_hint: Option<Seat>,
    pub phase: Phase,
    pub iteration: u32,
    pub writer: String,
    pub reviewer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The origin of the task.
    pub origin: Origin,
    /// The reviewer is told of neither the worktree nor the branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The latest round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_id: Option<ReviewId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
    /// Once approved, the command that merges exactly what was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<String>,
}

/// One side's signal in one round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BroadcastView {
    pub event_type: super::ops::EventType,
    pub clone_id: String,
    pub origin: Origin,
    pub payload: PayloadView,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PayloadView {
    pub iteration: u32,
    pub commit_ref: ObjectId,
    pub review_id: ReviewId,
    #[serde(flatten)]
    pub content: PayloadContent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PayloadContent {
    Verdict {
        #[serde(flatten)]
        assessment: Assessment,
        /// Where `reviews_asked` goes on with the comments.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next_cursor: Option<String>,
    },
    Commit {
        summary: String,
        /// As git has them, not as the writer listed them; cut short if there are many.
        files_changed: Vec<FilePath>,
    },
}

impl Phase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Approved | Self::Stopped)
    }
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&super::label(self))
    }
}
