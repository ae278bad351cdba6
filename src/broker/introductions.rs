//! A pairing that an agent asks for. The agent grants nothing: until the operator approves, or has
//! set `agents_may_pair`, nothing listens or dials for it.

use super::{
    Agent, Cx, Effect, Node, Query, Rule, addresses,
    approvals::{self, Suspects},
    audit,
    mail::messages,
};
use crate::{
    model::{
        Endpoint, Error, Place, Result, WorkspaceKey,
        audit::{AuditKind, AuditRecord},
        invitation::Invitation,
        ops::{ConnectionState, ConnectionView, Invited},
        wire::Closed,
    },
    store::{
        records::{Asker, Introducing, Introduction, Subject, Topic, Workspace},
        tables::{APPROVALS, INTRODUCTIONS},
    },
};

/// Asks to join `invitation`, or with none to invite. A request that stands is left as it is.
pub struct AskToPair {
    pub invitation: Option<Invitation>,
    pub again: bool,
}

/// The pairing as it stands. One that has failed is its error.
pub struct Standing<'a>(pub &'a Asker);

/// What the node is to do for an agent: nothing, invite (`Some(None)`), or join.
pub struct Errand<'a>(pub &'a Asker);

/// The node has invited, or has failed to invite or to join.
pub struct ErrandDone(pub Asker, pub Result<Invited>);

/// The errands that a node which has just started must take up again.
pub struct UnfinishedErrands;

impl Rule for AskToPair {
    type By = Agent;
    type Reply = Asker;

    fn apply(self, cx: &mut Cx, Agent(agent): Agent) -> Result<Asker> {
        let asker = Asker { agent, invites: self.invitation.is_none() };
        if let Some(last) = cx.get(INTRODUCTIONS, &asker)? {
            let has_ended =
                matches!(last.progress, Introducing::Paired(_) | Introducing::Failed(_));
            let is_busy = matches!(last.progress, Introducing::Approved);
            if is_busy || (last.invitation == self.invitation && !(self.again && has_ended)) {
                return Ok(asker);
            }
            if let Introducing::AwaitingApproval(approval) = last.progress {
                cx.delete(APPROVALS, &approval);
            }
        }
        messages::spend_allowance(cx, &asker.agent)?;
        let progress = if cx.setting.agents_may_pair {
            let summary = format!("{} may pair without asking (`agents_may_pair`)", asker.agent);
            let record = audit::new(cx, AuditKind::Approval, None, summary);
            audit::add(cx, AuditRecord { agents: vec![asker.agent.clone()], ..record })?;
            cx.effect(Effect::Introduce(asker.clone()));
            Introducing::Approved
        } else {
            let suspects =
                Suspects::because("agents may not pair by themselves (`agents_may_pair`)");
            Introducing::AwaitingApproval(approvals::add(
                cx,
                None,
                Subject::Pairing(asker.clone()),
                suspects,
            )?)
        };
        let introduction =
            Introduction { asker: asker.clone(), invitation: self.invitation, progress };
        cx.put(INTRODUCTIONS, &asker, &introduction).map(|()| asker)
    }
}

impl Query for Standing<'_> {
    type By = Node;
    type Reply = ConnectionView;

    fn answer(self, cx: &Cx, _: Node) -> Result<ConnectionView> {
        let waiting =
            |state, on: String| ConnectionView { waiting_on: Some(on), ..bare_view(state) };
        Ok(match cx.expect(INTRODUCTIONS, self.0)?.progress {
            Introducing::AwaitingApproval(approval) => waiting(
                ConnectionState::AwaitingApproval,
                format!("your operator: `pairtask approve {approval}`. Then call this again"),
            ),
            Introducing::Approved | Introducing::Pinned => waiting(ConnectionState::Connecting, "the other node".to_owned()),
            Introducing::Invited(invitation, expires_at) => ConnectionView {
                code: Some(invitation.code.to_string()),
                invitation: Some(invitation),
                expires_at: Some(expires_at),
                ..waiting(ConnectionState::Waiting, "the other side, to use the invitation; off this LAN the code alone is not enough".to_owned())
            },
            Introducing::Paired(key) if addresses::paired(cx, &key)?.is_some() => paired_view(cx, &key)?,
            Introducing::Paired(_) => return Err(ended(Closed::Used.into())),
            Introducing::Failed(error) => return Err(ended(error)),
        })
    }
}

