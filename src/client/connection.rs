//! One connection to a node's socket, with any number of calls in flight.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{SinkExt, StreamExt};
use tokio::{
    net::UnixStream,
    sync::{mpsc, oneshot},
};
use tokio_util::codec::{Framed, LinesCodec};

use crate::{
    model::{
        Code, Error, Name, Result,
        limits::check_size,
        local::{ClientLine, Greeted, Greeting, Json, MAX_LINE_BYTES, NodeLine},
        ops::Request,
    },
    node::{Door, Home, check_owner},
};

pub struct Connection {
    outgoing: mpsc::UnboundedSender<Outgoing>,
    next_id: AtomicU64,
    heard_goodbye: Arc<AtomicBool>,
}

/// How a call ended without a reply.
pub enum Break {
    /// The node cannot have seen it.
    Unsent,
    Unanswered,
}

struct Outgoing {
    id: u64,
    line: String,
    /// None for a line that cancels call `id`.
    reply: Option<Reply>,
}

type Reply = oneshot::Sender<Result<Result<Json>, Break>>;
type Lines = Framed<UnixStream, LinesCodec>;

/// Cancels a call whose future is dropped before its reply.
struct InFlight<'a>(&'a Connection, Option<u64>);

/// Far more than one commit takes, even on a disk that is very busy.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

impl Connection {
    /// The connection and who the node takes this client for, or none if no node answers.
    pub async fn open(home: &Home, greeting: &Greeting) -> Result<Option<(Self, Name)>> {
        let door = if greeting.agent.is_some() { Door::Agents } else { Door::Operator };
        let connect = async {
            let stream = UnixStream::connect(&home.socket(door)?.path).await?;
            check_owner(stream, rustix::process::geteuid())
        };
        let stream = match connect.await {
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let hint =
                    "in a client's own sandbox, use the pairtask MCP tools instead of the CLI";
                return Err(Error {
                    hint: hint.to_owned(),
                    ..Error::io("reaching the node", error)
                });
            }
            stream => stream.map_err(|e| Error::io("reaching the node", e))?,
        };
        let mut lines = Framed::new(stream, LinesCodec::new());
        let greeting =
            serde_json::to_string(greeting).map_err(|e| Error::io("greeting the node", e))?;
        lines.send(greeting).await.ok();
        let pid = lines.get_ref().peer_cred().ok().and_then(|node| node.pid()).unwrap_or_default();
        let answer = tokio::time::timeout(GREETING_TIMEOUT, lines.next()).await.map_err(|_| {
            let hint = format!("if it stays stuck, `kill -9 {pid}` loses nothing");
            Error::new(Code::NodeUnavailable, "the node is running but does not answer", hint)
        })?;
        let Some(Ok(answer)) = answer else { return Ok(None) };
        let you = serde_json::from_str::<Greeted>(&answer)
            .map_err(|e| Error::io("greeting the node", e))??;

        let (outgoing, queue) = mpsc::unbounded_channel();
        let heard_goodbye = Arc::default();
        tokio::spawn(exchange(lines, queue, Arc::clone(&heard_goodbye)));
        Ok(Some((Self { outgoing, next_id: AtomicU64::new(0), heard_goodbye }, you)))
    }

    pub async fn call(&self, request: Request) -> Result<Result<Json>, Break> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let line = serde_json::to_string(&ClientLine::Call { id, request: Box::new(request) })
            .map_err(|e| Error::io("encoding the request", e))
            .and_then(|line| check_size("the request", line.len(), MAX_LINE_BYTES).map(|()| line));
        let line = match line {
            Ok(line) => line,
            Err(error) => return Ok(Err(error)),
        };
        let (reply, answer) = oneshot::channel();
        self.outgoing.send(Outgoing { id, line, reply: Some(reply) }).ok();
        let mut in_flight = InFlight(self, Some(id));
        let outcome = answer.await.unwrap_or(Err(Break::Unsent));
        in_flight.1 = None;
        outcome
    }

    pub fn is_closed(&self) -> bool {
        self.outgoing.is_closed()
    }

    pub async fn closed(&self) {
        self.outgoing.closed().await;
    }

    pub fn heard_goodbye(&self) -> bool {
        self.heard_goodbye.load(Ordering::Relaxed)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1
            && let Ok(line) = serde_json::to_string(&ClientLine::Cancel { id })
        {
            self.0.outgoing.send(Outgoing { id, line, reply: None }).ok();
        }
    }
}

/// Writes calls and hands out replies until either end goes. The two run side by side, so that
/// neither a long call nor a long reply can stall the other.
async fn exchange(
    lines: Lines,
    mut queue: mpsc::UnboundedReceiver<Outgoing>,
    heard_goodbye: Arc<AtomicBool>,
) {
    let (mut sink, mut replies) = lines.split::<String>();
    let waiting = parking_lot::Mutex::new(BTreeMap::<u64, Reply>::new());
    let write = async {
        while let Some(Outgoing { id, line, reply }) = queue.recv().await {
            match reply {
                Some(reply) => waiting.lock().insert(id, reply),
                None => waiting.lock().remove(&id),
            };
            if sink.send(line).await.is_err() {
                // Dropping its reply marks the call unsent. Replies that are on their way still count.
                waiting.lock().remove(&id);
                queue.close();
                std::future::pending::<()>().await;
            }
        }
    };
    let read = async {
        while let Some(Ok(Ok(line))) =
            replies.next().await.map(|line| line.map(|l| serde_json::from_str(&l)))
        {
            let NodeLine::Reply { id, result } = line else {
                return heard_goodbye.store(true, Ordering::Relaxed);
            };
            waiting.lock().remove(&id).map(|reply| reply.send(Ok(result)));
        }
    };
    tokio::select! {
        () = write => {}
        () = read => {}
    }
    queue.close();
    for reply in waiting.into_inner().into_values() {
        reply.send(Err(Break::Unanswered)).ok();
    }
}

fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotConnected, NotFound};
    // On macOS, a node that has closed its end has no credentials.
    matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | NotConnected)
}
