//! The usual cast: a client at `ana` that has had nothing but `pairtask setup`, a model that reads
//! its mail when it is nudged, and `peer@bob`, who writes to it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use pairtask::model::wake::NUDGE;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    rig::{Answer, Client, Conversation, Entry, Kind, Model, Terminal},
    support::{Adapter, Repo, Workspace, eventually, items, paired, text},
};

/// The prompt that the model answers only while nobody holds [`Stage::thinking`].
pub const THINK: &str = "think hard";

/// The peer comes first, so that it is gone before the nodes are stopped.
pub struct Stage {
    peer: Mutex<Adapter>,
    pub kind: Kind,
    pub agent: String,
    pub model: Model,
    pub thinking: Arc<Mutex<()>>,
    pub ana: Workspace,
    _bob: Workspace,
    project: Repo,
}

impl Stage {
    pub fn new(kind: Kind) -> Self {
        let ((ana, bob), project) = (paired(), Repo::with_change());
        let thinking = Arc::new(Mutex::new(()));
        let gate = thinking.clone();
        let model = Model::start(move |seen| {
            if seen.told(THINK) {
                drop(gate.lock());
            }
            read_mail(seen)
        });
        let agent = Client::new(kind, &ana, &project, &model).set_up();
        let peer = Mutex::new(bob.agent("peer"));
        bob.run(&["share", "ana", "peer"]);
        let stage = Self { peer, kind, agent, model, thinking, ana, _bob: bob, project };
        stage.share(&stage.agent);
        stage
    }

    pub fn client(&self) -> Client<'_> {
        Client { kind: self.kind, workspace: &self.ana, project: &self.project, model: &self.model }
    }

    pub fn share(&self, agent: &str) {
        self.ana.run(&["share", "bob", agent]);
        eventually("bob sees the agent", || self.as_seen_by_peer(agent));
    }

    /// Sends mail, and gives what its sender is told.
    pub fn send(&self, agent: &str, words: &str) -> Value {
        self.peer.lock().call("send", json!({ "to": format!("{agent}@ana"), "text": words }))
    }

    /// Sends mail and waits until it is in the agent's inbox.
    pub fn deliver(&self, words: &str) {
        let wait = json!({ "message_id": self.send(&self.agent, words)["message_id"], "timeout_seconds": 0 });
        eventually("the mail arrives", || {
            (self.peer.lock().call("wait_reply", wait.clone())["stage"] != "accepted").then_some(())
        });
    }

    /// Sends mail, waits until the window shows that it was read, and gives the time that it took
    /// from sending until the model was nudged.
    #[track_caller]
    pub fn wake(&self, window: &Terminal, words: &str) -> Duration {
        let sent = Instant::now();
        self.send(&self.agent, words);
        self.assert_reads(window, words);
        self.model.request("a nudge", |seen| seen.at > sent && seen.told(NUDGE)).at - sent
    }

    /// The mail is read, and its words reach the model as a tool's result only.
    #[track_caller]
    pub fn assert_reads(&self, window: &Terminal, words: &str) {
        window.shows(&format!("I read: {words}"));
        for entry in self.model.requests().iter().flat_map(|seen| &seen.entries) {
            assert!(!matches!(entry, Entry::Told(told) if told.contains(words)), "{entry:?}");
        }
    }

    /// Starts a turn, and waits until the model is thinking.
    pub fn think(&self, window: &Terminal) {
        let asked = Instant::now();
        window.enter(THINK);
        self.model.request("the turn starts", |seen| seen.at > asked && seen.told(THINK));
    }

    /// Waits until both workspaces give this as the way in which the agent is woken.
    #[track_caller]
    pub fn await_wake(&self, agent: &str, wake: &str) {
        eventually(&format!("{agent} is `{wake}`"), || self.is(agent, wake).then_some(()));
    }

    pub fn is(&self, agent: &str, wake: &str) -> bool {
        self.as_seen_by_peer(agent).is_some_and(|seen| seen == wake)
            && wake_among(&self.ana.run(&["status"])["agents"], agent).is_some_and(|is| is == wake)
    }

    fn as_seen_by_peer(&self, agent: &str) -> Option<Value> {
        let listed = self.peer.lock().call("workspaces", json!({}));
        wake_among(listed.pointer("/workspaces/0/agents")?, agent)
    }
}

fn wake_among(agents: &Value, id: &str) -> Option<Value> {
    items(agents).iter().find(|agent| agent["id"] == id).map(|agent| agent["wake"].clone())
}

/// Looks at the mail only when nudged.
fn read_mail(seen: &Conversation) -> Answer {
    let field = |page: &Value, name| -> Vec<String> {
        items(&page["messages"]).iter().map(|frame| text(&frame[name]).to_owned()).collect()
    };
    match &seen.results()[..] {
        [] if seen.told(NUDGE) => Answer::tool("receive", json!({})),
        [] => Answer::text("Nothing to do."),
        [page] => Answer::tool("acknowledge", json!({ "message_ids": field(page, "message_id") })),
        [page, ..] => Answer::Text(format!("I read: {}", field(page, "text").join(", "))),
    }
}
