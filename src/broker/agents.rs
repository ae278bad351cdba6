//! Agent IDs: who gets which, that each has one live adapter, and what each says of itself.

use std::collections::BTreeSet;

use super::{Cx, Node, Operator, Query, Rule, caller, mail::inbox, wakes};
use crate::{
    model::{
        Code, Error, Name, Result,
        limits::{MAX_NOTE_BYTES, MAX_TITLE_BYTES, check_size},
        local::{AgentChoice, AgentClaim},
        ops::{AgentState, AgentStatus, DeclareStatus, Enrol, Enrolled},
        wake::{Wake, Window},
    },
    store::{
        records::{Agent, Mailbox, Nudges},
        tables::AGENTS,
    },
};

/// Gives a connecting adapter or command its ID.
pub struct Attach {
    pub claim: AgentClaim,
    pub pid: Option<u32>,
    /// The IDs that other live adapters own.
    pub owned: BTreeSet<Name>,
}

/// An adapter has gone.
pub struct Detach(pub Name);

/// The agents, for the processes that each had when the last node ended.
pub struct Everyone;

impl Rule for Attach {
    type By = Node;
    type Reply = Name;

    fn apply(self, cx: &mut Cx, _: Node) -> Result<Name> {
        let Self { claim, pid, owned } = self;
        let agent = register(cx, &choose(cx, &claim, &owned)?)?;
        let is_new_window = claim.window.is_some() && !is_in(&agent, claim.window.as_ref());
        check_size("`--about`", claim.about.as_ref().map_or(0, String::len), MAX_NOTE_BYTES)?;
        wakes::update(cx, &agent.id, |agent| {
            // A command that names an agent may be run from anywhere.
            if claim.adapter || claim.window.is_some() || matches!(claim.id, AgentChoice::Client(_))
            {
                agent.project.get_or_insert(claim.project);
            }
            agent.about = claim.about.or(agent.about.take());
            if claim.adapter {
                agent.adapter_pid = pid;
            }
            if is_new_window {
                agent.window = claim.window;
                agent.route = if agent.route == Wake::None { Wake::None } else { Wake::Typing };
            }
        })?;
        if is_new_window {
            // A nudge that stood has gone with the old window.
            inbox::update_mailbox(cx, &agent.id, |Mailbox { nudges, .. }| {
                *nudges = Nudges {
                    in_a_row: nudges.in_a_row,
                    settled: nudges.settled,
                    ..Nudges::default()
                };
            })?;
        }
        if claim.adapter {
            inbox::start_round(cx, &agent.id)?;
        }
        Ok(agent.id)
    }
}

impl Rule for Detach {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        wakes::update(cx, &self.0, |agent| {
            agent.adapter_pid = None;
            // Where a hook still waits, the client has only restarted its adapter.
            if agent.route != Wake::Hook {
                wakes::close(agent);
            }
        })
    }
}

impl Rule for Enrol {
    type By = Operator;
    type Reply = Enrolled;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<Enrolled> {
        let is_derived = matches!(self.id, AgentChoice::Client(_));
        let claim = AgentClaim::beside(self.id, self.project);
        let agent = register(cx, &choose(cx, &claim, &BTreeSet::new())?)?.id;
        wakes::update(cx, &agent, |agent| {
            agent.project = agent.project.take().or(is_derived.then_some(claim.project));
            if agent.route == Wake::None {
                agent.route = if agent.adapter_pid.is_some() { Wake::Typing } else { Wake::Closed };
            }
        })?;
        Ok(Enrolled { agent })
    }
}

impl Rule for DeclareStatus {
    type By = caller::Agent;
    type Reply = AgentStatus;

    fn apply(self, cx: &mut Cx, caller::Agent(id): caller::Agent) -> Result<AgentStatus> {
        for field in
            [&self.task, &self.step, &self.waiting_on, &self.reference].into_iter().flatten()
        {
            check_size("a field of the status", field.len(), MAX_TITLE_BYTES)?;
        }
        declare(cx, &id, self.clone())?;
        if matches!(self.state, AgentState::Idle | AgentState::Done) {
            wakes::stalls::gone_idle(cx, &id)?;
        }
        Ok(AgentStatus { declared: self, at: cx.now, age_seconds: 0 })
    }
}

impl Query for Everyone {
    type By = Node;
    type Reply = Vec<Agent>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        cx.all(AGENTS, &())
    }
}

pub(super) fn declare(cx: &mut Cx, id: &Name, status: DeclareStatus) -> Result<()> {
    let agent = Agent { status: Some((status, cx.now)), ..cx.expect(AGENTS, id)? };
    cx.put(AGENTS, id, &agent)
}

/// What the agent last said of itself, with its age, since it may long have stopped being true.
pub(super) fn status(cx: &Cx, agent: &Agent) -> Option<AgentStatus> {
    let (declared, at) = agent.status.clone()?;
    Some(AgentStatus { declared, at, age_seconds: cx.now.duration_since(at).as_secs().max(0) })
}

/// The agent `id`, which from now on can be written to.
pub(super) fn register(cx: &mut Cx, id: &Name) -> Result<Agent> {
    if id.is_operator() {
        return Err(Error::new(
            Code::Forbidden,
            "an agent cannot be called `operator`",
            "choose another ID",
        ));
    }
    if let Some(agent) = cx.get(AGENTS, id)? {
        return Ok(agent);
    }
    let agent = Agent {
        id: id.clone(),
        project: None,
        about: None,
        adapter_pid: None,
        status: None,
        window: None,
        route: Wake::None,
        is_halted: false,
    };
    cx.put(AGENTS, id, &agent)?;
    Ok(agent)
}

/// The ID that is named, or else of `client-folder`, `client-folder-2`, … the one that the window
/// has, or the first that is free and not another folder's.
fn choose(cx: &Cx, claim: &AgentClaim, owned: &BTreeSet<Name>) -> Result<Name> {
    let window = claim.window.as_ref();
    let is_elsewhere =
        |agent: &Agent| window.is_some() && agent.window.is_some() && !is_in(agent, window);
    let client = match &claim.id {
        AgentChoice::Client(client) => client,
        AgentChoice::Named(id) => {
            let competes = claim.adapter || cx.get(AGENTS, id)?.as_ref().is_some_and(is_elsewhere);
            return if competes && owned.contains(id) {
                Err(duplicate(id))
            } else {
                Ok(id.clone())
            };
        }
    };
    let folder = claim.project.file_name().unwrap_or_default().to_string_lossy();
    let stem = Name::from_display(&format!("{client} {folder}"))?;
    let mut first_free = None;
    for id in stem.and_numbered() {
        let Some(agent) = cx.get(AGENTS, &id)? else { return Ok(first_free.unwrap_or(id)) };
        let is_foreign = agent.project.as_ref().is_some_and(|bound_to| *bound_to != claim.project);
        if is_foreign || is_elsewhere(&agent) || (claim.adapter && owned.contains(&id)) {
            continue;
        }
        if is_in(&agent, window) {
            return Ok(id);
        }
        first_free.get_or_insert(id);
    }
    Err(duplicate(&stem))
}

fn is_in(agent: &Agent, window: Option<&Window>) -> bool {
    agent.window.as_ref().zip(window).is_some_and(|(own, other)| own.is(other))
}

fn duplicate(id: &Name) -> Error {
    Error::new(
        Code::DuplicateId,
        format!("another adapter is already connected as `{id}`"),
        "close that client, or give this one another ID with `pairtask mcp --agent ID`",
    )
}
