//! What the operator grants a workspace, and what taking it back stops.

use std::time::Duration;

use super::{
    Cx, Effect, Operator, Rule, addresses, agents, approvals, audit, directory, introductions,
    mail::{attachments, threads},
    outbox, reviews, runs, standing, tasks,
};
use crate::{
    model::{
        Code, Error, Name, Result, Timestamp, WorkspaceKey,
        audit::{AuditKind, AuditRecord},
        code::RepoId,
        label,
        limits::MAX_SHARED_AGENTS,
        ops::{
            Grant, Grants, Pause, Rename, Requests, Share, Unpair, Unshare, WorkspaceList,
            WorkspaceView,
        },
        wire::{Op, SharedAgent},
    },
    store::{
        records::{Agent, Introducing, Link, Standing, Workspace},
        tables::{AGENTS, LINKS, THEIR_AGENTS, WORKSPACES},
    },
};

/// How long an unpaired workspace that was away can still connect to be told so.
const TELLS_UNPAIRED_FOR: Duration = Duration::from_hours(30 * 24);

impl Rule for Share<RepoId> {
    type By = Operator;
    type Reply = WorkspaceView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<WorkspaceView> {
        let mut workspace = addresses::workspace(cx, &self.workspace)?;
        let (named, before) = (self.grant.agents.clone(), workspace.grants.clone());
        extend(cx, &mut workspace, self.grant)?;
        enforce(cx, &workspace, &before)?;
        view_after_sharing(cx, workspace, &named)
    }
}

impl Rule for Unshare<RepoId> {
    type By = Operator;
    type Reply = WorkspaceView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<WorkspaceView> {
        let mut workspace = addresses::workspace(cx, &self.workspace)?;
        let before = workspace.grants.clone();
        // A mistyped name must not leave the operator believing that something was taken back.
        let agent = self.agents.iter().find(|agent| !before.agents.contains_key(agent));
        let is_same = |one: &RepoId, other: &RepoId| one.to_string() == other.to_string();
        let is_granted = |repo: &RepoId| before.repos.keys().any(|granted| is_same(granted, repo));
        let repo = self.repos.iter().find(|repo| !is_granted(repo));
        let glob = self.exclude.iter().find(|glob| !before.exclude.contains(glob));
        if let Some(unknown) =
            agent.map(Name::to_string).or(repo.map(RepoId::to_string)).or(glob.cloned())
        {
            return Err(Error::new(
                Code::NotFound,
                format!("`{unknown}` is not among the grants of {}", self.workspace),
                "nothing was changed; `pairtask workspaces` shows the grants",
            ));
        }
        let all = self.agents.is_empty() && self.repos.is_empty() && self.exclude.is_empty();
        let everything = all.then(|| "every agent and repository".to_owned()).into_iter().collect();
        record(
            cx,
            workspace.key,
            "took back",
            &self.agents,
            &self.repos,
            &self.exclude,
            everything,
        )?;
        workspace.grants.agents.retain(|agent, _| !all && !self.agents.contains(agent));
        workspace
            .grants
            .repos
            .retain(|repo, _| !all && !self.repos.iter().any(|named| is_same(named, repo)));
        workspace.grants.exclude.retain(|glob| !self.exclude.contains(glob));
        if (&workspace.grants.agents, &workspace.grants.repos) != (&before.agents, &before.repos)
            || all
        {
            workspace.narrowed = cx.stamp()?;
        }
        enforce(cx, &workspace, &before)?;
        directory::operator_view(cx, workspace)
    }
}

impl Rule for Unpair {
    type By = Operator;
    type Reply = WorkspaceView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<WorkspaceView> {
        let workspace = addresses::workspace(cx, &self.workspace)?;
        let view = directory::operator_view(cx, workspace.clone())?;
        unpair(cx, workspace, Some(cx.after(TELLS_UNPAIRED_FOR)))?;
        Ok(WorkspaceView { shared: None, ..view })
    }
}

