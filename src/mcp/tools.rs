//! The tools: each is an operation with a name and a description.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::schema;
use crate::model::{
    Code, Error, Result, excerpt,
    ops::{
        AcceptReview, Acknowledge, Broadcast, CancelReview, Checkpoint, Claim, ConnectWithAgent,
        CreateTask, DeclareStatus, DeclineReview, GeneratePairingCode, GetTask, Heartbeat, History,
        ListTasks, Operation, ReadBroadcasts, ReadReview, Receive, Request, RequestDecision,
        RequestReview, ReviewsAsked, SendInTask, SendMessage, SubmitReview, TOOLS_OF_ONE_REVIEW,
        UpdateTask, WaitReply, Workspaces,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ToolSet {
    Messages,
    Reviews,
    Tasks,
    PairProgramming,
    /// All that a worker's process gets
    OneReview,
}

struct Entry {
    name: &'static str,
    set: ToolSet,
    nature: Nature,
    description: &'static str,
    schema: fn() -> Map<String, Value>,
    parse: fn(&Value) -> Result<Request, String>,
}

/// What a tool does, from which its annotations follow.
#[derive(Clone, Copy, PartialEq)]
enum Nature {
    Reads,
    /// Changes something in this workspace only; another sees at most a receipt.
    Collects,
    /// Adds something that another workspace may see.
    Speaks,
    /// Can end a review or a task for good, with its work undone.
    Ends,
}

use Nature::{Collects, Ends, Reads, Speaks};
use ToolSet::{Messages, PairProgramming, Reviews, Tasks};

#[rustfmt::skip]
const TOOLS: [Entry; 27] = [
    tool::<SendMessage>("send", Messages, Speaks,
        "Send a message. Returns once it is on disk; the recipient may be offline."),
    tool::<Receive>("receive", Messages, Collects,
        "New messages, and receipts for what you sent. Only acknowledge removes a message. \
         more: call again. A text with next_cursor goes on in history."),
    tool::<WaitReply>("wait_reply", Messages, Collects,
        "Wait for the reply to one message, or a review's outcome. Leaves other messages alone."),
    tool::<Acknowledge>("acknowledge", Messages, Collects,
        "Remove handled messages from your inbox. Means received, not agreed."),
    tool::<History>("history", Messages, Reads,
        "Messages that you sent or received, newest first, with their stages."),
    tool::<DeclareStatus>("status", Messages, Collects,
        "Show your operator what you are doing. Sends no message."),
    tool::<RequestDecision>("request_decision", Messages, Collects,
        "Ask your operator to decide, once per key. Only answer is their decision; call again or wait_reply for it."),
    tool::<Checkpoint>("checkpoint", Messages, Reads,
        "Your ID and all that is open for you. Call it after losing context."),
    tool::<Workspaces>("workspaces", Messages, Reads,
        "The agents and rooms here, and the paired workspaces and agents that you can write to."),
    tool::<Claim>("claim", Messages, Collects,
        "Become the one local owner of something. claimed false: leave it to owner."),
    tool::<RequestReview>("request_review", Reviews, Speaks,
        "Ask for a review of base..head. The code travels with the request. \
         The outcome arrives as a reply to message_id."),
    tool::<ReviewsAsked>("reviews_asked", Reviews, Reads,
        "Where your requests stand. stale: the branch has moved past the verdict."),
    tool::<CancelReview>("cancel_review", Reviews, Ends,
        "Withdraw a request of yours."),
    tool::<AcceptReview>("accept_review", Reviews, Speaks,
        "Take a review and list its files. accepted false: the branch moved and the requester was told."),
    tool::<ReadReview>("read_review", Reviews, Reads,
        "Read a review's code; follow next_cursor to the end. \
         since_previous: the last findings and what changed since."),
    tool::<DeclineReview>("decline_review", Reviews, Ends,
        "Turn a review down."),
    tool::<SubmitReview>("submit_review", Reviews, Speaks,
        "Give the signed, final verdict on a review that you accepted. Lines are the head's."),
    tool::<GeneratePairingCode>("generate_pairing_code", Tasks, Speaks,
        "Get a code for pairing with another workspace, if your operator approves. Call again for its state."),
    tool::<ConnectWithAgent>("connect_with_agent", Tasks, Speaks,
        "Pair using the other side's code, if your operator approves. Call again for its state."),
    tool::<CreateTask>("create_task", Tasks, Speaks,
        "Give another agent a task. Its messages and changes of status arrive by receive."),
    tool::<UpdateTask>("update_task_status", Tasks, Ends,
        "The assignee reports progress; either party may cancel. completed, failed and cancelled are final."),
    tool::<SendInTask>("send_message", Tasks, Speaks,
        "Write to the other party of a task. The creator's answer ends input-required."),
    tool::<GetTask>("get_task", Tasks, Reads,
        "A task with its messages."),
    tool::<ListTasks>("list_tasks", Tasks, Reads,
        "Your tasks, newest first."),
    tool::<Broadcast>("broadcast", PairProgramming, Speaks,
        "Take your turn in a pair-programming run. Writer: commit_ready {commit_ref, summary}; \
         commit_ref WORKTREE commits for you. Reviewer: review_complete {verdict, comments, summary}."),
    tool::<ReadBroadcasts>("read_broadcasts", PairProgramming, Reads,
        "Your run, its task and its rounds so far."),
    tool::<Heartbeat>("heartbeat", PairProgramming, Collects,
        "Show that you are still there. Long silence on your turn escalates the run."),
];

/// The tools of `sets`, or all if none is named.
pub fn list(sets: &[ToolSet]) -> Vec<Tool> {
    let describe = |entry: &Entry| {
        // The defaults, which say "may change anything, anywhere", are left unsaid.
        let annotations = match entry.nature {
            Reads => ToolAnnotations::new().read_only(true).open_world(false),
            Collects => ToolAnnotations::new().destructive(false).open_world(false),
            Speaks => ToolAnnotations::new().destructive(false),
            Ends => ToolAnnotations::new().destructive(true),
        };
        Tool::new(entry.name, entry.description, (entry.schema)()).with_annotations(annotations)
    };
    offered(sets).map(describe).collect()
}

pub fn parse(sets: &[ToolSet], name: &str, arguments: &Value) -> Result<Request> {
    let names =
        |entries: Vec<&Entry>| entries.iter().map(|e| e.name).collect::<Vec<_>>().join(", ");
    let Some(entry) = offered(sets).find(|entry| entry.name == name) else {
        let why = format!("there is no tool `{}`", excerpt(name));
        return Err(Error::new(
            Code::InvalidArgument,
            why,
            format!("the tools are {}", names(offered(sets).collect())),
        ));
    };
    (entry.parse)(arguments).map_err(|why| {
        let has_arguments = arguments.as_object().is_some_and(|given| !given.is_empty());
        let fitting: Vec<_> = offered(sets)
            .filter(|other| has_arguments && (other.parse)(arguments).is_ok())
            .collect();
        let hint = if fitting.is_empty() {
            let schema = (entry.schema)();
            let known =
                schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
            format!("{name} takes {}", known.cloned().collect::<Vec<_>>().join(", "))
        } else {
            format!("these arguments belong to {}", names(fitting))
        };
        Error::new(Code::InvalidArgument, why, hint)
    })
}

fn offered(sets: &[ToolSet]) -> impl Iterator<Item = &'static Entry> {
    let is_for_one = sets.contains(&ToolSet::OneReview);
    TOOLS.iter().filter(move |entry| {
        sets.is_empty()
            || sets.contains(&entry.set)
            || (is_for_one && TOOLS_OF_ONE_REVIEW.contains(&entry.name))
    })
}

const fn tool<O: Operation + DeserializeOwned + JsonSchema>(
    name: &'static str,
    set: ToolSet,
    nature: Nature,
    description: &'static str,
) -> Entry {
    let parse = |arguments: &Value| {
        serde_path_to_error::deserialize::<_, O>(arguments).map(Into::into).map_err(|error| {
            // serde quotes the value that it refuses, which may be as long as a whole message.
            let mut why = error.to_string();
            why.truncate(why.floor_char_boundary(500));
            why
        })
    };
    Entry { name, set, nature, description, schema: schema::of::<O>, parse }
}
