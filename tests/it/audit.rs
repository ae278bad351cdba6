//! The record of grants, approvals and crossings.

use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Workspace, eventually, text},
};

fn records(workspace: &Workspace, filter: &[&str]) -> Vec<Value> {
    let output = workspace.output(&[&["audit", "--json"], filter].concat());
    assert!(output.status.success(), "{output:?}");
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn is_withdrawal(record: &Value) -> bool {
    text(&record["summary"]).starts_with("withdrawn")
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
        assert!(is_withdrawal(found.last().unwrap()), "{found:?}");
    }
    assert!(records(&scene.ana, &["--agent", "claude"]).iter().any(is_withdrawal));
}

#[test]
fn a_query_that_finds_a_verdict_finds_that_it_was_withdrawn() {
    let mut scene = Scene::granted();
    let id = scene.offer(json!({}));
    let head = scene.accept(&id)["head"].take();
    scene.bob.run(&["pause"]);
    scene.bob.run(&[
        "review",
        "submit",
        &id,
        "--as",
        "codex",
        "--verdict",
        "approved",
        "--summary",
        "Fine",
    ]);
    scene.bob.run(&["unshare", "ana", "codex"]);
    for filter in [["--query", &id], ["--query", text(&head)], ["--agent", "codex"]] {
        let found = records(&scene.bob, &filter);
        assert!(found.iter().any(is_withdrawal), "{found:?}");
    }
}

#[test]
fn an_offer_of_the_other_files_that_is_taken_back_is_recorded_so() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "--context", "full"]);
    scene.ana.run(&["pause"]);
    let id = scene.request(json!({}))["ask_id"].take();
    let last = || records(&scene.ana, &["--query", text(&id)]).pop().unwrap();
    eventually("they are offered", || text(&last()["summary"]).starts_with("offer").then_some(()));
    scene.ana.run(&["share", "bob", "--context", "touched"]);
    assert_eq!(last()["summary"], "withdrawn: the offer of the head's other files");
}

#[test]
fn a_name_that_several_workspaces_had_in_turn_finds_the_records_of_them_all() {
    let ana = Workspace::new("ana");
    for is_last in [false, false, true] {
        ana.pair_with(&Workspace::new("acme"));
        ana.run(&["send", "operator@acme", "hello"]);
        if !is_last {
            ana.run(&["unpair", "acme"]);
        }
    }
    let sent = |name| records(&ana, &["--workspace", name, "--kind", "message"]).len();
    assert_eq!((sent("acme"), sent("acme-unpaired")), (3, 1));
}
