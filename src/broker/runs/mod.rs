//! Pair programming: a writer and a reviewer take turns, and each round is a pinned review.
//!
//! The writer's node keeps the turns. A reviewer in another workspace has a copy of the run, which
//! follows what that node says.

pub mod starting;
mod steering;
pub mod turns;
mod views;

pub(super) use starting::{arrive, never_opened, opened};
pub(super) use steering::{enforce_grants, followed_from, hear, state_again, timed_out};
pub(super) use turns::{review_ended, review_moved_on};
pub(super) use views::{brief, in_notice, open_of};

use super::{
    Cx, Effect, addresses,
    approvals::Suspects,
    mail::{messages, threads},
    timers,
};
use crate::{
    model::{Code, Endpoint, Error, Id, Name, Place, Result, excerpt, run::Phase, wire::RunState},
    store::{
        records::{Item, Review, Run, Timer, Topic},
        tables::{OPEN_RUNS, RUN_LISTS, RUNS},
    },
};

/// The run that `review` is a round of.
pub(super) fn of_review(cx: &Cx, review: &Review) -> Result<Option<Run>> {
    let run = review.request.run.map(|id| cx.get(RUNS, &id)).transpose()?.flatten();
    Ok(run.filter(|run| (&run.writer, &run.reviewer) == (&review.requester(), &review.reviewer())))
}

/// The approval that holds the message which tells a remote reviewer of the run.
fn held_opening(cx: &Cx, run: &Run) -> Result<Option<Id>> {
    let thread =
        run.reviewer.place.workspace().map(|workspace| threads::outbound(workspace, run.id));
    thread.map_or(Ok(None), |thread| threads::approval(cx, thread))
}

/// A run that `member` may see: the operator any, an agent its own.
fn find(cx: &Cx, member: &Name, id: &str) -> Result<Run> {
    let recent = || super::lists::recent(cx, RUN_LISTS, member);
    let run =
        super::prefixes::complete(id, recent)?.map(|id| cx.get(RUNS, &id)).transpose()?.flatten();
    run.filter(|run| member.is_operator() || run.writer.is(member) || run.reviewer.is(member))
        .ok_or_else(|| {
            let why = format!("you have no pair-programming run `{}`", excerpt(id));
            Error::new(
                Code::NotFound,
                why,
                "`checkpoint` and `pairtask pair-program list` list them",
            )
        })
}

/// Stores the run, and gives the side whose turn it is its full time again.
fn save(cx: &mut Cx, run: &mut Run) -> Result<()> {
    if let Some(bench) = &mut run.bench {
        let deadline =
            matches!(run.phase, Phase::Writing | Phase::Reviewing).then(|| cx.after(bench.silence));
        timers::set(
            cx,
            Timer::Run(run.id),
            std::mem::replace(&mut bench.deadline, deadline),
            deadline,
        )?;
    }
    if run.phase.is_over() {
        cx.delete(OPEN_RUNS, &(run.place(), run.id));
    } else {
        cx.put(OPEN_RUNS, &(run.place(), run.id), &run.id)?;
    }
    cx.effect(Effect::Changed);
    cx.put(RUNS, &run.id, run)
}

/// Stores a run that has moved on, and tells the reviewer's node. With `news`, which is who caused
/// it, the reviewer itself is told too.
fn publish(cx: &mut Cx, run: &mut Run, news: Option<&Endpoint>) -> Result<()> {
    save(cx, run)?;
    let Place::There(workspace) = run.reviewer.place else {
        return news.map_or(Ok(()), |cause| notify(cx, run, cause, &run.reviewer));
    };
    let review = run.rounds.last().map(|(_, review)| *review);
    let state = RunState {
        run: run.id,
        phase: run.phase,
        iteration: run.iteration,
        review,
        is_news: news.is_some(),
    };
    threads::pass(cx, threads::outbound(workspace, run.id), Item::Run(state), Suspects::default())
}

/// Tells `reader` how the run now stands, in the node's own words.
fn notify(cx: &mut Cx, run: &Run, cause: &Endpoint, reader: &Endpoint) -> Result<()> {
    let view = brief(cx, run, reader)?;
    let reason = view.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    let next = match (view.merge, view.waiting_on) {
        (Some(merge), _) => format!("To merge it: {merge}"),
        (_, Some(waiting_on)) => format!("It waits on {waiting_on}."),
        _ if reader.name.is_operator() => "Its worktree and branch stay.".to_owned(),
        _ => "You are released from it.".to_owned(),
    };
    let writer = addresses::display(cx, &run.writer)?;
    let text = format!(
        "Run {} of {writer} is {} in iteration {}{reason}. {next}",
        run.id, run.phase, run.iteration
    );
    let notice = messages::notice(cx, cause.clone(), reader.clone(), Some(Topic::Run(run.id)))?;
    messages::notify(cx, notice, &text)
}
