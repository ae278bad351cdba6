//! The tools: each is an operation with a name and a description.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::schema;
use crate::model::{
    Code, Error, Result, excerpt,
    ops::{
        AcceptReview, Acknowledge, CancelReview, DeclineReview, History, Operation, ReadReview,
        Receive, Request, RequestReview, ReviewsAsked, SendMessage, SubmitReview, WaitReply,
        Workspaces,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ToolSet {
    Messages,
    Reviews,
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
    /// Changes only the caller's own inbox.
    Collects,
    /// Adds something that another workspace may see.
    Speaks,
    /// Ends a review without a verdict, for good.
    Ends,
}

use Nature::{Collects, Ends, Reads, Speaks};
use ToolSet::{Messages, Reviews};

#[rustfmt::skip]
const TOOLS: [Entry; 13] = [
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
    tool::<Workspaces>("workspaces", Messages, Reads,
        "Your ID, the agents here, and the paired workspaces and agents that you can write to."),
    tool::<RequestReview>("request_review", Reviews, Speaks,
        "Ask for a review of base..head. The code travels with the request. \
         The outcome arrives as a reply to message_id."),
    tool::<ReviewsAsked>("reviews_asked", Reviews, Reads,
        "Where your requests stand. stale: the branch has moved since, so the verdict does not cover it."),
    tool::<CancelReview>("cancel_review", Reviews, Ends,
        "Withdraw a request of yours."),
    tool::<AcceptReview>("accept_review", Reviews, Speaks,
        "Take a review and list its files. accepted false: the branch moved and the requester was told."),
    tool::<ReadReview>("read_review", Reviews, Reads,
        "Read a review's code, page by page; follow next_cursor to the end. \
         since_previous shows the last round's findings and what changed since."),
    tool::<DeclineReview>("decline_review", Reviews, Ends,
        "Turn a review down."),
    tool::<SubmitReview>("submit_review", Reviews, Speaks,
        "Give the verdict on a review that you accepted. It is signed and final. \
         Comment lines are those of the head."),
];

/// The tools of `sets`, or all if none is named.
pub fn list(sets: &[ToolSet]) -> Vec<Tool> {
    let describe = |entry: &Entry| {
        let annotations = ToolAnnotations::new()
            .read_only(entry.nature == Reads)
            .destructive(entry.nature == Ends)
            .open_world(matches!(entry.nature, Speaks | Ends));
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
    TOOLS.iter().filter(move |entry| sets.is_empty() || sets.contains(&entry.set))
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
