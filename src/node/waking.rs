//! The waits of those who wake agents or work for them, and noticing that a window has closed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Node, commit::now, session::Session};
use crate::{
    broker::{
        Agent, Role,
        wakes::{
            ProcessEnded, Reroute,
            nudges::{Due, Look, Nudge, Waiter},
        },
    },
    model::{
        Code, Error, Name, Result, Timestamp,
        ops::{Attention, AwaitJob, AwaitWake, Job},
        wake::Wake,
    },
};

#[derive(Default)]
pub struct Waiters {
    /// Only the newest of each route waits, since a client starts another after every turn.
    newest: Mutex<BTreeMap<(Name, Wake), CancellationToken>>,
    watched: Mutex<BTreeSet<u32>>,
}

/// Takes the route back if its waiter goes without having been answered.
struct Post<'a> {
    node: &'a Node,
    key: (Name, Wake),
    relieved: CancellationToken,
    has_nudged: bool,
}

/// Lets a burst end, and an agent that is itself in `receive` take the mail first.
const SETTLE: Duration = Duration::from_millis(150);
/// The steady clock stops while a laptop sleeps, so a far time is looked at again this often.
const MAX_SLEEP: Duration = Duration::from_secs(600);

pub async fn await_wake(session: &Session, AwaitWake { route }: AwaitWake) -> Result<Attention> {
    let Agent(agent) = Agent::admit(&session.access.caller)?;
    if !matches!(route, Wake::Hook | Wake::Channel | Wake::Queue) {
        return Err(Error::new(Code::InvalidArgument, "that is no route", "see `pairtask doctor`"));
    }
    let mut post = Post::take(&session.node, (agent.clone(), route));
    let waiter = Waiter { route, window: session.window.clone() };
    let nudged = post.relieved.run_until_cancelled(async {
        session.node.access.submit(Reroute(agent.clone(), route)).await?;
        next_nudge(session, waiter).await
    });
    post.has_nudged = nudged.await.unwrap_or(Ok(false))?;
    Ok(Attention { agent, nudge: post.has_nudged })
}

pub async fn await_job(session: &Session, wanted: AwaitJob) -> Result<Job> {
    let mut changes = session.node.changes.subscribe();
    loop {
        match session.access.submit(wanted.clone()).await? {
            Ok(job) => return Ok(job),
            Err(renewal) => drop(tokio::time::timeout(until(renewal), changes.changed()).await),
        }
    }
}

/// Closes the windows of a client's process when it ends.
pub fn watch(node: &Arc<Node>, pid: u32) {
    if !node.waiters.watched.lock().insert(pid) {
        return;
    }
    let node = Arc::clone(node);
    let watcher = std::thread::Builder::new().name("window".into()).spawn(move || {
        super::await_exit(pid);
        node.waiters.watched.lock().remove(&pid);
        drop(node.access.submit(ProcessEnded(pid)));
    });
    watcher.inspect_err(|error| tracing::warn!(%error, "a window cannot be watched")).ok();
}

async fn next_nudge(session: &Session, waiter: Waiter) -> Result<bool> {
    // A channel cannot tell whether its client listens, so a hook beside it goes first.
    let settle = if waiter.route == Wake::Channel { SETTLE * 3 } else { SETTLE };
    let mut known = None;
    loop {
        let at = if let Some(Due::At(at)) = known { Some(at) } else { None };
        let look = session.access.wait(Look(waiter.clone(), known), until(at), Option::is_none);
        known = look.await?.or(known);
        match known {
            Some(Due::Never) => return Ok(false),
            Some(Due::At(at)) if at <= now() => tokio::time::sleep(settle).await,
            _ => continue,
        }
        if session.access.submit(Nudge(waiter.clone())).await? {
            return Ok(true);
        }
    }
}

fn until(time: Option<Timestamp>) -> Duration {
    let left = |time| Duration::try_from(now().duration_until(time)).unwrap_or_default();
    time.map_or(MAX_SLEEP, left).min(MAX_SLEEP)
}

impl<'a> Post<'a> {
    fn take(node: &'a Node, key: (Name, Wake)) -> Self {
        let relieved = CancellationToken::new();
        let older = node.waiters.newest.lock().insert(key.clone(), relieved.clone());
        older.iter().for_each(CancellationToken::cancel);
        Self { node, key, relieved, has_nudged: false }
    }
}

impl Drop for Post<'_> {
    fn drop(&mut self) {
        if self.relieved.is_cancelled() {
            return;
        }
        let mut newest = self.node.waiters.newest.lock();
        newest.remove(&self.key);
        // After a nudge the next waiter is on its way, and so is this one after a restart.
        if !self.has_nudged && !self.node.stopping.is_cancelled() {
            let agent = self.key.0.clone();
            let other = newest.keys().find(|(id, _)| *id == agent).map(|(_, route)| *route);
            drop(self.node.access.submit(Reroute(agent, other.unwrap_or(Wake::Typing))));
        }
    }
}
