//! Mail inside one workspace.

use std::{io::Write, os::unix::net::UnixStream, process::Stdio};

use pairtask::model::{
    local::{AgentChoice, AgentClaim, ClientLine, Greeting},
    ops::Inbox,
};
use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Workspace, eventually, items, text},
};

fn texts(frames: &[Value]) -> Vec<&str> {
    frames.iter().map(|frame| text(&frame["text"])).collect()
}

#[test]
fn the_broker_sets_the_origin_and_reports_each_stage() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let sent = claude.call("send", json!({ "to": "CODEX", "text": "hello" }));
    assert_eq!((&sent["stage"], &sent["delivery_confirmed"]), (&json!("delivered"), &json!(false)));
    ana.run(&["send", "codex", "from the operator"]);
    let forged =
        claude.refused("send", json!({ "to": "codex", "text": "x", "origin": "operator" }));
    assert_eq!(forged["code"], "invalid_argument");

    let frames = codex.take(2);
    assert_eq!((&frames[0]["origin"], &frames[0]["from"]), (&json!("agent"), &json!("claude")));
    assert_eq!(frames[1]["origin"], "operator");
    let receipt =
        |stage| json!([{ "type": "ack", "message_id": sent["message_id"], "stage": stage }]);
    assert_eq!(claude.call("receive", json!({}))["receipts"], receipt("adapter_received"));
    for _ in 0..2 {
        codex.call("acknowledge", json!({ "message_id": sent["message_id"] }));
    }
    assert_eq!(claude.call("receive", json!({}))["receipts"], receipt("agent_acknowledged"));
    assert_eq!(codex.call("receive", json!({}))["unacknowledged"], 1);
}

#[test]
fn unacknowledged_mail_comes_again_after_a_replay_or_a_restart_and_not_before() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let ids = ["one", "two", "three"].map(|word| claude.send("codex", word));
    assert!(codex.take(3).iter().all(|frame| frame["replayed"] == false));
    assert_eq!(codex.call("receive", json!({}))["messages"], json!([]));
    codex.call("acknowledge", json!({ "message_ids": [ids[1]] }));
    assert_eq!(
        texts(items(&codex.call("receive", json!({ "replay": true }))["messages"])),
        ["one", "three"]
    );

    drop(codex);
    let again = ana.agent("codex").take(2);
    assert_eq!([&again[0]["message_id"], &again[1]["message_id"]], [&ids[0], &ids[2]]);
    assert!(again.iter().all(|frame| frame["replayed"] == true));
}

#[test]
fn a_retry_key_makes_one_message_across_a_crash() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    let send = |key, text| json!({ "to": "operator", "text": text, "key": key });
    let first = claude.call("send", send("k", "once"));
    ana.kill();
    assert_eq!(claude.call("send", send("k", "once")), first);
    assert_eq!(claude.refused("send", send("k", "other"))["code"], "key_conflict");
    claude.call("send", send("l", "once"));
    assert_eq!(texts(items(&ana.run(&["inbox"])["messages"])), ["once", "once"]);
}

#[test]
fn wait_reply_finds_an_early_reply_and_leaves_other_mail_alone() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let question = claude.send("codex", "why?");
    assert_eq!(
        claude.call("wait_reply", json!({ "message_id": question, "timeout_seconds": 0.01 }))["timed_out"],
        true
    );
    codex.send("claude", "unrelated");
    codex.call("send", json!({ "to": "claude", "text": "because", "in_reply_to": question }));

    drop(claude);
    let mut claude = ana.agent("claude");
    let other = json!({ "message_id": question, "from": "operator", "timeout_seconds": 0 });
    assert_eq!(claude.call("wait_reply", other)["timed_out"], true);
    assert_eq!(claude.reply_to(&question)["text"], "because");
    assert_eq!(texts(items(&claude.call("receive", json!({}))["messages"])), ["unrelated"]);
}

#[test]
fn a_send_that_races_the_start_of_a_wait_always_wakes_it() {
    let ana = Workspace::with_limits("ana", "messages_per_minute = 100000");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    for round in 0..1000 {
        let send = claude.begin(
            "send",
            json!({ "to": "codex", "text": round.to_string(), "ack_requested": false }),
        );
        let received = codex.call("receive", json!({ "timeout_seconds": 30 }));
        assert_eq!(texts(items(&received["messages"])), [round.to_string()]);
        assert_eq!(received["unacknowledged"], 0);
        claude.finish(send);
    }
}

