//! What an operator who is away is told. A command and a webhook get it as JSON.

use serde::{Deserialize, Serialize};

use super::{Name, frame::Origin};

#[derive(Clone, Debug, Serialize)]
pub struct Alert {
    pub event: Event,
    pub workspace: Name,
    /// Of the message or the approval.
    pub id: String,
    /// In the node's own words.
    pub title: String,
    /// The start of what was written, with no control characters.
    pub text: String,
    /// Whose words `text` has.
    pub origin: Origin,
    /// How many others came at the same time, and get no alert of their own.
    pub more: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Decision,
    Approval,
    /// The node's own word, as that a run has escalated.
    Notice,
    Message,
    #[serde(skip_deserializing)]
    Test,
}
