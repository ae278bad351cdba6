//! Asking after the node itself.

use std::{net::SocketAddr, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{AgentView, Health, Holding, OpenDecision, WorkspaceView};
use crate::model::{Id, Name, WorkspaceKey, review::Progress};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: Name,
    pub key: WorkspaceKey,
    pub pid: u32,
    pub version: String,
    pub home: PathBuf,
    /// Empty until pairing is first used.
    pub listening: Vec<SocketAddr>,
    pub agents: Vec<AgentView>,
    pub workspaces: Vec<WorkspaceView>,
    #[serde(default)]
    pub relays: Vec<RelayView>,
    pub unread: u64,
    pub approvals: usize,
    pub decisions: Vec<OpenDecision>,
    pub claims: Vec<Holding>,
    pub rooms: Vec<Name>,
    pub transfers: Vec<Transfer>,
    /// Why the node cannot listen, if it should and cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RelayView {
    pub address: String,
    /// Whether this workspace has its token. Otherwise it is a paired workspace's.
    pub own: bool,
    pub connected: bool,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transfer {
    /// The review or the message.
    pub id: Id,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stopping {
    pub pid: u32,
}
