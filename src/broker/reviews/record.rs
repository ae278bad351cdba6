//! What both sides do with their record: find it, store it, end it, and give back its code.

use std::time::Duration;

use crate::{
    broker::{Cx, Effect, lists, mail::messages, prefixes, runs, timers},
    model::{
        Code, Endpoint, Error, MessageId, Name, Place, Result, ReviewId, excerpt, label,
        review::{ReviewState, Side, Verdict},
        wire::ReviewRequest,
    },
    store::{
        records::{ContextState, Kept, Message, Review, ReviewKey, Timer, Topic},
        tables::{APPROVALS, KEPT, MESSAGES, REVIEW_LISTS, REVIEWS, WORKSPACES},
    },
};

/// How long an ended review's code waits for the next round to build on it.
const KEPT_FOR_NEXT_ROUND: Duration = Duration::from_hours(7 * 24);
/// Ended reviews per workspace that keep their code, so that counting space stays cheap.
const MAX_KEPT_ENDED: usize = 100;

pub fn new(cx: &Cx, key: ReviewKey, place: Place, request: ReviewRequest) -> Review {
    Review {
        key,
        place,
        request,
        state: ReviewState::Queued,
        assessment: None,
        envelope: None,
        reason: None,
        moved_to: None,
        checked_at: cx.now,
        code: None,
        code_bytes: 0,
        export_bytes: 0,
        whole: false,
        context: ContextState::Absent,
        arrived: false,
        approved: None,
        baseline: None,
        approval: None,
        deadline: None,
        source: None,
        tries: 0,
        was_held_back: false,
    }
}

pub fn load(cx: &Cx, key: ReviewKey) -> Result<Review> {
    cx.expect(REVIEWS, &key)
}

/// The review, if its other party is at `place`.
pub fn with(cx: &Cx, place: Place, key: ReviewKey) -> Result<Option<Review>> {
    Ok(cx.get(REVIEWS, &key)?.filter(|review| review.place == place))
}

/// The round before `review`, if it was between the same two parties.
pub fn previous(cx: &Cx, review: &Review) -> Result<Option<Review>> {
    let Some(id) = review.request.supersedes else { return Ok(None) };
    let earlier = with(cx, review.place, ReviewKey { id, ..review.key })?;
    Ok(earlier.filter(|earlier| earlier.key != review.key && earlier.parties() == review.parties()))
}

/// The round that `since_previous` may leave out: one that was only offered was never reviewed.
pub fn baseline_after(previous: &Review) -> Option<ReviewId> {
    previous.assessment.as_ref().map(|_| previous.key.id).or(previous.baseline)
}

/// The approval of `review`, unless the operator has taken a grant back since.
pub fn lasting_approval(cx: &Cx, review: &Review) -> Result<Option<u64>> {
    let Place::There(workspace) = review.place else { return Ok(None) };
    let narrowed = cx.expect(WORKSPACES, &workspace)?.narrowed;
    Ok(review.approved.filter(|approved| *approved > narrowed))
}

/// The record on `side` that `member` may see: the operator any, an agent its own, and a reviewer
/// only once it has been offered. Any other answers as an unknown one does.
pub fn visible(cx: &Cx, member: &Name, side: Side, id: &str) -> Result<Option<Review>> {
    let recent =
        || Ok(lists::recent(cx, REVIEW_LISTS, member)?.into_iter().map(|key| key.id).collect());
    let Some(id) = prefixes::complete(id, recent)? else { return Ok(None) };
    let Some(review) = cx.get(REVIEWS, &ReviewKey { side, id })? else { return Ok(None) };
    let is_known = side == Side::Requester || was_offered(cx, &review)?;
    Ok((member.is_operator() || (is_known && review.parties().0.is(member))).then_some(review))
}

pub fn find(cx: &Cx, member: &Name, side: Side, id: &str) -> Result<Review> {
    visible(cx, member, side, id)?.ok_or_else(|| not_found(id))
}

pub fn not_found(id: &str) -> Error {
    Error::new(
        Code::NotFound,
        format!("you have no review `{}` to do that with", excerpt(id)),
        "use an `ask_id` from `reviews_asked`, or the `review_id` of a notice; \
         `pairtask review list` shows both",
    )
}

pub fn was_offered(cx: &Cx, review: &Review) -> Result<bool> {
    Ok(cx.get(MESSAGES, &MessageId::Offer(review.key.id))?.is_some())
}

pub fn save(cx: &mut Cx, review: &Review) -> Result<()> {
    let (open, bytes) = (review.state.is_open(), review.code_bytes + review.export_bytes);
    if open || review.code.is_some() {
        cx.put(KEPT, &(review.place, review.key), &Kept { review: review.key, open, bytes })?;
    } else {
        cx.delete(KEPT, &(review.place, review.key));
    }
    cx.effect(Effect::Changed);
    cx.put(REVIEWS, &review.key, review)
}

/// Moves to an open state and starts the time that it may last. The caller stores the review.
pub fn enter(cx: &mut Cx, review: &mut Review, state: ReviewState) -> Result<()> {
    review.state = state;
    set_deadline(cx, review, Some(patience(cx, review)))
}

/// How long `review` may stay as it is.
pub fn patience(cx: &Cx, review: &Review) -> Duration {
    // Only the reviewer's node sees an agent at work, and a person may take days.
    let is_at_work = review.state == ReviewState::Accepted
        && review.key.side == Side::Reviewer
        && !review.request.to.is_operator()
        && !review.was_held_back;
    let limits = cx.limits;
    let seconds =
        if is_at_work { limits.review_idle_seconds } else { limits.request_expiry_seconds };
    Duration::from_secs(seconds.get())
}

