//! Real processes that are killed, and a real file that cannot grow.

use std::sync::atomic::{AtomicBool, Ordering};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::support::{Workspace, eventually, items, text};

/// `KILLS=1000` runs it for longer.
#[test]
fn killing_nodes_and_adapters_under_load_loses_and_doubles_nothing() {
    let kills: usize = std::env::var("KILLS").map_or(20, |kills| kills.parse().unwrap());
    let limits = "messages_per_minute = 10000000\ninbox_messages = 10000000";
    let (ana, bob) = (Workspace::with_limits("ana", limits), Workspace::with_limits("bob", limits));
    bob.run(&["pair", &ana.invite(&[]), "--share", "codex"]);
    let is_over = AtomicBool::new(false);
    let load = || {
        let mut sent = 0;
        while !is_over.load(Ordering::Relaxed) {
            // As a script would: the same key until it is told that the message is accepted.
            let number = sent.to_string();
            sent += usize::from(
                ana.output(&["send", "codex@bob", &number, "--key", &number]).status.success(),
            );
        }
        ana.run(&["send", "codex@bob", &sent.to_string(), "--key", &sent.to_string()]);
        sent + 1
    };
    let (mut codex, mut done) = (bob.agent("codex"), 0);
    let take = |codex: &mut crate::support::Adapter, done: &mut usize, acknowledges: bool| {
        let page = codex.call("receive", json!({ "timeout_seconds": 30, "replay": true }));
        let numbers: Vec<usize> = items(&page["messages"])
            .iter()
            .map(|frame| text(&frame["text"]).parse().unwrap())
            .collect();
        assert!(
            !numbers.is_empty() && numbers.iter().copied().eq(*done..*done + numbers.len()),
            "after {done}: {numbers:?}"
        );
        if acknowledges {
            let ids: Vec<_> =
                items(&page["messages"]).iter().map(|frame| &frame["message_id"]).collect();
            codex.call("acknowledge", json!({ "message_ids": ids }));
            *done += numbers.len();
        }
    };
    let sent = std::thread::scope(|scope| {
        let (sender, mut dice) = (scope.spawn(load), StdRng::seed_from_u64(1));
        let stopping = scopeguard::guard((), |()| is_over.store(true, Ordering::Relaxed));
        for _ in 0..kills {
            take(&mut codex, &mut done, dice.random());
            match dice.random_range(0..3) {
                0 => ana.kill(),
                1 => bob.kill(),
                _ => {
                    codex.process.kill().and_then(|()| codex.process.wait()).unwrap();
                    eventually("its ID is free", || {
                        (bob.run(&["status"])["agents"][0]["connected"] == false).then_some(())
                    });
                    codex = bob.agent("codex");
                }
            }
        }
        drop(stopping);
        sender.join().unwrap()
    });
    while done < sent {
        take(&mut codex, &mut done, true);
    }
    println!("{kills} kills, {sent} messages");
    assert_eq!((done, &codex.call("receive", json!({}))["unacknowledged"]), (sent, &json!(0)));
}

/// A limit on the size of files stands in for the disk, as it needs no mount and can be lifted.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_refused_clearly_and_the_node_goes_on_once_there_is_room() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let mut ana = Workspace::new("ana");
    ana.program.splice(..0, ["sh", "-c", r#"trap '' XFSZ; exec "$@""#, "sh"].map(str::to_owned));
    let (mut claude, node) = (ana.agent("claude"), ana.pid());
    let limit =
        |current| prlimit(Some(node), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit(Some(3 << 20));

    let large = "x".repeat(100_000);
    let send = |number: usize| ana.output(&["send", "claude", &format!("{number} {large}")]);
    let accepted = (0..100).take_while(|number| send(*number).status.success()).count();
    let refusal = String::from_utf8(send(accepted).stderr).unwrap();
    assert!(
        (1..100).contains(&accepted) && refusal.contains("free space"),
        "{accepted}: {refusal}"
    );
    limit(None);
    assert!(send(accepted).status.success());
    assert_eq!(ana.pid(), node);
    let numbers: Vec<usize> = claude
        .take(accepted + 1)
        .iter()
        .map(|frame| text(&frame["text"]).split(' ').next().unwrap().parse().unwrap())
        .collect();
    assert!(numbers.into_iter().eq(0..=accepted));
    assert_eq!(claude.call("receive", json!({}))["messages"], json!([]));
}
