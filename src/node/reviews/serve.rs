//! Answering the reviewer's node: the packs of a review, and where its branch is now.

use std::{io, path::PathBuf};

use crate::{
    broker::reviews::code::{Locate, Serve},
    git,
    model::{Result, ReviewId, code::Part, wire::Location},
    net::Channel,
    node::{Access, Node, blocking, transfer::upload},
};

pub async fn serve_pack(
    node: &Node,
    access: &Access,
    channel: Channel,
    review: ReviewId,
    part: Part,
    offset: u64,
) -> io::Result<()> {
    let (file, tracker) = (
        pack(node, access, review, part).await,
        node.transfers.serving(review.0, part.content.into()),
    );
    upload(channel, file, offset, tracker, || access.ask(Serve(review, part.content)).map(drop))
        .await
}

pub async fn pack(node: &Node, access: &Access, review: ReviewId, part: Part) -> Result<PathBuf> {
    let (code, manifest, exclude) = access.ask(Serve(review, part.content))?;
    let folder = node.folders.code(code);
    blocking(move || git::pack_file(&folder, &manifest, &exclude, part)).await
}

/// Where the branch of a review that was asked here is now.
pub async fn locate(access: &Access, review: ReviewId) -> Location {
    let moved = match access.ask(Locate(review)) {
        Ok(Some((repo, followed, pinned, fence))) => {
            blocking(move || {
                git::fenced(fence.as_ref(), &[], || git::moved(&repo, &followed, &pinned))
            })
            .await
        }
        unfollowed => unfollowed.map(|_| None),
    };
    moved.map_or(Location::Unknown, |moved| moved.map_or(Location::Unmoved, Location::Moved))
}
