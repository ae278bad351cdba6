//! Agent IDs: who gets which, that each has one live adapter, and what each says of itself.

use std::{collections::BTreeSet, path::Path};

use super::{Cx, Node, Query, Rule, caller, grants, mail::inbox};
use crate::{
    model::{
        Code, Error, Name, Result,
        limits::{MAX_NOTE_BYTES, MAX_TITLE_BYTES, check_size},
        local::{AgentChoice, AgentClaim},
        ops::{AgentStatus, DeclareStatus},
    },
    store::{records::Agent, tables::AGENTS},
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

/// The agents, with the process of each one's last adapter.
pub struct LastAdapters;

impl Rule for Attach {
    type By = Node;
    type Reply = Name;

    fn apply(self, cx: &mut Cx, _: Node) -> Result<Name> {
        let Self { claim, pid, owned } = self;
        let is_taken = |id: &Name| claim.adapter && owned.contains(id);
        let id = match &claim.id {
            AgentChoice::Named(id) if is_taken(id) => return Err(duplicate(id)),
            AgentChoice::Named(id) => id.clone(),
            AgentChoice::Client(client) => derive(cx, client, &claim.project, is_taken)?,
        };
        let mut agent = register(cx, &id)?;
        let before = agent.clone();
        // A command that names an agent may be run from anywhere.
        if claim.adapter || matches!(claim.id, AgentChoice::Client(_)) {
            agent.project.get_or_insert(claim.project);
        }
        if let Some(about) = claim.about {
            check_size("`--about`", about.len(), MAX_NOTE_BYTES)?;
            agent.about = Some(about);
        }
        if claim.adapter {
            agent.adapter_pid = pid;
            inbox::start_round(cx, &agent.id)?;
        }
        if agent != before {
            cx.put(AGENTS, &id, &agent)?;
        }
        if agent.about != before.about {
            grants::announce_agent(cx, &id)?;
        }
        Ok(agent.id)
    }
}

impl Rule for Detach {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let agent = Agent { adapter_pid: None, ..cx.expect(AGENTS, &self.0)? };
        cx.put(AGENTS, &self.0, &agent)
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
        Ok(AgentStatus { declared: self, at: cx.now, age_seconds: 0 })
    }
}

impl Query for LastAdapters {
    type By = Node;
    type Reply = Vec<(Name, u32)>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let agents = cx.all(AGENTS, &())?.into_iter();
        Ok(agents.filter_map(|agent| Some((agent.id, agent.adapter_pid?))).collect())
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
    let agent =
        Agent { id: id.clone(), project: None, about: None, adapter_pid: None, status: None };
    cx.put(AGENTS, id, &agent)?;
    Ok(agent)
}

/// The first of `client-folder`, `client-folder-2`, … that is free and not another folder's.
fn derive(
    cx: &Cx,
    client: &Name,
    project: &Path,
    is_taken: impl Fn(&Name) -> bool,
) -> Result<Name> {
    let folder = project.file_name().unwrap_or_default().to_string_lossy();
    let stem = Name::from_display(&format!("{client} {folder}"))?;
    for id in stem.and_numbered() {
        let bound_to = cx.get(AGENTS, &id)?.and_then(|agent| agent.project);
        if bound_to.is_none_or(|bound_to| bound_to == project) && !is_taken(&id) {
            return Ok(id);
        }
    }
    Err(duplicate(&stem))
}

fn duplicate(id: &Name) -> Error {
    Error::new(
        Code::DuplicateId,
        format!("another adapter is already connected as `{id}`"),
        "close that client, or give this one another ID with `pairtask mcp --agent ID`",
    )
}
