//! Whether a later round is a continuation of an earlier one.

use super::{failure::Doing, moved, repo::Repo};
use crate::model::{
    Result,
    code::{Capture, ObjectId},
};

/// Whether the captured head is where its branch is, and its base is `earlier_base` or later.
/// Otherwise a request could name an approved branch and carry another, or all of history.
pub fn continues(capture: &Capture, earlier_base: &ObjectId) -> Result<bool> {
    const DOING: &str = "comparing with the previous round";
    if !is_at_tip(capture)? {
        return Ok(false);
    }
    let repo = Repo::open(&capture.repo.0)?;
    let id =
        |id: &ObjectId| git2::Oid::from_str_ext(id.as_str(), repo.git.object_format()).doing(DOING);
    let (base, earlier) = (id(&capture.manifest.pins.base)?, id(earlier_base)?);
    Ok(base == earlier || repo.git.graph_descendant_of(base, earlier).unwrap_or(false))
}

/// Whether the captured head is the tip of the branch that the request follows, if it follows one.
pub fn is_at_tip(capture: &Capture) -> Result<bool> {
    let Some(followed) = &capture.followed else { return Ok(true) };
    Ok(moved(&capture.repo, followed, &capture.manifest.pins.range())?.is_none())
}
