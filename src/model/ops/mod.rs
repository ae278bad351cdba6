//! Each operation, defined once. An MCP tool and a CLI command are faces on the same type, and the
//! doc comments on an operation's fields are what agents read in its schema.

mod chat;
mod data;
mod harness;
mod messages;
mod node;
mod reviews;
mod runs;
mod tasks;
mod team;
mod workspaces;

use std::time::Duration;

pub use chat::*;
pub use data::*;
pub use harness::*;
pub use messages::*;
pub use node::*;
pub use reviews::*;
pub use runs::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use tasks::*;
pub use team::*;
pub use workspaces::*;

use super::{review::ReviewView, run::RunView, task::TaskView};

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
    Watch -> Messages,
    DeclareStatus -> AgentStatus,
    RequestDecision -> DecisionView,
    Claim -> Claimed,
    SetRoom -> RoomView,
    Checkpoint -> Situation,
    Rename -> WorkspaceView,
    Pause -> WorkspaceList,
    Audit -> AuditPage,
    GeneratePairingCode -> ConnectionView,
    ConnectWithAgent -> ConnectionView,
    CreateTask -> Sent,
    UpdateTask -> TaskView,
    SendInTask -> Sent,
    GetTask -> TaskDetail,
    ListTasks -> TaskList,
    StartRun -> RunView,
    ShowRun -> RunView,
    ListRuns -> RunList,
    ExtendRun -> RunView,
    StopRun -> RunView,
    Broadcast -> RunView,
    ReadBroadcasts -> Broadcasts,
    Heartbeat -> RunView,
    Enrol -> Enrolled,
    Bind -> Enrolled,
    Hook -> Attention,
    AwaitWake -> Attention,
    AwaitJob -> Job,
    StartJob -> ReviewView,
    EndJob -> ReviewView,
    AwaitReviewEnd -> ReviewView,
    Budgets -> BudgetList,
    Conversations -> ConversationList,
    ReadConversation -> ConversationPage,
    AwaitChange -> Revision,
    TestAlert -> AlertOutcomes,
    Backup -> BackedUp,
    Prune -> Pruned,
    AllMessages -> MessagePage,
    Status -> NodeStatus,
    Stop -> Stopping,
}

impl Request {
    /// Whether making this call twice does no more than making it once. When a node dies before
    /// it replies, only such a call is made again without asking the caller.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::SendMessage(SendMessage { key, .. })
            | Self::RequestReview(RequestReview { key, .. })
            | Self::CreateTask(CreateTask { key, .. })
            | Self::SendInTask(SendInTask { key, .. }) => {
                key.as_ref().is_some_and(|key| !key.is_empty())
            }
            Self::GeneratePairingCode(GeneratePairingCode { again })
            | Self::ConnectWithAgent(ConnectWithAgent { again, .. }) => *again != Some(true),
            Self::Invite(_)
            | Self::Join(_)
            | Self::Decide(_)
            | Self::Unpair(_)
            | Self::Rename(_)
            | Self::StartRun(_)
            | Self::ExtendRun(_)
            | Self::Broadcast(_)
            | Self::StartJob(_)
            | Self::EndJob(_)
            | Self::Backup(_)
            | Self::Stop(_) => false,
            _ => true,
        }
    }

    /// Whether the call can be dropped half-way when its caller goes.
    pub fn only_waits(&self) -> bool {
        matches!(
            self,
            Self::Receive(_)
                | Self::Inbox(_)
                | Self::Watch(_)
                | Self::ShowRun(_)
                | Self::WaitReply(_)
                | Self::AwaitPairing(_)
                | Self::AwaitWake(_)
                | Self::AwaitJob(_)
                | Self::AwaitChange(_)
                | Self::AwaitReviewEnd(_)
        )
    }

    /// Takes `spent` off the time that the call may wait for mail, and gives what is left.
    pub fn shorten_wait(&mut self, spent: Duration) -> Duration {
        let (wait, seconds) = match self {
            Self::Receive(receive) => (receive.wait(), &mut receive.timeout_seconds),
            Self::Inbox(inbox) => (inbox.wait(), &mut inbox.timeout_seconds),
            Self::Watch(watch) => (watch.wait(), &mut watch.timeout_seconds),
            Self::WaitReply(wait) => (wait.wait(), &mut wait.timeout_seconds),
            _ => return Duration::ZERO,
        };
        let left = wait.saturating_sub(spent);
        *seconds = Some(left.as_secs_f64());
        left
    }
}
