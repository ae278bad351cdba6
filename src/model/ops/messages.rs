//! Sending, receiving and acknowledging messages.

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    Code, Id, MessageId, Name, WorkspaceKey,
    frame::{Frame, Receipt, Stage},
    is_default,
    limits::MAX_WAIT_SECONDS,
    task::TaskStatus,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    /// agent, operator, either @workspace, or * for everyone here
    pub to: String,
    pub text: String,
    /// Instead of @workspace
    pub workspace: Option<String>,
    /// The message_id that this answers
    pub in_reply_to: Option<String>,
    pub room: Option<String>,
    /// Paths of files
    pub attachments: Option<Vec<PathBuf>>,
    /// Default true
    pub ack_requested: Option<bool>,
    /// Retry key: the same key again returns the first result
    pub key: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<TaskStatus>,
    pub message_id: MessageId,
    pub stage: Stage,
    pub delivery_confirmed: bool,
    /// For a message to everyone: how many got it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipients: Option<usize>,
    /// And who did not, for a full inbox.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Name>,
    /// The link that is all it waits for, which only the node can say is up.
    #[serde(skip)]
    pub link: Option<WorkspaceKey>,
    /// What it waits on once that link is up.
    #[serde(skip)]
    pub beyond_link: Option<String>,
    /// For a retry: the first call's message has since been refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<Code>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receive {
    /// Default 0, at most 30
    pub timeout_seconds: Option<f64>,
    pub limit: Option<usize>,
    /// Start again from the oldest unacknowledged message
    pub replay: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    pub messages: Vec<Frame>,
    pub receipts: Vec<Receipt>,
    pub unacknowledged: u64,
    /// Whether the next `receive` has more to give at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: bool,
    pub timed_out: bool,
}

/// Everything unacknowledged, without moving an adapter's place in the inbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inbox {
    pub cursor: Option<String>,
    pub timeout_seconds: Option<f64>,
}

/// What is in the inbox and then what comes to it, without taking or marking anything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    pub cursor: Option<String>,
    pub timeout_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Messages {
    pub messages: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitReply {
    /// Of a message or review request that you sent
    pub message_id: String,
    /// Only a reply from this address
    pub from: Option<String>,
    /// Default and at most 30
    pub timeout_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Frame>,
    pub stage: Stage,
    pub timed_out: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledge {
    pub message_id: Option<String>,
    pub message_ids: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acknowledged {
    pub stage: Stage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// One message; with its next_cursor, the rest of its text
    pub message_id: Option<String>,
    /// Only messages to or from this address
    pub with: Option<String>,
    /// Only messages that contain this text
    pub query: Option<String>,
    pub cursor: Option<String>,
}

impl Receive {
    pub fn wait(&self) -> Duration {
        wait(self.timeout_seconds.unwrap_or(0.0))
    }
}

impl Inbox {
    pub fn wait(&self) -> Duration {
        wait(self.timeout_seconds.unwrap_or(0.0))
    }
}

impl Watch {
    pub fn wait(&self) -> Duration {
        wait(self.timeout_seconds.unwrap_or(0.0))
    }
}

impl WaitReply {
    pub fn wait(&self) -> Duration {
        wait(self.timeout_seconds.unwrap_or(MAX_WAIT_SECONDS))
    }
}

fn wait(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(MAX_WAIT_SECONDS)).unwrap_or_default()
}
