//! What a process says of its own run: the tokens that it used, and why it failed.

use serde_json::Value;

use super::process::{Exit, LAST_WORDS_BYTES};
use crate::{harness::ClientKind, model::ops::Failure};

pub struct Report {
    pub tokens: Option<u64>,
    /// The cause, should its work turn out not to be done.
    pub failure: Failure,
    pub last_words: String,
}

/// How the vendors' APIs and clients put it.
const OUT_OF_QUOTA: [&str; 8] = [
    "quota",
    "rate limit",
    "rate_limit",
    "usage limit",
    "hit your limit",
    "credit balance",
    "resource_exhausted",
    "too many requests",
];

impl Report {
    pub fn failed(failure: Failure, words: impl ToString) -> Self {
        let mut last_words = words.to_string();
        last_words.truncate(last_words.floor_char_boundary(LAST_WORDS_BYTES));
        Self { tokens: None, failure, last_words }
    }

    /// Reads the JSON lines of a client that has ended.
    pub fn of_client(client: ClientKind, exit: &Exit) -> Self {
        let events = exit.output.lines().filter_map(|line| serde_json::from_str(line).ok());
        let (mut tokens, mut words) = (None::<u64>, None);
        for event in events {
            if let Some(used) = tokens_in(client, &event) {
                tokens = Some(tokens.unwrap_or(0).saturating_add(used));
            }
            words = words_in(&event).map(str::to_owned).or(words);
        }
        let failure = if exit.succeeded { Failure::NoVerdict } else { Failure::Crashed };
        // Clients print zeros when their provider reports nothing.
        let tokens = tokens.filter(|tokens| *tokens > 0);
        Self { tokens, ..Self::failed(failure, words.unwrap_or_default()) }
    }

    /// Tells a spent quota from any other crash.
    pub fn diagnosed(self) -> Self {
        let words = self.last_words.to_lowercase();
        let is_quota = OUT_OF_QUOTA.iter().any(|sign| words.contains(sign));
        let is_quota = is_quota && self.failure == Failure::Crashed;
        Self { failure: if is_quota { Failure::OutOfQuota } else { self.failure }, ..self }
    }
}

/// The sum of those of `fields` that `usage` has, if it has any.
pub fn sum(usage: &Value, fields: &[&str]) -> Option<u64> {
    fields.iter().filter_map(|field| usage.pointer(field)?.as_u64()).reduce(u64::saturating_add)
}

/// All input, cached or not, and all output.
fn tokens_in(client: ClientKind, event: &Value) -> Option<u64> {
    match (client, event["type"].as_str()?) {
        (ClientKind::Claude, "result") => {
            let fields = [
                "/inputTokens",
                "/outputTokens",
                "/cacheReadInputTokens",
                "/cacheCreationInputTokens",
            ];
            let models = event["modelUsage"].as_object()?.values();
            models.filter_map(|model| sum(model, &fields)).reduce(u64::saturating_add)
        }
        (ClientKind::Codex, "turn.completed") => {
            sum(&event["usage"], &["/input_tokens", "/output_tokens"])
        }
        (ClientKind::Gemini, "result") => sum(&event["stats"], &["/total_tokens"]),
        (ClientKind::Copilot, "usage") => {
            let models = event["modelMetrics"].as_object()?.values();
            let used = |model| sum(model, &["/usage/inputTokens", "/usage/outputTokens"]);
            models.filter_map(used).reduce(u64::saturating_add)
        }
        (ClientKind::Opencode, "step_finish") => {
            let fields = ["/input", "/output", "/reasoning", "/cache/read", "/cache/write"];
            sum(&event["part"]["tokens"], &fields)
        }
        _ => None,
    }
}

fn words_in(event: &Value) -> Option<&str> {
    let places: &[_] = match event["type"].as_str()? {
        "result" | "turn.failed" => &["/error/message", "/result"],
        "error" | "session.error" => &["/message", "/error/data/message", "/data/message"],
        _ => &[],
    };
    places.iter().find_map(|place| event.pointer(place)?.as_str())
}
