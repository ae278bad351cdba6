//! A review from one vendor's agent to another's, across two nodes.

use pairtask::model::wake::NUDGE;
use serde_json::json;

use crate::{
    rig::{Answer, Client, Conversation, Kind, Model},
    support::{Repo, items, paired, text},
};

#[test]
fn claude_asks_and_codex_reviews_across_two_nodes() {
    let ((ana, bob), change, elsewhere) = (paired(), Repo::with_change(), Repo::empty());
    let reviewing = Model::start(review);
    let codex = Client::new(Kind::Codex, &bob, &elsewhere, &reviewing);
    let reviewer = codex.set_up();
    let address = format!("{reviewer}@bob");
    let asking = Model::start(move |seen| ask(seen, &address));
    let claude = Client::new(Kind::Claude, &ana, &change, &asking);
    bob.run(&["share", "ana", &reviewer, "--requests", "auto"]);
    ana.run(&["share", "bob", &claude.set_up(), "--repo", change.folder()]);

    let at_bob = codex.window();
    at_bob.enter("stand by");
    at_bob.shows("Standing by.");
    let at_ana = claude.window();
    at_ana.enter("get this reviewed");

    // The summary can only have come from the diff, and each agent was woken for its part.
    at_ana.shows("The verdict is approved: it adds fn two() {}");
    let reviews = ana.run(&["review", "list"]);
    let [review] = items(&reviews["reviews"]) else { panic!("{reviews}") };
    let file = ana.user_home.path().join("verdict.json").display().to_string();
    ana.run(&["review", "export", text(&review["ask_id"]), "--out", &file]);
    let verify = ["verify", "main..feature", "--trust", &bob.key(), "--attestation", &file];
    let verified = claude.pairtask(&verify).output().unwrap();
    assert!(verified.status.success(), "{verified:?}");
}

fn ask(seen: &Conversation, reviewer: &str) -> Answer {
    match &seen.results()[..] {
        [] if seen.told(NUDGE) => Answer::tool("receive", json!({})),
        [] => Answer::tool(
            "request_review",
            json!({ "to": reviewer, "base": "main", "head": "HEAD" }),
        ),
        [asked] if asked["ask_id"].is_string() && seen.told(NUDGE) => {
            Answer::tool("receive", json!({}))
        }
        [.., last] => Answer::Text(match last.pointer("/messages/0/review") {
            Some(review) => {
                format!("The verdict is {}: {}", text(&review["verdict"]), text(&review["summary"]))
            }
            None => "I have asked.".to_owned(),
        }),
    }
}

fn review(seen: &Conversation) -> Answer {
    let results = seen.results();
    let id = results.first().map(|page| &page["messages"][0]["review"]["review_id"]);
    match &results[..] {
        [] if seen.told(NUDGE) => Answer::tool("receive", json!({})),
        [_] => Answer::tool("accept_review", json!({ "review_id": id })),
        [_, _] => Answer::tool("read_review", json!({ "review_id": id })),
        [_, _, diff] => {
            let mut added = text(&diff["text"]).lines().filter_map(|line| line.strip_prefix('+'));
            let summary = format!("it adds {}", added.next_back().unwrap());
            let verdict = json!({ "review_id": id, "verdict": "approved", "summary": summary });
            Answer::tool("submit_review", verdict)
        }
        _ => Answer::text("Standing by."),
    }
}
