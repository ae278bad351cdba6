//! Deadlines, kept in the store so that they outlive the node.

use super::{Cx, Node, Query, Rule, grants, mail::attachments, pairing, reviews, runs};
use crate::{
    model::{Result, Timestamp},
    store::{records::Timer, tables::TIMERS},
};

/// Carries out everything that is due.
pub struct Tick;

pub struct NextDeadline;

impl Rule for Tick {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        while let Some(due) = first(cx)?.filter(|(at, _)| *at <= cx.now) {
            cx.delete(TIMERS, &due);
            match due.1 {
                Timer::Invitation(slot) => pairing::invitation_timed_out(cx, slot)?,
                Timer::Workspace(key) => grants::workspace_timed_out(cx, key)?,
                Timer::Review(key) => reviews::timed_out(cx, key)?,
                Timer::Files(place, stamp) => attachments::give_back(cx, place, stamp)?,
                Timer::Run(run) => runs::timed_out(cx, run)?,
            }
        }
        Ok(())
    }
}

impl Query for NextDeadline {
    type By = Node;
    type Reply = Option<Timestamp>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        Ok(first(cx)?.map(|(at, _)| at))
    }
}

/// Moves `timer` from the time that it had to a new one; none stands for not being set.
pub(super) fn set(
    cx: &mut Cx,
    timer: Timer,
    old: Option<Timestamp>,
    new: Option<Timestamp>,
) -> Result<()> {
    if let Some(at) = old {
        cx.delete(TIMERS, &(at, timer));
    }
    new.map_or(Ok(()), |at| cx.put(TIMERS, &(at, timer), &(at, timer)))
}

fn first(cx: &Cx) -> Result<Option<(Timestamp, Timer)>> {
    Ok(cx.list(TIMERS, &(), &(), 1)?.pop())
}
