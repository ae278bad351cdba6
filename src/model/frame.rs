//! What an inbox hands to its owner.

use serde::{Deserialize, Serialize};

use super::{
    Code, Endpoint, MessageId, Name, Place, Timestamp, WorkspaceKey,
    attachment::Attachment,
    ops::ConnectionView,
    review::{ReviewState, ReviewView},
    run::RunView,
    task::TaskRef,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Frame {
    Msg(Box<MessageFrame>),
    Error(ErrorFrame),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageFrame {
    pub message_id: MessageId,
    pub origin: Origin,
    pub from: String,
    pub to: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<WorkspaceRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_reply_to: Option<MessageId>,
    pub text: String,
    /// Where `text` was cut; `history` gives the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    pub ack_requested: bool,
    pub replayed: bool,
    pub sent_at: Timestamp,
    /// Only in `history`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// Only in `history`: why the message got no further than its stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<Code>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Box<ReviewView>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pair_program: Option<Box<RunView>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Box<ConnectionView>>,
    /// The key of the decision that the message asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

/// Says that a message was refused after `send` had returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorFrame {
    pub message_id: MessageId,
    pub origin: Origin,
    pub code: Code,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "ack")]
pub struct Receipt {
    pub message_id: MessageId,
    pub stage: Stage,
    /// For a review request, the step that it has reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ReviewState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceRef {
    pub key: WorkspaceKey,
    pub local_name: Name,
}

/// Whose words a frame carries. It is worked out from the sender, and no request can state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Operator,
    Agent,
    Remote,
}

/// How far a message has come. Stages only advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Held,
    Accepted,
    Delivered,
    AdapterReceived,
    AgentAcknowledged,
}

impl Origin {
    pub fn of(sender: &Endpoint) -> Self {
        match sender.place {
            Place::There(_) => Self::Remote,
            Place::Here if sender.name.is_operator() => Self::Operator,
            Place::Here => Self::Agent,
        }
    }
}

impl Frame {
    pub fn review_mut(&mut self) -> Option<&mut ReviewView> {
        match self {
            Self::Msg(message) => message.review.as_deref_mut(),
            Self::Error(_) => None,
        }
    }
}
