//! What the operator's screen reads, and the alerts for when nobody is at it.

use serde::{Deserialize, Serialize};

use crate::model::{MessageId, Name, WorkspaceKey, frame::MessageFrame};

/// Whom a conversation is with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Circle {
    /// Messages to `*` outside any room, and the node's notices to the operator.
    Everyone,
    Room(Name),
    /// All that the agent sent and got.
    Agent(Name),
    /// All that went to the workspace or came from it.
    Workspace(WorkspaceKey),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversations {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConversationList {
    pub conversations: Vec<ConversationView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConversationView {
    pub with: Circle,
    pub name: String,
    /// Its messages that the operator has not acknowledged.
    pub unread: u64,
}

/// A page of a conversation, newest first. It takes and marks nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadConversation {
    pub with: Circle,
    pub query: Option<String>,
    pub cursor: Option<MessageId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConversationPage {
    pub messages: Vec<Said>,
    pub next_cursor: Option<MessageId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Said {
    pub frame: MessageFrame,
    /// Whether it is in the operator's inbox.
    pub is_unread: bool,
    /// Whether the words are the node's, on something that `from` caused.
    pub is_notice: bool,
    /// Why it was refused, or what it waits on.
    pub hitch: Option<String>,
}

/// Answers once the revision is another than `seen`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitChange {
    pub seen: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub revision: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestAlert {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertOutcomes {
    pub routes: Vec<AlertOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertOutcome {
    pub route: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}
