//! Invitations, the guesses that they allow, and the step from a confirmed code to a pairing.

use std::{net::SocketAddr, time::Duration};

use super::{
    Cx, Effect, Operator, Peer, Query, Rule, addresses, grants, introductions, roster::Whereabouts,
    standing, timers,
};
use crate::{
    model::{
        Code, Error, Result, Timestamp, WorkspaceKey,
        code::RepoId,
        invitation::{PairingCode, Slot},
        limits::{MAX_OPEN_INVITATIONS, MAX_PAIRING_GUESSES},
        ops::{AwaitPairing, Done, Grant, Introduction, RelayChoice, Withdraw, WorkspaceView},
        relay::Ticket,
        wire::Closed,
    },
    store::{
        records::{Asker, Introducing, Invitation, Timer},
        tables::{INVITATIONS, PROFILE},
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
        standing::pin(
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
        standing::pin(cx, self.inviter, self.found, self.terms)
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
        let Some(workspace) = addresses::paired(cx, &self.0)? else { return Ok(None) };
        let shared: Vec<_> = workspace.grants.agents.keys().cloned().collect();
        grants::view_after_sharing(cx, workspace, &shared).map(Some)
    }
}

pub(super) fn withdraw(cx: &mut Cx, invitation: Invitation) -> Result<()> {
    close(cx, invitation, Closed::Withdrawn)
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
