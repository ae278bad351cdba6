//! What a client and its node say over a Unix socket, one JSON value a line.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Name, Result, ops::Request, wake::Window};

/// A reply as text, so that it is encoded once and parsed once.
pub type Json = Box<serde_json::value::RawValue>;

/// The longest line: the largest text, with every byte escaped.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// The first line from a client. The socket, not this, decides whether it is the operator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Greeting {
    pub agent: Option<AgentClaim>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentClaim {
    pub id: AgentChoice,
    pub project: PathBuf,
    pub about: Option<String>,
    /// An adapter owns its ID while it lives; a command only acts beside the owner.
    pub adapter: bool,
    /// Whatever comes from one window gets one ID.
    #[serde(default)]
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentChoice {
    Named(Name),
    /// The ID comes from this client's name and the project folder.
    Client(Name),
}

impl AgentClaim {
    /// The claim of a command, which acts beside the agent's adapter.
    pub fn beside(id: AgentChoice, project: PathBuf) -> Self {
        Self { id, project, about: None, adapter: false, window: None }
    }
}

/// The node's answer to a greeting: who the client is.
pub type Greeted = Result<Name>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientLine {
    Call {
        id: u64,
        request: Box<Request>,
    },
    /// Nobody waits for that call any more, so a wait must hand out no mail.
    Cancel {
        id: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeLine {
    Reply {
        id: u64,
        result: Result<Json>,
    },
    /// The node was told to stop, so a wait should not start it again.
    Goodbye,
}
