//! Whether a long history or a long backlog slows anything.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    corpus::Corpus,
    drive::{Broker, Sender, drain, latencies, rate},
    figures::{median, peak_memory, percentile, row, timed},
    nodes::Nodes,
    support::{Adapter, Workspace, items},
};

const STORED: [usize; 2] = [1_000, 1_000_000];
const OLDEST: &str = "The quarterly rollback drill is on Thursday.";
/// Enough to keep both nodes' commits full.
const MANY_SENDERS: usize = 200;

type Measure<'a> = &'a dyn Fn(&Nodes) -> Duration;

pub fn flat() {
    let both = STORED.map(filled);
    peak_memory([&both[1].0[0], &both[1].0[1]]);
    let text = Corpus::new().texts(1).remove(0);
    let command = |words: &'static [&'static str]| {
        move |nodes: &Nodes| timed(|| assert!(nodes.last().output(words).status.success())).0
    };
    let measures: [(&str, Measure); _] = [
        ("send", &|nodes| {
            let (mut sender, mut codex) =
                (nodes.0[0].agent("sender-0"), nodes.last().agent("codex"));
            let time = median((0..20).map(|_| timed(|| sender.send("codex@bob", &text)).0));
            codex.take(20).iter().for_each(|frame| acknowledge(&mut codex, frame));
            time
        }),
        ("send to receive", &send_to_receive),
        ("a page of `history`", &|nodes| {
            let mut codex = nodes.last().agent("codex");
            median((0..20).map(|_| timed(|| codex.call("history", json!({}))).0))
        }),
        ("`pairtask status`", &command(&["status"])),
        ("`pairtask audit --kind pairing`", &command(&["audit", "--kind", "pairing"])),
        ("a clean start", &|nodes| {
            nodes.last().run(&["down"]);
            command(&["up"])(nodes)
        }),
        ("a search for two words of the oldest", &|nodes| search(nodes, "Rollback drill", 1)),
        ("a search for a rare word", &|nodes| search(nodes, "quarterly", 1)),
        ("a search for a commit that none has", &|nodes| search(nodes, "9be07d3", 0)),
        ("a search for common words in an order that none has", &|nodes| {
            search(nodes, "the that with the", 0)
        }),
    ];
    println!("  with {} and with {} stored messages", STORED[0], STORED[1]);
    for (what, measure) in measures {
        let rounds: Vec<_> = (0..9).map(|_| both.each_ref().map(measure)).collect();
        let [few, many] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at])));
        row(what, format!("{few:.2?}, {many:.2?}: {:.2}x", many.div_duration_f64(few)));
    }
    let large = &both[1];

    peak_memory([&large.0[0], &large.0[1]]);
    upkeep(large.last());
}

pub fn backlog() {
    for messages in [10_000, 100_000] {
        let nodes = Nodes::start(2, &[]);
        nodes.last().run(&["down"]);
        queue(&nodes, messages);
        let (mut here, is_over) = (nodes.0[0].agent("here"), AtomicBool::new(false));
        let (time, local) = std::thread::scope(|scope| {
            let local = scope.spawn(|| {
                let mut there = nodes.last().agent("there");
                let mut times = Vec::new();
                while !is_over.load(Ordering::Relaxed) {
                    for (agent, id) in [(&mut here, "here"), (&mut there, "there")] {
                        times.push(timed(|| (agent.send(id, "Still there?"), agent.next())).0);
                    }
                    std::thread::sleep(Duration::from_millis(10));
                }
                times
            });
            let time = timed(|| take_all(&nodes, messages)).0;
            is_over.store(true, Ordering::Relaxed);
            (time, local.join().unwrap())
        });
        let each = time / messages as u32;
        row(
            &format!("{messages} after an outage, acknowledged"),
            format!("{time:.2?}, {each:.1?} each"),
        );
        let [usual, worst] = [50, 100].map(|percent| percentile(&local, percent));
        row("  local mail meanwhile, at both nodes", format!("{usual:.2?}, at worst {worst:.2?}"));
        peak_memory([&nodes.0[0], &nodes.0[1]]);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn filled(messages: usize) -> Nodes {
    let nodes = Nodes::start(2, &[]);
    nodes.sender(0).await.send(OLDEST).await;
    drain(&mut nodes.recipient().await, 1).await;
    let rate = rate(&nodes, MANY_SENDERS, messages).await;
    row(&format!("storing {messages}, from {MANY_SENDERS} senders"), format!("{rate:.0} a second"));
    nodes
}

#[tokio::main(flavor = "current_thread")]
async fn send_to_receive(nodes: &Nodes) -> Duration {
    median(latencies(nodes, 50).await)
}

#[tokio::main(flavor = "current_thread")]
async fn queue(nodes: &Nodes, messages: usize) {
    let texts = Corpus::new().texts(messages / MANY_SENDERS);
    let send = async |number| {
        let mut sender = nodes.sender(number).await;
        for text in &texts {
            sender.send(text).await;
        }
    };
    join_all((0..MANY_SENDERS).map(send)).await;
}

#[tokio::main(flavor = "current_thread")]
async fn take_all(nodes: &Nodes, messages: usize) {
    nodes.last().run(&["up"]);
    drain(&mut nodes.recipient().await, messages).await;
}

/// To the end of the history, following each cursor.
fn search(nodes: &Nodes, query: &str, hits: usize) -> Duration {
    let (mut codex, mut cursor, mut found) = (nodes.last().agent("codex"), Value::Null, 0);
    let (time, ()) = timed(|| {
        loop {
            let mut page = codex.call("history", json!({ "query": query, "cursor": cursor }));
            (found, cursor) = (found + items(&page["messages"]).len(), page["next_cursor"].take());
            if cursor.is_null() {
                break;
            }
        }
    });
    assert_eq!(found, hits, "{query}");
    time
}

fn acknowledge(agent: &mut Adapter, frame: &Value) {
    agent.call("acknowledge", json!({ "message_id": frame["message_id"] }));
}

/// What reads the whole store, once each.
fn upkeep(workspace: &Workspace) {
    let bytes = workspace.home().join("store.redb").metadata().unwrap().len();
    row("the larger store", format!("{:.2} GB", bytes as f64 / 1e9));
    workspace.kill();
    let commands: [&[&str]; _] = [
        &["up"],
        &["audit", "--query", "9be07d3"],
        &["backup", "backup.tgz"],
        &["export", "--out", "all.jsonl"],
        &["prune", "--older-than", "1s"],
    ];
    for (number, words) in commands.into_iter().enumerate() {
        let (time, output) = timed(|| workspace.output(words));
        assert!(output.status.success(), "{output:?}");
        let after = if number == 0 { " after kill -9, which repairs it" } else { "" };
        row(&format!("  `pairtask {}`{after}", words.join(" ")), format!("{time:.2?}"));
    }
}
