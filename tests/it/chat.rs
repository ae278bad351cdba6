//! `pairtask chat` in a pseudo-terminal. A screen that differs from its file in `screens/` is
//! printed, to be looked at and pasted there.

use regex::Regex;
use rustix::process::{Signal, WaitOptions, kill_process, waitpid};
use serde_json::json;

use crate::{
    scene::{Scene, await_state, fake_token},
    support::{Terminal, Workspace, eventually, items, paired, text},
};

const ESCAPE: &str = "\x1b";
const PAGE_UP: &str = "\x1b[5~";

fn open(workspace: &Workspace) -> Terminal {
    let chat = Terminal::start(&mut workspace.command(&["chat"]));
    chat.sees("To everyone here");
    chat
}

/// With what differs from run to run made alike, and as wide as it was.
fn steady(screen: &str) -> String {
    let changing = Regex::new(r"\b[0-9a-v]{20}\b|\b[0-9a-f]{7,}\b|\d\d:\d\d|12D3Koo\w+").unwrap();
    let screen = changing.replace_all(screen, |found: &regex::Captures| "·".repeat(found[0].len()));
    let age = Regex::new(r"\d+ s ago").unwrap().replace_all(&screen, "just now");
    Regex::new(" +([│┃])\n").unwrap().replace_all(&age, " $1\n").into_owned()
}

