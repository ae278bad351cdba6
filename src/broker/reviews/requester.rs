//! The requester's side, from a request that is made to its outcome.

use super::{context, record, request::not_granted, tell, view};
use crate::{
    broker::{Cx, Member, Rule, approvals, link::clip, mail::receipts, outbox, runs},
    model::{
        Code, Endpoint, Error, MessageId, Place, Result, ReviewId,
        attestation::{Envelope, Party},
        code::FilePath,
        frame::Stage,
        limits::MAX_TEXT_BYTES,
        ops::CancelReview,
        review::{Assessment, ReviewState, ReviewView, Side},
        wire::{Report, ReviewOp},
    },
    store::{
        records::{ContextState, Review, ReviewKey, Workspace},
        tables::{MESSAGES, WORKSPACES},
    },
};

impl Rule for CancelReview {
    type By = Member;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, Member(member): Member) -> Result<ReviewView> {
        let mut ask = record::find(cx, &member, Side::Requester, &self.ask_id)?;
        if ask.state.is_open() {
            let someone_else = (member != ask.request.from).then(|| Endpoint::here(member));
            end(cx, &mut ask, ReviewState::Cancelled, None, someone_else)?;
        } else if ask.state != ReviewState::Cancelled {
            return Err(record::wrong_state(&ask, "cancelled"));
        }
        view(cx, &ask)
    }
}

/// The operator approved a held request.
pub(in crate::broker) fn let_go(cx: &mut Cx, id: ReviewId, untracked: Vec<FilePath>) -> Result<()> {
    let mut ask = record::load(cx, ReviewKey::requester(id))?;
    ask.approval = None;
    if let (Some(source), Place::There(workspace)) = (&mut ask.source, ask.place) {
        let (workspace, stamp) = (cx.expect(WORKSPACES, &workspace)?, cx.stamp()?);
        // Code of a granted repository needs no approval, and must not outlast that grant by one.
        if !workspace.grants.repos.contains_key(&source.repo) {
            ask.approved = Some(stamp);
        }
        if source.has_lapsed_release(&workspace) {
            source.released.clear();
        }
        source.released.extend(untracked);
        source.released.sort();
        source.released_at = stamp;
    }
    send(cx, ask)
}

/// The operator denied a held request.
pub(in crate::broker) fn keep_home(cx: &mut Cx, id: ReviewId, reason: String) -> Result<()> {
    let mut ask = record::load(cx, ReviewKey::requester(id))?;
    end(cx, &mut ask, ReviewState::Cancelled, Some(reason), Some(operator()))
}

/// Withdraws a request if it is still open, without a notice of its own to the requester.
pub(in crate::broker) fn cancel(cx: &mut Cx, id: ReviewId) -> Result<()> {
    let mut ask = record::load(cx, ReviewKey::requester(id))?;
    if ask.state.is_open() { end(cx, &mut ask, ReviewState::Cancelled, None, None) } else { Ok(()) }
}

/// The reviewer's node refused the request outright.
pub(in crate::broker) fn hear_refusal(cx: &mut Cx, id: ReviewId, error: Error) -> Result<()> {
    let ask = record::load(cx, ReviewKey::requester(id))?;
    let reason = format!("{}; {}", error.message, error.hint);
    let report = match error.code {
        Code::Forbidden => Report::Declined { reason, moved_to: None },
        _ => Report::Failed { reason },
    };
    hear_report(cx, ask, report)
}

pub(super) fn send(cx: &mut Cx, mut ask: Review) -> Result<()> {
    context::begin(cx, &mut ask);
    advance(cx, &mut ask, ReviewState::Queued)?;
    tell(cx, &ask, ReviewOp::Request(Box::new(ask.request.clone())))
}

/// A new round replaces `ask`, and has its own links to the objects that it shares with it.
pub(super) fn supersede(cx: &mut Cx, mut ask: Review) -> Result<()> {
    if ask.state.is_open() {
        let reviewer = ask.reviewer();
        end(cx, &mut ask, ReviewState::Superseded, None, None)?;
        // Whoever waits for this round's outcome must not wait for ever.
        record::notify_end(cx, &ask, reviewer)?;
    }
    record::give_back_code(cx, &mut ask)
}

pub(super) fn hear_report(cx: &mut Cx, mut ask: Review, report: Report) -> Result<()> {
    if !ask.state.is_open() || ask.state == ReviewState::Held {
        return Ok(());
    }
    let reviewer = ask.reviewer();
    let step = match report {
        Report::AwaitingApproval => ReviewState::AwaitingApproval,
        Report::Offered => ReviewState::Offered,
        Report::Accepted => ReviewState::Accepted,
        Report::ContextArrived => {
            if ask.context == ContextState::Ready {
                ask.context = ContextState::Arrived;
            }
            return record::save(cx, &ask);
        }
        Report::Completed(envelope) => return hear_verdict(cx, ask, envelope),
        Report::Declined { mut reason, moved_to } => {
            clip(&mut reason);
            ask.moved_to = moved_to;
            record::end(cx, &mut ask, ReviewState::Declined, Some(reason))?;
            return record::notify_end(cx, &ask, reviewer);
        }
        Report::Expired => {
            return end(cx, &mut ask, ReviewState::Expired, Some(UNDECIDED.into()), Some(reviewer));
        }
        Report::Failed { mut reason } => {
            clip(&mut reason);
            return end(cx, &mut ask, ReviewState::Failed, Some(reason), Some(reviewer));
        }
    };
    if step <= ask.state {
        return Ok(());
    }
    ask.arrived = true;
    advance(cx, &mut ask, step)
}

