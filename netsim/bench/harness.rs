//! Hooks, waking and a worker: what pairtask adds to a client's own time.

use std::{
    io::Write,
    process::{Child, Stdio},
};

use serde_json::json;

use crate::{
    figures::{row, timed, times},
    support::{Repo, Workspace, eventually, items, text},
    two_nodes,
};

const BACKLOG: usize = 400;

pub fn run() {
    let (ana, bob) = two_nodes();
    let (mut claude, mut codex) = (ana.agent("claude"), bob.agent("codex"));
    let stop = || timed(|| hook(&bob, "Stop", &[]).wait().unwrap()).0;
    times("the Stop hook, from start to exit", (0..200).map(|_| stop()));
    let busy_turn = |_| {
        let ids: Vec<_> = (0..500).map(|_| claude.send("codex@bob", "Still there?")).collect();
        codex.take(ids.len());
        codex.call("acknowledge", json!({ "message_ids": ids }));
        stop()
    };
    times("the same after 500 questions, none answered", (0..20).map(busy_turn));

    let wake = |_| {
        let mut waiter = hook(&bob, "Stop", &["--wait"]);
        eventually("it waits", || {
            items(&bob.run(&["status"])["agents"]).iter().any(|a| a["wake"] == "hook").then_some(())
        });
        let (time, _) = timed(|| (claude.send("codex@bob", "Wake up"), waiter.wait().unwrap()));
        codex.next();
        time
    };
    times("from `send` to the far node's nudge", (0..20).map(wake));
    worker(&ana, &bob);
}

fn worker(ana: &Workspace, bob: &Workspace) {
    let repo = Repo::with_change();
    ana.run(&["share", "bob", "author", "--repo", repo.folder()]);
    bob.run(&["share", "ana", "reviewer", "--requests", "auto"]);
    let mut author = ana.agent_in("author", repo.path());
    let request = json!({ "to": "reviewer@bob", "base": "main", "head": "feature" });
    let ids: Vec<_> = (0..BACKLOG)
        .map(|_| author.call("request_review", request.clone())["ask_id"].take())
        .collect();

    let approve = r#"echo '{"verdict": "approved", "summary": "Fine"}'"#;
    let mut command = bob.command(&["worker", "--jobs", "4", "--", "sh", "-c", approve]);
    let mut worker = command.stdout(Stdio::null()).spawn().unwrap();
    let (time, ()) = timed(|| {
        ids.iter()
            .for_each(|id| assert_eq!(author.reply_to(text(id))["review"]["verdict"], "approved"))
    });
    row(
        "a worker with 4 jobs, through a backlog of 400",
        format!("{:.0} reviews/s", BACKLOG as f64 / time.as_secs_f64()),
    );
    let mut one = || {
        let id = author.call("request_review", request.clone())["ask_id"].take();
        author.reply_to(text(&id))
    };
    times("request to a worker's verdict, its command instant", (0..50).map(|_| timed(&mut one).0));
    worker.kill().and_then(|()| worker.wait()).unwrap();
}

fn hook(workspace: &Workspace, event: &str, flags: &[&str]) -> Child {
    let mut command = workspace.command(&["hook", "claude", "--agent", "codex"]);
    command.args(flags).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut hook = command.spawn().unwrap();
    write!(hook.stdin.take().unwrap(), "{}", json!({ "hook_event_name": event })).unwrap();
    hook
}
