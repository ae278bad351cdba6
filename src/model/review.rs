//! A review as both of its parties see it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    MessageId, Result, ReviewId, Timestamp,
    code::{Fence, FilePath, Followed, ObjectId, Range, RepoId},
    frame::Origin,
    is_default,
    limits::{MAX_COMMENT_BYTES, check_size},
};

/// The open states are in the order in which a review passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    Held,
    Queued,
    AwaitingApproval,
    Offered,
    Accepted,
    Completed,
    Declined,
    Cancelled,
    Superseded,
    Expired,
    Failed,
}

/// Which party's record of a review is meant. A local review has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Requester,
    Reviewer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Correction,
    Blocker,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Comment {
    pub file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub severity: Severity,
    pub comment: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
}

/// What a reviewer concluded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assessment {
    pub verdict: Verdict,
    pub summary: String,
    pub comments: Vec<Comment>,
}

/// How much of the head travels with a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    #[default]
    Touched,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewView {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ask_id: Option<ReviewId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_id: Option<ReviewId>,
    /// The request, which the outcome answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    pub state: ReviewState,
    pub from: String,
    pub to: String,
    /// The origin of the other party's words: the scope, or the verdict and the reason.
    pub origin: Origin,
    pub base: ObjectId,
    pub head: ObjectId,
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "ref")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<ReviewId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<FilePath>,
    /// Withheld paths beyond those listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_withheld: usize,
    #[serde(flatten)]
    pub assessment: Option<Assessment>,
    /// Where `comments` was cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<Range>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub stale: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Progress>,
    pub requested_at: Timestamp,
    /// Where the node looks to work out `stale`, which no stored value can say.
    #[serde(skip)]
    pub follows: Option<(RepoId, Followed, Option<Fence>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub bytes: u64,
    pub total: u64,
}

impl ReviewState {
    pub fn is_open(self) -> bool {
        self <= Self::Accepted
    }
}

impl Assessment {
    /// Refuses an assessment that could not be read back page by page.
    pub fn check_size(&self, total_bytes: usize) -> Result<()> {
        check_size("the summary", self.summary.len(), MAX_COMMENT_BYTES)?;
        let mut total = self.summary.len();
        for comment in &self.comments {
            let suggestion = comment.suggestion.as_ref().map_or(0, String::len);
            let bytes = comment.file.len() + comment.comment.len() + suggestion;
            check_size("a comment", bytes, MAX_COMMENT_BYTES)?;
            total += bytes;
        }
        check_size("the verdict (`text_bytes`)", total, total_bytes)
    }
}

impl ReviewView {
    pub fn id(&self) -> Option<ReviewId> {
        self.ask_id.or(self.review_id)
    }

    pub fn range(&self) -> Range {
        Range { base: self.base.clone(), head: self.head.clone() }
    }
}

impl std::fmt::Display for ReviewState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&super::label(self))
    }
}
