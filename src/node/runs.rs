//! The I/O of pair programming: the writer's worktree, and each side's broadcast.

use super::{bindings, blocking, reviews, session::Session};
use crate::{
    broker::{
        Agent, Role,
        runs::{
            starting::{Begin, Vet},
            turns::{CommitReady, Glance, Move, Turn},
        },
    },
    git,
    model::{
        Code, Error, Result, ReviewId,
        code::Workplace,
        ops::{AcceptReview, Broadcast, RequestReview, ShowRun, StartRun, SubmitReview},
        run::{Phase, RunView},
    },
};

const HOW_TO_COMMIT: &str =
    "commit in the run's worktree and give that commit as `commit_ref`, or give WORKTREE";

pub async fn start(session: &Session, start: StartRun) -> Result<RunView> {
    session.access.ask(Vet(&start))?;
    let (repo, label) = (start.repo.clone(), format!("{:08x}", rand::random::<u32>()));
    let workplace = blocking(move || git::make_workplace(&repo, &label)).await?;
    let begun = session.access.submit(Begin(start, workplace.clone())).await;
    if begun.is_err() {
        blocking(move || git::remove_workplace(&workplace)).await.ok();
    }
    begun
}

pub async fn show(session: &Session, show: ShowRun) -> Result<RunView> {
    let is_settled =
        |run: &RunView| !show.wait || !matches!(run.phase, Phase::Writing | Phase::Reviewing);
    session.node.until(|| Ok(Some(session.access.ask(show.clone())?).filter(is_settled))).await
}

pub async fn broadcast(session: &Session, broadcast: Broadcast) -> Result<RunView> {
    let run = match session.access.ask(Turn(&broadcast))? {
        Move::Write { run, reviewer, workplace, supersedes } => {
            commit_ready(session, broadcast, reviewer, workplace, supersedes).await.map(|()| run)?
        }
        Move::Review { run, review } => {
            review_complete(session, broadcast, review).await.map(|()| run)?
        }
    };
    session.access.ask(Glance(run))
}

async fn commit_ready(
    session: &Session,
    broadcast: Broadcast,
    reviewer: String,
    workplace: Workplace,
    supersedes: Option<ReviewId>,
) -> Result<()> {
    let payload = &broadcast.payload;
    let (mut head, summary) =
        (required(&payload.commit_ref, "commit_ref")?, required(&payload.summary, "summary")?);
    let branch = format!("refs/heads/{}", workplace.branch);
    if let Some(fence) = session.fence() {
        bindings::resolve_within(&workplace.worktree, fence.folders()).map_err(|error| Error {
            hint: "ask your operator to start the run in your project".to_owned(),
            ..error
        })?;
    }
    if head == "WORKTREE" {
        let (Agent(writer), place, message) =
            (Agent::admit(&session.access.caller)?, workplace.clone(), summary.clone());
        session.in_project(move || git::commit_work(&place, &writer, &message)).await?;
        head.clone_from(&branch);
    }
    let request = RequestReview {
        to: reviewer,
        base: workplace.base.clone(),
        head,
        repo: Some(workplace.git_dir.clone()),
        branch: Some(branch),
        scope: Some(summary),
        supersedes: supersedes.map(|id| id.to_string()),
        ..RequestReview::default()
    };
    let captured = reviews::capture(session, request).await.map_err(|error| match error.code {
        Code::EmptyChange | Code::InvalidRevision => {
            Error { hint: HOW_TO_COMMIT.to_owned(), ..error }
        }
        _ => error,
    });
    let Ok(mut captured) = captured? else { return Ok(()) };
    let (code, is_remote, capture) =
        (captured.code, captured.terms.is_remote, captured.capture.clone());
    let made = async {
        let (place, range) = (workplace.clone(), capture.manifest.pins.range());
        if is_remote {
            captured.capture.untracked =
                session.in_project(move || git::swept_in(&place, &range)).await?;
            captured.capture.untracked.retain(|path| captured.paths.contains(path));
        }
        if !session.in_project(move || git::is_at_tip(&capture)).await? {
            let why =
                format!("that commit is not the tip of the run's branch, {}", workplace.branch);
            return Err(Error::new(Code::InvalidRevision, why, HOW_TO_COMMIT));
        }
        session.access.submit(CommitReady(broadcast, captured)).await
    };
    let review = made.await.inspect_err(|_| session.node.folders.discard(code))?;
    if !is_remote {
        reviews::await_offer(session, review).await;
    }
    Ok(())
}

async fn review_complete(session: &Session, broadcast: Broadcast, review: ReviewId) -> Result<()> {
    let payload = broadcast.payload;
    let verdict = payload.verdict.ok_or_else(|| missing("verdict"))?;
    let review_id = review.to_string();
    let accepted =
        reviews::accept(session, AcceptReview { review_id: review_id.clone(), checkout: None })
            .await?;
    if let Some(moved_to) = accepted.review.moved_to.filter(|_| !accepted.accepted) {
        let why =
            format!("the writer has moved on to {}, so this round is void", moved_to.head.short());
        return Err(Error::new(Code::OutOfTurn, why, "wait for its next commit_ready"));
    }
    let submit = SubmitReview {
        review_id,
        verdict,
        summary: payload.summary.unwrap_or_default(),
        comments: payload.comments,
    };
    reviews::submit(session, submit).await.map(drop)
}

fn required(field: &Option<String>, name: &str) -> Result<String> {
    field.clone().filter(|text| !text.trim().is_empty()).ok_or_else(|| missing(name))
}

fn missing(field: &str) -> Error {
    let hint = "commit_ready takes commit_ref and summary; review_complete takes verdict";
    Error::new(Code::InvalidArgument, format!("the payload has no `{field}`"), hint)
}