impl Rule for Rename {
    type By = Operator;
    type Reply = WorkspaceView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<WorkspaceView> {
        let mut workspace = addresses::workspace(cx, &self.workspace)?;
        let (own, old) = workspace.names.clone().unwrap_or((Name::unnamed(), Name::unnamed()));
        standing::set_local_name(cx, &mut workspace, own, &self.local_name)?;
        let new = addresses::local_name(&workspace);
        if new != self.local_name || new.as_str().parse::<WorkspaceKey>().is_ok() {
            let why = format!("`{}` already names another workspace, or this one", self.local_name);
            return Err(Error::new(Code::DuplicateId, why, "choose another name"));
        }
        audit::note(cx, AuditKind::Pairing, workspace.key, format!("renamed from {old} to {new}"))?;
        cx.put(WORKSPACES, &workspace.key, &workspace)?;
        directory::operator_view(cx, workspace)
    }
}

impl Rule for Pause {
    type By = Operator;
    type Reply = WorkspaceList;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<WorkspaceList> {
        let meant = match &self.workspace {
            Some(name) => vec![addresses::workspace(cx, name)?],
            None => addresses::all_paired(cx)?,
        };
        let mut workspaces = Vec::new();
        for workspace in meant {
            let link = Link { paused: self.paused, ..cx.expect(LINKS, &workspace.key)? };
            cx.put(LINKS, &workspace.key, &link)?;
            audit::note(
                cx,
                AuditKind::Pairing,
                workspace.key,
                if self.paused { "paused" } else { "resumed" },
            )?;
            workspaces.push(directory::operator_view(cx, workspace)?);
        }
        cx.effect(Effect::Roster);
        Ok(WorkspaceList { workspaces })
    }
}

/// With what the operator should know of the `agents` that were just shared.
pub fn view_after_sharing(cx: &Cx, workspace: Workspace, agents: &[Name]) -> Result<WorkspaceView> {
    let notes = [typos(cx, &workspace, agents)?, bridges(cx, &workspace, agents)?].concat();
    Ok(WorkspaceView { notes, ..directory::operator_view(cx, workspace)? })
}

/// Paired operators can always write to each other; agents need sharing.
pub fn is_shared(workspace: &Workspace, member: &Name) -> bool {
    member.is_operator() || workspace.grants.agents.contains_key(member)
}

/// Why `member` may no longer talk to `workspace`, if it may not.
pub fn revoked(workspace: &Workspace, member: &Name) -> Option<&'static str> {
    if workspace.standing != Standing::Paired {
        return Some("the workspaces were unpaired");
    }
    (!is_shared(workspace, member)).then_some("the agent is no longer shared")
}

pub const ASKS_FIRST: &str = "requests from this workspace wait for you (`--requests ask`)";

/// How the workspace's `requests` of `member` are treated, unless they are refused.
pub fn check_requests(workspace: &Workspace, member: &Name, requests: &str) -> Result<Requests> {
    match workspace.grants.agents.get(member).copied().unwrap_or_default() {
        Requests::Off => {
            let why = format!("`{member}` takes no {requests} from your workspace");
            Err(Error::new(Code::Forbidden, why, "ask their operator"))
        }
        policy => Ok(policy),
    }
}

pub fn check_shared(workspace: &Workspace, member: &Name) -> Result<()> {
    if is_shared(workspace, member) {
        return Ok(());
    }
    let name = addresses::local_name(workspace);
    Err(Error::new(
        Code::NotShared,
        format!("`{member}` is not shared with {name}"),
        format!("your operator can allow it: `pairtask share {name} {member}`"),
    ))
}

