//! A task as its two parties see it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Id, Timestamp, frame::Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TaskStatus {
    Submitted,
    Working,
    #[serde(alias = "input_required")]
    InputRequired,
    Completed,
    Failed,
    #[serde(alias = "canceled")]
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskView {
    pub task_id: Id,
    pub title: String,
    pub status: TaskStatus,
    pub creator: String,
    pub assignee: String,
    /// The origin of the other party's words.
    pub origin: Origin,
    /// What came with the last change of status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
    pub updated_at: Timestamp,
}

/// The task that a frame belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRef {
    pub task_id: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub status: TaskStatus,
}

impl TaskStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Submitted | Self::Working | Self::InputRequired)
    }
}

impl std::fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&super::label(self))
    }
}
