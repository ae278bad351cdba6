//! Adding to a review's view what the store cannot say: staleness, progress and the changed files.

use super::reading::with_change;
use crate::{
    broker::reviews::{Show, code::Open},
    git,
    model::{
        Result,
        code::ChangedFile,
        ops::{ApprovalKind, ApprovalList, Approvals, ReviewDetail, ReviewList, ShowReview},
        review::{ReviewState, ReviewView},
    },
    node::{Node, blocking, session::Session},
};

/// `stale` is worked out when it is read, from where each branch is at that moment.
pub async fn freshen(node: &Node, mut views: Vec<&mut ReviewView>) -> Result<()> {
    for view in &mut views {
        view.transfer = view.id().and_then(|id| node.transfers.of(id.0));
    }
    let can_go_stale =
        |view: &ReviewView| view.state.is_open() || view.state == ReviewState::Completed;
    views.retain(|view| view.follows.is_some() && can_go_stale(view));
    if views.is_empty() {
        return Ok(());
    }
    let branches: Vec<_> =
        views.iter().filter_map(|v| Some((v.follows.clone()?, v.range()))).collect();
    let moves = blocking(move || {
        let moved = |((repo, followed, fence), pinned)| {
            git::fenced(Option::as_ref(&fence), &[], || git::moved(&repo, &followed, &pinned))
        };
        Ok(branches.into_iter().map(moved).collect::<Vec<_>>())
    });
    for (view, moved) in views.into_iter().zip(moves.await?) {
        // A repository that is gone cannot show that the verdict still fits.
        view.stale = !matches!(moved, Ok(None));
        view.moved_to = moved.ok().flatten();
    }
    Ok(())
}

pub async fn freshen_list(node: &Node, mut list: ReviewList) -> Result<ReviewList> {
    freshen(node, list.reviews.iter_mut().collect()).await.map(|()| list)
}

pub async fn show(session: &Session, show: ShowReview) -> Result<ReviewDetail> {
    let mut detail = session.access.ask(Show(&show.id))?;
    freshen(&session.node, vec![&mut detail.review]).await?;
    detail.files = files(session, &show.id).await?;
    Ok(detail)
}

pub async fn approvals(session: &Session, list: Approvals) -> Result<ApprovalList> {
    let mut list = session.access.ask(list)?;
    for approval in &mut list.approvals {
        let is_code =
            matches!(approval.kind, ApprovalKind::InboundReview | ApprovalKind::OutboundCode);
        if let Some(id) = approval.review.as_ref().and_then(ReviewView::id).filter(|_| is_code) {
            match files(session, &id.to_string()).await {
                Ok(files) => approval.files = files,
                // One review's trouble must not hide everything else that waits.
                Err(error) => approval.reasons.push(format!("its files cannot be listed: {error}")),
            }
        }
    }
    Ok(list)
}

async fn files(session: &Session, id: &str) -> Result<Vec<ChangedFile>> {
    let ticket = session.access.ask(Open(id, None))?;
    if ticket.code.is_err() {
        return Ok(Vec::new());
    }
    with_change(&session.node, ticket, |change, _| Ok(change.files(usize::MAX)?.0)).await
}
