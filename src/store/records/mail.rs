//! Messages, and the places where they wait.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::ReviewKey;
use crate::model::{
    CodeId, Endpoint, Error, Id, MessageId, Name, Place, Timestamp, WorkspaceKey,
    attachment::Attachment,
    audit::Direction,
    code::RepoId,
    frame::{Origin, Stage},
    is_default,
    ops::Circle,
    wake::Stall,
    wire::{RunState, TaskStep},
};

/// The counters of one agent's, or the operator's, mail.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mailbox {
    /// A new round starts with each adapter and each replay, and hands everything out again.
    pub round: u64,
    /// Entries before this stamp have been handed out in this round.
    pub next: u64,
    pub unacknowledged: u64,
    /// Those that count against `inbox_messages`.
    pub from_here: u64,
    /// The newest message that the owner took part in; each links to the one before.
    pub latest: Option<MessageId>,
    /// The newest receipt that waits for the owner; each links to the one before.
    #[serde(default)]
    pub receipt: Option<Id>,
    /// When, in microseconds, the sender's allowance is whole again.
    pub rested_at: i64,
    /// Frames that have never been handed out.
    #[serde(default)]
    pub unread: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nudges: Nudges,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nudges {
    pub state: Nudged,
    /// Since a person last typed or wrote.
    pub in_a_row: u32,
    /// Those that have brought no reading, and when the next may come.
    pub ignored: u32,
    pub not_before: Option<Timestamp>,
    /// How much was unread at the last one.
    pub unread: u64,
    /// Whether the operator has been told that the mail lies unread.
    pub is_reported: bool,
    /// Until when a turn that hooks have reported is taken to be running.
    #[serde(default)]
    pub busy_until: Option<Timestamp>,
    /// The stamp up to which requesters have been told that the agent went idle.
    pub settled: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nudged {
    #[default]
    No,
    Yes,
    /// A turn has been kept from ending for it.
    AtStop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InboxEntry {
    pub stamp: u64,
    /// The message to hand out, or the owner's own message that was refused.
    pub message: MessageId,
    pub is_refusal: bool,
    /// The round in which it was last handed out.
    pub shown_in: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub from: Endpoint,
    pub to: Endpoint,
    pub ack_requested: bool,
    pub sent_at: Timestamp,
    pub stage: Stage,
    pub text_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_reply_to: Option<MessageId>,
    /// When it joined its parties' histories.
    pub stamp: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
    /// Whether the node wrote it, so that nobody is owed a receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_notice: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Name>,
    /// For a message to everyone, whose `to` is then its own sender.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Box<Audience>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Box<Files>>,
    /// Its entry in the recipient's inbox, while it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inbox: Option<u64>,
    /// The thread in whose queue it waits, to leave or to be delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_in: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<(Origin, Error)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stalled: Option<Stall>,
    /// The message before it in the sender's and in the recipient's history. Links cost a commit
    /// no further page, where an index would cost one for each party.
    pub before: [Option<MessageId>; 2],
    /// The same in the conversation of its room, its paired workspace or everyone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_in_common: Option<MessageId>,
    /// It is about to be deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_pruned: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OpenSpan {
    pub first_stamp: u64,
    pub messages: Vec<MessageId>,
    pub text_bytes: u64,
}

/// One of the operator's conversations.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    pub with: Circle,
    /// An agent's is that of its mailbox.
    pub latest: Option<MessageId>,
    /// Its messages in the operator's inbox.
    pub unread: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Review(ReviewKey),
    Task(Id),
    Run(Id),
    Connection(WorkspaceKey),
    /// With the decision's key.
    Decision(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audience {
    /// Each has the copy with the number of its place here.
    pub members: Vec<Name>,
    pub skipped: Vec<Name>,
    pub received: usize,
    pub acknowledged: usize,
}

/// A message's attachments. Their paths are relative to the folder, and there once they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Files {
    pub folder: CodeId,
    /// With the other party's place, their key among the kept files.
    pub stamp: u64,
    pub list: Vec<Attachment>,
    /// Unless the operator approved them: the grants under which they may leave.
    pub repos: Vec<RepoId>,
    /// The exclusions that they were checked against.
    pub exclude: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<u64>,
}

/// Attachments that are on this disk or on their way to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptFiles {
    pub message: Id,
    pub place: Place,
    pub stamp: u64,
    pub folder: CodeId,
    pub bytes: u64,
    /// Set once their recipient is done with the message.
    pub until: Option<Timestamp>,
}

/// Something that waits behind others of its task, run or thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queued {
    pub thread: Thread,
    pub stamp: u64,
    pub item: Item,
    pub approval: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    pub workspace: WorkspaceKey,
    pub direction: Direction,
    pub id: Id,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Message(Id),
    Task(TaskStep),
    Run(RunState),
}

/// What a retry key stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retry {
    pub arguments: ByteBuf,
    pub id: Id,
}

impl Message {
    pub fn review(&self) -> Option<ReviewKey> {
        match self.topic {
            Some(Topic::Review(review)) => Some(review),
            _ => None,
        }
    }

    pub fn task(&self) -> Option<Id> {
        match self.topic {
            Some(Topic::Task(task)) => Some(task),
            _ => None,
        }
    }

    pub fn place(&self) -> Place {
        self.from.place.or(self.to.place)
    }
}
