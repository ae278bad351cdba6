//! Invitations, the guesses that they allow, and the step from a confirmed code to a pairing.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use super::{
    Cx, Effect, Node, Operator, Peer, Query, Rule, addresses, audit, directory, grants,
    introductions, timers,
};
use crate::{
    model::{
        Code, Error, Id, Name, Result, Timestamp, WorkspaceKey,
        audit::AuditKind,
        code::RepoId,
        invitation::{HostPort, PairingCode, Slot},
        limits::{MAX_OPEN_INVITATIONS, MAX_PAIRING_GUESSES},
        ops::{
            AwaitPairing, Done, Grant, Grants, Introduction, RelayChoice, Withdraw, WorkspaceView,
        },
        relay::{RelayAddress, RelayPoint, Ticket, Vouch},
        wire::Closed,
    },
    store::{
        records::{Asker, Introducing, Invitation, Link, Profile, Standing, Timer, Workspace},
        tables::{CALLED, INVITATIONS, LINKS, LOCAL_NAMES, PROFILE, WORKSPACES},
    },
};

/// Opens an invitation, in the first free slot from the code's on.
pub struct Open {
    pub code: PairingCode,
    pub ticket: Option<Ticket>,
    pub lasts: Duration,
    pub terms: Terms,
}

/// A joiner starts an attempt. It is counted now, so a parallel or abandoned one gains nothing.
pub struct Guess(pub Slot);

/// The joiner proved that it knows the code.
pub struct Admit {
    pub slot: Slot,
    pub seen_at: Option<SocketAddr>,
}

/// An attempt ended without that proof.
pub struct Missed(pub Slot);

/// The inviter proved that it knows the code.
pub struct Pin {
    pub inviter: WorkspaceKey,
    pub found: Whereabouts,
    pub terms: Terms,
}

/// Where a workspace may be found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whereabouts {
    pub addresses: Vec<SocketAddr>,
    pub host: Option<HostPort>,
    pub relay: Option<RelayPoint>,
}

/// What comes with a pairing: its first grants, and the agent that asked for it, if one did.
#[derive(Clone)]
pub struct Terms {
    pub grant: Grant<RepoId>,
    pub asker: Option<Asker>,
}

/// The workspace with this key, once its first link has completed the pairing.
pub struct Completed(pub WorkspaceKey);

/// Longer than this, a code would linger in chat logs while it still works.
const MAX_INVITATION: Duration = Duration::from_hours(7 * 24);
/// How long a closed invitation still tells a late joiner why it is closed.
const EXPLAINS_FOR: Duration = Duration::from_hours(1);
/// How long a confirmed code waits for its first link, should a node have crashed in between.
const PENDING_FOR: Duration = Duration::from_hours(24);

/// Far longer than the rest of the exchange takes.
const REPAIRING_FOR: Duration = Duration::from_secs(10);

impl Rule for Introduction {
    type By = Operator;
    /// The relay that it replaces.
    type Reply = RelayChoice;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<RelayChoice> {
        let mut profile = cx.expect(PROFILE, &())?;
        let before = profile.relay.clone().map_or(RelayChoice::Off, RelayChoice::Use);
        profile.name = self.name.unwrap_or(profile.name);
        match self.relay {
            Some(RelayChoice::Use(relay)) => profile.relay = Some(relay),
            Some(RelayChoice::Off) => profile.relay = None,
            None => {}
        }
        cx.effect(Effect::Roster);
        cx.put(PROFILE, &(), &profile).map(|()| before)
    }
}

