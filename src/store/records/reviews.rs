//! Reviews.

use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::model::{
    CodeId, Endpoint, Id, Name, Place, ReviewId, Timestamp,
    attestation::Envelope,
    code::{Fence, FilePath, Followed, Range, RepoId},
    review::{Assessment, ReviewState, Side},
    wire::ReviewRequest,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReviewKey {
    pub side: Side,
    pub id: ReviewId,
}

/// One party's record of a review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub key: ReviewKey,
    /// Where the other party is.
    pub place: Place,
    pub request: ReviewRequest,
    pub state: ReviewState,
    pub assessment: Option<Assessment>,
    pub envelope: Option<Envelope>,
    pub reason: Option<String>,
    /// Where the branch was when it was last looked at, if elsewhere than at the pins.
    pub moved_to: Option<Range>,
    pub checked_at: Timestamp,
    pub code: Option<CodeId>,
    pub code_bytes: u64,
    pub export_bytes: u64,
    /// Whether the reviewer lacked the round that this one builds on, and needs whole packs.
    pub whole: bool,
    pub context: ContextState,
    /// Whether the reviewer's node admitted the code.
    pub arrived: bool,
    /// The stamp at which this side's operator approved it, or an earlier round on the same branch.
    pub approved: Option<u64>,
    /// The last round before it that has a verdict.
    pub baseline: Option<ReviewId>,
    pub approval: Option<Id>,
    /// When it times out; once it has ended, when its code is given back.
    pub deadline: Option<Timestamp>,
    /// Only the requester's record has it.
    pub source: Option<Source>,
    /// The processes that a worker has started for it.
    #[serde(default)]
    pub tries: u32,
    /// Whether it waits for a budget, which its requester has then been told.
    #[serde(default)]
    pub was_held_back: bool,
}

/// How far the untouched files have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContextState {
    Absent,
    Preparing,
    Held,
    Ready,
    Arrived,
}

/// Where a review's code came from, and on what terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub repo: RepoId,
    /// Where a sandboxed agent asked. It holds for every later look at the repository too.
    #[serde(default)]
    pub fence: Option<Fence>,
    pub followed: Option<Followed>,
    pub branch: Option<String>,
    /// As the requester gave it. The request names the last round that the reviewer has seen.
    pub supersedes: Option<ReviewId>,
    pub exclude: Vec<String>,
    /// Untracked files that the operator let go in this round or an earlier one.
    pub released: Vec<FilePath>,
    /// The stamp of the last approval of this round, or of the one that it has `released` from.
    #[serde(default)]
    pub released_at: u64,
    /// Whether it has untracked files or an end on no branch, which no grant covers.
    #[serde(default)]
    pub is_loose: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub review: ReviewKey,
    pub open: bool,
    pub bytes: u64,
}

impl Source {
    /// Whether the operator has taken a grant back since `released_at`.
    pub fn has_lapsed_release(&self, workspace: &Workspace) -> bool {
        self.released_at < workspace.narrowed
    }
}

impl ReviewKey {
    pub fn requester(id: ReviewId) -> Self {
        Self { side: Side::Requester, id }
    }

    pub fn reviewer(id: ReviewId) -> Self {
        Self { side: Side::Reviewer, id }
    }
}

impl Review {
    pub fn requester(&self) -> Endpoint {
        self.party(Side::Requester, &self.request.from)
    }

    pub fn reviewer(&self) -> Endpoint {
        self.party(Side::Reviewer, &self.request.to)
    }

    /// The party whose record this is, and then the other one.
    pub fn parties(&self) -> (Endpoint, Endpoint) {
        match self.key.side {
            Side::Requester => (self.requester(), self.reviewer()),
            Side::Reviewer => (self.reviewer(), self.requester()),
        }
    }

    fn party(&self, side: Side, name: &Name) -> Endpoint {
        let place = if side == self.key.side { Place::Here } else { self.place };
        Endpoint { name: name.clone(), place }
    }
}
