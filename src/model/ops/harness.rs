//! What runs around an agent: its set-up, its hooks, its sandbox, a worker, and their budgets.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{Id, Name, Place, ReviewId, Timestamp, local::AgentChoice, wake::Wake};

/// Makes an agent known, so that it can be shared and written to before it has ever connected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enrol {
    pub id: AgentChoice,
    pub project: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enrolled {
    pub agent: Name,
}

/// Opens a socket on which every client is one agent. It lasts as long as the caller's connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bind {
    pub id: AgentChoice,
    pub socket: PathBuf,
    pub scope: Scope,
}

/// All that the clients of a bound socket can reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// An agent's operations, with paths inside this folder only.
    Project(PathBuf),
    /// Accepting, reading, declining and submitting this review.
    Review(ReviewId),
    /// Reading this pair-programming run, and taking turns in it.
    Run(Id),
}

/// The MCP tools of [`Scope::Review`].
pub const TOOLS_OF_ONE_REVIEW: [&str; 4] =
    ["accept_review", "read_review", "decline_review", "submit_review"];

/// What a client's hook has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    Opened,
    /// A person has typed a prompt.
    Typed,
    /// A turn has started without one.
    Prompted,
    Interrupted,
    Stopping,
    Closed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attention {
    pub agent: Name,
    /// Whether the agent is to be told of its mail now.
    pub nudge: bool,
}

/// Answers with a nudge when the agent is to be woken by this route, or without one once another
/// waiter has taken over or the window has closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitWake {
    pub route: Wake,
}

/// Waits for the review that `worker` should take next. It reserves nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitJob {
    pub worker: Name,
    /// The reviews that the worker already has in hand.
    pub in_hand: Vec<ReviewId>,
    /// Where its last job came from; every other workspace has its turn first.
    pub after: Option<Place>,
    pub only: Option<ReviewId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub review_id: ReviewId,
    pub place: Place,
    pub from: String,
}

/// Counts a try, and the review against its budgets. `rate_limited` means that one is spent. A
/// review that has had its `tries` fails instead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartJob {
    pub review_id: ReviewId,
    pub tries: u32,
}

/// A try is over. With no verdict and no try left, the review fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndJob {
    pub review_id: ReviewId,
    pub tries: u32,
    /// None if the client did not say.
    pub tokens: Option<u64>,
    /// The cause to give, should the review be without a verdict.
    pub failure: Failure,
}

/// The requester is told only this, never what the client printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    NoVerdict,
    Crashed,
    TimedOut,
    OutOfQuota,
    /// It used a tool that is not the review's.
    Strayed,
}

/// Waits until the reviewer's side of a review has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitReviewEnd {
    pub review_id: ReviewId,
}

/// Lists the budgets, after making the change if one is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Budgets {
    pub change: Option<(Name, BudgetChange)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetChange {
    /// Creates it, or changes what is given and keeps what has been used.
    Set {
        worker: Option<Name>,
        workspace: Option<Name>,
        #[serde(default)]
        each_workspace: bool,
        tokens: Option<u64>,
        reviews: Option<u64>,
        period: Option<Duration>,
    },
    Reset,
    Remove,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BudgetList {
    pub budgets: Vec<BudgetView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BudgetView {
    pub name: Name,
    pub worker: Option<Name>,
    pub workspace: Option<Name>,
    /// What a workspace has used of it is a further entry with the same name.
    #[serde(default)]
    pub each_workspace: bool,
    pub tokens: Option<u64>,
    pub reviews: Option<u64>,
    pub used: Usage,
    pub spent: bool,
    pub period_seconds: Option<u64>,
    pub renews_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: u64,
    pub reviews: u64,
    /// Tries whose client reported no usage, and which are therefore not in `tokens`.
    pub unknown: u64,
}

impl BudgetView {
    pub fn standing(&self) -> String {
        let of = |limit: Option<u64>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        let Usage { tokens, reviews, unknown } = self.used;
        let tokens = match (tokens, unknown) {
            (_, 0) => tokens.to_string(),
            (0, _) => "unknown".to_owned(),
            _ => format!("{tokens} + unknown"),
        };
        let spent = if self.spent { " (spent)" } else { "" };
        format!("{reviews}{} reviews, {tokens}{} tokens{spent}", of(self.reviews), of(self.tokens))
    }
}

impl Failure {
    pub fn explained(self) -> &'static str {
        match self {
            Self::NoVerdict => "the reviewer ended without a verdict",
            Self::Crashed => "the reviewer's process failed",
            Self::TimedOut => "the reviewer ran out of time",
            Self::OutOfQuota => "the reviewer's model is out of quota",
            Self::Strayed => "the reviewer used a tool that is not the review's, and was stopped",
        }
    }
}
