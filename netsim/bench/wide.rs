//! Every tool and every command that ends by itself, in workspaces of three sizes.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::{
    figures::{median, row, timed},
    large::source,
    support::{Adapter, Repo, Workspace, items, text},
    two_nodes,
};

/// Agents; reviews and tasks, half of each; and files in the diff.
const SIZES: [(usize, usize, usize); 3] =
    [(2, 10, 5), (200, 10_000, 5_000), (2_000, 100_000, 50_000)];
const ROUNDS: usize = 5;

struct Stage {
    claude: Adapter,
    codex: Adapter,
    ana: Workspace,
    bob: Workspace,
    repo: Repo,
    samples: BTreeMap<String, Vec<Duration>>,
}

#[derive(Clone, Copy)]
enum Side {
    Ana,
    Bob,
}

use Side::{Ana, Bob};

pub fn run() {
    let measure = |(agents, items, files)| {
        let mut stage = Stage::new(agents, items, files);
        for round in 0..ROUNDS {
            stage.messages(round);
            stage.tasks();
            stage.reviews();
            stage.pair_programming();
            stage.operating();
        }
        stage.samples
    };
    let sizes = SIZES.map(measure);
    println!("  (agents, reviews and tasks, files in the diff): {SIZES:?}");
    for what in sizes[0].keys() {
        let times = sizes.each_ref().map(|size| format!("{:>9.1?}", median(size[what].clone())));
        row(what, times.join(" "));
    }
}

impl Stage {
    fn new(agents: usize, items: usize, files: usize) -> Self {
        let ((ana, bob), repo) = (two_nodes(), Repo::with_change());
        ana.run(&["share", "bob", "--repo", repo.folder()]);
        let (claude, codex) = (ana.agent_in("claude", repo.path()), bob.agent("codex"));
        let ids: Vec<_> = (2..agents).map(|number| format!("agent-{number}")).collect();
        let ids: Vec<_> = ids.iter().map(String::as_str).collect();
        for (here, there) in [(&ana, "bob"), (&bob, "ana")].into_iter().filter(|_| agents > 2) {
            here.run(&[&["room", "everybody"], &ids[..]].concat());
            here.run(&[&["share", there], &ids[..agents / 5]].concat());
        }
        let mut stage = Self { claude, codex, ana, bob, repo, samples: BTreeMap::new() };
        // Fifty at once, so that the nodes share their commits.
        for batch in vec![(); items / 2].chunks(50) {
            let request = json!({ "to": "codex@bob", "base": "main", "head": "feature" });
            let task =
                json!({ "assignee": "codex@bob", "title": "Look", "description": "Closely" });
            let calls = batch.iter().flat_map(|()| {
                [("request_review", request.clone()), ("create_task", task.clone())]
            });
            all_at_once(&mut stage.claude, calls);
            let end = |frame: &Value| match &frame["review"]["review_id"] {
                Value::Null => (
                    "update_task_status",
                    json!({ "task_id": frame["message_id"], "status": "completed" }),
                ),
                id => ("decline_review", json!({ "review_id": id, "reason": "No time" })),
            };
            let frames = take(&mut stage.codex, 2 * batch.len());
            all_at_once(&mut stage.codex, frames.iter().map(end));
            take(&mut stage.claude, 2 * batch.len());
        }
        stage.repo.git(&["switch", "--quiet", "--create", "wide", "main"]);
        for number in 0..files {
            let content: String =
                source(number as u64).lines().take(20).flat_map(|line| [line, "\n"]).collect();
            stage.repo.write(&format!("part{}/file{number}.rs", number / 100), content);
        }
        stage.repo.commit(&[]);
        stage.repo.git(&["gc", "--quiet"]);
        stage.repo.git(&["switch", "--quiet", "feature"]);
        stage
    }