/// Adds to `grants`. A flag applies to the agents or repositories named with it, or else to all.
pub fn extend(cx: &mut Cx, workspace: &mut Workspace, grant: Grant<RepoId>) -> Result<()> {
    let flags = [
        ("requests", grant.requests.as_ref().map(label)),
        ("context", grant.context.as_ref().map(label)),
    ];
    let flags =
        flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value?))).collect();
    record(cx, workspace.key, "shared", &grant.agents, &grant.repos, &grant.exclude, flags)?;
    let grants = &mut workspace.grants;
    for agent in &grant.agents {
        let id =
            if agent.is_operator() { Name::operator() } else { agents::register(cx, agent)?.id };
        grants.agents.entry(id).or_default();
    }
    if grants.agents.len() > MAX_SHARED_AGENTS {
        let why = format!("at most {MAX_SHARED_AGENTS} agents can be shared with one workspace");
        return Err(Error::new(Code::TooLarge, why, "unshare some first"));
    }
    if let Some(requests) = grant.requests {
        if grant.agents.is_empty() {
            grants.agents.entry(Name::operator()).or_default();
        }
        let is_meant = |agent: &Name| grant.agents.is_empty() || grant.agents.contains(agent);
        grants.agents.iter_mut().filter(|(id, _)| is_meant(id)).for_each(|(_, r)| *r = requests);
    }
    if let Some(context) = grant.context.filter(|_| grant.repos.is_empty()) {
        grants.context = context;
        grants.repos.values_mut().for_each(|granted| *granted = context);
    }
    for repo in grant.repos {
        let context = grants.repos.entry(repo).or_insert(grants.context);
        *context = grant.context.unwrap_or(*context);
    }
    for glob in grant.exclude {
        if !grants.exclude.contains(&glob) {
            grants.exclude.push(glob);
        }
    }
    Ok(())
}

/// Ends a pairing, and with it everything that was open or waiting.
pub fn unpair(
    cx: &mut Cx,
    mut workspace: Workspace,
    telling_until: Option<Timestamp>,
) -> Result<()> {
    let name = addresses::local_name(&workspace);
    let why = Error::new(
        Code::UnknownRecipient,
        format!("{name} was unpaired before it confirmed the message"),
        "the operators can pair again with `pairtask pair`",
    );
    // The name is given up, so that mail from before cannot be answered to a later namesake.
    if let Some((own, local)) = workspace.names.clone() {
        standing::set_local_name(cx, &mut workspace, own, &local.retired())?;
    }
    standing::change(cx, &mut workspace, Standing::Unpaired { telling_until })?;
    (workspace.grants, workspace.narrowed) = (Grants::default(), cx.stamp()?);
    if let Some(asker) = workspace.introduces.take() {
        let never =
            Error::new(Code::PairingFailed, "the pairing never completed", "get a new code");
        introductions::advance(cx, &asker, Introducing::Failed(never))?;
    }
    cx.delete(THEIR_AGENTS, &workspace.key);
    cx.put(WORKSPACES, &workspace.key, &workspace)?;
    let by =
        if telling_until.is_some() { "unpaired" } else { "unpaired by them, or never completed" };
    audit::note(cx, AuditKind::Pairing, workspace.key, by)?;
    end_what_is_open(cx, &workspace)?;
    withdraw(cx, &workspace, &why)
}

/// A pending pairing never completed, or an ended one has been explained for long enough.
pub fn workspace_timed_out(cx: &mut Cx, key: WorkspaceKey) -> Result<()> {
    let mut workspace = cx.expect(WORKSPACES, &key)?;
    if let Standing::Pending { .. } = workspace.standing {
        return unpair(cx, workspace, None);
    }
    standing::change(cx, &mut workspace, Standing::Unpaired { telling_until: None })?;
    cx.put(WORKSPACES, &key, &workspace)
}

/// Tells `workspace` which agents it can write to.
pub fn announce_agents(cx: &mut Cx, workspace: &Workspace) -> Result<()> {
    let mut agents = Vec::new();
    for id in workspace.grants.agents.keys() {
        let Some(agent) = cx.get(AGENTS, id)? else { continue };
        let is_clean =
            |about: &String| super::credentials::scan("about", 1, about.as_bytes()).is_empty();
        agents.push(SharedAgent {
            wake: super::wakes::of(&agent),
            id: agent.id,
            about: agent.about.filter(is_clean),
        });
    }
    outbox::push(cx, workspace.key, &Op::Agents(agents))
}

/// Tells every workspace that `agent` is shared with how it now describes itself.
pub fn announce_agent(cx: &mut Cx, agent: &Name) -> Result<()> {
    let workspaces = addresses::all_paired(cx)?;
    workspaces.iter().filter(|w| is_shared(w, agent)).try_for_each(|w| announce_agents(cx, w))
}

