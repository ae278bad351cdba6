//! Tasks, attachments and pair programming between two nodes.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use crate::{
    figures::{peak_memory, row, timed, times},
    large::source,
    support::{Adapter, Repo, Workspace, text},
    two_nodes,
};

pub fn run() {
    let ((ana, bob), repo) = (two_nodes(), Repo::with_change());
    ana.run(&["share", "bob", "--repo", repo.folder()]);
    let (mut claude, mut codex) = (ana.agent_in("claude", repo.path()), bob.agent("codex"));
    let one = |_| timed(|| task(&mut claude, &mut codex)).0;
    times("MCP: a task, from creating it to hearing it completed", (0..200).map(one));
    rounds(&ana, &repo, &mut claude, &mut codex);
    for mebibytes in [1, 1024] {
        attachment(&repo, mebibytes, &mut claude, &mut codex);
    }
    peak_memory([&ana, &bob]);
}

fn task(claude: &mut Adapter, codex: &mut Adapter) {
    let task = json!({ "assignee": "codex@bob", "title": "Find the leak", "description": "It grows each minute." });
    let id = claude.call("create_task", task)["task_id"].take();
    take(codex);
    codex.call("update_task_status", json!({ "task_id": id, "status": "completed" }));
    take(claude);
}

fn rounds(ana: &Workspace, repo: &Repo, claude: &mut Adapter, codex: &mut Adapter) {
    let start = [
        "pair-program",
        "start",
        "Cache",
        "--writer",
        "claude",
        "--reviewer",
        "codex@bob",
        "--rounds",
        "99",
        "--repo",
        repo.folder(),
    ];
    let (time, run) = timed(|| ana.run(&start));
    row("CLI: pair-program start", format!("{time:.2?}"));
    let _ = (take(claude), take(codex));
    let round = |number: usize| {
        std::fs::write(
            std::path::Path::new(text(&run["worktree"])).join("cache.rs"),
            number.to_string(),
        )
        .unwrap();
        repo.git(&["-C", text(&run["worktree"]), "add", "--all"]);
        repo.git(&["-C", text(&run["worktree"]), "commit", "--quiet", "--message", "Cache"]);
        let broadcast = |event, payload| json!({ "event_type": event, "payload": payload });
        let (time, _) = timed(|| {
            claude.call(
                "broadcast",
                broadcast("commit_ready", json!({ "commit_ref": "HEAD", "summary": "Cache" })),
            );
            take(codex);
            codex.call(
                "broadcast",
                broadcast("review_complete", json!({ "verdict": "changes_requested" })),
            );
            take(claude)
        });
        time
    };
    times("MCP: a round, from commit_ready to the writer's feedback", (0..20).map(round));
}

fn attachment(repo: &Repo, mebibytes: usize, claude: &mut Adapter, codex: &mut Adapter) {
    let block: String = (0..200).map(source).collect();
    let mut file = BufWriter::new(std::fs::File::create(repo.path().join("data.txt")).unwrap());
    (0..mebibytes).for_each(|_| file.write_all(&block.as_bytes()[..1 << 20]).unwrap());
    drop(file);
    let once = |_| {
        let send = json!({ "to": "codex@bob", "text": "The data", "attachments": ["data.txt"] });
        timed(|| (claude.call("send", send), take(codex))).0
    };
    times(&format!("MCP: an attachment of {mebibytes} MiB, send to receive"), (0..3).map(once));
}

/// The next frame, acknowledged.
fn take(agent: &mut Adapter) -> Value {
    let frame = agent.next();
    agent.call("acknowledge", json!({ "message_id": frame["message_id"] }));
    frame
}