    fn messages(&mut self, round: usize) {
        let id =
            self.tool(Ana, "send", json!({ "to": "codex@bob", "text": "Ready?" }))["message_id"]
                .take();
        self.tool(Bob, "receive", json!({ "timeout_seconds": 30 }));
        self.tool(Bob, "acknowledge", json!({ "message_id": id }));
        self.command(Bob, "send", &["--as", "codex", "claude@ana", "Yes", "--reply-to", text(&id)]);
        let reply =
            self.tool(Ana, "wait_reply", json!({ "message_id": id }))["message"]["message_id"]
                .take();
        self.command(Ana, "ack", &["--as", "claude", text(&reply)]);
        self.tool(Ana, "history", json!({}));
        self.tool(Ana, "history query", json!({ "query": "nowhere to be found" }));
        self.tool(Ana, "history with", json!({ "with": "operator" }));
        self.tool(Ana, "send *", json!({ "to": "*", "text": "Lunch" }));
        self.tool(Ana, "status", json!({ "state": "active" }));
        self.tool(Ana, "request_decision", json!({ "summary": "Ship?", "key": round.to_string() }));
        self.tool(Ana, "claim", json!({ "what": "src/**" }));
        for tool in ["checkpoint", "workspaces"] {
            self.tool(Ana, tool, json!({}));
        }
        self.tool(Ana, "generate_pairing_code", json!({ "again": true }));
        self.tool(
            Ana,
            "connect_with_agent",
            json!({ "code": "BLUE-TIGER-MAPLE-42@127.0.0.1:1", "again": true }),
        );
        for _ in 0..2 {
            let approval = self.command(Ana, "approvals", &[])["approvals"][0]["id"].take();
            approval.as_str().map(|id| self.command(Ana, "deny", &[id]));
        }
    }

    fn tasks(&mut self) {
        let task = json!({ "assignee": "codex@bob", "title": "Look", "description": "Closely" });
        let id = self.tool(Ana, "create_task", task)["task_id"].take();
        self.tool(Ana, "send_message", json!({ "task_id": id, "text": "Soon" }));
        self.command(Ana, "task send", &["--as", "claude", text(&id), "Sooner"]);
        take(&mut self.codex, 3);
        self.tool(Bob, "get_task", json!({ "task_id": id }));
        self.tool(Bob, "list_tasks", json!({}));
        self.tool(Bob, "list_tasks status", json!({ "status": "failed" }));
        self.tool(Bob, "update_task_status", json!({ "task_id": id, "status": "completed" }));
        take(&mut self.claude, 1);
        self.command(Ana, "task list", &[]);
        self.command(Ana, "task show", &[&text(&id)[..8]]);
        let id = self.command(Ana, "task create", &["claude", "Look"])["task_id"].take();
        self.command(Ana, "task update", &[text(&id), "cancelled"]);
    }

    fn reviews(&mut self) {
        let request = |head| json!({ "to": "codex@bob", "base": "main", "head": head });
        let id = self.tool(Ana, "request_review of the diff", request("wide"))["ask_id"].take();
        let (time, _) = timed(|| take(&mut self.codex, 1));
        self.note("MCP request_review of the diff, until it is offered", time);
        self.tool(Bob, "accept_review of the diff", json!({ "review_id": id }));
        let views =
            [("diff", None), ("files", None), ("file", Some("part0/file1.rs")), ("search", None)];
        for (view, path) in views {
            let query = (view == "search").then_some("nowhere");
            let read = json!({ "review_id": id, "view": view, "path": path, "query": query });
            self.tool(Bob, &format!("read_review {view}"), read);
        }
        self.command(Bob, "review show --diff", &[text(&id)]);
        let verdict = json!({ "review_id": id, "verdict": "approved", "summary": "Fine" });
        self.tool(Bob, "submit_review", verdict);
        take(&mut self.claude, 1);
        self.tool(Ana, "reviews_asked", json!({}));
        self.command(Ana, "review list", &[]);
        self.command(Ana, "review show", &[&text(&id)[..8]]);
        self.command(Ana, "review export --notes", &[text(&id)]);
        self.command(Ana, "verify", &["main..wide", "--trust", &self.bob.key()]);

        let id = self.tool(Ana, "request_review", request("feature"))["ask_id"].take();
        take(&mut self.codex, 1);
        self.tool(Bob, "decline_review", json!({ "review_id": id, "reason": "No time" }));
        take(&mut self.claude, 1);
        let id = self.tool(Ana, "request_review", request("feature"))["ask_id"].take();
        take(&mut self.codex, 1);
        self.tool(Ana, "cancel_review", json!({ "ask_id": id }));
        for end in ["submit", "decline", "cancel"] {
            let id = self.command(Ana, "review request", &["--as", "claude", "operator"])["ask_id"]
                .take();
            self.command(Ana, "review accept", &[text(&id)]);
            let verdict = [text(&id), "--verdict", "approved", "--summary", "Fine"];
            self.command(
                Ana,
                &format!("review {end}"),
                &verdict[..if end == "submit" { 5 } else { 1 }],
            );
        }
        self.empty_inboxes();
    }

