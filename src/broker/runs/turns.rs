//! Whose turn it is, and how a round moves the run on.

use super::{find, held_opening, notify, of_review, publish, save, steering, views};
use crate::{
    broker::{
        Agent, Cx, Member, Query, Rule, addresses, agents, lists, outbox,
        reviews::request::Captured,
    },
    model::{
        Code, Endpoint, Error, Id, Name, Place, Result, ReviewId,
        code::{ObjectId, Workplace},
        ops::{
            AgentState, Broadcast, DeclareStatus, EventType, Heartbeat, Pulse, ReadBroadcasts,
            Request,
        },
        review::{ReviewState, Side, Verdict},
        run::{Phase, RunView},
        wire::{Op, RunOp},
    },
    store::{
        records::{Review, ReviewKey, Run},
        tables::{OPEN_RUNS, REVIEWS, RUN_LISTS, RUNS},
    },
};

/// Asks whether it is the caller's turn for this broadcast, and for what it needs to take it.
pub struct Turn<'a>(pub &'a Broadcast);

pub enum Move {
    Write { run: Id, reviewer: String, workplace: Workplace, supersedes: Option<ReviewId> },
    Review { run: Id, review: ReviewId },
}

/// The writer's commit has been captured, and becomes this round's review.
pub struct CommitReady(pub Broadcast, pub Captured);

/// How the caller's run stands.
pub struct Glance(pub Id);

impl Query for Turn<'_> {
    type By = Agent;
    type Reply = Move;

    fn answer(self, cx: &Cx, Agent(agent): Agent) -> Result<Move> {
        let run = check_turn(cx, &agent, self.0)?;
        let last = run.rounds.last().map(|(_, review)| *review);
        match (self.0.event_type, run.bench, last) {
            (EventType::CommitReady, Some(bench), supersedes) => {
                let reviewer = addresses::display(cx, &run.reviewer)?;
                Ok(Move::Write { run: run.id, reviewer, workplace: bench.workplace, supersedes })
            }
            (EventType::ReviewComplete, _, Some(review)) => {
                let record = cx
                    .get(REVIEWS, &ReviewKey::reviewer(review))?
                    .filter(|r| r.state >= ReviewState::Offered);
                let record = record.ok_or_else(|| {
                    out_of_turn("this round has not been offered to you yet".into())
                })?;
                check_commit(
                    self.0.payload.commit_ref.as_deref(),
                    &record.request.manifest.pins.head,
                )?;
                Ok(Move::Review { run: run.id, review })
            }
            _ => Err(out_of_turn("there is no round for that".into())),
        }
    }
}

impl Rule for CommitReady {
    type By = Agent;
    type Reply = ReviewId;

    fn apply(self, cx: &mut Cx, Agent(writer): Agent) -> Result<ReviewId> {
        let mut run = check_turn(cx, &writer, &self.0)?;
        let review = self.1.make(cx, writer, Some(run.id))?;
        (run.phase, run.reason) = (Phase::Reviewing, None);
        run.rounds.push((run.iteration, review));
        publish(cx, &mut run, None).map(|()| review)
    }
}

impl Query for Glance {
    type By = Member;
    type Reply = RunView;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<RunView> {
        views::brief(cx, &cx.expect(RUNS, &self.0)?, &Endpoint::here(member))
    }
}

impl Rule for Heartbeat {
    type By = Agent;
    type Reply = RunView;

    fn apply(self, cx: &mut Cx, Agent(agent): Agent) -> Result<RunView> {
        let run = own_run(cx, &agent, self.clone_id.as_deref(), self.run_id.as_deref())?;
        let state =
            if self.state == Pulse::Working { AgentState::Active } else { AgentState::Idle };
        let (task, step) =
            (format!("pair-programming run {}", run.id), format!("iteration {}", run.iteration));
        let status = DeclareStatus {
            state,
            task: Some(task),
            step: Some(step),
            waiting_on: None,
            reference: None,
        };
        agents::declare(cx, &agent, status)?;
        let party = Endpoint::here(agent);
        let view = views::brief(cx, &run, &party)?;
        sign_of_life(cx, run, &party).map(|()| view)
    }
}

/// Refuses all but the turns of the one run that a process was started for.
pub fn check_scope(run: Id, request: &Request) -> Result<()> {
    match request {
        Request::Broadcast(Broadcast { run_id, .. })
        | Request::ReadBroadcasts(ReadBroadcasts { run_id, .. })
        | Request::Heartbeat(Heartbeat { run_id, .. })
            if run_id.as_ref().is_some_and(|named| named.parse() == Ok(run)) =>
        {
            Ok(())
        }
        _ => Err(Error::new(
            Code::Forbidden,
            format!("this process serves run {run} and nothing else"),
            format!("give `run_id`: {run}"),
        )),
    }
}

/// A round has come a step further, or its reviewer is reading it.
pub(in crate::broker) fn review_moved_on(cx: &mut Cx, review: &Review) -> Result<()> {
    of_review(cx, review)?.map_or(Ok(()), |run| sign_of_life(cx, run, &review.reviewer()))
}

