//! Asking for a review, and giving one.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    Timestamp,
    attestation::Envelope,
    code::{ChangedFile, Page, View},
    frame::Origin,
    is_default,
    review::{Assessment, Comment, Context, ReviewView, Verdict},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestReview {
    /// The reviewer's address
    pub to: String,
    /// Any git revision; the change is merge base to head
    pub base: String,
    /// Any git revision, or WORKTREE for uncommitted work
    pub head: String,
    /// Instead of @workspace
    pub workspace: Option<String>,
    /// Default: your project folder
    pub repo: Option<PathBuf>,
    /// The branch to follow, if head does not name it
    #[serde(rename = "ref")]
    pub branch: Option<String>,
    /// What the reviewer should look for
    pub scope: Option<String>,
    /// The ask_id of the previous round
    pub supersedes: Option<String>,
    /// Retry key
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewsAsked {
    pub ask_id: Option<String>,
    pub cursor: Option<String>,
}

/// Reviews asked and given, newest first; for the operator, everyone's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListReviews {
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewList {
    pub reviews: Vec<ReviewView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShowReview {
    pub id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewDetail {
    #[serde(flatten)]
    pub review: ReviewView,
    /// Empty once the code has been given back.
    pub files: Vec<ChangedFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attestation: Option<Envelope>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelReview {
    pub ask_id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptReview {
    pub review_id: String,
    /// Also write the files to a read-only folder
    pub checkout: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    pub accepted: bool,
    #[serde(flatten)]
    pub review: ReviewView,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<ChangedFile>,
    /// Changed files beyond those listed; the `files` view has them all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_files: usize,
    pub context: Context,
    /// Whether the untouched files are still on their way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context_pending: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<PathBuf>,
    pub pins_checked_at: Timestamp,
    /// Says so when the requester could not be asked, and how old its last report is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// What the previous round found, as far as it fits; `since_previous` starts with all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Assessment>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadReview {
    pub review_id: String,
    /// Default diff
    pub view: Option<View>,
    /// The file to show, or a file or folder to narrow to
    pub path: Option<String>,
    /// For search
    pub query: Option<String>,
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub origin: Origin,
    #[serde(flatten)]
    pub page: Page,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclineReview {
    pub review_id: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubmitReview {
    pub review_id: String,
    pub verdict: Verdict,
    pub summary: String,
    pub comments: Option<Vec<Comment>>,
}
