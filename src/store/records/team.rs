//! This workspace, its agents, and the work that they share.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{
    Endpoint, Id, Name, Place, ReviewId, Timestamp, WorkspaceKey,
    code::Workplace,
    ops::Delivery,
    ops::{DeclareStatus, Usage},
    relay::RelayAddress,
    run::Phase,
    task::TaskStatus,
    wake::{Wake, Window},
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
    #[serde(default)]
    pub relay: Option<RelayAddress>,
    /// As for the name, so that only a change in the settings overrides `pair --relay`.
    #[serde(default)]
    pub configured_relay: Option<RelayAddress>,
    /// The relays where a vouch of this workspace's stands, until it has taken that back.
    #[serde(default)]
    pub vouches_at: Vec<RelayAddress>,
    /// Whether the stored messages have been linked into conversations.
    #[serde(default)]
    pub has_conversations: bool,
    /// Whether the indexes and chains of format 2 have been made.
    #[serde(default)]
    pub has_indexes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub id: Name,
    /// Empty for an agent that was shared before it first connected.
    pub project: Option<PathBuf>,
    pub about: Option<String>,
    /// The process of its last adapter, which may outlive a node.
    pub adapter_pid: Option<u32>,
    pub status: Option<(DeclareStatus, Timestamp)>,
    #[serde(default)]
    pub window: Option<Window>,
    #[serde(default)]
    pub route: Wake,
    /// Whether it has been woken `wakes_in_a_row` times.
    #[serde(default)]
    pub is_halted: bool,
}

/// A limit on what workers spend. With no worker or no workspace, it counts everyone's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Budget {
    pub name: Name,
    pub worker: Option<Name>,
    pub workspace: Option<WorkspaceKey>,
    pub tokens: Option<u64>,
    pub reviews: Option<u64>,
    pub period: Option<Duration>,
    pub renews_at: Option<Timestamp>,
    pub used: Usage,
    /// For one that each paired workspace has to itself: what each has used, and when that renews.
    #[serde(default)]
    pub shares: Option<BTreeMap<WorkspaceKey, (Usage, Option<Timestamp>)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub question: Id,
    pub answer: Option<Id>,
    #[serde(default)]
    pub delivery: Delivery,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Room {
    pub name: Name,
    /// Empty for a room that is open to all.
    pub members: Vec<Name>,
}

/// A task. Its description is the text of the message with its ID.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: Id,
    /// Its place in the lists.
    pub stamp: u64,
    pub creator: Endpoint,
    pub assignee: Endpoint,
    pub title: String,
    pub status: TaskStatus,
    pub earlier: Vec<TaskStatus>,
    pub version: u64,
    pub note: Option<String>,
    /// Whether the assignee's operator has yet to let it in, or never did.
    pub unadmitted: bool,
    pub approval: Option<Id>,
    pub updated_at: Timestamp,
}

/// A pair-programming run. Its task is the text of the message with its ID.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: Id,
    pub writer: Endpoint,
    pub reviewer: Endpoint,
    pub phase: Phase,
    pub iteration: u32,
    /// Each review, with the iteration that it was for.
    pub rounds: Vec<(u32, ReviewId)>,
    pub reason: Option<String>,
    /// Only the writer's node has it.
    pub bench: Option<Bench>,
}

/// Where a run's writer works, and on what terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bench {
    pub workplace: Workplace,
    pub last_iteration: u32,
    pub silence: Duration,
    pub deadline: Option<Timestamp>,
    /// The phase and iteration that an escalated run goes on with.
    pub resumes: (Phase, u32),
}

impl Budget {
    pub fn named(name: Name) -> Self {
        let used = Usage::default();
        Self {
            name,
            worker: None,
            workspace: None,
            tokens: None,
            reviews: None,
            period: None,
            renews_at: None,
            used,
            shares: None,
        }
    }
}

impl Task {
    pub fn place(&self) -> Place {
        self.creator.place.or(self.assignee.place)
    }
}

impl Run {
    pub fn place(&self) -> Place {
        self.writer.place.or(self.reviewer.place)
    }
}
