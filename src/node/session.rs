//! The operator's and the agents' Unix sockets, and one client's connection to either.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::{
    net::{UnixListener, UnixStream},
    task::{AbortHandle, JoinSet},
};
use tokio_util::{
    codec::{Framed, LinesCodec},
    sync::CancellationToken,
};

use super::{Access, Door, Node, bindings::Binding, check_owner, dispatch};
use crate::{
    broker::Caller,
    model::{
        Code, Error, Name, Result,
        limits::AGENT_PAGE_BYTES,
        local::{ClientLine, Greeted, Greeting, Json, MAX_LINE_BYTES, NodeLine},
        wake::Window,
    },
};

/// Who a connection is, fixed when it opens.
pub struct Session {
    pub node: Arc<Node>,
    pub access: Access,
    /// What relative paths start from.
    pub project: PathBuf,
    /// For a client of a bound socket.
    pub binding: Option<Arc<Binding>>,
    pub pid: Option<u32>,
    pub window: Option<Window>,
    /// Cancelled when the connection ends.
    pub ended: CancellationToken,
}

#[derive(Clone)]
pub enum Entrance {
    Door(Door),
    Bound(Arc<Binding>),
}

type Lines = Framed<UnixStream, LinesCodec>;

/// Past this many calls at once, a client's next line is not read until one of them ends.
const MAX_CALLS: usize = 256;

pub fn open_doors(node: &Arc<Node>) -> Result<()> {
    for door in [Door::Agents, Door::Operator] {
        let bind = || {
            let socket = node.home.socket(door)?;
            // This process holds the lock, so a socket that is there is a dead node's.
            std::fs::remove_file(&socket.path).ok();
            UnixListener::bind(&socket.path)
        };
        let listener = bind().map_err(|e| Error::io("opening the node's socket", e))?;
        listen(node, Entrance::Door(door), listener);
    }
    Ok(())
}

/// Ends once every client has been told that the node is stopping.
pub async fn close_doors(node: &Node) {
    node.sessions.close();
    node.sessions.wait().await;
}

pub fn listen(node: &Arc<Node>, entrance: Entrance, listener: UnixListener) {
    node.sessions.spawn(accept(Arc::clone(node), entrance, listener));
}

