//! Saying again how a review stands, to a peer that may have lost track of it.

use super::{record, tell};
use crate::{
    broker::{Cx, grants, outbox, restore::FORGOTTEN},
    model::{
        Place, Result, ReviewId, WorkspaceKey,
        review::{ReviewState, Side},
        wire::{Op, Report, ReviewOp},
    },
    store::{
        records::ReviewKey,
        tables::{KEPT, WORKSPACES},
    },
};

/// The open reviews that were asked of the peer, and those that it asked.
pub fn open_with(cx: &Cx, key: WorkspaceKey) -> Result<(Vec<ReviewId>, Vec<ReviewId>)> {
    let (mut asked, mut given) = (Vec::new(), Vec::new());
    for kept in cx.all(KEPT, &Place::There(key))?.into_iter().filter(|kept| kept.open) {
        match kept.review.side {
            Side::Reviewer => given.push(kept.review.id),
            Side::Requester if record::load(cx, kept.review)?.state == ReviewState::Held => {}
            Side::Requester => asked.push(kept.review.id),
        }
    }
    Ok((asked, given))
}

/// The requester has `id` open.
pub fn report_again(cx: &mut Cx, key: WorkspaceKey, id: ReviewId) -> Result<()> {
    let failed = Report::Failed { reason: FORGOTTEN.to_owned() };
    let workspace = cx.expect(WORKSPACES, &key)?;
    let review = record::with(cx, Place::There(key), ReviewKey::reviewer(id))?;
    let Some(review) = review.filter(|review| grants::is_shared(&workspace, &review.request.to))
    else {
        return outbox::push(cx, key, &Op::Review(ReviewOp::Report { review: id, report: failed }));
    };
    let report = match (review.state, review.envelope.clone()) {
        (ReviewState::AwaitingApproval, _) => Report::AwaitingApproval,
        // The next step is yet to be told, or waits for the operator.
        (state, _) if state == ReviewState::Queued || review.approval.is_some() => return Ok(()),
        (ReviewState::Offered, _) => Report::Offered,
        (ReviewState::Accepted, _) => Report::Accepted,
        (_, Some(envelope)) => Report::Completed(envelope),
        (ReviewState::Declined, _) => Report::Declined {
            reason: review.reason.clone().unwrap_or_default(),
            moved_to: review.moved_to.clone(),
        },
        (ReviewState::Expired, _) => Report::Expired,
        _ => failed,
    };
    tell(cx, &review, ReviewOp::Report { review: id, report })
}

/// The reviewer has `id` open.
pub fn end_again(cx: &mut Cx, key: WorkspaceKey, id: ReviewId) -> Result<()> {
    let ask = record::with(cx, Place::There(key), ReviewKey::requester(id))?;
    let (state, reason) = match ask.map(|ask| ask.state) {
        Some(state) if state.is_open() && state != ReviewState::Held => return Ok(()),
        // The reviewer's own answer crossed this question, or it has forgotten giving one.
        Some(ReviewState::Completed | ReviewState::Declined) => {
            return outbox::push(cx, key, &Op::Review(ReviewOp::Answered { review: id }));
        }
        Some(state) if !state.is_open() => (state, None),
        _ => (ReviewState::Failed, Some(FORGOTTEN.to_owned())),
    };
    outbox::push(cx, key, &Op::Review(ReviewOp::End { review: id, state, reason }))
}