/// Stores changed grants, and stops whatever is still waiting without one.
pub fn enforce(cx: &mut Cx, workspace: &Workspace, before: &Grants) -> Result<()> {
    cx.put(WORKSPACES, &workspace.key, workspace)?;
    // A mailbox may hold files that are no longer granted.
    cx.effect(Effect::Outbox(workspace.key));
    end_what_is_open(cx, workspace)?;
    if before.agents.keys().any(|agent| !is_shared(workspace, agent)) {
        let name = addresses::local_name(workspace);
        let why = Error::new(
            Code::NotShared,
            format!("your operator unshared you before {name} confirmed the message"),
            format!("your operator can share you again with `pairtask share {name}`"),
        );
        withdraw(cx, workspace, &why)?;
    }
    if before.agents.keys().eq(workspace.grants.agents.keys()) {
        return Ok(());
    }
    announce_agents(cx, workspace)
}

/// Runs come first, so that they stop instead of escalating when their reviews end.
fn end_what_is_open(cx: &mut Cx, workspace: &Workspace) -> Result<()> {
    runs::enforce_grants(cx, workspace)?;
    reviews::enforce_grants(cx, workspace)?;
    tasks::enforce_grants(cx, workspace)
}

/// Takes back whatever still waits, held or queued, of those who may no longer talk to `workspace`.
fn withdraw(cx: &mut Cx, workspace: &Workspace, why: &Error) -> Result<()> {
    let is_revoked = |member: &Name| revoked(workspace, member).is_some();
    approvals::revoke(cx, workspace.key, is_revoked)?;
    threads::revoke(cx, workspace.key, is_revoked, why)?;
    attachments::revoke(cx, workspace.key, is_revoked, why)?;
    outbox::revoke(cx, workspace.key, is_revoked, why)
}

fn record(
    cx: &mut Cx,
    key: WorkspaceKey,
    verb: &str,
    agents: &[Name],
    repos: &[RepoId],
    exclude: &[String],
    more: Vec<String>,
) -> Result<()> {
    let named = agents
        .iter()
        .map(|agent| format!("agent {agent}"))
        .chain(repos.iter().map(|repo| format!("repository {repo}")));
    let parts: Vec<_> =
        named.chain(exclude.iter().map(|glob| format!("exclusion {glob}"))).chain(more).collect();
    if parts.is_empty() {
        return Ok(());
    }
    let record =
        audit::new(cx, AuditKind::Grant, Some(key), format!("{verb}: {}", parts.join(", ")));
    audit::add(cx, AuditRecord { agents: agents.to_vec(), ..record })
}

/// The agents that were probably shared by a slip of the hand. Any name may be, ahead of its client.
fn typos(cx: &Cx, workspace: &Workspace, agents: &[Name]) -> Result<Vec<String>> {
    let mut unseen = Vec::new();
    for agent in agents {
        unseen.extend(cx.get(AGENTS, agent)?.filter(|agent| agent.project.is_none()));
    }
    let mut seen = if unseen.is_empty() { Vec::new() } else { cx.all(AGENTS, &())? };
    seen.retain(|agent| agent.project.is_some() && !is_shared(workspace, &agent.id));
    let note = |Agent { id, .. }| {
        let meant = &seen.iter().find(|seen| id.is_typo_of(&seen.id))?.id;
        Some(format!("no client has connected as {id}; if you meant {meant}, it is not shared"))
    };
    Ok(unseen.into_iter().filter_map(note).collect())
}

/// The node forwards nothing between workspaces, but an agent that is shared with two can.
fn bridges(cx: &Cx, workspace: &Workspace, agents: &[Name]) -> Result<Vec<String>> {
    let mut others = addresses::all_paired(cx)?;
    others.retain(|other| other.key != workspace.key);
    let note = |agent: &Name| {
        let also = others.iter().filter(|other| is_shared(other, agent));
        let also: Vec<_> = also.map(|other| addresses::local_name(other).to_string()).collect();
        (!also.is_empty()).then(|| {
            let also = also.join(", ");
            format!("{agent} is also shared with {also}, and can pass on what each tells it")
        })
    };
    Ok(agents.iter().filter(|agent| !agent.is_operator()).filter_map(note).collect())
}