/// A round has ended, with a verdict or without.
pub(in crate::broker) fn review_ended(cx: &mut Cx, review: &Review) -> Result<()> {
    let is_latest = |run: &Run| {
        run.rounds.last().is_some_and(|(_, id)| *id == review.key.id) && !run.phase.is_over()
    };
    let Some(mut run) = of_review(cx, review)?.filter(is_latest) else { return Ok(()) };
    let verdict = review.assessment.as_ref().map(|assessment| assessment.verdict);
    let next = match verdict {
        Some(Verdict::Approved) => (Phase::Approved, run.iteration),
        Some(_) => (Phase::Writing, run.iteration.saturating_add(1)),
        None => (Phase::Writing, run.iteration),
    };
    let Some(bench) = &mut run.bench else {
        // The reviewer's copy goes ahead, so that its answer is right; the writer's node confirms it.
        (run.phase, run.iteration) =
            if run.phase == Phase::Reviewing { next } else { (run.phase, run.iteration) };
        return save(cx, &mut run);
    };
    if review.key.side == Side::Reviewer {
        return Ok(());
    }
    bench.resumes = next;
    let (reviewer, is_spent) = (run.reviewer.clone(), next.1 > bench.last_iteration);
    match verdict {
        Some(Verdict::Approved) => {
            let withheld = &review.request.manifest.withheld;
            let unseen = withheld.first().map(|first| {
                format!("only in part, as {} changed files were withheld from the reviewer, {first} among them", withheld.len())
            });
            (run.phase, run.reason) = (Phase::Approved, unseen);
            publish(cx, &mut run, Some(&reviewer))?;
            notify(cx, &run, &reviewer, &Endpoint::operator(Place::Here))
        }
        _ if run.phase == Phase::Escalated => save(cx, &mut run),
        Some(_) if is_spent => {
            let reason = format!("{} rounds brought no approval", run.iteration);
            steering::escalate(cx, run, &reviewer, reason)
        }
        None if review.state != ReviewState::Declined || review.moved_to.is_none() => {
            steering::escalate(
                cx,
                run,
                &reviewer,
                format!("its review {} is {}", review.key.id, review.state),
            )
        }
        _ => {
            (run.phase, run.iteration) = next;
            publish(cx, &mut run, None)
        }
    }
}

/// Restarts the time of `party`, if it is its turn.
pub(super) fn sign_of_life(cx: &mut Cx, mut run: Run, party: &Endpoint) -> Result<()> {
    match (run.phase, run.writer.place) {
        (Phase::Reviewing, Place::There(workspace)) => {
            outbox::push(cx, workspace, &Op::Run(RunOp::Alive(run.id)))
        }
        (Phase::Reviewing, _) if *party == run.reviewer => save(cx, &mut run),
        (Phase::Writing, _) if *party == run.writer => save(cx, &mut run),
        _ => Ok(()),
    }
}

/// The run that `agent` means: the one named, else its only open one, else its latest.
pub(super) fn own_run(
    cx: &Cx,
    agent: &Name,
    clone_id: Option<&str>,
    run_id: Option<&str>,
) -> Result<Run> {
    if clone_id
        .is_some_and(|id| !id.is_empty() && Name::from_display(id).ok().as_ref() != Some(agent))
    {
        return Err(Error::new(
            Code::Forbidden,
            format!("you are `{agent}`, and speak for nobody else"),
            "leave out `clone_id`",
        ));
    }
    if let Some(id) = run_id.filter(|id| !id.is_empty()) {
        return find(cx, agent, id);
    }
    let mut open = open_runs(cx, agent)?;
    if open.len() > 1 {
        let ids: Vec<_> = open.iter().map(|run| run.id.to_string()).collect();
        return Err(Error::new(
            Code::InvalidArgument,
            "you are in several runs",
            format!("give `run_id`: {}", ids.join(", ")),
        ));
    }
    let latest = || lists::latest(cx, RUN_LISTS, agent)?.map(|id| cx.expect(RUNS, &id)).transpose();
    open.pop().map_or_else(latest, |run| Ok(Some(run)))?.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            "you are in no pair-programming run",
            "your operator starts one with `pairtask pair-program start`",
        )
    })
}

pub(super) fn open_runs(cx: &Cx, agent: &Name) -> Result<Vec<Run>> {
    let mut open =
        cx.all(OPEN_RUNS, &())?.iter().map(|id| cx.expect(RUNS, id)).collect::<Result<Vec<_>>>()?;
    open.retain(|run| run.writer.is(agent) || run.reviewer.is(agent));
    Ok(open)
}

fn check_turn(cx: &Cx, agent: &Name, broadcast: &Broadcast) -> Result<Run> {
    let run = own_run(cx, agent, broadcast.clone_id.as_deref(), broadcast.run_id.as_deref())?;
    let (party, role, phase) = match broadcast.event_type {
        EventType::CommitReady => (&run.writer, "writer", Phase::Writing),
        EventType::ReviewComplete => (&run.reviewer, "reviewer", Phase::Reviewing),
    };
    if !party.is(agent) {
        return Err(out_of_turn(format!("only the {role} broadcasts that")));
    }
    if run.phase != phase {
        return Err(out_of_turn(format!("the run is {}", run.phase)));
    }
    if let Some(approval) = held_opening(cx, &run)? {
        let why =
            "the reviewer has not been told of the run, since its task waits for your operator";
        return Err(Error::new(
            Code::OutOfTurn,
            why,
            format!("your operator: `pairtask approve {approval}`"),
        ));
    }
    match broadcast.payload.iteration {
        Some(other) if other != run.iteration => {
            let why = format!("this is iteration {}, not {other}", run.iteration);
            Err(Error::new(Code::OutOfTurn, why, "`read_broadcasts` shows what has happened since"))
        }
        _ => Ok(run),
    }
}

fn check_commit(given: Option<&str>, head: &ObjectId) -> Result<()> {
    match given.map(|given| given.trim().to_ascii_lowercase()).filter(|given| !given.is_empty()) {
        Some(other) if other.len() < 4 || !head.as_str().starts_with(&other) => Err(out_of_turn(
            format!("this round is on commit {head}, not on the one that you named"),
        )),
        _ => Ok(()),
    }
}

fn out_of_turn(why: String) -> Error {
    Error::new(
        Code::OutOfTurn,
        why,
        "`read_broadcasts` shows where the run stands; wait for your turn with `receive`",
    )
}
