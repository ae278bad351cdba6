//! Other workspaces: pairing with them, the link, and what waits for the operator.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Thread;
use crate::model::{
    Error, Id, MessageId, Name, ReviewId, Timestamp, WorkspaceKey,
    code::{FilePath, Finding, RepoId},
    invitation::{self, HostPort, PairingCode},
    is_default,
    ops::{Grant, Grants},
    relay::{RelayPoint, Ticket},
    wire::{Closed, Position, Report, SealingKey},
};

/// A pairing that an agent asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduction {
    pub asker: Asker,
    /// What to join; none for inviting.
    pub invitation: Option<invitation::Invitation>,
    pub progress: Introducing,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Asker {
    pub agent: Name,
    pub invites: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Introducing {
    AwaitingApproval(Id),
    Approved,
    Invited(invitation::Invitation, Timestamp),
    /// The code is confirmed, and the first link is to come.
    Pinned,
    Paired(WorkspaceKey),
    Failed(Error),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub key: WorkspaceKey,
    pub standing: Standing,
    /// Its own name and its name here, known from its first link on.
    pub names: Option<(Name, Name)>,
    pub addresses: Vec<SocketAddr>,
    pub grants: Grants,
    /// The stamp at which a grant was last taken back. Older approvals cover no further round.
    pub narrowed: u64,
    /// The agent to tell, once the workspace has said which agents it shares.
    pub introduces: Option<Asker>,
    /// Until then, a workspace that is being paired again may still say that it is unpaired.
    pub repairing_until: Option<Timestamp>,
    /// The name in its invitation, which may lead elsewhere tomorrow.
    #[serde(default)]
    pub host: Option<HostPort>,
    #[serde(default)]
    pub relay: Option<RelayPoint>,
    #[serde(default)]
    pub sealing_key: Option<SealingKey>,
    /// When its link was last lost.
    #[serde(default)]
    pub last_contact: Option<Timestamp>,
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
    /// The workspace's standing, as far as each entry of the log needs it.
    pub is_paired: bool,
    pub paused: bool,
    /// The last notice of a break in the log, so that the operator has one unread at most.
    pub notice: Option<MessageId>,
    /// The same, for the notice that its allowance is nearly used up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rate_notice: Option<MessageId>,
    /// Counts the entries that were changed after they got their number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revisions: u64,
    /// Entries that answer the peer's own. Those beyond the backlog have been confirmed since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: u64,
    /// When, in microseconds, the peer's allowance of entries is whole again.
    #[serde(default)]
    pub rested_at: i64,
    /// This workspace's relay, as the peer was last told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub knows_relay: Option<WorkspaceKey>,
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
    #[serde(default)]
    pub ticket: Option<Ticket>,
    pub asker: Option<Asker>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub id: Id,
    pub workspace: Option<WorkspaceKey>,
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
    /// A message or a task's note, by its stamp in its thread's queue.
    Queued(Thread, u64),
    InboundTask(Id),
    Pairing(Asker),
    Report(ReviewId, Report),
}
