//! What happens to a run from outside its turns: silence, the operator, and the other node.

use super::{find, held_opening, notify, publish, save, starting::MAX_ROUNDS, turns, views};
use crate::{
    broker::{
        Cx, Operator, Rule, grants,
        mail::{inbox, threads},
        outbox, reviews,
    },
    model::{
        Code, Endpoint, Error, Id, Name, Place, Result, WorkspaceKey,
        ops::{ExtendRun, StopRun},
        review::ReviewState,
        run::{Phase, RunView},
        wire::{Op, RunOp, RunState},
    },
    store::{
        records::{ReviewKey, Run, Workspace},
        tables::{OPEN_RUNS, RUNS},
    },
};

impl Rule for ExtendRun {
    type By = Operator;
    type Reply = RunView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<RunView> {
        let mut run = find(cx, &Name::operator(), &self.run_id)?;
        let (phase, done) = (run.phase, run.iteration);
        let Some(bench) = run.bench.as_mut().filter(|_| !phase.is_over()) else {
            let why = format!(
                "the run is {phase}, and only its writer's operator can extend one that is open"
            );
            return Err(Error::new(
                Code::InvalidTransition,
                why,
                "`pairtask pair-program show` says what it waits on",
            ));
        };
        bench.last_iteration =
            bench.last_iteration.max(done).saturating_add(self.rounds.max(1)).min(MAX_ROUNDS);
        if phase != Phase::Escalated {
            return save(cx, &mut run).and_then(|()| views::full(cx, &run, &Name::operator()));
        }
        ((run.phase, run.iteration), run.reason) = (bench.resumes, None);
        let operator = Endpoint::operator(Place::Here);
        publish(cx, &mut run, Some(&operator))?;
        notify(cx, &run, &operator, &run.writer)?;
        views::full(cx, &run, &Name::operator())
    }
}

impl Rule for StopRun {
    type By = Operator;
    type Reply = RunView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<RunView> {
        let run = find(cx, &Name::operator(), &self.run_id)?;
        let id = run.id;
        match run.phase {
            Phase::Approved => {
                return Err(Error::new(
                    Code::InvalidTransition,
                    "the run is approved",
                    "it has ended already",
                ));
            }
            Phase::Stopped => {}
            _ => stop(cx, run, "the operator stopped it")?,
        }
        views::full(cx, &cx.expect(RUNS, &id)?, &Name::operator())
    }
}

/// Takes in what the other node says of a run that it has a part in.
pub fn hear(cx: &mut Cx, workspace: WorkspaceKey, op: RunOp) -> Result<()> {
    let (RunOp::State(RunState { run: id, .. }) | RunOp::Alive(id) | RunOp::Left(id)) = op;
    let place = Place::There(workspace);
    let Some(run) = cx.get(RUNS, &id)?.filter(|run| run.place() == place) else { return Ok(()) };
    let reviewer = run.reviewer.clone();
    match op {
        RunOp::State(state) if run.writer.place == place => follow(cx, run, &state),
        RunOp::Alive(_) if reviewer.place == place => turns::sign_of_life(cx, run, &reviewer),
        RunOp::Left(_) if reviewer.place == place && !run.phase.is_over() => {
            end(cx, run, &reviewer, "its reviewer's operator stopped it")
        }
        _ => Ok(()),
    }
}

/// The open runs whose turns `workspace` keeps.
pub fn followed_from(cx: &Cx, workspace: WorkspaceKey) -> Result<Vec<Id>> {
    let mut followed = Vec::new();
    for id in cx.all(OPEN_RUNS, &Place::There(workspace))? {
        followed.extend(cx.expect(RUNS, &id)?.bench.is_none().then_some(id));
    }
    Ok(followed)
}

/// Says again how a run stands, to a reviewer's node that has it open and may have lost track.
pub fn state_again(cx: &mut Cx, workspace: WorkspaceKey, id: Id) -> Result<()> {
    let Some(mut run) =
        cx.get(RUNS, &id)?.filter(|run| run.reviewer.place == Place::There(workspace))
    else {
        let forgotten =
            RunState { run: id, phase: Phase::Stopped, iteration: 1, review: None, is_news: true };
        return outbox::push(cx, workspace, &Op::Run(RunOp::State(forgotten)));
    };
    let news = run.phase.is_over().then(|| Endpoint::operator(Place::Here));
    publish(cx, &mut run, news.as_ref())
}