#[test]
fn a_cancelled_wait_takes_no_mail() {
    let ana = Workspace::new("ana");
    let mut codex = ana.agent("codex");
    let wait = codex.begin("receive", json!({ "timeout_seconds": 30 }));
    codex.call("workspaces", json!({}));
    codex.write(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": wait } }));
    codex.call("workspaces", json!({}));
    ana.run(&["send", "codex", "still here"]);
    assert_eq!(codex.next()["text"], "still here");
}

#[test]
fn a_backlog_and_a_long_text_come_in_pages_with_nothing_missing() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let sent: Vec<_> =
        (0..500).map(|number| claude.send("codex", &format!("number {number}"))).collect();
    let mut received = Vec::new();
    while received.len() < sent.len() {
        let page = codex.call("receive", json!({}));
        received.extend(
            items(&page["messages"]).iter().map(|frame| text(&frame["message_id"]).to_owned()),
        );
        assert!(page.to_string().len() < 11_000);
        assert_eq!(page["more"] == true, received.len() < sent.len());
    }
    assert_eq!(received, sent);

    let long = "\"é\u{1}🦀\n".repeat(9000);
    let id = claude.send("codex", &long);
    let (mut frame, mut whole) = (codex.next(), String::new());
    loop {
        assert!(frame.to_string().len() < 10_000);
        whole += text(&frame["text"]);
        let Some(cursor) = frame.get("next_cursor") else { break };
        frame = codex.call("history", json!({ "message_id": id, "cursor": cursor }))["messages"][0]
            .take();
    }
    assert_eq!(whole, long);
}

#[test]
fn history_holds_only_ones_own_messages_newest_first() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    claude.send("codex", "First");
    let private = claude.send("operator", "private");
    claude.send("claude", "note to self");
    codex.send("claude", "last");
    assert_eq!(texts(items(&codex.call("history", json!({}))["messages"])), ["last", "First"]);
    let mut own = |filter| claude.call("history", filter)["messages"].take();
    assert_eq!(texts(items(&own(json!({})))), ["last", "note to self", "private", "First"]);
    assert_eq!(texts(items(&own(json!({ "with": "codex", "query": "fIRS" })))), ["First"]);
    assert_eq!(codex.refused("history", json!({ "message_id": private }))["code"], "not_found");
    assert_eq!(codex.refused("acknowledge", json!({ "message_id": private }))["code"], "not_found");
    let reply = json!({ "to": "claude", "text": "x", "in_reply_to": private });
    assert_eq!(codex.refused("send", reply)["code"], "invalid_reply");
}

#[test]
fn each_limit_refuses_by_name_and_a_refusal_changes_nothing() {
    let ana = Workspace::with_limits(
        "ana",
        "inbox_messages = 2\nmessages_per_minute = 3\ntext_bytes = 10",
    );
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let ids = ["one", "two"].map(|word| claude.send("codex", word));
    let mut refusal =
        |to: &str, text: &str| claude.refused("send", json!({ "to": to, "text": text }));
    assert_eq!(refusal("nobody", "x")["code"], "unknown_recipient");
    assert!(text(&refusal("codex", "12345678901")["message"]).contains("text_bytes"));
    assert_eq!(refusal("codex", "three")["code"], "inbox_full");

    codex.refused("acknowledge", json!({ "message_ids": [ids[0], "no such ID"] }));
    assert_eq!(codex.call("receive", json!({}))["unacknowledged"], 2);
    claude.send("operator", "three");
    assert_eq!(
        claude.refused("send", json!({ "to": "operator", "text": "four" }))["code"],
        "rate_limited"
    );
}

#[test]
fn a_command_acts_beside_an_agent_with_only_its_rights() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    ana.run(&["--as", "claude", "send", "operator", "by the CLI"]);
    assert_eq!(ana.run(&["inbox"])["messages"][0]["origin"], "agent");
    for operators_only in
        [&["approvals"][..], &["pair", "--no-wait"], &["share", "x", "y"], &["unpair", "x"]]
    {
        assert_eq!(
            ana.refused(&[&["--as", "claude"], operators_only].concat())["code"],
            "forbidden"
        );
    }
    assert_eq!(ana.refused(&["--as", "Operator", "inbox"])["code"], "forbidden");
    assert_eq!(ana.run(&["status"])["listening"], json!([]));

    ana.run(&["send", "claude", "for both"]);
    assert_eq!(ana.run(&["--as", "claude", "inbox"])["messages"][0]["text"], "for both");
    assert_eq!(claude.next()["text"], "for both");
}