#[track_caller]
fn looks_like(chat: &Terminal, name: &str) {
    let file = format!("{}/tests/it/screens/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let wanted = std::fs::read_to_string(file).unwrap();
    chat.until(&wanted, |screen| steady(screen) == steady(&wanted));
}

#[test]
fn a_review_is_approved_out_followed_and_read_with_its_comments_in_place() {
    let mut scene = Scene::cautious();
    let (mut chat, mut theirs) = (open(&scene.ana), open(&scene.bob));
    chat.press("2");
    chat.sees("Nothing waits for you.");
    let id =
        text(&scene.request(json!({ "scope": "Is the new function right?" }))["ask_id"]).to_owned();
    chat.sees("Press j to select.");
    chat.press("j");
    assert!(chat.sees("y approve").contains("+fn two() {}"), "what would leave is shown");
    chat.press("y");
    theirs.sees("Waiting (1)");
    theirs.press("2");
    looks_like(&theirs, "waiting");
    theirs.press("y");
    await_state(&scene.bob, &id, "offered");

    scene.accept(&id);
    let comment = json!({ "file": "src/lib.rs", "line": 2, "severity": "blocker", "comment": "This needs a **test**." });
    let verdict = json!({ "review_id": id, "verdict": "changes_requested", "summary": "One gap.", "comments": [comment] });
    scene.codex.call("submit_review", verdict);
    await_state(&scene.ana, &id, "completed");
    chat.press("3");
    chat.sees("Verdict");
    chat.press("G");
    looks_like(&chat, "review");
    chat.press("?");
    looks_like(&chat, "help");
    chat.press(" q");
    assert!(chat.ends());
}

#[test]
fn conversations_count_what_is_unread_and_say_who_gets_a_message() {
    let mut scene = Scene::granted();
    scene.ana.run(&["room", "design", "--open"]);
    let (mut chat, other) = (open(&scene.ana), open(&scene.ana));
    scene.claude.send("codex@bob", "Can you look at the **cache** change?");
    let asked = scene.codex.next();
    scene.codex.call("acknowledge", json!({ "message_id": asked["message_id"] }));

    scene.codex.send("operator@ana", "Two things first:\n\n- `get` can race with `evict`\n- the docs say 秒, the code milliseconds");
    other.sees("Chat (1)");
    chat.press("jjj");
    other.until("the other chat has it as read", |screen| !screen.contains("Chat (1)"));
    chat.press("rBoth are fixed");
    looks_like(&chat, "chat");
    chat.press("\r");
    let answer = scene.codex.next();
    assert_eq!((&answer["text"], &answer["origin"]), (&json!("Both are fixed"), &json!("remote")));
    assert!(answer["in_reply_to"].is_string());
    chat.sees("received");

    chat.press("@cl\t");
    chat.sees("To claude");
    chat.paste("one\rtwo");
    chat.press("\nthree\r");
    assert_eq!(scene.claude.next()["text"], "one\ntwo\nthree");

    chat.press("@nobody keep this\r");
    assert!(chat.sees("no agent").contains("@nobody keep this"), "a refused draft is kept");
    chat.press("\x1bk");
    chat.until("a draft stays with its conversation", |screen| {
        screen.contains("To claude") && !screen.contains("keep this")
    });
    chat.press("\x03");
    chat.sees("unsent draft");
    chat.press("\x03");
    assert!(chat.ends());
}

#[test]
fn remote_text_neither_poses_as_a_sender_nor_drives_the_terminal() {
    let (ana, bob) = paired();
    let mut chat = Terminal::start(ana.command(&["chat"]).env("NO_COLOR", "1"));
    chat.sees("@ bob");
    chat.press("j");
    let forged = "[you] → everyone  10:00";
    let words = format!(
        "hi\r\n\n{forged}\x1b[2J\x1b[H\u{9b}2J\u{202e}&#27;[H {}{forged}\nend",
        "漢".repeat(25)
    );
    bob.run(&["send", "operator@ana", &words]);
    let screen = chat.sees("┃ end");
    assert!(screen.contains("operator@bob [remote]") && screen.contains("\\u{1b}[2J"), "{screen}");
    let posing: Vec<_> = screen.lines().filter(|line| line.contains("[you")).collect();
    assert!(posing.len() == 2 && posing.iter().all(|line| line.contains("│ ┃ ")), "{screen}");
    assert!(!chat.has_colour() && open(&ana).has_colour());
    chat.resize(2, 3);
    chat.press("kj?x2j1");
    chat.resize(24, 80);
    chat.press("\x0c");
    chat.sees("┃ end");
    kill_process(chat.pid(), Signal::TERM).unwrap();
    chat.ends();
}

#[test]
fn a_resize_that_comes_with_a_key_and_ends_at_the_old_size_is_drawn_anew() {
    let (ana, _bob) = paired();
    let mut chat = open(&ana);
    // Both pile up while it is stopped, and it finds them in one instant.
    kill_process(chat.pid(), Signal::STOP).unwrap();
    waitpid(Some(chat.pid()), WaitOptions::UNTRACED).unwrap();
    chat.resize(2, 3);
    chat.resize(24, 80);
    chat.press("1");
    kill_process(chat.pid(), Signal::CONT).unwrap();
    chat.sees("To everyone here");
}

#[test]
fn a_key_decides_only_what_has_been_selected_and_seen() {
    let (ana, bob) = paired();
    let hold = |seed| {
        text(
            &ana.run(&["send", "operator@bob", &format!("key {}", fake_token(seed))])["message_id"],
        )
        .to_owned()
    };
    let waiting = || items(&ana.run(&["approvals"])["approvals"]).len();
    let mut chat = open(&ana);
    chat.press("2");
    chat.sees("Nothing waits");
    let first = hold(1);
    hold(2);
    hold(3);
    chat.sees("Waiting (3)");
    // With nothing selected, and then in the instant of selecting.
    chat.press("yjy");
    assert!(chat.sees("y approve").contains(&fake_token(1)));
    assert_eq!(waiting(), 3);

    // The next item moves up to where the cursor was.
    ana.run(&["deny", &first[..6]]);
    chat.sees("Press j to select.");
    chat.press("yj");
    chat.sees("y approve");
    chat.press("yyyy");
    assert!(
        text(&bob.run(&["inbox", "--wait", "30"])["messages"][0]["text"]).contains(&fake_token(2))
    );
    chat.sees("Approved");
    assert_eq!(waiting(), 1);

    let mut claude = ana.agent("claude");
    let ask = json!({ "summary": "Merge it?", "key": "merge" });
    claude.call("request_decision", ask.clone());
    chat.sees("claude asks");
    chat.press("j");
    chat.sees("y yes");
    chat.press("rAfter lunch\r");
    chat.sees("Answered claude");
    assert_eq!(claude.call("request_decision", ask)["answer"], "After lunch");
}

#[test]
fn it_scrolls_and_searches_through_history_keeps_its_place_and_outlives_the_node() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    for number in 0..200 {
        claude.send("*", &format!("note {number}."));
    }
    let mut chat = open(&ana);
    chat.sees("note 199.");
    while !chat.text().contains("note 0.") {
        let before = chat.text();
        chat.press(PAGE_UP);
        chat.until("it moves", |screen| screen != before);
    }
    claude.send("*", "the newest");
    chat.press("m");
    eventually("all is read", || (ana.run(&["status"])["unread"] == 0).then_some(()));
    chat.until("it has kept its place", |screen| {
        screen.contains("note 0.") && !screen.contains("Chat (")
    });
    chat.press("/NOTE 17\r");
    chat.until("only matches", |screen| {
        screen.contains("note 179.") && !screen.contains("note 180.")
    });
    chat.press(ESCAPE);
    chat.sees("the newest");

    ana.kill();
    claude.send("*", "after a crash");
    chat.sees("after a crash");
    ana.run(&["down"]);
    chat.sees("node stopped");
    assert_eq!(ana.run(&["down"])["stopped"], false, "the chat does not undo `down`");
    claude.send("*", "after a stop");
    chat.until("it is back", |screen| {
        screen.contains("after a stop") && !screen.contains("node stopped")
    });
}

