//! Reviews. Each party has a record of its own, and the two tell each other of every step with a
//! [`ReviewOp`], over the link or, for a local review, inside the same transaction.
//!
//! The requester's record decides how a review ends. When it ends one it says so, and that
//! overrides whatever the reviewer did meanwhile, so crossing updates agree on both nodes.

pub mod code;
pub mod context;
pub mod jobs;
mod listing;
pub(super) mod recap;
mod record;
pub mod request;
pub mod requester;
pub mod reviewer;
mod views;

pub use listing::Show;
pub(super) use listing::open_of;
pub(super) use record::{load, was_offered};
pub(super) use views::{view, waiting_on};

use super::{Cx, grants, outbox};
pub(super) use crate::broker::reviews::requester::hear_refusal;
use crate::{
    model::{
        Id, Place, Result, ReviewId,
        review::{ReviewState, Side},
        wire::{Op, Report, ReviewOp},
    },
    store::{
        records::{Review, ReviewKey, Workspace},
        tables::KEPT,
    },
};

/// Takes in a step of the other side. Steps about a review that `place` has no part in are ignored.
pub(super) fn hear(cx: &mut Cx, place: Place, entry: Id, op: ReviewOp) -> Result<()> {
    let key = match &op {
        ReviewOp::Request(_) => ReviewKey::reviewer(ReviewId(entry)),
        ReviewOp::Report { review, .. } => ReviewKey::requester(*review),
        ReviewOp::Context { review, .. }
        | ReviewOp::End { review, .. }
        | ReviewOp::Answered { review } => ReviewKey::reviewer(*review),
    };
    match (op, record::with(cx, place, key)?) {
        (ReviewOp::Request(request), None) => reviewer::arrive(cx, place, key, *request),
        // A restored requester may let go again what it had held, long after its recap.
        (ReviewOp::Request(_), Some(_)) => {
            place.workspace().map_or(Ok(()), |peer| recap::report_again(cx, peer, key.id))
        }
        (ReviewOp::Report { report, .. }, Some(ask)) => requester::hear_report(cx, ask, report),
        (ReviewOp::Context { ready, .. }, Some(review)) => context::hear(cx, review, ready),
        (ReviewOp::End { state, reason, .. }, Some(review)) => {
            reviewer::hear_end(cx, review, state, reason)
        }
        (ReviewOp::Answered { .. }, Some(review)) if review.state.is_open() => {
            let reason = "the requester has its answer from before a restore".to_owned();
            reviewer::hear_end(cx, review, ReviewState::Cancelled, Some(reason))
        }
        _ => Ok(()),
    }
}

pub(super) fn timed_out(cx: &mut Cx, key: ReviewKey) -> Result<()> {
    let mut review = load(cx, key)?;
    match key.side {
        _ if !review.state.is_open() => record::give_back_code(cx, &mut review),
        Side::Requester => requester::timed_out(cx, review),
        Side::Reviewer => reviewer::timed_out(cx, review),
    }
}

/// Ends the reviews with `workspace` that its grants no longer allow.
pub(super) fn enforce_grants(cx: &mut Cx, workspace: &Workspace) -> Result<()> {
    for kept in cx.all(KEPT, &Place::There(workspace.key))? {
        let mut review = load(cx, kept.review)?;
        let revoked = grants::revoked(workspace, &review.parties().0.name);
        match review.key.side {
            _ if !kept.open && revoked.is_some() => record::give_back_code(cx, &mut review)?,
            _ if !kept.open => {}
            Side::Requester => requester::enforce_grants(cx, review, workspace, revoked)?,
            Side::Reviewer => reviewer::enforce_grants(cx, review, workspace, revoked)?,
        }
    }
    Ok(())
}

/// Tells the other side. The caller has stored `review`, and loads it again if it needs it: a
/// local answer changes it at once.
fn tell(cx: &mut Cx, review: &Review, op: ReviewOp) -> Result<()> {
    let entry = if let ReviewOp::Request(_) = op { review.key.id.0 } else { cx.mint()? };
    let Place::There(workspace) = review.place else { return hear(cx, Place::Here, entry, op) };
    let own = review.parties().0.name;
    let has_own_words = matches!(
        op,
        ReviewOp::Request(_)
            | ReviewOp::Report { report: Report::Completed(_) | Report::Declined { .. }, .. }
    );
    outbox::push_from(cx, workspace, entry, has_own_words.then_some(&own), &Op::Review(op))
}