#[test]
fn mail_for_an_agent_that_is_offline_waits_and_its_stage_says_where() {
    let Scene { repo: _repo, ana: _ana, bob, codex, mut claude } = Scene::cautious();
    drop(codex);
    let local = bob.run(&["send", "codex", "from here"]);
    assert_eq!(
        (&local["stage"], &local["delivery_confirmed"]),
        (&json!("delivered"), &json!(false))
    );
    let remote = claude.send("codex@bob", "from there");
    let mut reaches = |stage: &str| {
        let wait = json!({ "message_id": remote, "timeout_seconds": 0 });
        eventually(stage, || {
            (claude.call("wait_reply", wait.clone())["stage"] == stage).then_some(())
        });
    };
    reaches("delivered");
    assert_eq!(texts(&bob.agent("codex").take(2)), ["from here", "from there"]);
    reaches("adapter_received");
}

#[test]
fn a_reply_and_a_verdict_reach_an_agent_that_restarted_after_asking() {
    let mut scene = Scene::granted();
    let question = scene.claude.send("codex@bob", "why?");
    let review = scene.offer(json!({}));
    scene.claude.begin("wait_reply", json!({ "message_id": question }));
    scene.claude.call("workspaces", json!({}));
    scene.claude.process.kill().unwrap();
    scene.claude.process.wait().unwrap();
    scene.claude = scene.ana.agent_in("claude", scene.repo.path());

    scene
        .codex
        .call("send", json!({ "to": "claude@ana", "text": "because", "in_reply_to": question }));
    assert_eq!(scene.claude.reply_to(&question)["text"], "because");
    assert_eq!(scene.conclude(&review, "approved")["verdict"], "approved");
}

#[test]
fn a_full_inbox_and_readers_that_have_stopped_hold_up_nobody_else() {
    let bob = Workspace::with_limits("bob", "inbox_messages = 2");
    let mut scene = Scene::granted_between(Workspace::new("ana"), bob);
    let (mut slow, mut gemini) = (scene.bob.agent("slow"), scene.bob.agent("gemini"));
    let ids = ["a", "b"].map(|letter| gemini.send("slow", &letter.repeat(4000)));
    assert_eq!(gemini.refused("send", json!({ "to": "slow", "text": "c" }))["code"], "inbox_full");

    // Far more results than a pipe holds, and the adapter's client reads none.
    for _ in 0..100 {
        slow.begin("history", json!({}));
    }
    // A client of the socket that asks and never reads, until the node takes no more from it.
    let mut socket = UnixStream::connect(scene.bob.home().join("agent.sock")).unwrap();
    let claim = AgentClaim::beside(AgentChoice::Named("slow".parse().unwrap()), "/".into());
    writeln!(socket, "{}", json!(Greeting { agent: Some(claim) })).unwrap();
    let request = Box::new(Inbox { cursor: None, timeout_seconds: None }.into());
    let call = format!("{}\n", json!(ClientLine::Call { id: 1, request }));
    socket.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let stalled = (0..100_000).find_map(|_| socket.write_all(call.as_bytes()).err()).unwrap();
    assert_eq!(stalled.kind(), std::io::ErrorKind::WouldBlock);
    eventually("answers lie unread", || {
        (rustix::io::ioctl_fionread(&socket).unwrap() > 8000).then_some(())
    });

    gemini.send("codex", "from here");
    assert_eq!(scene.codex.next()["text"], "from here");
    let review = scene.offer(json!({}));
    assert_eq!(scene.conclude(&review, "approved")["verdict"], "approved");
    assert_eq!(scene.bob.run(&["down"])["stopped"], true);
    let kept = slow.take(2);
    assert_eq!([&kept[0]["message_id"], &kept[1]["message_id"]], [&ids[0], &ids[1]]);
}

#[test]
fn standard_input_is_sent_as_it_is_in_any_marked_encoding_or_refused_with_the_cause() {
    let ana = Workspace::new("ana");
    let send = |bytes: &[u8]| {
        let mut command = ana.command(&["send", "operator", "-"]);
        let mut sending = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        sending.stdin.take().unwrap().write_all(bytes).unwrap();
        sending.wait_with_output().unwrap()
    };
    let typed = "Zoë's café\r\n\tsecond line \r\n";
    let marked = format!("\u{feff}{typed}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [typed.as_bytes(), marked.as_bytes(), &utf16] {
        assert!(send(bytes).status.success());
    }
    assert!(String::from_utf8(send(b"caf\xe9").stderr).unwrap().contains("not UTF-8"));
    assert_eq!(texts(items(&ana.run(&["inbox"])["messages"])), [typed; 3]);
    assert!(!String::from_utf8(ana.output(&["inbox"]).stdout).unwrap().contains("\\r"));
}
