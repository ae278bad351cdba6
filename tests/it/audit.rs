//! The record of grants, approvals and crossings.

use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Workspace, text},
};

fn records(workspace: &Workspace, filter: &[&str]) -> Vec<Value> {
    let output = workspace.output(&[&["audit", "--json"], filter].concat());
    assert!(output.status.success(), "{output:?}");
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

#[test]
fn the_audit_says_what_left_and_who_let_it_and_outlives_the_pairing() {
    let mut scene = Scene::cautious();
    scene.ana.run(&["share", "bob", "--exclude", "*.key"]);
    let head = scene.repo.commit(&[("a.key", "home\n")]);
    let id = text(&scene.request(json!({}))["ask_id"]).to_owned();
    assert_eq!(records(&scene.ana, &["--kind", "review"]), [] as [Value; 0]);
    scene.ana.approve();
    scene.bob.approve();
    scene.codex.next();
    scene.conclude(&id, "approved");
    scene.claude.send("operator", "stays inside");
    scene.claude.call(
        "send",
        json!({ "to": "codex@bob", "text": "THE-WORDS", "attachments": ["README.md"] }),
    );
    scene.ana.approve();
    scene.codex.next();
    let before = records(&scene.ana, &[]);
    scene.ana.run(&["unpair", "bob"]);
    scene.ana.kill();

    let all = records(&scene.ana, &["--workspace", "bob"]);
    let summaries = |records: &[Value]| {
        records.iter().map(|r| text(&r["summary"]).to_owned()).collect::<Vec<_>>()
    };
    assert!(summaries(&all).starts_with(&summaries(&before)));
    for part in [
        "paired as bob",
        "shared: agent claude",
        "exclusion *.key",
        "approved: send the code",
        "verdict: approved",
        "unpaired",
    ] {
        assert!(summaries(&all).iter().any(|summary| summary.contains(part)), "{part}: {all:#?}");
    }
    for (side, direction) in [(&scene.ana, "out"), (&scene.bob, "in")] {
        let request = records(side, &["--query", "src/lib.rs", "--direction", direction]).remove(0);
        assert_eq!(
            (text(&request["head"]), &request["files"], &request["withheld"]),
            (&*head, &json!(["src/lib.rs"]), &json!(["a.key"]))
        );
        let messages = records(side, &["--kind", "message"]);
        assert!(
            messages.len() == 1
                && messages[0]["files"][0] == "README.md"
                && messages[0]["attachments"][0]["bytes"] == 10
        );
    }
    assert_eq!(
        records(&scene.ana, &["--agent", "nobody"]).len()
            + records(&scene.ana, &["--since", "2999-01-01"]).len(),
        0
    );

    assert_eq!(
        scene.ana.run(&["audit", "--since", "1h", "--out", "audit.jsonl"])["records"],
        all.len()
    );
    let exported = std::fs::read_to_string(scene.ana.user_home.path().join("audit.jsonl")).unwrap();
    assert!(exported.lines().count() == all.len() && !exported.contains("THE-WORDS"));
    assert_eq!(scene.ana.refused(&["--as", "claude", "audit"])["code"], "forbidden");
}

#[test]
fn a_query_that_finds_a_request_finds_that_it_was_withdrawn() {
    let mut scene = Scene::granted();
    scene.ana.run(&["pause"]);
    let head = scene.request(json!({}))["head"].take();
    scene.ana.run(&["unpair", "bob"]);
    for query in ["src/lib.rs", text(&head)] {
        let found = records(&scene.ana, &["--direction", "out", "--query", query]);
        assert!(text(&found.last().unwrap()["summary"]).starts_with("withdrawn"), "{found:?}");
    }
}
