//! What two nodes say to each other. `docs/protocol.md` gives the order of the frames.
//!
//! No frame has an `origin`: whatever arrives on a link is remote because of where it arrived.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    Code, Error, Id, Name, Result, ReviewId, Timestamp, WorkspaceKey,
    attachment::Attachment,
    attestation::Envelope,
    code::{Manifest, Part, Range},
    frame::Stage,
    invitation::Slot,
    relay::RelayPoint,
    review::{Context, ReviewState},
    run::Phase,
    task::TaskStatus,
    wake::{Stall, Wake},
};

/// The first frame of every stream, which says what the stream is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    Pair {
        slot: Slot,
        spake: ByteBuf,
    },
    Log(Hello),
    Fetch {
        review: ReviewId,
        part: Part,
        offset: u64,
    },
    Locate {
        review: ReviewId,
    },
    /// From the inviter's relay: what follows is from a joiner that showed a ticket.
    Passed {
        joiner: WorkspaceKey,
    },
    Attachment {
        message: Id,
        index: usize,
        offset: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub name: Name,
    pub addresses: Vec<SocketAddr>,
    /// The relay at which the sender vouches for the receiver.
    #[serde(default)]
    pub relay: Option<RelayPoint>,
    #[serde(default)]
    pub sealing_key: Option<SealingKey>,
    /// Only for telling operators of a wrong clock.
    #[serde(default)]
    pub now: Option<Timestamp>,
}

/// The public key that a workspace's parcels are sealed to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SealingKey(#[serde(with = "serde_bytes")] pub [u8; 32]);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Welcome {
    /// The last entry that the receiver has committed.
    Received(Position),
    Unpaired,
}

/// A place in a log. An entry's ID is minted once, so equal positions mean equal histories.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub number: u64,
    pub id: Option<Id>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFrame {
    /// The two histories differ, as after a restore; the log goes on from this position.
    Restart(Position),
    Entries(Vec<Entry>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub number: u64,
    pub id: Id,
    /// An encoded [`Op`], so that one that this version does not know spoils no other.
    pub op: ByteBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// The entry's ID is the message's.
    Message(Letter),
    Receipts {
        ids: Vec<Id>,
        stage: Stage,
    },
    Refused {
        id: Id,
        error: Error,
    },
    /// The agents that the sender now shares with the receiver.
    Agents(Vec<SharedAgent>),
    Review(ReviewOp),
    Task(TaskOp),
    Run(RunOp),
    /// No answer to this message, task or review is on its way.
    Stalled {
        request: Id,
        why: Stall,
    },
    Recap(Recap),
    /// Stands for an operation that was revoked after it got its number.
    Tombstone,
}

/// After a restart: what the sender has open with the receiver, which says again how each stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recap {
    pub asked: Vec<ReviewId>,
    pub given: Vec<ReviewId>,
    pub tasks: Vec<Id>,
    /// Those whose reviewer is the sender's. The writer's node notices silence by itself.
    #[serde(default)]
    pub runs: Vec<Id>,
    /// How many more are to follow, from each side in turn.
    pub turns: u8,
}

/// What the two sides of a review tell each other, over a link or inside one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewOp {
    /// The entry's ID is the review's.
    Request(Box<ReviewRequest>),
    /// Whether the context pack can be fetched, or is not coming for now.
    Context {
        review: ReviewId,
        ready: bool,
    },
    Report {
        review: ReviewId,
        report: Report,
    },
    /// To a recap: the requester has the reviewer's answer already.
    Answered {
        review: ReviewId,
    },
    /// The requester ended the review, which overrides whatever the reviewer did meanwhile.
    End {
        review: ReviewId,
        state: ReviewState,
        reason: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Letter {
    pub from: Name,
    pub to: Name,
    pub text: String,
    pub in_reply_to: Option<Id>,
    pub ack_requested: bool,
    pub sent_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

/// What a message does besides being read. A task or a run has the ID of the message that opens it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    OpensTask { title: String },
    InTask(Id),
    OpensRun { writer: Name },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskOp {
    /// The assignee's operator has yet to approve it, or now has.
    Admission {
        task: Id,
        waiting: bool,
    },
    Step(TaskStep),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskStep {
    pub task: Id,
    pub status: TaskStatus,
    /// Counts the assignee's steps. The creator's answer names the one that it answers.
    pub version: u64,
    pub note: Option<String>,
    /// Whether a message just before it is the answer, and so all the news.
    pub follows_answer: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOp {
    /// From the writer's node, which keeps the turns.
    State(RunState),
    /// From the reviewer's node: the reviewer is at work.
    Alive(Id),
    /// From the reviewer's node: it takes no further part.
    Left(Id),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    pub run: Id,
    pub phase: Phase,
    pub iteration: u32,
    pub review: Option<ReviewId>,
    /// Whether the reviewer is to get a notice of it.
    pub is_news: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedAgent {
    pub id: Name,
    pub about: Option<String>,
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub wake: Wake,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewRequest {
    pub from: Name,
    pub to: Name,
    pub manifest: Manifest,
    pub branch: Option<String>,
    pub scope: Option<String>,
    pub supersedes: Option<ReviewId>,
    /// The earlier round whose objects the pack leaves out.
    pub builds_on: Option<ReviewId>,
    pub context: Context,
    /// The pair-programming run that it is a round of.
    pub run: Option<Id>,
    pub sent_at: Timestamp,
}

/// A step that the reviewer's side has taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    AwaitingApproval,
    Offered,
    Accepted,
    ContextArrived,
    Completed(Envelope),
    Declined { reason: String, moved_to: Option<Range> },
    Expired,
    Failed { reason: String },
}

/// Where a review's branch is now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// At the pins, or the review follows no branch.
    Unmoved,
    Moved(Range),
    /// The requester's node could not be asked, or could not tell.
    Unknown,
}

/// The inviter's half of the key exchange, with its proof of having derived the key.
#[derive(Debug, Serialize, Deserialize)]
pub struct PairAnswer {
    pub spake: ByteBuf,
    pub proof: ByteBuf,
}

/// Why an invitation takes no guess. The joiner words it, so no stranger's text is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closed {
    Unknown,
    Used,
    Expired,
    Void,
    Withdrawn,
}

impl From<Closed> for Error {
    fn from(closed: Closed) -> Self {
        let why = match closed {
            Closed::Unknown => "the inviter has no invitation with that number",
            Closed::Used => "the code has already been used",
            Closed::Expired => "the code has expired",
            Closed::Void => "the code is void after three wrong guesses, by typos or by a stranger",
            Closed::Withdrawn => "the inviter withdrew the code",
        };
        Self::new(Code::PairingFailed, why, "the inviter gets a new code from `pairtask pair`")
    }
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(256);
    ciborium::into_writer(value, &mut bytes).map_err(|e| Error::io("encoding a record", e))?;
    Ok(bytes)
}

pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // The buffer needs to hold a field's name. ciborium's own takes longer to clear than most
    // records take to read.
    ciborium::from_reader_with_buffer(bytes, &mut [0; 256])
        .map_err(|e| Error::io("decoding a record", e))
}