impl Rule for Open {
    type By = Operator;
    type Reply = (PairingCode, Timestamp);

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<Self::Reply> {
        let Self { mut code, ticket, lasts, terms: Terms { grant, asker } } = self;
        if lasts.is_zero() || lasts > MAX_INVITATION {
            let why = "an invitation lasts more than no time and at most 7 days";
            return Err(Error::new(Code::InvalidArgument, why, "try `--expires 10m`"));
        }
        let used: Vec<_> = cx.all(INVITATIONS, &())?.into_iter().map(|i| i.code.slot).collect();
        let mut slots = (code.slot.0..Slot::ALL.end).chain(Slot::ALL).map(Slot);
        let free = slots.find(|slot| !used.contains(slot));
        code.slot = free.filter(|_| used.len() < MAX_OPEN_INVITATIONS).ok_or_else(|| {
            let why = format!(
                "{MAX_OPEN_INVITATIONS} invitations are open or just closed, which is the limit"
            );
            Error::new(Code::RateLimited, why, "wait until some are an hour old")
        })?;
        let expires_at = cx.after(lasts);
        let invitation = Invitation {
            code,
            expires_at,
            guesses: 0,
            grant,
            closed: None,
            joiner: None,
            asker,
            ticket,
        };
        cx.put(INVITATIONS, &invitation.code.slot, &invitation)?;
        timers::set(cx, Timer::Invitation(invitation.code.slot), None, Some(expires_at))?;
        cx.effect(Effect::Roster);
        Ok((invitation.code, expires_at))
    }
}

impl Rule for Guess {
    type By = Peer;
    type Reply = Result<PairingCode, Closed>;

    fn apply(self, cx: &mut Cx, _: Peer) -> Result<Self::Reply> {
        let Some(mut invitation) = cx.get(INVITATIONS, &self.0)? else {
            return Ok(Err(Closed::Unknown));
        };
        let is_spent = invitation.guesses >= MAX_PAIRING_GUESSES;
        if let Some(why) = invitation.closed.or(is_spent.then_some(Closed::Void)) {
            return Ok(Err(why));
        }
        invitation.guesses += 1;
        cx.put(INVITATIONS, &self.0, &invitation)?;
        Ok(Ok(invitation.code))
    }
}

impl Rule for Admit {
    type By = Peer;
    type Reply = Result<(), Closed>;

    fn apply(self, cx: &mut Cx, Peer(joiner): Peer) -> Result<Self::Reply> {
        let mut invitation = cx.expect(INVITATIONS, &self.slot)?;
        if let Some(why) = invitation.closed {
            return Ok(Err(why));
        }
        invitation.joiner = Some(joiner);
        pin(
            cx,
            joiner,
            Whereabouts { addresses: self.seen_at.into_iter().collect(), ..Whereabouts::default() },
            Terms { grant: invitation.grant.clone(), asker: invitation.asker.clone() },
        )?;
        close(cx, invitation, Closed::Used).map(Ok)
    }
}

impl Rule for Missed {
    type By = Peer;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Peer) -> Result<()> {
        let spent = cx.get(INVITATIONS, &self.0)?.filter(|i| i.guesses >= MAX_PAIRING_GUESSES);
        spent.map_or(Ok(()), |invitation| close(cx, invitation, Closed::Void))
    }
}

impl Rule for Withdraw {
    type By = Operator;
    type Reply = Done;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<Done> {
        let invitation = cx.get(INVITATIONS, &self.slot)?;
        invitation.map_or(Ok(()), |open| withdraw(cx, open)).map(|()| Done {})
    }
}

impl Rule for Pin {
    type By = Operator;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<()> {
        pin(cx, self.inviter, self.found, self.terms)
    }
}

impl Query for AwaitPairing {
    type By = Operator;
    /// Nothing yet while the invitation is open or its joiner is pending.
    type Reply = Option<WorkspaceView>;

    fn answer(self, cx: &Cx, by: Operator) -> Result<Self::Reply> {
        let invitation = cx.get(INVITATIONS, &self.slot)?;
        match invitation.map_or((None, Some(Closed::Expired)), |i| (i.joiner, i.closed)) {
            (Some(joiner), _) => Completed(joiner).answer(cx, by),
            (None, Some(why)) => Err(why.into()),
            (None, None) => Ok(None),
        }
    }
}

impl Query for Completed {
    type By = Operator;
    type Reply = Option<WorkspaceView>;

