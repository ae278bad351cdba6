//! Bringing a review's packs to the reviewer's node and through quarantine.

use std::{path::PathBuf, sync::Arc};

use super::serve;
use crate::{
    broker::reviews::{
        code::{Admitted, Arrival, FetchOrder, Wanted},
        context::ContextAdmitted,
    },
    git::{self, Change},
    model::{Code, CodeId, Place, Result, ReviewId, code::Content, wire::Opening},
    node::{
        Node,
        backoff::Backoff,
        blocking,
        transfer::{Download, Tracker},
    },
};

/// Fetches until the code is admitted or refused, or the review no longer wants it.
pub async fn fetch(node: Arc<Node>, review: ReviewId, content: Content) -> Result<()> {
    let Some(tracker) = node.transfers.fetching(review.0, content.into()) else { return Ok(()) };
    let (mut backoff, mut needs_rest) = (Backoff::new(), false);
    while let Some(mut order) = node.access.ask(Wanted(review, content))? {
        if needs_rest {
            (order.part.whole, order.builds_on, order.beside) = (true, false, None);
        }
        let fetch = Fetch { node: &node, review, order: Arc::new(order), tracker: &tracker };
        let unwanted =
            node.until(|| Ok(node.access.ask(Wanted(review, content))?.is_none().then_some(())));
        let pack = tokio::select! {
            pack = fetch.pack() => pack,
            _ = unwanted => continue,
        };
        if let Err(error) = fetch.admit(pack).await {
            tracing::warn!(%review, %error, "admitting code failed, and will be tried again");
            needs_rest |= fetch.order.builds_on && error.code == Code::InvalidPack;
            backoff.wait().await;
        }
    }
    node.folders.discard_downloads(review, content);
    Ok(())
}

struct Fetch<'a> {
    node: &'a Node,
    review: ReviewId,
    order: Arc<FetchOrder>,
    tracker: &'a Tracker<'a>,
}

struct Pack {
    path: PathBuf,
    /// Whether it began with bytes that an earlier run left, which a power cut may have spoilt.
    is_resumed: bool,
}

impl Fetch<'_> {
    async fn pack(&self) -> Result<Pack> {
        let Self { node, review, order, .. } = self;
        let Place::There(workspace) = order.from else {
            let path = serve::pack(node, &node.access, *review, order.part).await?;
            return Ok(Pack { path, is_resumed: false });
        };
        let path = node.folders.download(*review, order.part);
        let is_resumed = path.exists();
        let opening = |offset| Opening::Fetch { review: *review, part: order.part, offset };
        let download = Download {
            from: workspace,
            opening: &opening,
            path: &path,
            max_bytes: order.max_bytes,
            tracker: self.tracker,
        };
        download.run(node).await?;
        Ok(Pack { path, is_resumed })
    }

    /// Commits the outcome, unless the error is one that fetching again may cure.
    async fn admit(&self, pack: Result<Pack>) -> Result<()> {
        let (folders, order) = (self.node.folders.clone(), Arc::clone(&self.order));
        let (code, whole) = (CodeId(rand::random()), order.part.whole);
        let suspect =
            pack.as_ref().ok().filter(|pack| pack.is_resumed).map(|pack| pack.path.clone());
        let admitted = blocking(move || {
            let (pack, beside) = (pack?.path, order.beside.map(|code| folders.code(code)));
            match (order.part.content, beside) {
                (Content::Context, Some(own)) => {
                    git::admit_context(&pack, &order.manifest, &own, order.max_bytes)
                        .map(|(_, bytes)| (bytes, Vec::new()))
                }
                (_, earlier) => {
                    let into = folders.code(code);
                    let (_, bytes) = git::admit(
                        &pack,
                        &order.manifest,
                        earlier.as_deref(),
                        &into,
                        order.max_bytes,
                    )?;
                    Ok((bytes, Change::open(&into, &order.manifest, None)?.paths()?))
                }
            }
        });
        let admitted = admitted.await;
        if let Err(error) = &admitted {
            tracing::warn!(review = %self.review, %error, "code was not admitted");
            // The earlier round's folder may have been damaged or removed behind the node's back.
            let may_lack_rest = self.order.builds_on && error.code == Code::InvalidPack;
            if may_lack_rest || suspect.is_some_and(|path| std::fs::remove_file(path).is_ok()) {
                return Err(error.clone());
            }
        }
        let access = &self.node.access;
        match self.order.part.content {
            Content::Context => {
                access.submit(ContextAdmitted(self.review, admitted.map(|(bytes, _)| bytes))).await
            }
            Content::Change => {
                let arrival = admitted.map(|(bytes, paths)| Arrival { code, bytes, paths, whole });
                let admitted = access.submit(Admitted(self.review, arrival)).await;
                admitted.inspect_err(|_| self.node.folders.discard(code))
            }
        }
    }
}
