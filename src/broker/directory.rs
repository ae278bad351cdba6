//! Who is here, and who is paired.

use std::net::SocketAddr;

use super::{
    Cx, Member, Node, Query, Rule, addresses, agents, claims, decisions, grants,
    mail::{broadcast, inbox},
    wakes,
};
use crate::{
    model::{
        Name, Result,
        ops::{
            AgentView, Directory, Health, Here, Holding, OpenDecision, WorkspaceView, Workspaces,
        },
        page::{Space, parse_cursor},
        relay::RelayAddress,
    },
    store::{
        records::{Profile, Workspace},
        tables::{AGENTS, APPROVALS, LINKS, PROFILE},
    },
};

/// Brings the stored profile in line with the settings that the node was started with.
pub struct Start {
    pub default_name: Name,
    pub configured_name: Option<Name>,
    pub configured_relay: Option<RelayAddress>,
    pub listen: Option<Vec<SocketAddr>>,
    /// Random.
    pub salt: u32,
}

/// Remembers the ports that the node listens on.
pub struct Bound(pub Vec<SocketAddr>);

pub struct OwnProfile;

/// What waits for the caller, and the claims that it may see.
pub struct Waiting;

pub struct Workload {
    pub unread: u64,
    pub approvals: usize,
    pub decisions: Vec<OpenDecision>,
    pub claims: Vec<Holding>,
}

impl Rule for Start {
    type By = Node;
    type Reply = Profile;

    fn apply(self, cx: &mut Cx, _: Node) -> Result<Profile> {
        let mut profile = cx.get(PROFILE, &())?.unwrap_or(Profile {
            name: self.default_name,
            configured_name: None,
            listen: None,
            bound: Vec::new(),
            relay: None,
            configured_relay: None,
            vouches_at: Vec::new(),
            has_conversations: true,
            has_indexes: true,
        });
        super::upgrade::bring_up_to_date(cx, &mut profile)?;
        if let Some(name) = self.configured_name
            && profile.configured_name.replace(name.clone()).as_ref() != Some(&name)
        {
            profile.name = name;
        }
        if profile.configured_relay != self.configured_relay {
            profile.relay.clone_from(&self.configured_relay);
            profile.configured_relay = self.configured_relay;
        }
        cx.skip_stamps(self.salt)?;
        profile.listen = self.listen.or(profile.listen);
        cx.put(PROFILE, &(), &profile).map(|()| profile)
    }
}

impl Rule for Bound {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let profile = Profile { bound: self.0, ..cx.expect(PROFILE, &())? };
        cx.put(PROFILE, &(), &profile)
    }
}

impl Query for OwnProfile {
    type By = Node;
    type Reply = Profile;

    fn answer(self, cx: &Cx, _: Node) -> Result<Profile> {
        cx.expect(PROFILE, &())
    }
}

impl Query for Waiting {
    type By = Member;
    type Reply = Workload;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<Self::Reply> {
        let approvals = if member.is_operator() { cx.all(APPROVALS, &())?.len() } else { 0 };
        let (decisions, claims) = (decisions::open(cx, &member)?, claims::held_by(cx, &member)?);
        Ok(Workload {
            unread: inbox::mailbox(cx, &member)?.unacknowledged,
            approvals,
            decisions,
            claims,
        })
    }
}

impl Query for Workspaces {
    type By = Member;
    type Reply = Directory;

    /// The cursor counts rows: the rooms, the local agents, then each workspace followed by its agents.
    fn answer(self, cx: &Cx, Member(you): Member) -> Result<Directory> {
        let first = parse_cursor(self.cursor.as_deref())?.unwrap_or(0);
        let mut rows = Rows { space: Space::new(cx.page_bytes), first, seen: 0, next: None };
        let rooms = Some(broadcast::rooms_of(cx, &you)?)
            .filter(|rooms| rows.keeps(rooms))
            .unwrap_or_default();
        let agents = cx.all(AGENTS, &())?.into_iter();
        let agents = agents.map(|agent| {
            let status = agents::status(cx, &agent).filter(|_| you.is_operator());
            AgentView {
                wake: wakes::of(&agent),
                id: agent.id,
                about: agent.about,
                connected: false,
                status,
            }
        });
        let agents = agents.filter(|agent| rows.keeps(agent)).collect();

        let mut workspaces = Vec::new();
        let mut paired = addresses::all_paired(cx)?;
        paired.sort_by_key(addresses::local_name);
        for workspace in paired.into_iter().filter(|paired| grants::is_shared(paired, &you)) {
            let mut view = if you.is_operator() {
                operator_view(cx, workspace)?
            } else {
                view(cx, workspace)?
            };
            let theirs = std::mem::take(&mut view.agents);
            let starts_here = rows.keeps(&view);
            view.agents = theirs.into_iter().filter(|agent| rows.keeps(agent)).collect();
            if starts_here || !view.agents.is_empty() {
                workspaces.push(view);
            }
        }
        let here =
            Here { name: cx.expect(PROFILE, &())?.name, key: cx.setting.key, you, agents, rooms };
        Ok(Directory { here, workspaces, next_cursor: rows.next.map(|row| row.to_string()) })
    }
}

pub(super) fn operator_view(cx: &Cx, workspace: Workspace) -> Result<WorkspaceView> {
    let link = cx.expect(LINKS, &workspace.key)?;
    let (shared, queued) = (workspace.grants.clone(), link.numbered.number - link.confirmed.number);
    let health = Health { last_contact: workspace.last_contact, ..Health::default() };
    Ok(WorkspaceView {
        health,
        shared: Some(shared),
        queued,
        paused: link.paused,
        ..view(cx, workspace)?
    })
}

/// The node adds whether it is connected, which the store does not know.
fn view(cx: &Cx, workspace: Workspace) -> Result<WorkspaceView> {
    let (name, local_name) = workspace.names.unwrap_or_else(|| (Name::unnamed(), Name::unnamed()));
    Ok(WorkspaceView {
        key: workspace.key,
        name,
        local_name,
        connected: false,
        paused: false,
        agents: addresses::their_agents(cx, &workspace.key)?,
        shared: None,
        queued: 0,
        path: None,
        health: Health::default(),
        notes: Vec::new(),
    })
}

/// Picks the rows of one page out of all of them.
struct Rows {
    space: Space,
    first: usize,
    seen: usize,
    next: Option<usize>,
}

impl Rows {
    fn keeps(&mut self, row: &impl serde::Serialize) -> bool {
        let index = self.seen;
        self.seen += 1;
        if index < self.first || self.next.is_some() {
            return false;
        }
        self.next = (!self.space.take(row)).then_some(index);
        self.next.is_none()
    }
}