    fn answer(self, cx: &Cx, _: Operator) -> Result<Self::Reply> {
        let paired = addresses::paired(cx, &self.0)?;
        paired.map(|workspace| directory::operator_view(cx, workspace)).transpose()
    }
}

/// The workspaces that this node should talk to, and the invitations that it should answer for.
pub struct Roster;

#[derive(Debug, Default)]
pub struct Contacts {
    pub linked: BTreeMap<WorkspaceKey, Whereabouts>,
    /// Workspaces that may connect only to hear that they are unpaired.
    pub parted: Vec<WorkspaceKey>,
    pub slots: Vec<Slot>,
    /// This workspace's own relay, and whom it lets in there.
    pub relay: Option<RelayAddress>,
    pub vouch: Vouch,
    /// Relays that it had before, where its vouch must be taken back.
    pub former_relays: Vec<RelayAddress>,
    /// Paused and unpaired workspaces, for which nothing may lie at a relay, each with its own.
    pub withheld: BTreeMap<WorkspaceKey, Option<RelayPoint>>,
}

impl Query for Roster {
    type By = Node;
    type Reply = Contacts;

    fn answer(self, cx: &Cx, _: Node) -> Result<Contacts> {
        let Profile { relay, vouches_at: mut former_relays, .. } = cx.expect(PROFILE, &())?;
        former_relays
            .retain(|former| relay.as_ref().is_none_or(|own| own.point.key != former.point.key));
        let mut contacts = Contacts { relay, former_relays, ..Contacts::default() };
        for invitation in cx.all(INVITATIONS, &())? {
            contacts.slots.push(invitation.code.slot);
            contacts.vouch.tickets.extend(invitation.ticket);
        }
        for workspace in cx.all(WORKSPACES, &())? {
            match workspace.standing {
                Standing::Unpaired { telling_until: None } => {}
                Standing::Unpaired { .. } => {
                    contacts.parted.push(workspace.key);
                    contacts.withheld.insert(workspace.key, workspace.relay);
                }
                _ => {
                    let Workspace { key, addresses, host, relay, .. } = workspace;
                    contacts.vouch.guests.insert(key);
                    if cx.expect(LINKS, &key)?.paused {
                        contacts.withheld.insert(key, relay);
                    } else {
                        contacts.linked.insert(key, Whereabouts { addresses, host, relay });
                    }
                }
            }
        }
        Ok(contacts)
    }
}

pub(super) fn withdraw(cx: &mut Cx, invitation: Invitation) -> Result<()> {
    close(cx, invitation, Closed::Withdrawn)
}

/// Completes a pending pairing. The caller stores the workspace.
pub(super) fn complete(cx: &mut Cx, workspace: &mut Workspace, name: Name) -> Result<()> {
    // A name that reads as a key would send replies to whoever has that key.
    let is_key = name.as_str().parse::<WorkspaceKey>().is_ok();
    let wanted = if is_key { Name::unnamed() } else { name.clone() };
    set_local_name(cx, workspace, name, &wanted)?;
    set_standing(cx, workspace, Standing::Paired)?;
    cx.put(WORKSPACES, &workspace.key, workspace)?;
    audit::note(
        cx,
        AuditKind::Pairing,
        workspace.key,
        format!("paired as {}", addresses::local_name(workspace)),
    )?;
    grants::announce_agents(cx, workspace)
}

/// Gives the workspace the first free name from `wanted` on. The caller stores it.
pub(super) fn set_local_name(
    cx: &mut Cx,
    workspace: &mut Workspace,
    own: Name,
    wanted: &Name,
) -> Result<()> {
    if let Some((_, old)) = &workspace.names {
        cx.delete(LOCAL_NAMES, old);
    }
    let ours = cx.expect(PROFILE, &())?.name;
    for local in wanted.and_numbered() {
        if local != ours && cx.get(LOCAL_NAMES, &local)?.is_none() {
            cx.put(LOCAL_NAMES, &local, &workspace.key)?;
            cx.put(CALLED, &workspace.key, &local)?;
            workspace.names = Some((own, local));
            break;
        }
    }
    Ok(())
}