async fn accept(node: Arc<Node>, entrance: Entrance, listener: UnixListener) {
    let open = match &entrance {
        Entrance::Door(_) => &node.stopping,
        Entrance::Bound(binding) => &binding.ended,
    };
    while let Some(accepted) = open.run_until_cancelled(listener.accept()).await {
        match accepted {
            // The client finds no node, and starts the new one.
            Ok(_)
                if matches!(entrance, Entrance::Door(_))
                    && node.program.as_ref().is_some_and(|it| it.is_replaced()) =>
            {
                tracing::info!("the binary was replaced");
                node.stopping.cancel();
            }
            Ok((stream, _)) => {
                let attended =
                    attend(Arc::clone(&node), entrance.clone(), open.child_token(), stream);
                node.sessions.spawn(attended);
            }
            Err(error) => {
                tracing::warn!(%error, "accepting a client failed");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    if let Entrance::Door(door) = entrance {
        node.home.socket(door).and_then(|socket| std::fs::remove_file(socket.path)).ok();
    }
}

async fn attend(
    node: Arc<Node>,
    entrance: Entrance,
    ended: CancellationToken,
    stream: UnixStream,
) -> io::Result<()> {
    let _ending = ended.clone().drop_guard();
    let stream = check_owner(stream, rustix::process::geteuid())
        .inspect_err(|why| tracing::warn!(%why, "a client was turned away"))?;
    let credentials = stream.peer_cred()?;
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let Some(Ok(line)) = ended.run_until_cancelled(lines.next()).await.flatten() else {
        return Ok(());
    };
    let mut session = Session {
        access: node.access.as_caller(Caller::Operator),
        project: node.home.path().to_owned(),
        node: Arc::clone(&node),
        binding: None,
        window: None,
        pid: credentials.pid().and_then(|pid| pid.try_into().ok()),
        ended,
    };
    let (you, owns_id) = match greet(&mut session, entrance, &line).await {
        Ok(greeted) => greeted,
        Err(error) => return send(&mut lines, &Greeted::Err(error)).await,
    };
    let served = async {
        send(&mut lines, &Greeted::Ok(you.clone())).await?;
        serve(Arc::new(session), &mut lines).await
    };
    let outcome = served.await;
    // An adapter that loses a stopping node is expected back, so its ID stays on record.
    if owns_id && !node.stopping.is_cancelled() {
        node.presence.detach(&node.access, you);
    }
    outcome
}

/// Narrows `session` to who the client is. Gives that ID, and whether the client now owns it.
async fn greet(session: &mut Session, entrance: Entrance, line: &str) -> Result<(Name, bool)> {
    let greeting: Greeting = serde_json::from_str(line).map_err(unsupported)?;
    if greeting.agent.as_ref().is_some_and(|claim| claim.adapter) {
        session.access.page_bytes = AGENT_PAGE_BYTES;
    }
    let claim = match (entrance, greeting.agent) {
        (Entrance::Door(Door::Operator), None) => return Ok((Name::operator(), false)),
        (Entrance::Door(Door::Agents), Some(claim)) => claim,
        (Entrance::Bound(binding), claim) => session.binding.insert(binding).narrow(claim)?,
        _ => {
            return Err(Error::new(
                Code::Forbidden,
                "that is the wrong socket",
                "use the other one",
            ));
        }
    };
    session.project.clone_from(&claim.project);
    session.window.clone_from(&claim.window);
    let owns_id = claim.adapter;
    let id = session.node.presence.attach(&session.node, claim, session.pid).await?;
    session.access.caller = Caller::Agent(id.clone());
    Ok((id, owns_id))
}

async fn serve(session: Arc<Session>, lines: &mut Lines) -> io::Result<()> {
    let mut calls = Calls::default();
    loop {
        tokio::select! {
            biased;
            Some(done) = calls.running.join_next() => {
                let mut done = Some(done);
                while let Some(finished) = done {
                    if let Ok((id, result)) = finished {
                        calls.waits.remove(&id);
                        feed(lines, &NodeLine::Reply { id, result }).await?;
                    }
                    done = calls.running.try_join_next();
                }
                SinkExt::<&str>::flush(lines).await.map_err(io::Error::other)?;
            }
            () = session.ended.cancelled() => return send(lines, &NodeLine::Goodbye).await,
            line = lines.next(), if calls.running.len() < MAX_CALLS => match line {
                Some(line) => calls.start(&session, &line.map_err(io::Error::other)?)?,
                None => return Ok(()),
            },
        }
    }
}

#[derive(Default)]
struct Calls {
    running: JoinSet<(u64, Result<Json>)>,
    /// The calls that only wait. Others run to their end, even for a caller who has gone.
    waits: BTreeMap<u64, AbortHandle>,
}

impl Calls {
    fn start(&mut self, session: &Arc<Session>, line: &str) -> io::Result<()> {
        match serde_json::from_str(line) {
            Ok(ClientLine::Call { id, request }) => {
                let (session, only_waits) = (Arc::clone(session), request.only_waits());
                let call = async move { (id, dispatch::answer(&session, *request).await) };
                let call = self.running.spawn(call);
                if only_waits {
                    self.waits.insert(id, call);
                }
            }
            Ok(ClientLine::Cancel { id }) => {
                self.waits.remove(&id).iter().for_each(AbortHandle::abort)
            }
            Err(error) => {
                #[derive(Deserialize)]
                struct Unknown {
                    call: Numbered,
                }
                #[derive(Deserialize)]
                struct Numbered {
                    id: u64,
                }
                let id = serde_json::from_str::<Unknown>(line)?.call.id;
                self.running.spawn(async move { (id, Err(unsupported(error))) });
            }
        }
        Ok(())
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.waits.values().for_each(AbortHandle::abort);
        self.running.detach_all();
    }
}

async fn feed(lines: &mut Lines, line: &impl Serialize) -> io::Result<()> {
    lines.feed(serde_json::to_string(line)?).await.map_err(io::Error::other)
}

async fn send(lines: &mut Lines, line: &impl Serialize) -> io::Result<()> {
    lines.send(serde_json::to_string(line)?).await.map_err(io::Error::other)
}

fn unsupported(error: serde_json::Error) -> Error {
    Error::new(
        Code::Unsupported,
        format!("the running node does not understand this request: {error}"),
        "it may be another version; run `pairtask down` and try again",
    )
}
