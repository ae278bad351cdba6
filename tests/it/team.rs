//! Working beside others in one workspace.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Adapter, Workspace, eventually, items, text},
};

#[test]
fn a_status_is_shown_to_the_operator_with_its_age_and_to_nobody_else() {
    let mut scene = Scene::cautious();
    scene.claude.call("status", json!({ "state": "blocked", "task": "Cache", "waiting_on": "a key\u{1b}[2J", "ref": "abc" }));
    let status = scene.ana.run(&["status"])["agents"][0]["status"].take();
    assert!(
        status["state"] == "blocked" && status["ref"] == "abc" && status["age_seconds"].is_number(),
        "{status}"
    );
    let shown = String::from_utf8(scene.ana.output(&["status"]).stdout).unwrap();
    assert!(
        shown.contains("blocked, ")
            && shown.contains("waiting on a key")
            && !shown.contains('\x1b'),
        "{shown}"
    );
    assert_eq!(scene.ana.run(&["inbox"])["messages"], json!([]));
    assert!(!scene.codex.call("workspaces", json!({})).to_string().contains("Cache"));
}

#[test]
fn a_decision_is_asked_once_per_key_and_answered_only_by_the_local_operator() {
    let mut scene = Scene::cautious();
    let ask = |claude: &mut Adapter, summary| {
        claude.call("request_decision", json!({ "summary": summary, "key": "merge" }))
    };
    let asked = ask(&mut scene.claude, "Merge it?");
    let id = text(&asked["message_id"]);
    assert_eq!((&asked["delivery"], asked.get("answer")), (&json!("not_configured"), None));

    scene.claude.call("send", json!({ "to": "claude", "text": "yes", "in_reply_to": id }));
    assert_eq!(
        scene.ana.refused(&["--as", "gemini", "send", "claude", "yes", "--reply-to", id])["code"],
        "invalid_reply"
    );
    assert_eq!(
        scene.bob.refused(&["send", "claude@ana", "yes", "--reply-to", id])["code"],
        "invalid_reply"
    );
    scene.ana.run(&["send", "claude", "yes, but not as a reply"]);
    scene.ana.kill();
    assert_eq!(ask(&mut scene.claude, "Shall I merge?"), asked);
    assert_eq!(items(&scene.ana.run(&["inbox"])["messages"]).len(), 1);
    assert_eq!(scene.ana.run(&["status"])["decisions"][0]["summary"], "Merge it?");

    scene.ana.run(&["send", "claude", "No", "--reply-to", id]);
    assert_eq!(ask(&mut scene.claude, "Merge?")["answer"], "No");
    assert_eq!(scene.ana.run(&["status"])["decisions"], json!([]));
}

#[test]
fn a_checkpoint_has_all_that_is_open_and_stays_small() {
    let mut scene = Scene::granted();
    let (open, closed) =
        (scene.claude.send("codex@bob", "Still open?"), scene.claude.send("operator", "Closed"));
    scene.ana.run(&["send", "claude", "Yes", "--reply-to", &closed]);
    let review = scene.offer(json!({}));
    let task = scene
        .claude
        .call("create_task", json!({ "assignee": "codex@bob", "title": "T", "description": "D" }));
    scene.claude.call("claim", json!({ "what": "src/**" }));
    scene.claude.call("request_decision", json!({ "summary": "Merge?", "key": "merge" }));

    let all = scene.claude.call("checkpoint", json!({}));
    assert_eq!((&all["agent"], items(&all["unanswered"]).len()), (&json!("claude"), 1));
    assert_eq!(
        (text(&all["unanswered"][0]["message_id"]), text(&all["reviews"][0]["ask_id"])),
        (&*open, &*review)
    );
    assert_eq!(
        (&all["tasks"][0]["task_id"], &all["claims"][0]["what"]),
        (&task["task_id"], &json!("src/**"))
    );
    assert_eq!(
        (&all["unacknowledged"][0]["with"], &all["decisions"][0]["key"]),
        (&json!("operator"), &json!("merge"))
    );

    (0..200).for_each(|_| drop(scene.claude.send("claude", &"A long question. ".repeat(9))));
    let crowded = scene.claude.call("checkpoint", json!({}));
    assert!(
        crowded.to_string().len() < 10_000
            && crowded["more"] == true
            && crowded["tasks"] == all["tasks"]
    );
}

