//! When an agent is nudged. One nudge stands until the mail is read, one that is ignored is
//! repeated with back-off, and a long row of them with no person in between ends waking.

use std::time::Duration;

use super::{close, stalls, update};
use crate::{
    broker::{
        Agent, Cx, Effect, Rule,
        mail::{
            inbox::{mailbox, update_mailbox},
            messages,
        },
    },
    model::{
        Endpoint, Name, Place, Result, Timestamp,
        ops::{Attention, Hook},
        wake::{Wake, Window},
    },
    store::{
        records::{Mailbox, Nudged, Nudges},
        tables::AGENTS,
    },
};

/// A process that can wake one window by one route.
#[derive(Clone)]
pub struct Waiter {
    pub route: Wake,
    pub window: Option<Window>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    NotYet,
    At(Timestamp),
    /// The window is no longer the agent's.
    Never,
}

/// When the waiter's next nudge is due, if that is other than it knows. It writes nothing, and is
/// a rule only so that it can wait in the commit loop.
#[derive(Clone)]
pub struct Look(pub Waiter, pub Option<Due>);

/// Counts a nudge if one is due, and says whether it was.
pub struct Nudge(pub Waiter);

/// Doubles each time that a nudge is ignored.
const BACK_OFF: Duration = Duration::from_secs(30);
const MAX_BACK_OFF: Duration = Duration::from_mins(30);
/// After this many, the same mail is not nudged for again: the agent cannot or will not read it.
const MAX_REPEATS: u32 = 3;
/// A turn that ends in an error runs no hook, so after this long it is taken to be over.
const LONG_TURN: Duration = Duration::from_mins(10);
/// With this much unread behind a nudge, the operator should know.
const WORRYING_UNREAD: u64 = 50;

impl Rule for Look {
    type By = Agent;
    type Reply = Option<Due>;

    fn apply(self, cx: &mut Cx, Agent(id): Agent) -> Result<Option<Due>> {
        Ok(Some(due(cx, &id, &self.0)?).filter(|due| Some(*due) != self.1))
    }
}

impl Rule for Nudge {
    type By = Agent;
    type Reply = bool;

    fn apply(self, cx: &mut Cx, Agent(id): Agent) -> Result<bool> {
        if !matches!(due(cx, &id, &self.0)?, Due::At(at) if at <= cx.now) {
            return Ok(false);
        }
        if mailbox(cx, &id)?.nudges.state != Nudged::No {
            note_ignored(cx, &id)?;
        }
        // If the turn is still running after all, nudges must not pile up behind it.
        let later = cx.after(LONG_TURN);
        update_mailbox(cx, &id, |m| m.nudges.busy_until = m.nudges.busy_until.and(Some(later)))?;
        wake(cx, &id, Nudged::Yes)
    }
}

impl Rule for Hook {
    type By = Agent;
    type Reply = Attention;

    fn apply(self, cx: &mut Cx, Agent(id): Agent) -> Result<Attention> {
        update(cx, &id, |agent| match self {
            Self::Closed => close(agent),
            _ if !agent.route.is_automatic() => agent.route = Wake::Typing,
            _ => {}
        })?;
        if self == Self::Typed {
            hear_person(cx, &id)?;
        }
        let Mailbox { unread, nudges, .. } = mailbox(cx, &id)?;
        let nudge = match (self, nudges.state) {
            (Self::Typed, _) if unread > 0 => mark(cx, &id, Nudged::Yes).map(|()| true)?,
            (Self::Stopping, Nudged::No | Nudged::Yes) if unread > 0 => {
                wake(cx, &id, Nudged::AtStop)?
            }
            (Self::Stopping | Self::Interrupted, Nudged::Yes | Nudged::AtStop) => {
                note_ignored(cx, &id).map(|()| false)?
            }
            _ => false,
        };
        if self == Self::Stopping && !nudge {
            stalls::gone_idle(cx, &id)?;
        }
        let busy_until = match self {
            Self::Opened => nudges.busy_until,
            other => (nudge || matches!(other, Self::Typed | Self::Prompted))
                .then(|| cx.after(LONG_TURN)),
        };
        update_mailbox(cx, &id, |mailbox| mailbox.nudges.busy_until = busy_until)?;
        cx.effect(Effect::Mail(id.clone()));
        Ok(Attention { agent: id, nudge })
    }
}

/// A person has typed in the agent's window or written to it, so waking starts afresh.
pub(in crate::broker) fn hear_person(cx: &mut Cx, id: &Name) -> Result<()> {
    if mailbox(cx, id)?.nudges.in_a_row == 0 {
        return Ok(());
    }
    update_mailbox(cx, id, |Mailbox { nudges, .. }| {
        (nudges.in_a_row, nudges.ignored, nudges.not_before) = (0, 0, None);
    })?;
    update(cx, id, |agent| agent.is_halted = false)
}

