//! Working beside others in one workspace: status, decisions, claims, rooms and checkpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    Id, MessageId, Name, ReviewId, Timestamp, frame::Stage, is_default, review::ReviewState,
    run::RunView, task::TaskStatus,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclareStatus {
    pub state: AgentState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "ref")]
    pub reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    #[serde(alias = "working")]
    Active,
    Waiting,
    Blocked,
    Idle,
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentStatus {
    #[serde(flatten)]
    pub declared: DeclareStatus,
    pub at: Timestamp,
    pub age_seconds: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestDecision {
    pub summary: String,
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionView {
    pub message_id: MessageId,
    /// Whether the operator was told outside their inbox; never what they decided.
    pub delivery: Delivery,
    /// The start of the operator's latest reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_id: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    NotConfigured,
    Notified,
    Failed,
}

/// A decision that its operator has not answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenDecision {
    pub message_id: MessageId,
    pub agent: Name,
    pub key: String,
    pub summary: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// A message_id, a job's name or a path pattern
    pub what: String,
    pub release: Option<bool>,
    /// Default 1800
    pub ttl_seconds: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claimed {
    /// Whether the caller has it now.
    pub claimed: bool,
    /// The caller's claim, or the one in its way.
    #[serde(flatten)]
    pub holding: Option<Holding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holding {
    pub what: String,
    pub owner: Name,
    pub expires_at: Timestamp,
}

/// Creates a room or sets who is in it. An empty list opens it to all, and none only asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetRoom {
    pub name: Name,
    pub members: Option<Vec<Name>>,
    pub remove: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoomView {
    pub name: Name,
    pub members: Vec<Name>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Situation {
    pub agent: Name,
    pub workspace: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<AgentStatus>,
    pub unanswered: Vec<Pending>,
    pub decisions: Vec<OpenDecision>,
    pub unacknowledged: Vec<Pending>,
    pub reviews: Vec<OpenReview>,
    pub tasks: Vec<OpenTask>,
    pub pair_programs: Vec<RunView>,
    pub claims: Vec<Holding>,
    /// Whether a list was cut short to fit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: bool,
    pub wake: String,
    pub budget: String,
}

/// A message, with who is at its other end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub message_id: MessageId,
    pub with: String,
    pub stage: Stage,
    /// Only of the agent's own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenReview {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ask_id: Option<ReviewId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_id: Option<ReviewId>,
    pub with: String,
    pub state: ReviewState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenTask {
    pub task_id: Id,
    pub creator: String,
    pub assignee: String,
    pub status: TaskStatus,
}
