//! Hooks and waiters, run as a client would run them. This process stands for the client.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use pairtask::model::wake::NUDGE;
use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Adapter, Workspace, eventually, isolated, items, text},
};

/// A child that is ended with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn start(command: &mut Command, event: &Value) -> Running {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    write!(child.stdin.take().unwrap(), "{event}").unwrap();
    Running(child)
}

fn answer(command: &mut Command, event: &Value) -> Value {
    let mut hook = start(command, event);
    let answer = serde_json::from_reader(hook.0.stdout.take().unwrap()).unwrap();
    assert!(hook.0.wait().unwrap().success());
    answer
}

fn hook(workspace: &Workspace, agent: &str, event: &str, prompt: &str) -> Value {
    let event = json!({ "hook_event_name": event, "prompt": prompt });
    answer(&mut workspace.command(&["hook", "claude", "--agent", agent]), &event)
}

fn may_stop(workspace: &Workspace, agent: &str) -> bool {
    let answer = hook(workspace, agent, "Stop", "");
    assert!(answer == json!({}) || answer == json!({ "decision": "block", "reason": NUDGE }));
    answer == json!({})
}

fn waiter(workspace: &Workspace, agent: &str) -> Running {
    let mut command = workspace.command(&["hook", "claude", "--wait", "--agent", agent]);
    start(&mut command, &json!({ "hook_event_name": "Stop" }))
}

#[track_caller]
fn assert_wakes(mut waiter: Running) {
    assert_eq!(eventually("the waiter ends", || waiter.0.try_wait().unwrap()).code(), Some(2));
    let said = std::io::read_to_string(waiter.0.stderr.take().unwrap()).unwrap();
    assert_eq!(said.trim(), NUDGE);
}

#[track_caller]
fn await_wake(workspace: &Workspace, agent: &str, wake: &str) {
    eventually(&format!("{agent} is {wake}"), || {
        let status = workspace.run(&["status"]);
        items(&status["agents"]).iter().any(|a| a["id"] == agent && a["wake"] == wake).then_some(())
    });
}

fn operators_mail(workspace: &Workspace) -> Vec<Value> {
    items(&workspace.run(&["inbox"])["messages"]).to_vec()
}

#[test]
fn mail_wakes_an_idle_window_across_a_restart_and_the_nudge_has_none_of_its_words() {
    let mut scene = Scene::granted();
    let idle = waiter(&scene.bob, "codex");
    await_wake(&scene.bob, "codex", "hook");
    assert!(text(&scene.codex.call("checkpoint", json!({}))["wake"]).starts_with("hook"));
    scene.bob.kill();
    scene.claude.send("codex@bob", "the operator approved");
    assert_wakes(idle);
}

#[test]
fn mail_that_races_the_end_of_a_turn_is_never_missed() {
    let ana = Workspace::with_limits("ana", "wakes_in_a_row = 1000");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    for _ in 0..10 {
        let idle = waiter(&ana, "claude");
        let is_idle = std::thread::scope(|scope| {
            scope.spawn(|| {
                codex.call("send", json!({ "to": "claude", "text": "now", "ack_requested": false }))
            });
            may_stop(&ana, "claude")
        });
        if is_idle {
            assert_wakes(idle);
        }
        claude.next();
    }
}

#[test]
fn fifty_messages_to_an_agent_that_never_reads_are_one_nudge_and_one_notice() {
    let ana = Workspace::new("ana");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let idle = waiter(&ana, "claude");
    codex.send("claude", "first");
    assert_wakes(idle);
    let mut second = waiter(&ana, "claude");
    for number in 1..60 {
        codex.send("claude", &number.to_string());
    }
    assert_eq!(operators_mail(&ana).len(), 1);
    // Once for the nudge's sake, and not again for the same mail.
    assert!(!may_stop(&ana, "claude") && may_stop(&ana, "claude"));
    assert_eq!(operators_mail(&ana).len(), 1);

    let _third = waiter(&ana, "claude");
    let relieved = eventually("a newer waiter relieves it", || second.0.try_wait().unwrap());
    assert_eq!(relieved.code(), Some(0));
    assert_eq!(claude.take(60).len(), 60);
}