/// Counts a frame that has come, and says whether that leaves too much behind a nudge.
pub(in crate::broker) fn count_arrival(mailbox: &mut Mailbox) -> bool {
    mailbox.unread += 1;
    mailbox.unread >= WORRYING_UNREAD && mailbox.nudges.state != Nudged::No
}

/// Counts a frame that its owner has now seen.
pub(in crate::broker) fn count_reading(mailbox: &mut Mailbox) {
    mailbox.unread = mailbox.unread.saturating_sub(1);
    let Nudges { state, in_a_row, busy_until, settled, .. } = mailbox.nudges;
    // While some is left, the agent is reading and needs no nudge, but its turn must not end.
    mailbox.nudges = match state {
        _ if mailbox.unread == 0 => Nudges { in_a_row, busy_until, settled, ..Nudges::default() },
        Nudged::No => return,
        _ => Nudges { state: Nudged::Yes, ..mailbox.nudges },
    };
}

/// Tells the operator, once until the agent has caught up.
pub(in crate::broker) fn report_unread(cx: &mut Cx, id: &Name) -> Result<()> {
    if update_mailbox(cx, id, |m| std::mem::replace(&mut m.nudges.is_reported, true))? {
        return Ok(());
    }
    let text = format!(
        "{id} was nudged and has not read its mail, all of which is kept. Look at its window; \
         `pairtask doctor` checks its set-up."
    );
    tell_operator(cx, id, &text)
}

fn due(cx: &Cx, id: &Name, waiter: &Waiter) -> Result<Due> {
    let agent = cx.expect(AGENTS, id)?;
    if !agent.window.zip(waiter.window.as_ref()).is_some_and(|(own, other)| own.is(other)) {
        return Ok(Due::Never);
    }
    let Mailbox { unread, nudges, .. } = mailbox(cx, id)?;
    // A queued nudge waits for the turn's end. There the hook does better, and a second piles up.
    let covered_until = nudges.busy_until.filter(|_| waiter.route == Wake::Queue);
    let is_futile = nudges.ignored >= MAX_REPEATS && unread <= nudges.unread;
    if unread == 0 || agent.is_halted || is_futile {
        return Ok(Due::NotYet);
    }
    // A clock that was set back must not put it off.
    let times = [nudges.not_before, covered_until].into_iter().flatten();
    let at = times.filter(|at| *at <= cx.after(MAX_BACK_OFF)).max();
    Ok(Due::At(at.unwrap_or(Timestamp::UNIX_EPOCH)))
}

/// Counts a wake, unless it would be one too many.
fn wake(cx: &mut Cx, id: &Name, how: Nudged) -> Result<bool> {
    let limit = cx.limits.wakes_in_a_row.get();
    if mailbox(cx, id)?.nudges.in_a_row < limit {
        update_mailbox(cx, id, |mailbox| mailbox.nudges.in_a_row += 1)?;
        return mark(cx, id, how).map(|()| true);
    }
    if !cx.expect(AGENTS, id)?.is_halted {
        update(cx, id, |agent| agent.is_halted = true)?;
        let text = format!(
            "{id} has been woken {limit} times with no word from a person (`wakes_in_a_row`), so \
             waking has stopped. Its mail is kept. To go on, type in its window or run \
             `pairtask send {id} TEXT`."
        );
        tell_operator(cx, id, &text)?;
    }
    Ok(false)
}

fn mark(cx: &mut Cx, id: &Name, state: Nudged) -> Result<()> {
    let not_before = Some(after_back_off(cx, mailbox(cx, id)?.nudges.ignored));
    update_mailbox(cx, id, |mailbox| {
        mailbox.nudges = Nudges { state, not_before, unread: mailbox.unread, ..mailbox.nudges };
    })
}

fn note_ignored(cx: &mut Cx, id: &Name) -> Result<()> {
    let before = mailbox(cx, id)?.nudges;
    let not_before = Some(after_back_off(cx, before.ignored));
    let nudges = Nudges { state: Nudged::No, ignored: before.ignored + 1, not_before, ..before };
    update_mailbox(cx, id, |mailbox| mailbox.nudges = nudges)?;
    // A long tool call can outlast a first nudge.
    if before.state == Nudged::AtStop || before.ignored > 0 {
        report_unread(cx, id)
    } else {
        Ok(())
    }
}

fn after_back_off(cx: &Cx, ignored: u32) -> Timestamp {
    cx.after(BACK_OFF.saturating_mul(2_u32.saturating_pow(ignored)).min(MAX_BACK_OFF))
}

pub(in crate::broker) fn tell_operator(cx: &mut Cx, cause: &Name, text: &str) -> Result<()> {
    let (from, to) = (Endpoint::here(cause.clone()), Endpoint::operator(Place::Here));
    let notice = messages::notice(cx, from, to, None)?;
    messages::notify(cx, notice, text)
}
