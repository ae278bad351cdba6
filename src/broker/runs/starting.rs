//! Starting a run, on the writer's node and on the reviewer's.

use std::time::Duration;

use super::{save, steering, views};
use crate::{
    broker::{
        Cx, Operator, Query, Rule, addresses, agents,
        approvals::Suspects,
        grants, lists,
        mail::{
            messages::{self, Histories},
            post, threads,
        },
    },
    model::{
        Code, Endpoint, Error, Id, MessageId, Name, Place, Result,
        code::Workplace,
        limits::{MAX_RUN_TASK_BYTES, check_size},
        ops::StartRun,
        run::{Phase, RunView},
    },
    store::{
        records::{Bench, Message, Run, Topic, Workspace},
        tables::{OPEN_RUNS, RUN_LISTS, RUNS, TEXTS},
    },
};

/// Checks a run before its worktree is made.
pub struct Vet<'a>(pub &'a StartRun);

pub struct Begin(pub StartRun, pub Workplace);

/// Per workspace. An agent's run is looked for among all that are open.
const MAX_OPEN_RUNS: usize = 100;
/// Far past any patience, and it bounds a run's record.
pub(super) const MAX_ROUNDS: u32 = 1_000;

impl Query for Vet<'_> {
    type By = Operator;
    type Reply = ();

    fn answer(self, cx: &Cx, _: Operator) -> Result<()> {
        parties(cx, self.0).map(drop)
    }
}

impl Rule for Begin {
    type By = Operator;
    type Reply = RunView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<RunView> {
        let Self(start, workplace) = self;
        let (mut writer, mut reviewer) = parties(cx, &start)?;
        // Neither need have connected yet; its notice waits for it.
        for party in
            [&mut writer, &mut reviewer].into_iter().filter(|party| party.place == Place::Here)
        {
            party.name = agents::register(cx, &party.name)?.id;
        }
        let resumes = (Phase::Writing, 1);
        let bench = Bench {
            workplace,
            last_iteration: start.rounds,
            silence: start.silence,
            deadline: None,
            resumes,
        };
        let mut run = Run { bench: Some(bench), ..new(cx.mint()?, writer, reviewer) };
        register(cx, &mut run)?;

        let assignment = |cx: &Cx, id, to: &Endpoint| Message {
            topic: Some(Topic::Run(run.id)),
            ..messages::draft(
                cx,
                MessageId::Sent(id),
                Endpoint::operator(Place::Here),
                to.clone(),
                &start.task,
            )
        };
        for (id, to) in [(cx.mint()?, &run.writer), (run.id, &run.reviewer)] {
            let mut message = assignment(cx, id, to);
            cx.put(TEXTS, &message.id, &start.task)?;
            match to.place {
                Place::Here => messages::deliver(cx, &mut message, Histories::Both)?,
                Place::There(workspace) => {
                    let suspects = Suspects::scan(cx, workspace, [("task", &start.task[..])])?;
                    post::send_away(cx, workspace, &mut message, None, suspects)?;
                }
            }
        }
        views::full(cx, &run, &Name::operator())
    }
}

/// Takes in the run that `opening` opens. Its rounds are approved as any review is.
pub(in crate::broker) fn arrive(
    cx: &mut Cx,
    workspace: &Workspace,
    opening: &Message,
    writer: Name,
) -> Result<Id> {
    grants::check_requests(workspace, &opening.to.name, "reviews")?;
    check_size("the task", opening.text_bytes as usize, MAX_RUN_TASK_BYTES)?;
    check_open_count(cx, opening.from.place)?;
    let mut run = new(
        opening.id.id(),
        Endpoint { name: writer, place: opening.from.place },
        opening.to.clone(),
    );
    register(cx, &mut run).map(|()| run.id)
}

/// The message that opens the run was held and has left, so the writer's time starts now.
pub(in crate::broker) fn opened(cx: &mut Cx, id: Id) -> Result<()> {
    save(cx, &mut cx.expect(RUNS, &id)?)
}

/// The message that opens the run was refused or denied, so the reviewer never heard of it.
pub(in crate::broker) fn never_opened(cx: &mut Cx, id: Id) -> Result<()> {
    let run = cx.expect(RUNS, &id)?;
    let place = run.reviewer.place;
    if !run.phase.is_over() {
        steering::stop(cx, run, "its reviewer could not be told of it")?;
    }
    let why = Error::new(Code::NotFound, "the run never opened", "start another");
    place
        .workspace()
        .map_or(Ok(()), |workspace| threads::abandon(cx, threads::outbound(workspace, id), &why))
}

fn parties(cx: &Cx, start: &StartRun) -> Result<(Endpoint, Endpoint)> {
    let refuse = |why: &str, hint: &str| Err(Error::new(Code::InvalidArgument, why, hint));
    messages::check_text(cx, &start.task)?;
    check_size("the task", start.task.len(), MAX_RUN_TASK_BYTES)?;
    let writer = addresses::resolve(cx, &start.writer, None, Place::Here)?;
    let reviewer = addresses::resolve(cx, &start.reviewer, None, Place::Here)?;
    if writer.place != Place::Here {
        return refuse(
            "the writer works in a worktree on this machine",
            "start the run from the writer's workspace",
        );
    }
    if writer == reviewer || writer.name.is_operator() || reviewer.name.is_operator() {
        return refuse("a run needs two different agents", "`pairtask workspaces` lists them");
    }
    if !(1..=MAX_ROUNDS).contains(&start.rounds) || start.silence < Duration::from_secs(1) {
        return refuse(
            "a run has 1 to 1000 rounds, and allows at least a second of silence",
            "leave both flags out for the defaults",
        );
    }
    if reviewer.place != Place::Here {
        addresses::authorise(cx, &writer.name, reviewer.clone())?;
    }
    check_open_count(cx, reviewer.place).map(|()| (writer, reviewer))
}

fn check_open_count(cx: &Cx, place: Place) -> Result<()> {
    if cx.all(OPEN_RUNS, &place)?.len() < MAX_OPEN_RUNS {
        return Ok(());
    }
    Err(Error::new(
        Code::InboxFull,
        format!("{MAX_OPEN_RUNS} runs are open, which is the limit"),
        "stop some with `pairtask pair-program stop`",
    ))
}

fn new(id: Id, writer: Endpoint, reviewer: Endpoint) -> Run {
    Run {
        id,
        writer,
        reviewer,
        phase: Phase::Writing,
        iteration: 1,
        rounds: Vec::new(),
        reason: None,
        bench: None,
    }
}

fn register(cx: &mut Cx, run: &mut Run) -> Result<()> {
    lists::add(cx, RUN_LISTS, Name::operator(), run.id)?;
    lists::add_for_agents(cx, RUN_LISTS, &[&run.writer, &run.reviewer], run.id)?;
    save(cx, run)
}