/// Changes the standing together with its timer and its link. The caller stores the workspace.
pub(super) fn set_standing(cx: &mut Cx, workspace: &mut Workspace, new: Standing) -> Result<()> {
    let deadline = |standing| match standing {
        Standing::Pending { until } => Some(until),
        Standing::Paired => None,
        Standing::Unpaired { telling_until } => telling_until,
    };
    let old = std::mem::replace(&mut workspace.standing, new);
    let link = cx.get(LINKS, &workspace.key)?.unwrap_or_default();
    let is_paired = new == Standing::Paired;
    cx.put(LINKS, &workspace.key, &Link { is_paired, paused: link.paused && is_paired, ..link })?;
    cx.effect(Effect::Roster);
    timers::set(cx, Timer::Workspace(workspace.key), deadline(old), deadline(new))
}

pub(super) fn invitation_timed_out(cx: &mut Cx, slot: Slot) -> Result<()> {
    let Some(invitation) = cx.get(INVITATIONS, &slot)? else { return Ok(()) };
    if invitation.closed.is_none() {
        return close(cx, invitation, Closed::Expired);
    }
    cx.delete(INVITATIONS, &slot);
    cx.effect(Effect::Roster);
    Ok(())
}

fn close(cx: &mut Cx, mut invitation: Invitation, why: Closed) -> Result<()> {
    if invitation.closed.is_some() {
        return Ok(());
    }
    invitation.closed = Some(why);
    if let Some(asker) = invitation.asker.as_ref().filter(|_| why != Closed::Used) {
        introductions::advance(cx, asker, Introducing::Failed(why.into()))?;
    }
    let (slot, forget_at) = (invitation.code.slot, cx.after(EXPLAINS_FOR));
    timers::set(cx, Timer::Invitation(slot), Some(invitation.expires_at), Some(forget_at))?;
    cx.effect(Effect::Roster);
    cx.put(INVITATIONS, &slot, &invitation)
}

fn pin(cx: &mut Cx, key: WorkspaceKey, found: Whereabouts, terms: Terms) -> Result<()> {
    let known = cx.all(WORKSPACES, &())?;
    let mut others = known.iter().map(|known| &known.key).filter(|other| **other != key);
    let sample = Id::new(&key, 0);
    if sample.minted_by(&cx.setting.key) || others.any(|other| sample.minted_by(other)) {
        return Err(Error::new(
            Code::PairingFailed,
            "the other workspace's key starts like one that is known here, so their IDs could clash",
            "it needs a new home, and with it a new key",
        ));
    }
    let mut workspace = known.into_iter().find(|known| known.key == key).unwrap_or(Workspace {
        key,
        standing: Standing::Unpaired { telling_until: None },
        names: None,
        addresses: Vec::new(),
        grants: Grants::default(),
        narrowed: 0,
        repairing_until: None,
        introduces: None,
        host: None,
        relay: None,
        sealing_key: None,
        last_contact: None,
    });
    Whereabouts { addresses: workspace.addresses, host: workspace.host, relay: workspace.relay } =
        found;
    let before = workspace.grants.clone();
    audit::note(cx, AuditKind::Pairing, key, "the code was confirmed")?;
    grants::extend(cx, &mut workspace, terms.grant)?;
    terms
        .asker
        .as_ref()
        .map_or(Ok(()), |asker| introductions::advance(cx, asker, Introducing::Pinned))?;
    workspace.introduces = terms.asker;
    if workspace.standing == Standing::Paired {
        workspace.repairing_until = Some(cx.after(REPAIRING_FOR));
        cx.effect(Effect::Roster);
        grants::enforce(cx, &workspace, &before)?;
        // The other side may have unpaired, and with that forgotten them.
        return grants::announce_agents(cx, &workspace);
    }
    set_standing(cx, &mut workspace, Standing::Pending { until: cx.after(PENDING_FOR) })?;
    cx.put(WORKSPACES, &key, &workspace)
}
