//! Pair programming.

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    review::{Comment, Verdict},
    run::{BroadcastView, RunView},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartRun {
    pub writer: String,
    pub reviewer: String,
    pub repo: PathBuf,
    pub task: String,
    /// Rounds without approval before the operator is asked.
    pub rounds: u32,
    /// How long the side whose turn it is may stay silent.
    pub silence: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShowRun {
    pub run_id: String,
    /// Answer only once the run is over or escalated.
    pub wait: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListRuns {
    pub cursor: Option<String>,
    /// All those that wait for this node's operator, however old, and no others.
    #[serde(default)]
    pub escalated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunList {
    pub runs: Vec<RunView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExtendRun {
    pub run_id: String,
    pub rounds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopRun {
    pub run_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Broadcast {
    pub event_type: EventType,
    pub payload: Payload,
    pub clone_id: Option<String>,
    pub run_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventType {
    CommitReady,
    ReviewComplete,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    pub commit_ref: Option<String>,
    pub summary: Option<String>,
    pub files_changed: Option<Vec<String>>,
    pub iteration: Option<u32>,
    pub verdict: Option<Verdict>,
    pub comments: Option<Vec<Comment>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadBroadcasts {
    pub cursor: Option<String>,
    pub clone_id: Option<String>,
    pub run_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Broadcasts {
    #[serde(flatten)]
    pub run: RunView,
    pub broadcasts: Vec<BroadcastView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    pub state: Pulse,
    pub clone_id: Option<String>,
    pub run_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Pulse {
    #[serde(alias = "working")]
    Working,
    #[serde(alias = "idle")]
    Idle,
}