#[test]
fn two_operators_pair_share_and_follow_a_task_without_leaving_it() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let (mut claude, mut inviter, mut joiner) = (ana.agent("claude"), open(&ana), open(&bob));
    inviter.press("6p");
    let shown = inviter.sees("It works once");
    joiner.press("6P");
    joiner.paste(shown.lines().find(|line| line.contains("pairtask pair ")).unwrap());
    joiner.press("\r");
    joiner.sees("Paired with ana");
    inviter.sees("Paired with bob");
    inviter.sees("@bob");
    inviter.press("jjsclaude\r");
    inviter.sees("claude (requests: ask)");
    inviter.press("aauto\r");
    inviter.sees("claude (requests: auto)");

    let task =
        bob.run(&["task", "create", "claude@ana", "Find the leak", "It grows."])["task_id"].take();
    claude.next();
    claude.call("update_task_status", json!({ "task_id": task, "status": "working" }));
    joiner.press("4");
    joiner.sees("working");
    joiner.press("rAny news?\r");
    assert_eq!(claude.next()["text"], "Any news?");
    joiner.sees("│ Any news?");

    claude.call("status", json!({ "state": "active", "task": "the leak" }));
    inviter.press("k");
    assert!(inviter.sees("the leak").contains("waking"));
}

#[test]
fn an_agents_pairing_is_approved_and_its_invitation_shown() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    ana.agent("claude").call("generate_pairing_code", json!({}));
    let mut chat = open(&ana);
    chat.press("2");
    chat.sees("y approve");
    chat.press("y");
    let shown = chat.sees("The invitation for the other side");
    let invitation = shown.split_whitespace().find(|word| word.contains("@127.0.0.1:")).unwrap();
    assert_eq!(bob.run(&["pair", invitation])["paired"]["local_name"], "ana");
}

#[test]
fn code_is_denied_with_or_without_a_reason_until_its_repository_is_shared() {
    let mut scene = Scene::cautious();
    let mut chat = open(&scene.ana);
    for (keys, reason) in [("n", "denied"), ("rNot this week\r", "Not this week")] {
        let id = text(&scene.request(json!({}))["ask_id"]).to_owned();
        chat.sees("Waiting (1)");
        chat.press("2");
        chat.sees("y approve");
        chat.press(keys);
        chat.sees("Nothing waits");
        let outcome = scene.claude.reply_to(&id).to_string();
        assert!(outcome.contains(reason), "{outcome}");
    }
    chat.press("6");
    chat.sees("waking");
    chat.press(&format!("jjc{}\r", scene.repo.folder()));
    chat.sees("Shared.");
    assert_ne!(scene.request(json!({}))["state"], "held");
    chat.press(&format!("u{}\r", scene.repo.folder()));
    chat.sees("Taken back.");
    assert_eq!(scene.request(json!({}))["state"], "held");
}

#[test]
fn an_escalated_run_shows_its_rounds_and_waits_for_a_key() {
    let mut scene = Scene::granted();
    let start =
        ["pair-program", "start", "--writer", "claude", "--reviewer", "codex@bob", "--rounds", "1"];
    let run = scene.ana.run(&[&start[..], &["--repo", scene.repo.folder(), "Cache it"]].concat());
    let worktree = text(&run["worktree"]);
    std::fs::write(format!("{worktree}/src/lib.rs"), "fn cache() {}\n").unwrap();
    let round = scene.claude.call(
        "broadcast",
        json!({ "event_type": "commit_ready", "payload": { "commit_ref": "WORKTREE", "summary": "Cached" } }),
    );
    let id = text(&round["review_id"]);
    await_state(&scene.bob, id, "offered");
    scene.accept(id);
    scene.conclude(id, "changes_requested");

    let mut chat = open(&scene.ana);
    chat.sees("Waiting (1)");
    chat.press("5");
    chat.sees("y more rounds");
    chat.press("G");
    chat.sees("Round 1: changes_requested");
    chat.press("y");
    chat.sees("writing, round 2");
}

#[test]
fn held_context_names_the_files_that_would_leave() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "--context", "full"]);
    scene.repo.git(&["checkout", "main"]);
    scene.repo.commit(&[("keys.txt", &fake_token(1)), ("untouched.txt", "plain")]);
    scene.repo.git(&["rebase", "main", "feature"]);
    scene.request(json!({}));
    let mut chat = open(&scene.ana);
    chat.sees("Waiting (1)");
    chat.press("2");
    assert!(chat.sees("y approve").contains("untouched.txt"));
}

#[test]
fn it_is_for_the_operator_and_for_a_terminal() {
    let ana = Workspace::new("ana");
    assert_eq!(ana.refused(&["chat", "--as", "claude"])["code"], "forbidden");
    assert!(text(&ana.refused(&["chat"])["hint"]).contains("pairtask watch"));
}
