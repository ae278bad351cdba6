//! Runs and their broadcasts as they are read.

use super::{find, held_opening, turns};
use crate::{
    broker::{Agent, Cx, Member, Query, addresses, lists, reviews},
    model::{
        Endpoint, Id, MessageId, Name, Place, Result, ReviewId,
        frame::Origin,
        ops::{Broadcasts, EventType, ListRuns, ReadBroadcasts, RunList, ShowRun},
        page::{Space, parse_cursor},
        review::ReviewState,
        run::{BroadcastView, PayloadContent, PayloadView, Phase, RunView, Seat},
    },
    store::{
        records::{Message, Review, ReviewKey, Run},
        tables::{AGENTS, OPEN_RUNS, REVIEW_PATHS, REVIEWS, RUN_LISTS, RUNS, TEXTS},
    },
};

impl Query for ShowRun {
    type By = Member;
    type Reply = RunView;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<RunView> {
        full(cx, &find(cx, &member, &self.run_id)?, &member)
    }
}

impl Query for ListRuns {
    type By = Member;
    type Reply = RunList;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<RunList> {
        if self.escalated && member.is_operator() {
            let mut runs = Vec::new();
            for id in cx.all(OPEN_RUNS, &())? {
                let run = cx.expect(RUNS, &id)?;
                // A peer's run is its own operator's to steer.
                if run.phase == Phase::Escalated && run.bench.is_some() {
                    runs.push(full(cx, &run, &member)?);
                }
            }
            return Ok(RunList { runs, next_cursor: None });
        }
        let view = |id| full(cx, &cx.expect(RUNS, &id)?, &member).map(Some);
        let (runs, next_cursor) =
            lists::page(cx, RUN_LISTS, &member, self.cursor.as_deref(), view)?;
        Ok(RunList { runs, next_cursor })
    }
}

impl Query for ReadBroadcasts {
    type By = Agent;
    type Reply = Broadcasts;

    /// The broadcasts are the run's reviews, read again. The cursor counts two for each.
    fn answer(self, cx: &Cx, Agent(agent): Agent) -> Result<Broadcasts> {
        let run = turns::own_run(cx, &agent, self.clone_id.as_deref(), self.run_id.as_deref())?;
        let first = parse_cursor(self.cursor.as_deref())?;
        let view = if first.is_none() {
            full(cx, &run, &agent)?
        } else {
            brief(cx, &run, &Endpoint::here(agent.clone()))?
        };
        let mut space = Space::new(cx.page_bytes);
        if first.is_none() {
            space.take(&view);
        }
        let mut page = Broadcasts { run: view, broadcasts: Vec::new(), next_cursor: None };
        for index in first.unwrap_or(0)..2 * run.rounds.len() {
            let (iteration, id) = run.rounds[index / 2];
            let Some(review) = round(cx, &run, id, &agent)? else { continue };
            let Some(broadcast) = broadcast(cx, &review, iteration, index % 2 == 1)? else {
                continue;
            };
            if !space.take(&broadcast) {
                page.next_cursor = Some(index.to_string());
                break;
            }
            page.broadcasts.push(broadcast);
        }
        Ok(page)
    }
}

/// The run without its task.
pub fn brief(cx: &Cx, run: &Run, reader: &Endpoint) -> Result<RunView> {
    let seats = [(&run.writer, Seat::Writer), (&run.reviewer, Seat::Reviewer)];
    let seat = seats.into_iter().find(|(party, _)| *party == reader).map(|(_, seat)| seat);
    let workplace =
        run.bench.as_ref().map(|bench| &bench.workplace).filter(|_| seat != Some(Seat::Reviewer));
    let review_id = run.rounds.last().map(|(_, id)| *id);
    let review = review_id.map(|id| round(cx, run, id, &Name::operator())).transpose()?.flatten();
    let approved = review
        .as_ref()
        .filter(|r| run.phase == Phase::Approved && r.request.manifest.withheld.is_empty())
        .zip(workplace);
    Ok(RunView {
        run_id: run.id,
        approach_hint: seat,
        phase: run.phase,
        iteration: run.iteration,
        writer: addresses::display(cx, &run.writer)?,
        reviewer: addresses::display(cx, &run.reviewer)?,
        task: None,
        origin: Origin::of(&Endpoint::operator(run.writer.place)),
        worktree: workplace.map(|place| place.worktree.clone()),
        branch: workplace.map(|place| place.branch.clone()),
        review_id,
        reason: run.reason.clone(),
        waiting_on: waiting_on(cx, run, review.as_ref())?,
        // By commit, since the branch may have moved on past what was approved.
        merge: approved.map(|(review, place)| {
            let folder = place.origin.to_string_lossy();
            format!(
                "git -C {} merge {}",
                shell_words::quote(&folder),
                review.request.manifest.pins.head
            )
        }),
    })
}