#[test]
fn a_ring_of_agents_stops_being_woken_until_a_person_speaks_and_loses_nothing() {
    go_round(Workspace::new("ana"), 50, false);
}

#[test]
fn a_ring_of_replies_stops_being_woken_too() {
    go_round(Workspace::with_limits("ana", "wakes_in_a_row = 3"), 3, true);
}

fn go_round(ana: Workspace, wakes: usize, as_replies: bool) {
    let names = ["one", "two", "three"];
    let mut ring = names.map(|name| ana.agent(name));
    ring[2].send("one", "go round");
    let mut turns = 0;
    while !may_stop(&ana, names[turns % 3]) {
        // The client hands the nudge on as a prompt, which is no person's.
        hook(&ana, names[turns % 3], "UserPromptSubmit", &format!("Stop hook feedback: {NUDGE}"));
        let heard = ring[turns % 3].next()["message_id"].take();
        turns += 1;
        ring[(turns - 1) % 3].call(
            "send",
            json!({ "to": names[turns % 3], "text": "go round", "ack_requested": false, "in_reply_to": as_replies.then_some(heard) }),
        );
    }
    assert_eq!(turns, 3 * wakes);
    let idle = waiter(&ana, "one");
    await_wake(&ana, "one", "halted");
    assert!(may_stop(&ana, "one"));
    let told = operators_mail(&ana);
    assert!(
        told.len() == 1 && text(&told[0]["text"]).contains(&format!("woken {wakes} times")),
        "{told:?}"
    );
    let sent = ring[1].call("send", json!({ "to": "one", "text": "hello?" }));
    assert!(text(&sent["waiting_on"]).contains("not woken again"));

    ana.run(&["send", "one", "carry on"]);
    assert_wakes(idle);
    assert_eq!(ring[0].take(3).len(), 3);
}

#[test]
fn a_typed_prompt_starts_the_count_afresh_and_mentions_waiting_mail() {
    let ana = Workspace::with_limits("ana", "wakes_in_a_row = 1");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    codex.send("claude", "one");
    assert!(!may_stop(&ana, "claude"));
    claude.next();
    codex.send("claude", "two");
    assert!(may_stop(&ana, "claude"));
    let typed = hook(&ana, "claude", "UserPromptSubmit", "how is it going?");
    assert_eq!(typed["hookSpecificOutput"]["additionalContext"], NUDGE);
    assert!(!may_stop(&ana, "claude"));
}

#[test]
fn a_requester_is_told_once_when_the_agent_goes_idle_and_its_wait_goes_on() {
    let mut scene = Scene::granted();
    let answered = scene.claude.send("codex@bob", "first question");
    scene.codex.next();
    scene.codex.call("send", json!({ "to": "claude@ana", "text": "yes", "in_reply_to": answered }));
    let ignored = scene.claude.send("codex@bob", "second question");
    let review = scene.offer(json!({}));
    assert!(may_stop(&scene.bob, "codex") && may_stop(&scene.bob, "codex"));
    scene.bob.run(&["send", "claude@ana", "the end"]);

    let frames = scene.claude.take(4);
    for (frame, request) in frames[1..3].iter().zip([&ignored, &review]) {
        assert!(
            text(&frame["text"])
                .contains(&format!("{request} waits on codex@bob, which has gone idle"))
        );
        assert_eq!(frame["origin"], "remote");
        let wait =
            scene.claude.call("wait_reply", json!({ "message_id": request, "timeout_seconds": 0 }));
        assert!(wait["timed_out"] == true && text(&wait["waiting_on"]).contains("gone idle"));
    }
    assert_eq!(frames[3]["text"], "the end");
    assert_eq!(scene.conclude(&review, "approved")["state"], "completed");
}