impl Query for Errand<'_> {
    type By = Node;
    type Reply = Option<Option<Invitation>>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let introduction = cx.expect(INTRODUCTIONS, self.0)?;
        Ok(matches!(introduction.progress, Introducing::Approved)
            .then_some(introduction.invitation))
    }
}

impl Rule for ErrandDone {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        match self.1 {
            Ok(invited) => {
                advance(cx, &self.0, Introducing::Invited(invited.invitation, invited.expires_at))
            }
            Err(error) => advance(cx, &self.0, Introducing::Failed(error)),
        }
    }
}

impl Query for UnfinishedErrands {
    type By = Node;
    type Reply = Vec<Effect>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Vec<Effect>> {
        Ok(cx
            .all(INTRODUCTIONS, &())?
            .into_iter()
            .map(|known| Effect::Introduce(known.asker))
            .collect())
    }
}

/// What approving would do, in words for the operator.
pub(super) fn summary(cx: &Cx, asker: &Asker) -> Result<String> {
    let how = match cx.expect(INTRODUCTIONS, asker)?.invitation {
        None => "invite another workspace".to_owned(),
        Some(Invitation { address: Some(address), .. }) => {
            format!("join the workspace at {address}")
        }
        Some(_) => "join a workspace on this LAN".to_owned(),
    };
    let agent = &asker.agent;
    Ok(format!(
        "{how} for {agent}; this shares {agent} with it and lets its tasks and review requests through"
    ))
}

pub(super) fn approve(cx: &mut Cx, asker: Asker) -> Result<()> {
    advance(cx, &asker, Introducing::Approved)?;
    cx.effect(Effect::Introduce(asker));
    Ok(())
}

pub(super) fn deny(cx: &mut Cx, asker: &Asker, why: &Error) -> Result<()> {
    advance(cx, asker, Introducing::Failed(why.clone()))?;
    let notice = messages::notice(
        cx,
        Endpoint::operator(Place::Here),
        Endpoint::here(asker.agent.clone()),
        None,
    )?;
    messages::notify(cx, notice, &format!("You asked to pair, and {}.", why.message))
}

/// The workspace has said which agents it shares, so the agent that asked for it can be told.
pub(super) fn conclude(cx: &mut Cx, workspace: &Workspace, asker: &Asker) -> Result<()> {
    advance(cx, asker, Introducing::Paired(workspace.key))?;
    let ConnectionView { agents, .. } = paired_view(cx, &workspace.key)?;
    let theirs = if agents.is_empty() { "no agent yet".to_owned() } else { agents.join(", ") };
    let (cause, to) =
        (Endpoint::operator(Place::There(workspace.key)), Endpoint::here(asker.agent.clone()));
    let notice = messages::notice(cx, cause, to, Some(Topic::Connection(workspace.key)))?;
    messages::notify(
        cx,
        notice,
        &format!(
            "You are paired with {}, which shares {theirs}.",
            addresses::local_name(workspace)
        ),
    )
}

pub(super) fn advance(cx: &mut Cx, asker: &Asker, progress: Introducing) -> Result<()> {
    let introduction = cx.expect(INTRODUCTIONS, asker)?;
    // The link can complete a pairing before the errand that began it has reported.
    if matches!(introduction.progress, Introducing::Paired(_)) {
        return Ok(());
    }
    cx.effect(Effect::Changed);
    cx.put(INTRODUCTIONS, asker, &Introduction { progress, ..introduction })
}

pub(super) fn paired_view(cx: &Cx, key: &WorkspaceKey) -> Result<ConnectionView> {
    let name = addresses::local_name_of(cx, key)?;
    let agents = addresses::their_agents(cx, key)?
        .iter()
        .take(20)
        .map(|agent| format!("{}@{name}", agent.id))
        .collect();
    Ok(ConnectionView {
        name: Some(name),
        key: Some(*key),
        agents,
        ..bare_view(ConnectionState::Paired)
    })
}

fn bare_view(state: ConnectionState) -> ConnectionView {
    ConnectionView {
        state,
        code: None,
        invitation: None,
        expires_at: None,
        name: None,
        key: None,
        agents: Vec::new(),
        waiting_on: None,
    }
}

fn ended(error: Error) -> Error {
    Error { hint: format!("{}. With `again: true` this tool starts over", error.hint), ..error }
}
