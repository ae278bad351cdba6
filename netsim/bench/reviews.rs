//! A small review between two nodes.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    figures::{timed, times},
    support::{Adapter, Repo, text},
    two_nodes,
};

/// The two agents of a review.
pub struct Agents {
    pub claude: Adapter,
    pub codex: Adapter,
}

impl Agents {
    /// From `request_review` of `main..feature` to the first page of its diff at the far side.
    pub fn request_to_diff(&mut self, supersedes: Option<&str>) -> (Duration, String) {
        let request = json!({ "to": "codex@bob", "base": "main", "head": "feature", "supersedes": supersedes });
        timed(|| {
            let id = self.claude.call("request_review", request)["ask_id"].take();
            while self.codex.next()["review"]["review_id"] != id {}
            assert_eq!(
                self.codex.call("accept_review", json!({ "review_id": id }))["accepted"],
                true
            );
            assert!(
                text(&self.codex.call("read_review", json!({ "review_id": id }))["text"])
                    .contains("\n+")
            );
            text(&id).to_owned()
        })
    }

    /// From `submit_review` to the requester's having the verdict, its signature checked.
    pub fn verdict(&mut self, id: &str, verdict: &str) -> (Duration, Value) {
        timed(|| {
            self.codex.call(
                "submit_review",
                json!({ "review_id": id, "verdict": verdict, "summary": "Read it" }),
            );
            self.claude.reply_to(id)
        })
    }
}

pub fn run() {
    let ((ana, bob), repo) = (two_nodes(), Repo::with_change());
    ana.run(&["share", "bob", "--repo", repo.folder()]);
    let mut agents =
        Agents { claude: ana.agent_in("claude", repo.path()), codex: bob.agent("codex") };
    let round = |_| {
        let (there, id) = agents.request_to_diff(None);
        (there, agents.verdict(&id, "approved").0)
    };
    let (there, back): (Vec<_>, Vec<_>) = (0..200).map(round).unzip();
    times("MCP: request to diff at the far side, one file", there);
    times("MCP: submit to verdict at the requester", back);

    let mut by_command = || {
        let id =
            ana.run(&["review", "request", "codex@bob", "--repo", repo.folder()])["ask_id"].take();
        while agents.codex.next()["review"]["review_id"] != id {}
        bob.run(&["--as", "codex", "review", "accept", text(&id)]);
        bob.run(&["--as", "codex", "review", "show", text(&id), "--diff"]);
    };
    times(
        "CLI: request to diff at the far side, one file",
        (0..50).map(|_| timed(&mut by_command).0),
    );
}