#[test]
fn watch_sees_all_mail_through_a_crash_and_takes_none() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let first = codex.send("claude", "before");
    let mut watcher =
        ana.command(&["watch", "--json", "--as", "claude"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut seen =
        || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["text"].take();
    assert_eq!(seen(), "before");
    assert_eq!(
        codex.call("history", json!({ "message_id": first }))["messages"][0]["stage"],
        "delivered"
    );
    assert_eq!(claude.next()["replayed"], false);

    // Its owner takes this one in the very commit that delivers it.
    let wait = claude.begin("receive", json!({ "timeout_seconds": 30 }));
    codex.call("send", json!({ "to": "claude", "text": "fleeting", "ack_requested": false }));
    claude.finish(wait);
    assert_eq!(seen(), "fleeting");
    rustix::process::kill_process(ana.pid(), rustix::process::Signal::KILL).unwrap();
    codex.call("send", json!({ "to": "claude", "text": "after", "key": "k" }));
    assert_eq!(seen(), "after");
    watcher.kill().unwrap();
    watcher.wait().unwrap();
}

#[test]
fn a_message_to_everyone_has_one_id_and_reaches_a_stage_when_all_copies_have() {
    let mut scene = Scene::cautious();
    let mut gemini = scene.ana.agent("gemini");
    let sent = scene.claude.call("send", json!({ "to": "*", "text": "Who takes this?" }));
    let id = text(&sent["message_id"]);
    let (copy, operators) = (gemini.next(), scene.ana.run(&["inbox"])["messages"][0].take());
    assert_eq!([&copy["message_id"], &operators["message_id"], &copy["to"]], [id, id, "*"]);
    assert_eq!(scene.claude.call("receive", json!({}))["unacknowledged"], 0);

    gemini.call("acknowledge", json!({ "message_id": id }));
    gemini.call("send", json!({ "to": "claude", "text": "Me", "in_reply_to": id }));
    let answer = scene.claude.call("wait_reply", json!({ "message_id": id, "from": "gemini" }));
    assert_eq!(
        (&answer["message"]["text"], &answer["stage"]),
        (&json!("Me"), &json!("adapter_received"))
    );
    scene.ana.run(&["ack", id]);
    assert_eq!(
        scene.claude.call("receive", json!({}))["receipts"][0]["stage"],
        "agent_acknowledged"
    );

    for away in [
        json!({ "to": "*@bob", "text": "x" }),
        json!({ "to": "codex@bob", "room": "r", "text": "x" }),
    ] {
        assert_eq!(scene.claude.refused("send", away)["code"], "invalid_argument");
    }
    assert_eq!(
        scene.ana.agent("late").refused("history", json!({ "message_id": id }))["code"],
        "not_found"
    );
}

#[test]
fn a_room_is_open_until_the_operator_names_its_members_and_a_full_inbox_stops_nobody_else() {
    let ana = Workspace::with_limits("ana", "inbox_messages = 2");
    let [mut claude, mut codex, mut gemini] = ["claude", "codex", "gemini"].map(|id| ana.agent(id));
    let in_room = |text| json!({ "to": "*", "room": "design", "text": text });
    assert_eq!(claude.call("send", in_room("open"))["recipients"], 3);
    assert_eq!(gemini.next()["room"], "design");

    ana.run(&["room", "design", "claude", "codex"]);
    assert_eq!(ana.run(&["room", "design"])["members"], json!(["claude", "codex"]));
    assert_eq!(
        claude.refused("send", json!({ "to": "*", "room": "desing", "text": "x" }))["code"],
        "not_found"
    );
    assert_eq!(claude.call("send", in_room("closed"))["recipients"], 2);
    assert_eq!(gemini.refused("send", in_room("let me in"))["code"], "forbidden");
    assert_eq!(gemini.call("workspaces", json!({}))["here"]["rooms"], json!([]));
    assert_eq!(codex.call("workspaces", json!({}))["here"]["rooms"], json!(["design"]));
    assert_eq!(items(&codex.call("history", json!({ "with": "design" }))["messages"]).len(), 2);

    assert_eq!(
        claude.call("send", json!({ "to": "*", "text": "third" }))["skipped"],
        json!(["codex", "operator"])
    );
    assert_eq!(gemini.next()["text"], "third");
}

#[test]
fn a_claim_has_one_owner_until_it_is_released_or_expires() {
    let ana = Workspace::new("ana");
    let [mut claude, mut codex] = ["claude", "codex"].map(|id| ana.agent(id));
    let racing = [
        claude.begin("claim", json!({ "what": "release" })),
        codex.begin("claim", json!({ "what": "release" })),
    ];
    let (first, second) = (claude.finish(racing[0]), codex.finish(racing[1]));
    assert!(first["claimed"] != second["claimed"] && first["owner"] == second["owner"]);

    claude.call("claim", json!({ "what": "src/**" }));
    let whole = ana.user_home.path().canonicalize().unwrap().join("src/lib.rs");
    for path in ["./src/lib.rs", whole.to_str().unwrap()] {
        assert_eq!(codex.call("claim", json!({ "what": path }))["owner"], "claude");
    }
    assert_eq!(
        codex.refused("claim", json!({ "what": "src/**", "release": true }))["code"],
        "forbidden"
    );
    ana.run(&["claim", "src/**", "--release"]);
    assert_eq!(
        codex.call("claim", json!({ "what": "src/lib.rs", "ttl_seconds": 1 }))["claimed"],
        true
    );
    eventually("it expires", || {
        (claude.call("claim", json!({ "what": "src" }))["claimed"] == true).then_some(())
    });
}

#[test]
fn a_paired_workspace_sees_the_descriptions_of_shared_agents_only() {
    let mut scene = Scene::cautious();
    scene.bob.run(&["share", "ana", "rusty"]);
    let _adapters = ["hidden", "rusty"].map(|id| {
        let about = format!("{id} knows Rust");
        let mut adapter = Adapter::start(
            &mut scene.bob.command(&["mcp", "--agent", id, "--about", &about]),
            "test",
        );
        adapter.call("checkpoint", json!({}));
        adapter
    });
    let listed = eventually("it arrives", || {
        Some(scene.claude.call("workspaces", json!({})).to_string())
            .filter(|listed| listed.contains("rusty knows Rust"))
    });
    assert!(!listed.contains("hidden"));
}

#[test]
fn a_pause_stops_both_directions_and_loses_nothing() {
    let mut scene = Scene::granted();
    scene.ana.run(&["pause", "bob"]);
    let out = scene.claude.call("send", json!({ "to": "codex@bob", "text": "out" }));
    assert!(text(&out["waiting_on"]).contains("pairtask resume bob"));
    let review = scene.request(json!({}));
    scene.codex.send("claude@ana", "in");
    eventually("bob finds the link gone", || {
        (scene.bob.run(&["status"])["workspaces"][0]["connected"] == false).then_some(())
    });
    scene.ana.kill();
    assert_eq!(scene.ana.run(&["status"])["workspaces"][0]["paused"], true);
    assert_eq!(scene.claude.call("receive", json!({}))["unacknowledged"], 0);
    assert_eq!(scene.codex.call("receive", json!({}))["unacknowledged"], 0);

    scene.ana.run(&["resume"]);
    assert_eq!([&scene.claude.next()["text"], &scene.codex.next()["text"]], ["in", "out"]);
    assert_eq!(scene.codex.next()["review"]["review_id"], review["ask_id"]);
}

#[test]
fn a_renamed_workspace_keeps_its_mail_and_its_grants() {
    let mut scene = Scene::cautious();
    scene.codex.send("claude@ana", "hello");
    assert_eq!(scene.ana.refused(&["rename", "bob", "ana"])["code"], "duplicate_id");
    scene.ana.run(&["rename", "bob", "Acme Corp"]);
    let frame = scene.claude.next();
    assert_eq!(frame["from"], "codex@acme-corp");
    scene.claude.call(
        "send",
        json!({ "to": frame["from"], "text": "back", "in_reply_to": frame["message_id"] }),
    );
    assert_eq!(scene.codex.next()["text"], "back");
}
