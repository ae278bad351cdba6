//! Who is calling, and the roles that an operation can require.

use crate::model::{Code, Error, Name, Place, Result, WorkspaceKey};

/// Fixed by the connection that an operation came on, never by the operation.
#[derive(Clone, Debug)]
pub enum Caller {
    Operator,
    Agent(Name),
    Remote(WorkspaceKey),
    /// The node itself, reporting the time or finished I/O.
    Node,
}

/// Proof that the caller is of the kind that an operation needs.
pub trait Role: Sized {
    fn admit(caller: &Caller) -> Result<Self>;
}

pub struct Operator;

pub struct Agent(pub Name);

/// The operator or an agent of this workspace.
pub struct Member(pub Name);

/// Another workspace, whose key the link has proved. It need not be paired.
pub struct Peer(pub WorkspaceKey);

/// The other side of a review: a peer, or this node for a local one.
pub struct Counterpart(pub Place);

pub struct Node;

impl Role for Operator {
    fn admit(caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Operator => Ok(Self),
            _ => Err(forbidden("the operator")),
        }
    }
}

impl Role for Agent {
    fn admit(caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Agent(id) => Ok(Self(id.clone())),
            _ => {
                Err(Error { hint: "act as one with `--as AGENT`".into(), ..forbidden("an agent") })
            }
        }
    }
}

impl Role for Member {
    fn admit(caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Operator => Ok(Self(Name::operator())),
            Caller::Agent(id) => Ok(Self(id.clone())),
            _ => Err(forbidden("the operator or an agent")),
        }
    }
}

impl Role for Peer {
    fn admit(caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Remote(workspace) => Ok(Self(*workspace)),
            _ => Err(forbidden("another workspace")),
        }
    }
}

impl Role for Counterpart {
    fn admit(caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Remote(workspace) => Ok(Self(Place::There(*workspace))),
            Caller::Node => Ok(Self(Place::Here)),
            _ => Err(forbidden("a node")),
        }
    }
}

impl Role for Node {
    fn admit(caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Node => Ok(Self),
            _ => Err(forbidden("the node")),
        }
    }
}

fn forbidden(who: &str) -> Error {
    Error::new(
        Code::Forbidden,
        format!("only {who} can do this"),
        "ask your operator, with a message to `operator`",
    )
}
