//! What is stored. Field names are part of the format: a new field needs a default, and any other
//! change a migration.

use std::{net::SocketAddr, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::{
    CodeId, Endpoint, Error, Id, MessageId, Name, Place, ReviewId, Timestamp, WorkspaceKey,
    attestation::Envelope,
    code::{FilePath, Finding, Followed, Range, RepoId},
    frame::{Origin, Stage},
    invitation::{PairingCode, Slot},
    ops::{Grant, Grants},
    review::{Assessment, ReviewState, Side},
    wire::{Closed, Position, Report, ReviewRequest, SharedAgent},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub name: Name,
    /// The name that the settings last gave, so that only a change there overrides `pair --name`.
    pub configured_name: Option<Name>,
    /// The last `PAIRTASK_LISTEN`. A client that starts the node without it must not widen it.
    pub listen: Option<Vec<SocketAddr>>,
    /// The addresses last bound, whose ports are tried first.
    pub bound: Vec<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub id: Name,
    /// Empty for an agent that was shared before it first connected.
    pub project: Option<PathBuf>,
    pub about: Option<String>,
    /// The process of its last adapter, which may outlive a node.
    pub adapter_pid: Option<u32>,
}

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
    /// When, in microseconds, the sender's allowance is whole again.
    pub rested_at: i64,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<ReviewKey>,
    /// Its entry in the recipient's inbox, while it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inbox: Option<u64>,
    /// The approval that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<(Origin, Error)>,
    /// The message before it in the sender's and in the recipient's history. Links cost a commit
    /// no further page, where an index would cost one for each party.
    pub before: [Option<MessageId>; 2],
}

/// What a retry key stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retry {
    pub arguments: ByteBuf,
    pub id: Id,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub key: WorkspaceKey,
    pub standing: Standing,
    /// Its own name and its name here, known from its first link on.
    pub names: Option<(Name, Name)>,
    pub addresses: Vec<SocketAddr>,
    pub grants: Grants,
    pub agents: Vec<SharedAgent>,
    /// The stamp at which a grant was last taken back. Older approvals cover no further round.
    pub narrowed: u64,
    /// Until then, a workspace that is being paired again may still say that it is unpaired.
    pub repairing_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The code was confirmed, and the first link will complete the pairing.
    Pending {
        until: Timestamp,
    },
    Paired,
    /// Until the time given, a peer that calls is told so.
    Unpaired {
        telling_until: Option<Timestamp>,
    },
}

/// Both directions of the log with one workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Link {
    pub numbered: Position,
    pub confirmed: Position,
    pub received: Position,
    /// The weight of its mail that waits in inboxes here.
    pub mail_bytes: u64,
    /// The last notice about this link, so that the operator has one unread at most.
    pub notice: Option<MessageId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutboxRow {
    pub number: u64,
    pub id: Id,
    /// The agent whose grant it needs.
    pub sender: Option<Name>,
    /// The encoded operation, or none for the stored message with this ID.
    pub op: Option<ByteBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub code: PairingCode,
    pub expires_at: Timestamp,
    pub guesses: u8,
    pub grant: Grant<RepoId>,
    pub closed: Option<Closed>,
    pub joiner: Option<WorkspaceKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub id: Id,
    pub workspace: WorkspaceKey,
    pub subject: Subject,
    pub reasons: Vec<String>,
    pub findings: Vec<Finding>,
    pub untracked: Vec<FilePath>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    InboundReview(ReviewId),
    Code(ReviewId),
    Context(ReviewId),
    /// A message, and those behind it in its thread.
    Messages(Vec<Id>),
    Report(ReviewId, Report),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReviewKey {
    pub side: Side,
    pub id: ReviewId,
}

/// One party's record of a review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub key: ReviewKey,
    /// Where the other party is.
    pub place: Place,
    pub request: ReviewRequest,
    pub state: ReviewState,
    pub assessment: Option<Assessment>,
    pub envelope: Option<Envelope>,
    pub reason: Option<String>,
    /// Where the branch was when it was last looked at, if elsewhere than at the pins.
    pub moved_to: Option<Range>,
    pub checked_at: Timestamp,
    pub code: Option<CodeId>,
    pub code_bytes: u64,
    pub export_bytes: u64,
    /// Whether the reviewer lacked the round that this one builds on, and needs whole packs.
    pub whole: bool,
    pub context: ContextState,
    /// Whether the reviewer's node admitted the code.
    pub arrived: bool,
    /// The stamp at which this side's operator approved it, or an earlier round on the same branch.
    pub approved: Option<u64>,
    /// The last round before it that has a verdict.
    pub baseline: Option<ReviewId>,
    pub approval: Option<Id>,
    /// When it times out; once it has ended, when its code is given back.
    pub deadline: Option<Timestamp>,
    /// Only the requester's record has it.
    pub source: Option<Source>,
}

/// How far the untouched files have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContextState {
    Absent,
    Preparing,
    Held,
    Ready,
    Arrived,
}

/// Where a review's code came from, and on what terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub repo: RepoId,
    pub followed: Option<Followed>,
    pub branch: Option<String>,
    /// As the requester gave it. The request names the last round that the reviewer has seen.
    pub supersedes: Option<ReviewId>,
    pub exclude: Vec<String>,
    /// Untracked files that the operator let go in this round or an earlier one.
    pub released: Vec<FilePath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub review: ReviewKey,
    pub open: bool,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timer {
    Invitation(Slot),
    Workspace(WorkspaceKey),
    Review(ReviewKey),
}

impl ReviewKey {
    pub fn requester(id: ReviewId) -> Self {
        Self { side: Side::Requester, id }
    }

    pub fn reviewer(id: ReviewId) -> Self {
        Self { side: Side::Reviewer, id }
    }
}

impl Review {
    pub fn requester(&self) -> Endpoint {
        self.party(Side::Requester, &self.request.from)
    }

    pub fn reviewer(&self) -> Endpoint {
        self.party(Side::Reviewer, &self.request.to)
    }

    /// The party whose record this is, and then the other one.
    pub fn parties(&self) -> (Endpoint, Endpoint) {
        match self.key.side {
            Side::Requester => (self.requester(), self.reviewer()),
            Side::Reviewer => (self.reviewer(), self.requester()),
        }
    }

    fn party(&self, side: Side, name: &Name) -> Endpoint {
        let place = if side == self.key.side { Place::Here } else { self.place };
        Endpoint { name: name.clone(), place }
    }
}
