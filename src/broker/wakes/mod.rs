//! Waking agents: by which route each can be reached, when it is nudged, and when that stops.

pub mod nudges;
pub(super) mod stalls;

use super::{Cx, Effect, Node, Rule, addresses, grants};
use crate::{
    model::{Endpoint, Name, Place, Result, wake::Wake},
    store::{
        records::Agent,
        tables::{AGENTS, THEIR_AGENTS},
    },
};

/// A client's process has ended, and with it each of its windows.
pub struct ProcessEnded(pub u32);

/// An agent's waiter has come or gone, which leaves it this route.
pub struct Reroute(pub Name, pub Wake);

impl Rule for ProcessEnded {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let mut agents = cx.all(AGENTS, &())?;
        agents.retain(|agent| agent.window.as_ref().is_some_and(|window| window.pid == self.0));
        agents.iter().try_for_each(|agent| update(cx, &agent.id, close))
    }
}

impl Rule for Reroute {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        update(cx, &self.0, |agent| {
            agent.route = if agent.window.is_some() { self.1 } else { agent.route }
        })
    }
}

/// How the agent stands, as everyone is told.
pub(super) fn of(agent: &Agent) -> Wake {
    if agent.is_halted && agent.route.is_automatic() { Wake::Halted } else { agent.route }
}

/// What a sender should know, if mail to `recipient` will lie unnoticed.
pub(super) fn asleep(cx: &Cx, recipient: &Endpoint, is_review: bool) -> Result<Option<String>> {
    let wake = match recipient.place {
        Place::Here => cx.get(AGENTS, &recipient.name)?.as_ref().map(of),
        Place::There(key) => {
            let agents = cx.peek(THEIR_AGENTS, &key)?.unwrap_or_default();
            let found = agents.iter().find(|agent| agent.id == recipient.name);
            if found.is_none()
                && let Some(meant) = agents.iter().find(|it| recipient.name.is_typo_of(&it.id))
            {
                let typed = addresses::display(cx, recipient)?;
                return Ok(Some(format!(
                    "{typed}, which is not shared with you, unlike `{}`",
                    meant.id
                )));
            }
            found.map(|agent| agent.wake)
        }
    };
    // Of an agent with no hooks nothing is known: it may well be waiting in `receive`.
    let is_deaf = |wake: &Wake| match wake {
        Wake::Worker => !is_review,
        other => !other.is_automatic() && *other != Wake::None,
    };
    let Some(wake) = wake.filter(is_deaf) else { return Ok(None) };
    Ok(Some(format!("{}, which {}", addresses::display(cx, recipient)?, wake.explained())))
}

/// Changes an agent, and tells its waiter and the workspaces that it is shared with.
pub(super) fn update(cx: &mut Cx, id: &Name, change: impl FnOnce(&mut Agent)) -> Result<()> {
    let before = cx.expect(AGENTS, id)?;
    let mut agent = before.clone();
    change(&mut agent);
    if agent == before {
        return Ok(());
    }
    cx.put(AGENTS, id, &agent)?;
    cx.effect(Effect::Mail(id.clone()));
    if (&agent.about, of(&agent)) == (&before.about, of(&before)) {
        return Ok(());
    }
    grants::announce_agent(cx, id)
}

pub(super) fn close(agent: &mut Agent) {
    agent.window = None;
    agent.route = match agent.route {
        Wake::None => Wake::None,
        Wake::Worker | Wake::WorkerStopped => Wake::WorkerStopped,
        _ => Wake::Closed,
    };
}