pub fn timed_out(cx: &mut Cx, id: Id) -> Result<()> {
    let mut run = cx.expect(RUNS, &id)?;
    // Waiting for an operator is nobody's silence.
    let round = run
        .rounds
        .last()
        .map(|(_, id)| reviews::load(cx, ReviewKey::requester(*id)))
        .transpose()?;
    let is_held = round.is_some_and(|round| {
        matches!(round.state, ReviewState::Held | ReviewState::AwaitingApproval)
    });
    if is_held || held_opening(cx, &run)?.is_some() {
        return save(cx, &mut run);
    }
    let (silent, role) = if run.phase == Phase::Writing {
        (run.writer.clone(), "writer")
    } else {
        (run.reviewer.clone(), "reviewer")
    };
    let Some(bench) = &mut run.bench else { return Ok(()) };
    bench.resumes = (run.phase, run.iteration);
    let silence = jiff::SignedDuration::try_from(bench.silence).unwrap_or_default();
    escalate(cx, run, &silent, format!("nothing was heard of the {role} for {silence:#}"))
}

/// Stops the runs with `workspace` whose agent here may no longer talk to it.
pub fn enforce_grants(cx: &mut Cx, workspace: &Workspace) -> Result<()> {
    for id in cx.all(OPEN_RUNS, &Place::There(workspace.key))? {
        let run = cx.expect(RUNS, &id)?;
        let own = if run.bench.is_some() { &run.writer } else { &run.reviewer };
        if let Some(reason) = grants::revoked(workspace, &own.name) {
            stop(cx, run, reason)?;
        }
    }
    Ok(())
}

/// Hands the run to the operator. The caller has said with what it would go on.
pub(super) fn escalate(cx: &mut Cx, mut run: Run, cause: &Endpoint, reason: String) -> Result<()> {
    (run.phase, run.reason) = (Phase::Escalated, Some(reason));
    publish(cx, &mut run, Some(cause))?;
    notify(cx, &run, cause, &run.writer)?;
    notify(cx, &run, cause, &Endpoint::operator(Place::Here))
}

/// Stops the run on this side's operator's word.
pub(super) fn stop(cx: &mut Cx, mut run: Run, reason: &str) -> Result<()> {
    let operator = Endpoint::operator(Place::Here);
    let Place::There(workspace) = run.writer.place else { return end(cx, run, &operator, reason) };
    (run.phase, run.reason) = (Phase::Stopped, Some(reason.to_owned()));
    save(cx, &mut run)?;
    outbox::push(cx, workspace, &Op::Run(RunOp::Left(run.id)))?;
    notify(cx, &run, &operator, &run.reviewer)
}

/// Stops the run on the writer's node. Its worktree and branch stay.
fn end(cx: &mut Cx, mut run: Run, cause: &Endpoint, reason: &str) -> Result<()> {
    (run.phase, run.reason) = (Phase::Stopped, Some(reason.to_owned()));
    publish(cx, &mut run, Some(cause))?;
    if let (Some(_), Place::There(workspace)) = (held_opening(cx, &run)?, run.reviewer.place) {
        let why = Error::new(Code::InvalidTransition, "the run was stopped", "start another");
        threads::abandon(cx, threads::outbound(workspace, run.id), &why)?;
    }
    run.rounds.last().map_or(Ok(()), |(_, review)| reviews::requester::cancel(cx, *review))?;
    if cause.place != Place::Here {
        notify(cx, &run, cause, &Endpoint::operator(Place::Here))?;
    }
    notify(cx, &run, cause, &run.writer)
}

/// Brings the reviewer's copy in line with the writer's node. A stop here stands, unless the
/// approval got there first.
fn follow(cx: &mut Cx, mut run: Run, state: &RunState) -> Result<()> {
    if run.phase == Phase::Stopped && state.phase != Phase::Approved {
        return Ok(());
    }
    (run.phase, run.iteration) = (state.phase, state.iteration);
    let is_new = |review: &_| {
        run.rounds.last().is_none_or(|(_, last)| last != review)
            && run.rounds.len() < 2 * MAX_ROUNDS as usize
    };
    if let Some(review) = state.review.filter(is_new) {
        run.rounds.push((state.iteration, review));
    }
    save(cx, &mut run)?;
    let cause = Endpoint::operator(run.writer.place);
    if state.is_news && inbox::has_space_for(cx, &cause)? {
        notify(cx, &run, &cause, &run.reviewer)
    } else {
        Ok(())
    }
}
