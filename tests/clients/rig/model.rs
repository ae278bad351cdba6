//! A model that follows a script, behind the APIs of Anthropic, OpenAI and Google.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tiny_http::{Header, Request, Response, Server};

use super::{anthropic, gemini, openai};
use crate::support::eventually;

/// The usage that every answer reports.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 20;

/// What pairtask's tools start with in a [`Conversation`], whichever the client.
pub const PAIRTASK: &str = "mcp__pairtask__";

pub struct Model {
    pub url: String,
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<Conversation>>>,
}

/// One request to the model.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub at: Instant,
    pub tools: Vec<String>,
    pub entries: Vec<Entry>,
    pub body: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// From the user, or put in by the client or a hook.
    Told(String),
    Said(String),
    Called(String),
    Returned(String),
}

#[derive(Clone, Debug)]
pub enum Answer {
    Text(String),
    /// Calls a tool by its name in [`Conversation::tools`].
    Call(String, Value),
    /// Runs a command with the client's own shell tool.
    Shell(String),
    /// An HTTP status and its body.
    Refusal(u16, Value),
}

type Script = dyn Fn(&Conversation) -> Answer + Send + Sync;

impl Model {
    /// Each request has a thread of its own, so `script` may block. Requests that offer no tools
    /// (for a title, say) are neither shown to it nor recorded.
    pub fn start(script: impl Fn(&Conversation) -> Answer + Send + Sync + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let url = format!("http://{}", server.server_addr());
        let model = Self { url, server: server.clone(), requests: Arc::default() };
        let (script, requests) = (Arc::new(script), model.requests.clone());
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let (script, requests) = (script.clone(), requests.clone());
                std::thread::spawn(move || serve(request, &*script, &requests));
            }
        });
        model
    }

    pub fn requests(&self) -> Vec<Conversation> {
        self.requests.lock().clone()
    }

    /// The first request that is `wanted`, once there is one.
    #[track_caller]
    pub fn request(&self, what: &str, wanted: impl Fn(&Conversation) -> bool) -> Conversation {
        eventually(what, || self.requests.lock().iter().find(|seen| wanted(seen)).cloned())
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
        if let Some(last) = self.requests.lock().last().filter(|_| std::thread::panicking()) {
            eprintln!("--- the model's last conversation");
            last.entries.iter().for_each(|entry| eprintln!("{:.600}", format!("{entry:?}")));
        }
    }
}

impl Conversation {
    /// The names of pairtask's tools among those offered.
    pub fn pairtask_tools(&self) -> Vec<&str> {
        self.tools.iter().filter_map(|tool| tool.strip_prefix(PAIRTASK)).collect()
    }

    /// What has happened since the model last ended a turn.
    pub fn turn(&self) -> &[Entry] {
        self.entries.rsplit(|entry| matches!(entry, Entry::Said(_))).next().unwrap()
    }

    /// Whether the model has been told `words` in this turn.
    pub fn told(&self, words: &str) -> bool {
        self.turn().iter().any(|entry| matches!(entry, Entry::Told(text) if text.contains(words)))
    }

    /// What tools have returned in this turn.
    pub fn returned(&self) -> Vec<&str> {
        let texts = self.turn().iter().filter_map(|entry| match entry {
            Entry::Returned(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The JSON object in each of [`Self::returned`], without what the client wraps it in.
    pub fn results(&self) -> Vec<Value> {
        let object = |text: &str| {
            serde_json::Deserializer::from_str(&text[text.find('{')?..]).into_iter().next()?.ok()
        };
        self.returned().into_iter().map(|text| object(text).unwrap_or_default()).collect()
    }
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    /// Calls one of pairtask's tools.
    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::Call(format!("{PAIRTASK}{name}"), arguments)
    }
}

/// How one vendor's requests are read and answered.
pub(super) struct Api {
    pub path: &'static str,
    pub tools: fn(&Value) -> Vec<String>,
    pub entries: fn(&Value) -> Vec<Entry>,
    pub shell: fn(String) -> (&'static str, Value),
    pub say: fn(&str) -> Vec<Value>,
    pub call: fn(&str, Value) -> Vec<Value>,
}

/// The elements of what may be a list.
pub(super) fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Content, which is a string or a list of parts, as text.
pub(super) fn flattened(content: &Value) -> String {
    let parts = each(content).filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}

pub(super) fn fresh_id(kind: &str) -> String {
    format!("{kind}_{:016x}", rand::random::<u64>())
}

fn serve(mut request: Request, script: &Script, requests: &Mutex<Vec<Conversation>>) {
    let at = Instant::now();
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let path = request.url().split('?').next().unwrap();
    let apis = [anthropic::API, openai::API, gemini::API];
    let Some(api) = apis.iter().find(|api| path.ends_with(api.path) && body.is_object()) else {
        return respond(request, 404, "text/plain", String::new());
    };
    let seen = Conversation { at, tools: (api.tools)(&body), entries: (api.entries)(&body), body };
    let answer = if seen.tools.is_empty() {
        Answer::text("Untitled")
    } else {
        requests.lock().push(seen.clone());
        script(&seen)
    };
    let events = match answer {
        Answer::Text(text) => (api.say)(&text),
        Answer::Call(tool, arguments) => (api.call)(&tool, arguments),
        Answer::Shell(command) => {
            let (tool, arguments) = (api.shell)(command);
            (api.call)(tool, arguments)
        }
        Answer::Refusal(status, body) => {
            return respond(request, status, "application/json", body.to_string());
        }
    };
    let stream = events.iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    respond(request, 200, "text/event-stream", stream.collect());
}

fn respond(request: Request, status: u16, kind: &str, body: String) {
    let kind = Header::from_bytes("Content-Type", kind).unwrap();
    let response = Response::from_string(body).with_status_code(status).with_header(kind);
    // An interrupted client has hung up.
    request.respond(response).ok();
}