    fn pair_programming(&mut self) {
        let roles = ["Cache", "--writer", "claude", "--reviewer", "codex@bob"];
        let run = self.command(Ana, "pair-program start", &roles);
        let _ = (take(&mut self.claude, 1), take(&mut self.codex, 1));
        std::fs::write(format!("{}/src/lib.rs", text(&run["worktree"])), "// A cache").unwrap();
        let broadcast = |event, payload| json!({ "event_type": event, "payload": payload });
        let commit =
            broadcast("commit_ready", json!({ "commit_ref": "WORKTREE", "summary": "Cache" }));
        self.tool(Ana, "broadcast commit_ready", commit);
        take(&mut self.codex, 1);
        self.tool(Bob, "heartbeat", json!({ "state": "working" }));
        self.tool(Bob, "read_broadcasts", json!({}));
        let verdict = broadcast("review_complete", json!({ "verdict": "changes_requested" }));
        self.tool(Bob, "broadcast review_complete", verdict);
        take(&mut self.claude, 1);
        self.command(Ana, "pair-program list", &[]);
        for verb in ["show", "extend", "stop"] {
            self.command(Ana, &format!("pair-program {verb}"), &[text(&run["run_id"])]);
        }
        self.empty_inboxes();
    }

    fn operating(&mut self) {
        let commands: [(&str, &[&str]); _] = [
            ("status", &[]),
            ("workspaces", &[]),
            ("inbox", &[]),
            ("history", &[]),
            ("history --query", &["nowhere to be found"]),
            ("audit --since", &["1s"]),
            ("audit --kind", &["pairing"]),
            ("audit --query", &["9be07d3"]),
            ("share", &["bob", "guest"]),
            ("unshare", &["bob", "guest"]),
            ("rename", &["bob", "bob"]),
            ("room", &["design", "claude"]),
            ("claim", &["docs/**"]),
            ("budget", &[]),
            ("skills", &[]),
            ("completions", &["bash"]),
            ("setup --dry-run", &["claude"]),
            ("export --out", &["all.jsonl"]),
            ("backup", &["backup.tgz"]),
            ("prune --older-than", &["90d"]),
            ("pause", &[]),
            ("resume", &[]),
            ("down", &[]),
            ("up", &[]),
        ];
        for (words, arguments) in commands {
            self.command(Ana, words, arguments);
        }
        for file in ["all.jsonl", "backup.tgz"] {
            std::fs::remove_file(self.repo.path().join(file)).unwrap();
        }
        let guest = Workspace::new("guest");
        let invitation = self.command(Ana, "pair --no-wait", &[])["invitation"].take();
        let (time, _) = timed(|| guest.run(&["pair", text(&invitation)]));
        self.note("CLI pair INVITATION, which starts its node", time);
        self.command(Ana, "unpair", &["guest"]);
        self.empty_inboxes();
    }

    /// Once each agent has a new message of the other's, nothing older is on its way.
    fn empty_inboxes(&mut self) {
        let _ = (self.claude.send("codex@bob", "Done"), self.codex.send("claude@ana", "Done"));
        for agent in [&mut self.claude, &mut self.codex] {
            while take(agent, 1)[0]["text"] != "Done" {}
        }
    }

    /// The first word of `what` is the tool.
    fn tool(&mut self, side: Side, what: &str, arguments: Value) -> Value {
        let agent = if let Ana = side { &mut self.claude } else { &mut self.codex };
        let (time, result) = timed(|| agent.call(what.split(' ').next().unwrap(), arguments));
        self.note(&format!("MCP {what}"), time);
        result
    }

    /// Gives the first line of its output, if that is JSON.
    fn command(&mut self, side: Side, words: &str, arguments: &[&str]) -> Value {
        let workspace = if let Ana = side { &self.ana } else { &self.bob };
        let mut command = workspace.command(&["--json"]);
        command.args(words.split(' ')).args(arguments).current_dir(self.repo.path());
        let (time, output) = timed(|| command.output().unwrap());
        assert!(output.status.success(), "{words}: {output:?}");
        self.note(&format!("CLI {words}"), time);
        let first = output.stdout.split(|byte| *byte == b'\n').next().unwrap_or_default();
        serde_json::from_slice(first).unwrap_or_default()
    }

    fn note(&mut self, what: &str, time: Duration) {
        self.samples.entry(what.to_owned()).or_default().push(time);
    }
}

fn all_at_once(agent: &mut Adapter, calls: impl Iterator<Item = (&'static str, Value)>) {
    for _ in 0..calls.map(|(tool, arguments)| agent.begin(tool, arguments)).count() {
        let answer = agent.read();
        assert_eq!(answer["result"]["isError"], false, "{answer}");
    }
}

/// The next frames, acknowledged.
fn take(agent: &mut Adapter, count: usize) -> Vec<Value> {
    let frames = Value::from(agent.take(count));
    let ids: Vec<_> = items(&frames).iter().map(|frame| &frame["message_id"]).collect();
    agent.call("acknowledge", json!({ "message_ids": ids }));
    items(&frames).to_vec()
}
