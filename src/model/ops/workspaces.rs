//! Pairing, grants and the operator's approvals.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    Id, Name, ReviewId, Timestamp, WorkspaceKey,
    attachment::Attachment,
    audit::{AuditKind, AuditRecord, Direction},
    code::{ChangedFile, FilePath, Finding, RepoId},
    invitation::{HostPort, Invitation, Slot},
    is_default,
    relay::RelayAddress,
    review::{Context, ReviewView},
    wake::Wake,
    wire::SharedAgent,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspaces {
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Directory {
    pub here: Here,
    pub workspaces: Vec<WorkspaceView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Here {
    pub name: Name,
    pub key: WorkspaceKey,
    /// The caller's own ID.
    pub you: Name,
    pub agents: Vec<AgentView>,
    pub rooms: Vec<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentView {
    pub id: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    pub connected: bool,
    pub wake: Wake,
    /// For the operator only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<super::AgentStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceView {
    pub key: WorkspaceKey,
    pub name: Name,
    pub local_name: Name,
    pub connected: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Their agents that are shared with this workspace.
    pub agents: Vec<SharedAgent>,
    /// The rest is for the operator only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<Grants>,
    /// Operations that they have not confirmed yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queued: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(flatten)]
    pub health: Health,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// How a link, or the connection with a relay, has been doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Health {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_contact: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<String>,
    /// How far their clock is ahead of this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_skew_seconds: Option<i64>,
    /// While the link is down and there is a relay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mailbox: Option<Deposit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deposit {
    Pending,
    /// All that waits for the workspace is at the relay, so this node may go.
    Stored,
    /// It is at a relay that the workspace has not heard of.
    Untold,
}

/// What both forms of `pair` set and remember.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Introduction {
    pub name: Option<Name>,
    pub relay: Option<RelayChoice>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelayChoice {
    Use(RelayAddress),
    Off,
}

/// What the operator has granted one workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// The shared agents, and how requests to each are treated. The operator needs no sharing and
    /// is listed only to give requests to the operator a policy.
    pub agents: BTreeMap<Name, Requests>,
    pub repos: BTreeMap<RepoId, Context>,
    /// For code from other repositories, once the operator approves it.
    pub context: Context,
    pub exclude: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requests {
    #[default]
    Ask,
    Auto,
    Off,
}

/// Additions to [`Grants`]. A client names repositories by any folder inside them, and the node
/// turns those into [`RepoId`]s before the broker sees them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant<Repo = PathBuf> {
    pub agents: Vec<Name>,
    pub requests: Option<Requests>,
    pub repos: Vec<Repo>,
    pub context: Option<Context>,
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invite {
    #[serde(flatten)]
    pub introduction: Introduction,
    pub expires_in: Duration,
    /// The address to print, where the joiner must come through a forwarded port.
    pub address: Option<HostPort>,
    pub grant: Grant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invited {
    pub code: String,
    pub invitation: Invitation,
    pub expires_at: Timestamp,
    pub usable_from: String,
    /// Whether the bare code can be found by mDNS.
    pub announced: bool,
    pub other_addresses: Vec<HostPort>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitPairing {
    pub slot: Slot,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Withdraw {
    pub slot: Slot,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub invitation: Invitation,
    #[serde(flatten)]
    pub introduction: Introduction,
    pub grant: Grant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paired {
    pub paired: WorkspaceView,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share<Repo = PathBuf> {
    pub workspace: Name,
    pub grant: Grant<Repo>,
}

/// Takes back what is named, or every agent and repository if nothing is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unshare<Repo = PathBuf> {
    pub workspace: Name,
    pub agents: Vec<Name>,
    pub repos: Vec<Repo>,
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unpair {
    pub workspace: Name,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rename {
    pub workspace: Name,
    pub local_name: Name,
}

/// Stops or restarts all traffic with one workspace, or with every one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    pub workspace: Option<Name>,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceList {
    pub workspaces: Vec<WorkspaceView>,
}

/// The audit records that match, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audit {
    pub workspace: Option<Name>,
    pub agent: Option<Name>,
    pub kind: Option<AuditKind>,
    pub direction: Option<Direction>,
    /// Part of a path or of a commit ID, or an ID.
    pub query: Option<String>,
    pub since: Option<Timestamp>,
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditPage {
    pub records: Vec<AuditRecord>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approvals {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalList {
    pub approvals: Vec<ApprovalView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalView {
    pub id: Id,
    pub kind: ApprovalKind,
    /// In the node's own words.
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    /// Why it waits.
    pub reasons: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<ReviewView>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<ChangedFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untracked: Vec<FilePath>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The words of the message or the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalKind {
    InboundReview,
    InboundTask,
    Pairing,
    OutboundCode,
    OutboundContext,
    OutboundMessage,
    OutboundVerdict,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decide {
    /// An approval's ID or the start of it, or the ID of the review or message that waits.
    pub id: String,
    pub approve: bool,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub id: Id,
    pub approved: bool,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_id: Option<ReviewId>,
    /// For a pairing, the agent that asked and whether it invites.
    #[serde(skip)]
    pub asker: Option<(Name, bool)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<super::ConnectionView>,
}

impl<Repo> Default for Grant<Repo> {
    fn default() -> Self {
        Self { agents: vec![], requests: None, repos: vec![], context: None, exclude: vec![] }
    }
}