/// The run in a frame. Only the message that hands out a role repeats the task.
pub fn in_notice(cx: &Cx, id: Id, message: &Message) -> Result<RunView> {
    let mut view = brief(cx, &cx.expect(RUNS, &id)?, &message.to)?;
    view.task = (!message.is_notice).then(|| cx.expect(TEXTS, &message.id)).transpose()?;
    Ok(view)
}

pub fn open_of(cx: &Cx, agent: &Name) -> Result<Vec<RunView>> {
    turns::open_runs(cx, agent)?
        .iter()
        .map(|run| brief(cx, run, &Endpoint::here(agent.clone())))
        .collect()
}

pub(super) fn full(cx: &Cx, run: &Run, reader: &Name) -> Result<RunView> {
    let task = Some(cx.expect(TEXTS, &MessageId::Sent(run.id))?);
    Ok(RunView { task, ..brief(cx, run, &Endpoint::here(reader.clone()))? })
}

/// This node's record of a round, if `reader` may see it.
fn round(cx: &Cx, run: &Run, id: ReviewId, reader: &Name) -> Result<Option<Review>> {
    let is_reviewers = run.bench.is_none() || run.reviewer.is(reader);
    let key = if is_reviewers { ReviewKey::reviewer(id) } else { ReviewKey::requester(id) };
    let Some(review) = cx
        .get(REVIEWS, &key)?
        .filter(|review| review.request.run == Some(run.id) && review.place == run.place())
    else {
        return Ok(None);
    };
    Ok((!is_reviewers || reader.is_operator() || reviews::was_offered(cx, &review)?)
        .then_some(review))
}

fn broadcast(
    cx: &Cx,
    review: &Review,
    iteration: u32,
    is_verdict: bool,
) -> Result<Option<BroadcastView>> {
    let (event_type, author, content) = if is_verdict {
        let view = reviews::view(cx, review)?;
        let Some(assessment) = view.assessment else { return Ok(None) };
        (
            EventType::ReviewComplete,
            review.reviewer(),
            PayloadContent::Verdict { assessment, next_cursor: view.next_cursor },
        )
    } else {
        let paths = cx.get(REVIEW_PATHS, &review.key)?.unwrap_or_default();
        let summary = review.request.scope.clone().unwrap_or_default();
        let files_changed = Space::new(cx.page_bytes / 4).fill(paths);
        (
            EventType::CommitReady,
            review.requester(),
            PayloadContent::Commit { summary, files_changed },
        )
    };
    let commit_ref = review.request.manifest.pins.head.clone();
    Ok(Some(BroadcastView {
        event_type,
        clone_id: addresses::display(cx, &author)?,
        origin: Origin::of(&author),
        payload: PayloadView { iteration, commit_ref, review_id: review.key.id, content },
    }))
}

fn waiting_on(cx: &Cx, run: &Run, review: Option<&Review>) -> Result<Option<String>> {
    let id = run.id;
    if let Some(approval) = held_opening(cx, run)? {
        return Ok(Some(format!("your operator: `pairtask approve {approval}`")));
    }
    for party in [&run.writer, &run.reviewer].into_iter().filter(|party| party.place == Place::Here)
    {
        if run.phase == Phase::Writing
            && cx.get(AGENTS, &party.name)?.is_some_and(|agent| agent.project.is_none())
        {
            return Ok(Some(format!(
                "{0}, which has never connected: `pairtask mcp --agent {0}`",
                party.name
            )));
        }
    }
    Ok(match (run.phase, review) {
        (Phase::Writing, _) => {
            Some(format!("{}: `broadcast` commit_ready", addresses::display(cx, &run.writer)?))
        }
        (Phase::Reviewing, Some(review)) if review.state < ReviewState::Offered => {
            reviews::waiting_on(cx, review)?
        }
        (Phase::Reviewing, _) => {
            Some(format!("{}: `broadcast` review_complete", addresses::display(cx, &run.reviewer)?))
        }
        (Phase::Escalated, _) => Some(format!(
            "the writer's operator: `pairtask pair-program extend {id}` or `pairtask pair-program stop {id}`"
        )),
        _ => None,
    })
}
