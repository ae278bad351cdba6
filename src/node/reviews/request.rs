//! Copying a request's code out of the user's repository.

use std::{sync::Arc, time::Duration};

use super::freshen;
use crate::{
    broker::{
        credentials,
        reviews::{
            Show,
            context::{ContextCaptured, ContextOrder, Uncaptured},
            request::{Captured, Prepare, Prepared},
        },
    },
    files::Scan,
    git::{self, CaptureRequest, Change, Earlier},
    model::{
        CodeId, Result, ReviewId,
        ops::RequestReview,
        review::{ReviewState, ReviewView},
    },
    node::{Node, bindings, blocking, session::Session},
};

/// A local request is offered within moments, and its reply says so if it is within this.
const LOCAL_OFFER_WAIT: Duration = Duration::from_secs(10);

pub async fn request(session: &Session, request: RequestReview) -> Result<ReviewView> {
    let Session { node, access, .. } = session;
    let captured = match capture(session, request).await? {
        Ok(captured) => captured,
        Err(mut first) => return freshen(node, vec![&mut first]).await.map(|()| *first),
    };
    let (code, is_remote) = (captured.code, captured.terms.is_remote);
    let made = access.submit(captured).await.inspect_err(|_| node.folders.discard(code))?;
    let Some(id) = made.ask_id.filter(|_| !is_remote) else { return Ok(made) };
    Ok(await_offer(session, id).await.unwrap_or(made))
}

/// The request's code in a folder of the node's, or the review that its retry key already made.
pub async fn capture(
    session: &Session,
    request: RequestReview,
) -> Result<Result<Captured, Box<ReviewView>>> {
    let folder = session.project.join(request.repo.clone().unwrap_or_default());
    let (folders, access, code) =
        (session.node.folders.clone(), session.access.clone(), CodeId(rand::random()));
    let fence = session.fence();
    let captured = blocking(move || {
        if let Some(fence) = &fence {
            bindings::resolve_within(&folder, fence.folders())?;
        }
        let repo = git::fenced(fence.as_ref(), &[], || git::repo_id(&folder))?;
        let terms = match access.ask(Prepare(&request, &repo))? {
            Prepared::Again(first) => return Ok(Err(first)),
            Prepared::Capture(terms) => terms,
        };
        let earlier = terms.earlier.map(|round| (folders.code(round.code), round.with_context));
        let order = CaptureRequest {
            repo: &folder,
            base: request.base.trim(),
            head: request.head.trim(),
            follow: request.branch.as_deref().filter(|branch| !branch.is_empty()),
            exclude: &terms.exclude,
            earlier: earlier
                .as_ref()
                .map(|(folder, with_context)| Earlier { folder, with_context: *with_context }),
            scan: terms.is_remote.then_some(&credentials::scan as Scan),
            max_bytes: terms.max_bytes,
        };
        let own = Vec::from_iter(order.earlier.as_ref().map(|round| round.folder));
        let (capture, continues) =
            git::fenced_making(fence.as_ref(), &own, &folders.code(code), |into| {
                let capture = git::capture(&order, into)?;
                let is_later = |base| git::continues(&capture, base).unwrap_or(false);
                let continues = terms.previous_base.as_ref().is_some_and(is_later);
                Ok((capture, continues))
            })?;
        let paths = Change::open(&folders.code(code), &capture.manifest, None)?.paths()?;
        Ok(Ok(Captured { request, terms, capture, paths, continues, fence, code }))
    });
    captured.await.inspect_err(|_| session.node.folders.discard(code))
}

/// A local review, once its code has passed the checks.
pub async fn await_offer(session: &Session, review: ReviewId) -> Option<ReviewView> {
    let id = review.to_string();
    let offered = session.node.until(|| {
        Ok(Some(session.access.ask(Show(&id))?.review)
            .filter(|review| review.state != ReviewState::Queued))
    });
    tokio::time::timeout(LOCAL_OFFER_WAIT, offered).await.ok()?.ok()
}

pub async fn capture_context(node: Arc<Node>, review: ReviewId) -> Result<()> {
    let Some(order) = node.access.ask(Uncaptured(review))? else { return Ok(()) };
    let folder = node.folders.code(order.code);
    let captured = blocking(move || {
        let scan = &credentials::scan;
        let ContextOrder { repo, fence, manifest, exclude, max_bytes, .. } = &order;
        git::fenced(fence.as_ref(), &[&folder], || {
            git::capture_context(repo, &folder, manifest, exclude, scan, *max_bytes)
        })
    });
    node.access.submit(ContextCaptured(review, captured.await)).await
}