pub(super) fn timed_out(cx: &mut Cx, mut ask: Review) -> Result<()> {
    let (state, reason, cause) = match ask.state {
        ReviewState::Held => (ReviewState::Expired, UNDECIDED, operator()),
        ReviewState::Accepted => (ReviewState::Failed, "no verdict came in time", ask.reviewer()),
        _ => (ReviewState::Expired, UNDECIDED, ask.reviewer()),
    };
    end(cx, &mut ask, state, Some(reason.to_owned()), Some(cause))
}

pub(super) fn enforce_grants(
    cx: &mut Cx,
    mut ask: Review,
    workspace: &Workspace,
    revoked: Option<&str>,
) -> Result<()> {
    let Some(source) = &ask.source else { return Ok(()) };
    let grants = &workspace.grants;
    let is_granted =
        record::lasting_approval(cx, &ask)?.is_some() || grants.repos.contains_key(&source.repo);
    let is_held = ask.state == ReviewState::Held;
    if let Some(approval) = ask.approval.filter(|_| is_held && !is_granted) {
        // Approving it will now cover later rounds too.
        approvals::add_reason(cx, approval, not_granted(&source.repo))?;
    }
    // The packs were made under the exclusions of their time.
    let still_fits = grants.exclude.iter().all(|glob| source.exclude.contains(glob));
    // The approval that a held request waits for does not list what was released before.
    let relies_on_release = source.is_loose && !(is_held && source.released.is_empty());
    let has_lapsed = relies_on_release && source.has_lapsed_release(workspace);
    let may_leave = still_fits && !has_lapsed && (is_held || is_granted);
    let narrowed =
        (!may_leave && !ask.arrived).then_some("the operator narrowed the grants; ask again");
    if let Some(reason) = revoked.or(narrowed) {
        return end(cx, &mut ask, ReviewState::Cancelled, Some(reason.into()), Some(operator()));
    }
    context::enforce_grants(cx, ask, grants, may_leave)
}

pub(super) const UNDECIDED: &str = "nobody decided on it in time (`request_expiry_seconds`)";

/// Moves on to an open state, with a receipt for the requester.
fn advance(cx: &mut Cx, ask: &mut Review, state: ReviewState) -> Result<()> {
    record::enter(cx, ask, state)?;
    record::save(cx, ask)?;
    runs::review_moved_on(cx, ask)?;
    let mut request = cx.expect(MESSAGES, &MessageId::Sent(ask.key.id.0))?;
    request.stage = match state {
        ReviewState::Queued => Stage::Accepted,
        ReviewState::Accepted => Stage::AgentAcknowledged,
        _ => Stage::Delivered,
    };
    request.stalled = None;
    receipts::leave(cx, &request, Some(state))?;
    cx.put(MESSAGES, &request.id, &request)
}

/// Ends the review on both sides. The requester is told, unless it had no other `cause`.
fn end(
    cx: &mut Cx,
    ask: &mut Review,
    state: ReviewState,
    reason: Option<String>,
    cause: Option<Endpoint>,
) -> Result<()> {
    let has_left = ask.state != ReviewState::Held;
    if let (ReviewState::Queued, Place::There(workspace)) = (ask.state, ask.place) {
        outbox::withdraw(cx, workspace, ask.key.id.0)?;
    }
    record::end(cx, ask, state, reason.clone())?;
    if let Some(cause) = cause {
        record::notify_end(cx, ask, cause)?;
    }
    if has_left {
        tell(cx, ask, ReviewOp::End { review: ask.key.id, state, reason })
    } else {
        Ok(())
    }
}

fn hear_verdict(cx: &mut Cx, mut ask: Review, envelope: Envelope) -> Result<()> {
    let reviewer = ask.reviewer();
    match checked_assessment(cx, &ask, &envelope) {
        Ok(assessment) => {
            (ask.assessment, ask.envelope) = (Some(assessment), Some(envelope));
            record::end(cx, &mut ask, ReviewState::Completed, None)?;
            record::notify_end(cx, &ask, reviewer)
        }
        Err(error) => end(cx, &mut ask, ReviewState::Failed, Some(error.message), Some(reviewer)),
    }
}

/// What the envelope says, if the reviewer's workspace signed it for exactly this request.
fn checked_assessment(cx: &Cx, ask: &Review, envelope: &Envelope) -> Result<Assessment> {
    let signed = envelope.open()?;
    signed.assessment.check_size(MAX_TEXT_BYTES)?;
    let party = |endpoint: Endpoint| Party {
        workspace: endpoint.place.workspace().unwrap_or(cx.setting.key),
        agent: endpoint.name,
    };
    let is_for_this = signed.review_id == ask.key.id
        && signed.requester == party(ask.requester())
        && signed.reviewer == party(ask.reviewer())
        && signed.pins == ask.request.manifest.pins
        && signed.withheld == ask.request.manifest.withheld
        && signed.scope == ask.request.scope;
    is_for_this.then_some(signed.assessment).ok_or_else(|| {
        Error::new(Code::NotVerified, "the verdict that came is for another request", "ask again")
    })
}

fn operator() -> Endpoint {
    Endpoint::operator(Place::Here)
}