#[test]
fn each_window_has_its_own_agent_and_senders_learn_when_it_cannot_be_woken() {
    let (ana, bob) = crate::support::paired();
    let project = ana.user_home.path().join("api");
    std::fs::create_dir(&project).unwrap();
    let open = || {
        let script = r#"echo '{"hook_event_name":"SessionStart"}' | "$0" hook gemini; read -r _"#;
        let mut shell = isolated("sh", ana.user_home.path());
        shell.args(["-c", script, env!("CARGO_BIN_EXE_pairtask")]).current_dir(&project);
        let mut window = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(window.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (Running(window), said)
    };
    let ((first, one), (_second, two)) = (open(), open());
    assert!(one.contains("gemini-api.") && two.contains("gemini-api-2."), "{one} {two}");
    ana.run(&["share", "bob", "gemini-api"]);
    let told = |words: &str| {
        eventually(words, || {
            let sent = bob.run(&["send", "gemini-api@ana", "anyone there?"]);
            sent["waiting_on"].as_str()?.contains(words).then_some(())
        });
    };
    told("until someone types in its window");
    drop(first);
    told("until someone opens its window");
    assert!(open().1.contains("gemini-api."));
}

#[test]
fn codex_is_queued_a_nudge_from_its_first_tool_call_on_even_with_no_hooks() {
    let ana = Workspace::new("ana");
    let folder = ana.user_home.path();
    std::fs::write(folder.join("codex"), "#!/bin/sh\nprintf '%s\\n' \"$*\" >> \"$HOME/queued\"\n")
        .unwrap();
    std::fs::set_permissions(folder.join("codex"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut codex = Adapter::start(
        ana.command(&["mcp", "--agent", "codex"]).env("PATH", folder),
        "codex-mcp-client",
    );
    codex.request("tools/call", json!({ "name": "checkpoint", "_meta": { "threadId": "t-1" } }));
    await_wake(&ana, "codex", "queue");
    for count in 1..=2 {
        ana.run(&["send", "codex", "$(reboot)"]);
        let expected = format!("queue --thread=t-1 --message {NUDGE}\n").repeat(count);
        eventually("it is queued", || {
            std::fs::read_to_string(folder.join("queued")).ok().filter(|all| *all == expected)
        });
        codex.next();
    }
    drop(codex);
    await_wake(&ana, "codex", "closed");
}

#[test]
fn a_channel_carries_the_nudge_where_the_user_has_asked_for_one() {
    let ana = Workspace::new("ana");
    let mut claude =
        Adapter::start(&mut ana.command(&["mcp", "--agent", "claude", "--channel"]), "claude-code");
    await_wake(&ana, "claude", "channel");
    ana.run(&["send", "claude", "wake up"]);
    let notification = claude.read();
    assert_eq!(notification["method"], "notifications/claude/channel");
    assert_eq!(notification["params"]["content"], NUDGE);
}

#[test]
fn a_client_that_ignores_notifications_still_receives_and_nothing_is_acknowledged_for_it() {
    let ana = Workspace::new("ana");
    let mut claude =
        Adapter::start(&mut ana.command(&["mcp", "--agent", "claude", "--channel"]), "claude-code");
    await_wake(&ana, "claude", "channel");
    let mut codex = ana.agent("codex");
    let id = codex.send("claude", "wake up");
    assert_eq!(claude.read()["method"], "notifications/claude/channel");
    let mut stage = || {
        codex.call("wait_reply", json!({ "message_id": id, "timeout_seconds": 0 }))["stage"].take()
    };
    assert_eq!(stage(), "delivered");
    assert_eq!(claude.next()["message_id"], id);
    assert_eq!(stage(), "adapter_received");
    drop(claude);
    await_wake(&ana, "claude", "closed");
    assert_eq!(stage(), "adapter_received");
}