/// Ends the review and stores it. Its code stays only where another round is to be expected.
pub fn end(
    cx: &mut Cx,
    review: &mut Review,
    state: ReviewState,
    reason: Option<String>,
) -> Result<()> {
    review.state = state;
    review.reason = reason;
    if state != ReviewState::Completed {
        review.assessment = None;
        review.envelope = None;
    }
    if let Some(approval) = review.approval.take() {
        cx.delete(APPROVALS, &approval);
    }
    if review.context != ContextState::Arrived {
        review.context = ContextState::Absent;
    }
    let expects_round = match state {
        ReviewState::Completed => {
            review.assessment.as_ref().is_some_and(|found| found.verdict != Verdict::Approved)
        }
        ReviewState::Declined => review.moved_to.is_some(),
        _ => state == ReviewState::Superseded,
    };
    let Some(code) = review.code.filter(|_| expects_round && review.arrived) else {
        give_back_code(cx, review)?;
        return runs::review_ended(cx, review);
    };
    review.export_bytes = 0;
    cx.effect(Effect::DiscardExport(code));
    set_deadline(cx, review, Some(KEPT_FOR_NEXT_ROUND))?;
    save(cx, review)?;
    runs::review_ended(cx, review)
}

/// Frees an ended review's code and stores the review.
pub fn give_back_code(cx: &mut Cx, review: &mut Review) -> Result<()> {
    if let Some(code) = review.code.take() {
        cx.effect(Effect::DiscardCode(code));
    }
    (review.code_bytes, review.export_bytes) = (0, 0);
    set_deadline(cx, review, None)?;
    save(cx, review)
}

/// The bytes that one more review with `place` may take, once ended ones have made way.
pub fn free_bytes(cx: &Cx, place: Place) -> Result<u64> {
    let open = cx.all(KEPT, &place)?.into_iter().filter(|kept| kept.open);
    Ok(cx.limits.workspace_bytes.saturating_sub(open.map(|kept| kept.bytes).sum()))
}

/// Gives back the oldest ended reviews' code until `place` is within its space again, or refuses.
pub fn make_room(cx: &mut Cx, place: Place) -> Result<()> {
    let kept = cx.all(KEPT, &place)?;
    let mut bytes: u64 = kept.iter().map(|kept| kept.bytes).sum();
    let mut ended = kept.iter().filter(|kept| !kept.open).count();
    for oldest in kept.iter().filter(|kept| !kept.open) {
        if bytes <= cx.limits.workspace_bytes && ended <= MAX_KEPT_ENDED {
            break;
        }
        give_back_code(cx, &mut load(cx, oldest.review)?)?;
        (bytes, ended) = (bytes - oldest.bytes, ended - 1);
    }
    if bytes <= cx.limits.workspace_bytes {
        return Ok(());
    }
    Err(Error::new(
        Code::TooLarge,
        format!("the open reviews would take {bytes} bytes, more than `workspace_bytes`"),
        "finish or cancel some reviews, or ask for a smaller change",
    ))
}

pub fn check_open_count(cx: &Cx, place: Place, side: Side) -> Result<()> {
    let open = cx.all(KEPT, &(place, side))?.iter().filter(|kept| kept.open).count();
    if open < cx.limits.open_reviews {
        return Ok(());
    }
    Err(Error::new(
        Code::InboxFull,
        format!("{open} reviews are open with that workspace, which is its limit (`open_reviews`)"),
        "wait for some to end, or cancel them",
    ))
}

/// Tells this side's party that the review has ended, which `cause` brought about.
pub fn notify_end(cx: &mut Cx, review: &Review, cause: Endpoint) -> Result<()> {
    let id = review.key.id;
    let outcome = match (&review.assessment, &review.moved_to) {
        (Some(assessment), _) => format!("completed: {}", label(&assessment.verdict)),
        (_, Some(moved_to)) if review.state == ReviewState::Declined => {
            let again = if review.request.run.is_some() {
                "commit_ready".to_owned()
            } else {
                format!("supersedes {id}")
            };
            format!("declined, as its branch moved to {moved_to}. Ask again with {again}")
        }
        _ => review.state.to_string(),
    };
    let text = format!("Review {id} of {} is {outcome}.", review.request.manifest.pins.range());
    let notice = Message {
        in_reply_to: (review.key.side == Side::Requester).then_some(MessageId::Sent(id.0)),
        ..messages::notice(cx, cause, review.parties().0, Some(Topic::Review(review.key)))?
    };
    messages::notify(cx, notice, &text)
}

pub fn wrong_state(review: &Review, doing: &str) -> Error {
    let hint = match review.state {
        ReviewState::Offered => "accept it first",
        ReviewState::Held | ReviewState::AwaitingApproval => "it waits in `pairtask approvals`",
        ReviewState::Queued => "its code has not arrived yet",
        _ => "nothing more can be done with it; a new round needs a new request",
    };
    let (id, state) = (review.key.id, review.state);
    Error::new(
        Code::InvalidTransition,
        format!("review {id} is {state}, so it cannot be {doing}"),
        hint,
    )
}

fn set_deadline(cx: &mut Cx, review: &mut Review, after: Option<Duration>) -> Result<()> {
    let deadline = after.map(|wait| cx.after(wait));
    let old = std::mem::replace(&mut review.deadline, deadline);
    timers::set(cx, Timer::Review(review.key), old, deadline)
}
