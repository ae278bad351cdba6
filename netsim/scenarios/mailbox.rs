//! A message, a task and a review go there and back while the nodes are never up together.

use std::{fs::File, path::Path, time::Instant};

use serde_json::{Value, json};

use super::clocks::assert_skew;
use crate::{
    Row,
    cast::{Cast, link, random_bytes, seconds, start, until},
    lab::Kind,
    scene::{Scene, files_under},
    support::{Adapter, Workspace, items, text},
};

const CODE_BYTES: usize = 2 << 20;
const PLANTED: &str = "planted-in-plain-text";
/// How every git pack begins. Planted text would not show in a pack, which is compressed.
const PACK: &[u8] = b"PACK\0\0\0\x02";

pub fn rows() -> Vec<Row> {
    [Kind::Cone, Kind::UdpBlocked]
        .map(|kind| Row::new(format!("mailbox: {kind}"), move || in_turns(Cast::new([kind; 2]), 0)))
        .into()
}

/// Ana's clock must prove to have been `skew` seconds ahead.
pub fn in_turns(cast: Cast, skew: i64) -> String {
    let Cast { scene: Scene { mut claude, codex, ana, bob, repo }, mut relay, .. } = cast;
    let code = random_bytes(1, CODE_BYTES);
    // Random bytes do show in a pack: what does not compress is stored as it is.
    let needles = [PLANTED.as_bytes(), PACK, &code[1000..1032]];
    leave(&bob, codex);

    repo.write("data.bin", &code);
    let head = repo.commit(&[("src/lib.rs", PLANTED)]);
    let message = claude.send("codex@bob", PLANTED);
    let task = json!({ "assignee": "codex@bob", "title": PLANTED, "description": PLANTED });
    let task = claude.call("create_task", task)["task_id"].take();
    let request = json!({ "to": "codex@bob", "base": "main", "head": "feature", "scope": PLANTED });
    let review = claude.call("request_review", request)["ask_id"].take();
    let stored = until("all is in the mailbox", || link(&ana)["mailbox"] == "stored");
    leave(&ana, claude);
    let (searched, found) = search(&relay.user.home(), &needles);
    assert!(searched > CODE_BYTES, "the relay holds only {searched} bytes");
    assert_eq!(found, 0, "the relay can read what it holds");
    relay.kill();
    relay.start_again();

    let started = Instant::now();
    let mut codex = bob.agent("codex");
    let frames = codex.take(3);
    let collected = started.elapsed();
    assert_eq!((text(&frames[0]["message_id"]), text(&frames[0]["text"])), (&*message, PLANTED));
    let accepted = codex.call("accept_review", json!({ "review_id": review, "checkout": true }));
    let copy = std::fs::read(Path::new(text(&accepted["checkout"])).join("data.bin")).unwrap();
    assert!(copy == code, "the code has changed on its way");
    assert_eq!(search(&bob.home(), &needles).1, needles.len(), "the search misses what is there");
    codex.call("send", json!({ "to": "claude@ana", "text": PLANTED, "in_reply_to": message }));
    codex.call("update_task_status", json!({ "task_id": task, "status": "completed" }));
    let verdict = json!({ "review_id": review, "verdict": "approved", "summary": PLANTED });
    codex.call("submit_review", verdict);
    acknowledge(&mut codex, &frames);
    // With no wait this time: `down` itself must leave everything at the relay.
    leave(&bob, codex);
    assert_eq!(search(&relay.user.home(), &needles).1, 0, "the relay can read what it holds");

    start(&ana);
    let mut claude = ana.agent("claude");
    let frames = claude.take(3);
    assert_eq!((text(&frames[0]["in_reply_to"]), text(&frames[0]["text"])), (&*message, PLANTED));
    assert_eq!(claude.call("get_task", json!({ "task_id": task }))["status"], "completed");
    let outcome = &frames[2]["review"];
    assert_eq!((text(&outcome["verdict"]), text(&outcome["head"])), ("approved", &*head));
    acknowledge(&mut claude, &frames);

    let mut codex = bob.agent("codex");
    until("the nodes meet, and have nothing left to send", || {
        [&ana, &bob].map(link).iter().all(|l| l["connected"] == true && l["queued"].is_null())
    });
    assert_skew(&link(&bob), skew);
    for agent in [&mut claude, &mut codex] {
        let again = agent.call("receive", json!({ "replay": true }));
        assert!(items(&again["messages"]).is_empty(), "doubled: {again}");
    }
    drop((claude, codex, ana, bob));
    format!(
        "stored in {}, collected in {}; verdict back; nothing planted in the relay's {} kB",
        seconds(stored),
        seconds(collected),
        searched / 1000
    )
}

/// The adapter goes first, or it would start the node again.
fn leave(workspace: &Workspace, agent: Adapter) {
    drop(agent);
    workspace.run(&["down"]);
    let lock = File::open(workspace.home().join("node.lock")).unwrap();
    until("the node has ended", || lock.try_lock().is_ok());
}

fn acknowledge(agent: &mut Adapter, frames: &[Value]) {
    let ids: Vec<_> = frames.iter().map(|frame| &frame["message_id"]).collect();
    agent.call("acknowledge", json!({ "message_ids": ids }));
}

/// The bytes under `folder`, and how many of `needles` are among them.
fn search(folder: &Path, needles: &[&[u8]]) -> (usize, usize) {
    let files = files_under(folder).into_iter().filter(|file| file.is_file());
    let all = files.flat_map(std::fs::read).collect::<Vec<_>>().concat();
    (all.len(), needles.iter().filter(|n| memchr::memmem::find(&all, n).is_some()).count())
}
