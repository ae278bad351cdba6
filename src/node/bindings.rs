//! Sockets that are bound to one agent, and to one project folder or one review.

use std::{
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::{
    blocking,
    session::{self, Entrance, Session},
};
use crate::broker::{Operator, Role};
use crate::model::{
    Code, Error, Name, Result,
    attachment::Attachment,
    code::Fence,
    frame::Frame,
    local::{AgentChoice, AgentClaim},
    ops::{Bind, Enrolled, Scope},
    wake::Window,
};
use crate::{
    files::{self, Reach},
    git,
};

/// In a bound socket's folder, for copies of what its agent has been sent.
pub const RECEIVED: &str = "received";

pub struct Binding {
    pub agent: Name,
    pub scope: Scope,
    /// Process IDs mean nothing across a sandbox, so its window is the process that holds it.
    pub window: Option<Window>,
    pub ended: CancellationToken,
    fence: Option<Fence>,
    /// The socket's folder, which the agent sees under the same path.
    folder: PathBuf,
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

impl Session {
    pub fn fence(&self) -> Option<Fence> {
        self.binding.as_ref()?.fence.clone()
    }

    /// Does git work in the caller's project, off the node's thread.
    pub async fn in_project<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let fence = self.fence();
        blocking(move || git::fenced(fence.as_ref(), &[], work)).await
    }

    /// Where the caller can read `path`, an attachment or a checkout in the node's home. A
    /// sandboxed one cannot see the home, and gets a copy beside its socket.
    pub async fn lend(&self, path: PathBuf) -> Result<PathBuf> {
        let Some(binding) = self.binding.as_ref().filter(|binding| binding.fence.is_some()) else {
            return Ok(path);
        };
        let doing = "copying into the sandbox";
        let within = path.strip_prefix(self.node.home.path()).map_err(|e| Error::io(doing, e))?;
        let copy = binding.folder.join(RECEIVED).join(within);
        // A container may have been given the folder to write to.
        let (shared, read) = (vec![binding.folder.clone()], vec![path.clone()]);
        blocking(move || {
            Reach { shared, read, ..Reach::default() }.confine(|| {
                // An attachment never changes, and a checkout may have gained files.
                if !copy.is_file() {
                    files::copy_whole(&path, &copy).map_err(|e| Error::io(doing, e))?;
                }
                Ok(copy)
            })
        })
        .await
    }

    /// Lends the files of mail. Its words matter more, so a file that fails only has no path.
    pub async fn lend_all(&self, frames: &mut [Frame], more: &mut [Attachment]) {
        let attached = frames.iter_mut().flat_map(|frame| match frame {
            Frame::Msg(message) => &mut message.attachments[..],
            Frame::Error(_) => &mut [],
        });
        for attachment in attached.chain(more).collect::<Vec<_>>() {
            let Some(path) = attachment.path.take() else { continue };
            let lent = self.lend(path).await;
            attachment.path =
                lent.inspect_err(|error| tracing::warn!(%error, "lending failed")).ok();
        }
    }
}

/// Where `path` leads, if that is inside one of `folders`. What is missing answers as what is
/// outside does, so that an agent cannot ask which files the machine has.
pub fn resolve_within<'a>(
    path: &Path,
    folders: impl IntoIterator<Item = &'a Path>,
) -> Result<PathBuf> {
    let is_within = |real: &PathBuf| folders.into_iter().any(|folder| real.starts_with(folder));
    path.canonicalize().ok().filter(is_within).ok_or_else(|| {
        let why = format!("{} is missing, or leads out of your project", path.display());
        Error::new(Code::Forbidden, why, "in a sandbox, name only what is inside your project")
    })
}

pub async fn bind(session: &Session, bind: Bind) -> Result<Enrolled> {
    let Session { node, access, .. } = session;
    Operator::admit(&access.caller)?;
    let (scope, project, window) = match bind.scope {
        Scope::Project(folder) => {
            let folder = folder.canonicalize().map_err(|e| Error::io("finding the project", e))?;
            let window = session.pid.map(|pid| Window { pid, thread: None });
            (Scope::Project(folder.clone()), folder, window)
        }
        review => (review, "/".into(), None),
    };
    let folder = bind.socket.parent().unwrap_or(&bind.socket).canonicalize();
    let folder = folder.map_err(|e| Error::io("finding the socket's folder", e))?;
    let fence = matches!(scope, Scope::Project(_)).then(|| git::fence_around(project.clone()));
    if let Some(fence) = &fence {
        let home = node.home.path().canonicalize().map_err(|e| Error::io("finding the home", e))?;
        for own in fence.folders() {
            keep_apart(own, &home, "the node's home", "start from a project's own folder")?;
            keep_apart(own, &folder, "the socket's folder", "give the socket a folder elsewhere")?;
        }
        keep_apart(&folder, &home, "the node's home", "give the socket a folder elsewhere")?;
    }
    let claim = AgentClaim { window: window.clone(), ..AgentClaim::beside(bind.id, project) };
    let agent = node.presence.attach(node, claim, None).await?;
    if bind.socket.symlink_metadata().is_ok_and(|found| found.file_type().is_socket()) {
        std::fs::remove_file(&bind.socket).ok();
    }
    let listener = super::home::SocketPath::to(&bind.socket)
        .and_then(|socket| UnixListener::bind(&socket.path))
        .map_err(|e| Error::io(format_args!("opening {}", bind.socket.display()), e))?;
    let binding = Binding {
        agent: agent.clone(),
        scope,
        window,
        ended: session.ended.child_token(),
        fence,
        folder,
    };
    session::listen(node, Entrance::Bound(Arc::new(binding)), listener);
    Ok(Enrolled { agent })
}

/// Refuses to show a sandbox `folder` if that would show it `other` too, or a part of it.
pub fn keep_apart(folder: &Path, other: &Path, what: &str, hint: &str) -> Result<()> {
    if folder.starts_with(other) || other.starts_with(folder) {
        let why = format!("{} and {what} lie inside one another", folder.display());
        return Err(Error::new(Code::Forbidden, why, hint));
    }
    Ok(())
}
