//! Sockets that are bound to one agent, and to one project folder or one review.

use std::{os::unix::fs::FileTypeExt, sync::Arc};

use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::session::{self, Entrance, Session};
use crate::broker::{Operator, Role};
use crate::model::{
    Code, Error, Name, Result,
    local::{AgentChoice, AgentClaim},
    ops::{Bind, Enrolled, Scope},
    wake::Window,
};

pub struct Binding {
    pub agent: Name,
    pub scope: Scope,
    /// Process IDs mean nothing across a sandbox, so its window is the process that holds it.
    pub window: Option<Window>,
    pub ended: CancellationToken,
}

impl Binding {
    /// Of all that a client claims, only what it says of itself and being an adapter can stand.
    pub fn narrow(&self, claim: Option<AgentClaim>) -> Result<AgentClaim> {
        if let Some(AgentClaim { id: AgentChoice::Named(other), .. }) = &claim
            && *other != self.agent
        {
            let why = format!("this socket is bound to `{}`", self.agent);
            return Err(Error::new(Code::Forbidden, why, "leave out `--as` and `--agent`"));
        }
        let id = AgentChoice::Named(self.agent.clone());
        let Scope::Project(project) = &self.scope else {
            return Ok(AgentClaim::beside(id, "/".into()));
        };
        let (about, adapter) = claim.map(|claim| (claim.about, claim.adapter)).unwrap_or_default();
        Ok(AgentClaim { id, project: project.clone(), about, adapter, window: self.window.clone() })
    }
}

pub async fn bind(session: &Session, bind: Bind) -> Result<Enrolled> {
    let Session { node, access, .. } = session;
    Operator::admit(&access.caller)?;
    let (scope, project, window) = match bind.scope {
        Scope::Project(folder) => {
            let folder = folder.canonicalize().map_err(|e| Error::io("finding the project", e))?;
            let home =
                node.home.path().canonicalize().map_err(|e| Error::io("finding the home", e))?;
            if home.starts_with(&folder) || folder.starts_with(&home) {
                let why =
                    format!("{} and the node's home lie inside one another", folder.display());
                return Err(Error::new(Code::Forbidden, why, "start from a project's own folder"));
            }
            let window = session.pid.map(|pid| Window { pid, thread: None });
            (Scope::Project(folder.clone()), folder, window)
        }
        review => (review, "/".into(), None),
    };
    let claim = AgentClaim { window: window.clone(), ..AgentClaim::beside(bind.id, project) };
    let agent = node.presence.attach(node, claim, None).await?;
    if bind.socket.symlink_metadata().is_ok_and(|found| found.file_type().is_socket()) {
        std::fs::remove_file(&bind.socket).ok();
    }
    let listener = super::home::SocketPath::to(&bind.socket)
        .and_then(|socket| UnixListener::bind(&socket.path))
        .map_err(|e| Error::io(format_args!("opening {}", bind.socket.display()), e))?;
    let binding =
        Binding { agent: agent.clone(), scope, window, ended: session.ended.child_token() };
    session::listen(node, Entrance::Bound(Arc::new(binding)), listener);
    Ok(Enrolled { agent })
}
