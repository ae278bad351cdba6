//! Each operation, defined once. An MCP tool and a CLI command are faces on the same type, and the
//! doc comments on an operation's fields are what agents read in its schema.

mod messages;
mod node;
mod reviews;
mod workspaces;

use std::time::Duration;

pub use messages::*;
pub use node::*;
pub use reviews::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use workspaces::*;

use super::review::ReviewView;

/// An operation that a client can ask of its node.
pub trait Operation: Into<Request> {
    type Reply: Serialize + DeserializeOwned;
}

/// The reply of an operation that has nothing to add.
#[derive(Debug, Serialize, Deserialize)]
pub struct Done {}

macro_rules! operations {
    ($($operation:ident -> $reply:ty,)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Request {
            $($operation($operation),)*
        }

        $(
            impl Operation for $operation {
                type Reply = $reply;
            }

            impl From<$operation> for Request {
                fn from(operation: $operation) -> Self {
                    Self::$operation(operation)
                }
            }
        )*
    };
}

operations! {
    SendMessage -> Sent,
    Receive -> Received,
    Inbox -> Messages,
    WaitReply -> Answer,
    Acknowledge -> Acknowledged,
    History -> Messages,
    Workspaces -> Directory,
    Invite -> Invited,
    AwaitPairing -> Paired,
    Withdraw -> Done,
    Join -> Paired,
    Share -> WorkspaceView,
    Unshare -> WorkspaceView,
    Unpair -> WorkspaceView,
    Approvals -> ApprovalList,
    Decide -> Decided,
    RequestReview -> ReviewView,
    ReviewsAsked -> ReviewList,
    CancelReview -> ReviewView,
    AcceptReview -> Acceptance,
    ReadReview -> Reading,
    DeclineReview -> ReviewView,
    SubmitReview -> ReviewView,
    ListReviews -> ReviewList,
    ShowReview -> ReviewDetail,
    Status -> NodeStatus,
    Stop -> Stopping,
}

impl Request {
    /// Whether making this call twice does no more than making it once. When a node dies before
    /// it replies, only such a call is made again without asking the caller.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::SendMessage(send) => send.key.is_some(),
            Self::RequestReview(request) => request.key.is_some(),
            Self::Invite(_) | Self::Join(_) | Self::Decide(_) | Self::Unpair(_) | Self::Stop(_) => {
                false
            }
            _ => true,
        }
    }

    /// Whether the call can be dropped half-way when its caller goes.
    pub fn only_waits(&self) -> bool {
        matches!(
            self,
            Self::Receive(_) | Self::Inbox(_) | Self::WaitReply(_) | Self::AwaitPairing(_)
        )
    }

    /// Takes `spent` off the time that the call may wait for mail, and gives what is left.
    pub fn shorten_wait(&mut self, spent: Duration) -> Duration {
        let (wait, seconds) = match self {
            Self::Receive(receive) => (receive.wait(), &mut receive.timeout_seconds),
            Self::Inbox(inbox) => (inbox.wait(), &mut inbox.timeout_seconds),
            Self::WaitReply(wait) => (wait.wait(), &mut wait.timeout_seconds),
            _ => return Duration::ZERO,
        };
        let left = wait.saturating_sub(spent);
        *seconds = Some(left.as_secs_f64());
        left
    }
}
