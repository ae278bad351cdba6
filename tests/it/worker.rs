//! Unattended reviewers and launched roles, played by shell scripts.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    scene::{await_state, noise},
    support::{Adapter, Background, Repo, Workspace, eventually, isolated, items, text},
};

const APPROVE: &str = r#"echo '{"verdict": "approved", "summary": "Fine", "tokens": 70}'"#;
/// Starts a grandchild, notes its ID and never ends.
const HANG: &str = "sleep 300 & echo $! > ~/pid.new; mv ~/pid.new ~/pid; wait";
const AWAIT_GO: &str = "until [ -e ~/go ]; do sleep 0.02; done";

struct Desk {
    ana: Workspace,
    repo: Repo,
}

impl Desk {
    fn new() -> Self {
        let desk = Self { ana: Workspace::new("ana"), repo: Repo::with_change() };
        desk.ana.furnish();
        desk
    }

    fn file(&self, name: &str) -> PathBuf {
        self.ana.user_home.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        eventually(name, || fs::read_to_string(self.file(name)).ok())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.ana.furnished_command(&[&["--json"], arguments].concat());
        command.current_dir(self.repo.path());
        command
    }

    /// The last line of a command that must end with `code`.
    #[track_caller]
    fn run(&self, arguments: &[&str], code: i32) -> Value {
        let output = self.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().last().unwrap())
            .unwrap()
    }

    fn worker(&self, flags: &[&str], script: &str) -> Background {
        let arguments = [&["worker"], flags, &["--", "sh", "-c", script]].concat();
        let worker = Background::start(&mut self.command(&arguments));
        worker.event("ready");
        worker
    }

    fn ask(&self) -> String {
        ask(&self.ana, "reviewer", &self.repo)
    }

    /// Pairs with a workspace whose agent `dev` may ask `reviewer` freely.
    fn partner(&self, name: &str) -> Workspace {
        let partner = Workspace::new(name);
        self.ana.pair_with(&partner);
        self.ana.run(&["share", name, "reviewer", "--requests", "auto"]);
        partner.run(&["share", "ana", "dev", "--repo", self.repo.folder()]);
        eventually("the reviewer is announced", || {
            partner.run(&["workspaces"]).to_string().contains("reviewer").then_some(())
        });
        partner
    }

    /// Waits until the grandchild of [`HANG`] has ended, and its folder is gone.
    fn await_tidy(&self) {
        let pid = self.read("pid");
        eventually("the process ends", || {
            let mut ps = isolated("ps", self.ana.user_home.path());
            let state = ps.args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
            matches!(state.trim_ascii().first(), None | Some(b'Z')).then_some(())
        });
        eventually("its folder is removed", || {
            fs::read_dir(self.file("tmp")).unwrap().next().is_none().then_some(())
        });
    }
}

fn ask(from: &Workspace, to: &str, repo: &Repo) -> String {
    let request =
        ["review", "request", to, "main..feature", "--repo", repo.folder(), "--as", "dev"];
    text(&from.run(&request)["ask_id"]).to_owned()
}

#[test]
fn a_command_gets_the_whole_diff_in_an_empty_folder_and_its_verdict_is_signed() {
    let desk = Desk::new();
    let lines: String =
        (0..20_000).map(|number| format!("line {number} {}\n", "x".repeat(60))).collect();
    desk.repo.commit(&[("long.txt", &lines)]);
    let verdict = json!({
        "verdict": "changes_requested", "summary": "One bug",
        "comments": [{ "file": "src/lib.rs", "line": 2, "severity": "blocker", "comment": "Why?" }],
    });
    let script = format!("cat > ~/diff; ls -A > ~/folder; yes | head -n 5000000; echo '{verdict}'");
    let (_worker, bob) = (desk.worker(&[], &script), desk.partner("bob"));
    let id = ask(&bob, "reviewer@ana", &desk.repo);
    assert_eq!(await_state(&bob, &id, "completed")["comments"], verdict["comments"]);
    assert_eq!(desk.read("diff").matches("\n+line ").count(), 20_000);
    assert_eq!(desk.read("folder"), "");
    assert!(bob.run(&["review", "export", &id])["signatures"].is_array());
}

#[test]
fn a_process_reaches_its_own_review_and_nothing_else() {
    let desk = Desk::new();
    let script = format!(
        r#"{AWAIT_GO}; other=$(cat ~/go)
        for words in "review show $other" "review list" "send operator hello" status; do
            pairtask --json $words >> ~/answers
        done
        pairtask review submit $PAIRTASK_REVIEW_ID --verdict approved --summary Fine"#
    );
    let worker = desk.worker(&[], &script);
    let (first, second) = (desk.ask(), desk.ask());
    fs::write(desk.file("go.new"), &second).unwrap();
    fs::rename(desk.file("go.new"), desk.file("go")).unwrap();
    let ended = worker.event("ended");
    assert_eq!((text(&ended["review_id"]), text(&ended["verdict"])), (&first[..], "approved"));
    let answers = desk.read("answers");
    let code = |line| serde_json::from_str::<Value>(line).unwrap()["error"]["code"].take();
    let codes: Vec<_> = answers.lines().take(4).map(code).collect();
    assert_eq!(codes, ["not_found", "forbidden", "forbidden", "forbidden"]);
}

#[test]
fn whatever_is_not_a_clean_verdict_fails_and_the_requester_hears_only_the_cause() {
    let desk = Desk::new();
    let cases = [
        ("true".to_owned(), "without a verdict"),
        ("echo approved".to_owned(), "without a verdict"),
        (
            r#"echo '{"verdict": "approved", "summary": "", "coments": []}'"#.to_owned(),
            "without a verdict",
        ),
        (format!("{APPROVE}; exit 3"), "process failed"),
        ("echo 'Quota exceeded' >&2; exit 1".to_owned(), "out of quota"),
    ];
    for (script, cause) in cases {
        let worker = desk.worker(&["--tries", "1"], &format!("echo private words >&2; {script}"));
        let review = await_state(&desk.ana, &desk.ask(), "failed");
        assert!(text(&review["reason"]).contains(cause), "{script}: {review}");
        assert!(!review.to_string().contains("private") && review["verdict"].is_null());
        assert_ne!(text(&worker.event("ended")["last_words"]), "");
    }
}

#[test]
fn a_failed_try_is_repeated_as_often_as_allowed_and_no_more() {
    let desk = Desk::new();
    let script = format!("echo try >> ~/tries; [ -e ~/go ] || exit 1; {APPROVE}");
    let worker = desk.worker(&["--tries", "2"], &script);
    await_state(&desk.ana, &desk.ask(), "failed");
    assert_eq!(desk.read("tries"), "try\ntry\n");
    let id = desk.ask();
    while worker.event("ended")["review_id"] != id {}
    fs::write(desk.file("go"), "").unwrap();
    await_state(&desk.ana, &id, "completed");
}

#[test]
fn a_time_out_a_cancellation_and_a_signal_each_end_the_whole_process_group() {
    let desk = Desk::new();
    let worker = desk.worker(&["--timeout", "2s", "--tries", "1"], HANG);
    assert!(text(&await_state(&desk.ana, &desk.ask(), "failed")["reason"]).contains("out of time"));
    desk.await_tidy();
    drop(worker);

    let mut worker = desk.worker(&[], HANG);
    let start = || {
        fs::remove_file(desk.file("pid")).unwrap();
        (desk.ask(), desk.read("pid")).0
    };
    desk.ana.run(&["review", "cancel", &start(), "--as", "dev"]);
    desk.await_tidy();
    let id = start();
    assert_eq!(worker.end(Signal::INT), Some(0));
    desk.await_tidy();

    let _next = desk.worker(&[], APPROVE);
    await_state(&desk.ana, &id, "completed");
}

#[test]
fn a_worker_and_its_process_outlast_the_node() {
    let desk = Desk::new();
    let submit = "pairtask review submit $PAIRTASK_REVIEW_ID --verdict approved --summary Fine";
    let script = format!("echo try >> ~/tries; {AWAIT_GO}; until {submit}; do sleep 0.1; done");
    let _worker = desk.worker(&[], &script);
    let id = desk.ask();
    desk.read("tries");
    desk.ana.kill();
    fs::write(desk.file("go"), "").unwrap();
    await_state(&desk.ana, &id, "completed");
    assert_eq!(desk.read("tries"), "try\n");
    desk.ana.kill();
    await_state(&desk.ana, &desk.ask(), "completed");
}

#[test]
fn workspaces_take_turns_and_jobs_run_side_by_side() {
    let desk = Desk::new();
    let (bob, cy) = (desk.partner("bob"), desk.partner("cy"));
    for partner in [&bob, &bob, &bob, &cy, &cy] {
        await_state(partner, &ask(partner, "reviewer@ana", &desk.repo), "offered");
    }
    let worker = desk.worker(&["--jobs", "4"], &format!("{AWAIT_GO}; {APPROVE}"));
    let mut first: Vec<_> =
        (0..4).map(|_| text(&worker.event("started")["from"]).to_owned()).collect();
    first.sort();
    assert_eq!(first, ["dev@bob", "dev@bob", "dev@cy", "dev@cy"]);
    let listed = desk.ana.run(&["review", "list"]);
    assert_eq!(items(&listed["reviews"]).iter().filter(|it| it["state"] == "offered").count(), 1);
    fs::write(desk.file("go"), "").unwrap();
    (0..5).for_each(|_| assert_eq!(worker.event("ended")["verdict"], "approved"));
}

#[test]
fn a_spent_budget_holds_back_its_workspace_alone_across_restarts_and_both_sides_are_told() {
    let desk = Desk::new();
    let (worker, bob) = (desk.worker(&[], APPROVE), desk.partner("bob"));
    desk.ana.run(&["budget", "set", "bobs", "--workspace", "bob", "--tokens", "50"]);
    ask(&bob, "reviewer@ana", &desk.repo);
    assert_eq!(worker.event("ended")["tokens"], 70);
    drop(worker);
    desk.ana.kill();

    let worker = desk.worker(&[], r#"echo '{"verdict": "approved", "summary": "Fine"}'"#);
    let held = ask(&bob, "reviewer@ana", &desk.repo);
    for (workspace, inbox) in [(&desk.ana, &["inbox"][..]), (&bob, &["inbox", "--as", "dev"])] {
        eventually("told", || workspace.run(inbox).to_string().contains("budget").then_some(()));
    }
    assert_eq!(desk.ask(), text(&worker.event("ended")["review_id"]));
    assert_eq!(bob.run(&["review", "show", &held])["state"], "offered");

    desk.ana.run(&["budget", "set", "bobs", "--tokens", "500"]);
    assert_eq!(held, text(&worker.event("ended")["review_id"]));
    let used = &desk.ana.run(&["budget"])["budgets"][0]["used"];
    assert_eq!(*used, json!({ "tokens": 70, "reviews": 2, "unknown": 1 }));
}

#[test]
fn a_budget_for_each_workspace_is_spent_by_each_alone_until_it_has_its_own() {
    let desk = Desk::new();
    desk.ana.run(&["budget", "set", "partners", "--each-workspace", "--reviews", "1"]);
    let (worker, bob, cat) = (desk.worker(&[], APPROVE), desk.partner("bob"), desk.partner("cat"));
    let next_served = || text(&worker.event("ended")["review_id"]).to_owned();
    let bobs = || ask(&bob, "reviewer@ana", &desk.repo);
    assert_eq!(bobs(), next_served());
    let held = bobs();
    await_state(&desk.ana, &held, "offered");
    assert_eq!(ask(&cat, "reviewer@ana", &desk.repo), next_served());
    for _ in 0..2 {
        assert_eq!(desk.ask(), next_served());
    }
    assert!(desk.ana.run(&["inbox"]).to_string().contains("is spent for bob"));

    desk.ana.run(&["budget", "reset", "partners"]);
    assert_eq!(held, next_served());
    desk.ana.run(&["budget", "set", "bobs", "--workspace", "bob", "--reviews", "9"]);
    assert_eq!(bobs(), next_served());
}

#[test]
fn an_accepted_review_that_waits_for_a_budget_is_not_failed_as_abandoned() {
    let desk = Desk::new();
    desk.ana.configure("[limits]\nreview_idle_seconds = 1");
    desk.ana.run(&["budget", "set", "all", "--reviews", "0"]);
    let (_worker, _other) = (desk.worker(&[], APPROVE), desk.ana.agent("other"));
    let id = desk.ask();
    eventually("it waits", || {
        desk.ana.run(&["review", "show", &id]).to_string().contains("budget").then_some(())
    });
    desk.ana.run(&["review", "accept", &id, "--as", "reviewer"]);
    // One that was accepted later shows when that time has passed.
    let abandoned = ask(&desk.ana, "other", &desk.repo);
    await_state(&desk.ana, &abandoned, "offered");
    desk.ana.run(&["review", "accept", &abandoned, "--as", "other"]);
    await_state(&desk.ana, &abandoned, "failed");
    assert_eq!(desk.ana.run(&["review", "show", &id])["state"], "accepted");
}

#[test]
fn a_longer_period_brings_back_nothing_that_a_workspace_used_in_one_that_has_run_out() {
    let (desk, set) = (Desk::new(), ["budget", "set", "partners", "--each-workspace"]);
    desk.ana.run(&[&set[..], &["--reviews", "1", "--per", "1s"]].concat());
    let (worker, bob) = (desk.worker(&[], APPROVE), desk.partner("bob"));
    assert_eq!(ask(&bob, "reviewer@ana", &desk.repo), text(&worker.event("ended")["review_id"]));
    let has_no_share = |listed: Value| listed["budgets"].get(1).is_none();
    eventually("the period ends", || has_no_share(desk.ana.run(&["budget"])).then_some(()));
    assert!(has_no_share(desk.ana.run(&[&set[..], &["--per", "7d"]].concat())));
}

#[test]
fn a_review_whose_branch_has_moved_costs_nothing() {
    let desk = Desk::new();
    drop(desk.worker(&[], APPROVE));
    desk.ana.run(&["budget", "set", "all", "--reviews", "5"]);
    let id = desk.ask();
    desk.repo.commit(&[("later.txt", &noise(1, 20))]);
    let _worker = desk.worker(&[], APPROVE);
    assert!(await_state(&desk.ana, &id, "declined")["moved_to"].is_object());
    assert_eq!(desk.ana.run(&["budget"])["budgets"][0]["used"]["reviews"], 0);
}

#[test]
fn what_cannot_work_is_refused_before_any_review_is_taken() {
    let desk = Desk::new();
    let refused = |arguments: &[&str]| desk.run(arguments, 1)["error"]["code"].take();
    assert_eq!(refused(&["worker", "codex"]), "not_found");
    assert_eq!(refused(&["review", "request", "--with", "codex"]), "not_found");
    assert_eq!(refused(&["worker", "acp"]), "invalid_argument");
    assert_eq!(refused(&["worker", "--as", "dev", "--", "cat"]), "forbidden");
    desk.ana.install("claude", "");
    fs::create_dir(desk.file(".claude")).unwrap();
    fs::write(desk.file(".claude/settings.json"), "{ broken").unwrap();
    assert_eq!(refused(&["worker", "claude"]), "invalid_config");
    assert!(!desk.ana.home().exists());

    fs::write(desk.file(".claude/settings.json"), "\u{feff}// Mine\r\n{\"model\": \"m\",}\r\n")
        .unwrap();
    let _worker = desk.worker(&[], APPROVE);
    assert_eq!(refused(&["worker", "claude"]), "duplicate_id");
}

#[test]
fn an_acp_agent_is_refused_other_tools_and_stopped_if_it_runs_one() {
    let desk = Desk::new();
    let script = r#"
        reply() { read -r line; echo "$line" >> ~/heard
            id=$(printf %s "$line" | sed -E 's/.*"id":("[^"]*"|[0-9]*).*/\1/')
            echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
        ask() { echo '{"jsonrpc":"2.0","id":7,"method":"'$1'","params":{"sessionId":"s",'"$2"'}}'
            read -r line; echo "$line" >> ~/answers; }
        may() { ask session/request_permission '"toolCall":{"toolCallId":"'$1'","kind":"'$1'","title":"read_review"},
            "options":[{"optionId":"yes","name":"","kind":"allow_once"},{"optionId":"no","name":"","kind":"reject_once"}]'; }
        reply '{"protocolVersion":1}'; reply '{"sessionId":"s"}'; read -r prompt
        may other; may execute; ask fs/read_text_file '"path":"/notes"'
        echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"tool_call","toolCallId":"c","title":"notes","kind":"read","status":"in_progress"}}}'
        sleep 300"#;
    let worker = desk.worker(&["acp"], &script.replace(",\n            \"options", ",\"options"));
    let review = await_state(&desk.ana, &desk.ask(), "failed");
    assert_eq!(worker.event("ended")["failure"], "strayed", "{review}");
    let parsed = |name| -> Vec<Value> {
        desk.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let (answers, heard) = (parsed("answers"), parsed("heard"));
    assert_eq!([0, 1].map(|at| &answers[at]["result"]["outcome"]["optionId"]), ["yes", "no"]);
    assert_eq!((answers.len(), &answers[2]["error"]["code"]), (3, &json!(-32601)));
    assert!(!heard[0]["params"]["clientCapabilities"].to_string().contains("true"));
}

#[test]
fn with_asks_a_client_in_one_command_and_says_what_went_wrong() {
    let desk = Desk::new();
    let with = |more: &[&'static str]| [&["review", "request", "--with", "claude"], more].concat();
    desk.ana.install("claude", r#"echo "$@" > ~/arguments; submit changes_requested 'One bug'"#);
    assert_eq!(desk.run(&with(&["--scope", "@secrets"]), 0)["summary"], "One bug");
    assert!(!desk.read("arguments").contains("secrets"));

    desk.repo.git(&["switch", "--quiet", "main"]);
    desk.repo.write("README.md", "edited\n");
    assert!(text(&desk.run(&with(&[]), 1)["error"]["hint"]).ends_with("--with claude WORKTREE`"));
    assert_eq!(desk.run(&with(&["WORKTREE"]), 0)["to"], "claude-reviewer");
    assert_eq!(desk.run(&with(&["codex@bob"]), 1)["error"]["code"], "invalid_argument");

    desk.ana.install("claude", r#"echo '{"type": "result", "result": "Not logged in"}'; exit 1"#);
    let failed = desk.run(&with(&["main..feature"]), 1);
    assert!(text(&failed["error"]["message"]).ends_with("Not logged in"), "{failed}");

    desk.ana.install("claude", HANG);
    let mut asking = Background::start(&mut desk.command(&with(&["main..feature"])));
    desk.read("pid");
    assert_eq!(asking.end(Signal::INT), Some(1));
    desk.await_tidy();
    assert_eq!(desk.ana.run(&["review", "list"])["reviews"][0]["state"], "cancelled");
}

const PAIR: [&str; 7] =
    ["pair-program", "start", "Add a cache", "--writer", "claude", "--reviewer", "claude"];
/// As a writer it adds a line a round; as a reviewer it wants two.
const BOTH_ROLES: &str = r#"
if [ -n "$worktree" ]; then
  call read_broadcasts "{\"run_id\":\"$id\"}" >> ~/read
  call send '{"to":"operator","text":"hello"}' > ~/sent
  echo line >> "$worktree/cache"
  call broadcast "{\"run_id\":\"$id\",\"event_type\":\"commit_ready\",\"payload\":{\"commit_ref\":\"WORKTREE\",\"summary\":\"More\"}}"
elif [ -e ~/seen ]; then submit approved Fine
else echo > ~/seen; submit changes_requested 'Too short'
fi"#;

#[test]
fn launched_roles_take_turns_until_approval_and_again_after_an_extension() {
    let desk = Desk::new();
    desk.ana.install("claude", BOTH_ROLES);
    let run = desk.run(&[&PAIR[..], &["--rounds", "1"]].concat(), 0);
    assert_eq!([&run["phase"], &run["writer"]], ["escalated", "claude-writer"]);
    let run = desk.run(&["pair-program", "extend", text(&run["run_id"])], 0);
    assert_eq!((&run["phase"], &run["iteration"]), (&json!("approved"), &json!(2)));
    assert_eq!(desk.repo.git(&["show", &format!("{}:cache", text(&run["branch"]))]), "line\nline");
    assert!(desk.read("read").contains("Too short") && desk.read("sent").contains("forbidden"));
    assert_eq!(desk.ana.run(&["inbox", "--as", "claude-writer"])["messages"], json!([]));
    assert_eq!(desk.run(&PAIR, 0)["phase"], "approved");
}

#[test]
fn a_launched_writer_waits_for_a_reviewer_that_is_an_agent() {
    let desk = Desk::new();
    desk.ana.install("claude", BOTH_ROLES);
    let again = r#"echo '{"verdict": "changes_requested", "summary": "More"}'"#;
    let _worker = desk
        .worker(&[], &format!("if [ -e ~/seen ]; then {APPROVE}; else echo > ~/seen; {again}; fi"));
    let run = desk.run(&[&PAIR[..6], &["reviewer"]].concat(), 0);
    assert_eq!((&run["phase"], &run["iteration"]), (&json!("approved"), &json!(2)));
}

#[test]
fn a_run_stops_when_its_launched_writer_fails_or_is_interrupted_and_an_agent_is_never_displaced() {
    let desk = Desk::new();
    let phase = || desk.ana.run(&["pair-program", "list"])["runs"][0]["phase"].take();
    desk.ana.install("claude", "echo 'Not logged in' >&2; exit 1");
    assert!(text(&desk.run(&PAIR, 1)["error"]["message"]).ends_with("Not logged in"));
    assert_eq!(phase(), "stopped");

    desk.ana.install("claude", HANG);
    let mut running = Background::start(&mut desk.command(&PAIR));
    desk.read("pid");
    running.end(Signal::INT);
    desk.await_tidy();
    assert_eq!(phase(), "stopped");

    let _window = desk.ana.agent("claude");
    let run = desk.run(&[&PAIR[..6], &["codex"]].concat(), 0);
    assert_eq!([&run["phase"], &run["writer"], &run["reviewer"]], ["writing", "claude", "codex"]);
}

#[test]
fn a_writers_tools_edit_the_worktree_and_nothing_outside_it() {
    let desk = Desk::new();
    let (long, outside) = ("é".repeat(9_000), desk.file("outside"));
    desk.repo.write("dos.txt", "one\r\ntwo\r\n");
    fs::write(&outside, "private").unwrap();
    for (target, link) in
        [(&outside, "out"), (&desk.file("absent"), "dangling"), (&".git".into(), "git")]
    {
        symlink(target, desk.repo.path().join(link)).unwrap();
    }
    let mut files = Adapter::start(
        &mut desk.ana.command(&["pair-program", "files", desk.repo.folder()]),
        "test",
    );
    files.call("save_file", json!({ "path": "new/long.txt", "content": long }));
    let (mut read, mut next) = (String::new(), json!(0));
    while !next.is_null() {
        let mut page = files.call("view_file", json!({ "path": "new/long.txt", "cursor": next }));
        (read, next) = (read + text(&page["text"]), page["next_cursor"].take());
    }
    assert_eq!(read, long);
    files.call("edit_file", json!({ "path": "dos.txt", "old": "one\ntwo", "new": "1\n2" }));
    assert_eq!(files.call("view_file", json!({ "path": "dos.txt" }))["text"], "1\r\n2\r\n");
    files.refused("edit_file", json!({ "path": "src/lib.rs", "old": "fn", "new": "" }));
    assert_eq!(
        files.call("search_files", json!({ "query": "two" }))["text"],
        "src/lib.rs:2:fn two() {}\n"
    );
    assert_eq!(files.call("search_files", json!({ "query": "private" }))["text"], "");

    let paths = [
        "out",
        "dangling",
        "git/config",
        ".git/config",
        "a/.GIT/x",
        "a/../../x",
        outside.to_str().unwrap(),
    ];
    for path in paths {
        files.refused("view_file", json!({ "path": path }));
        files.refused("save_file", json!({ "path": path, "content": "" }));
    }
    files.call("delete_file", json!({ "path": "out" }));
    assert_eq!(desk.read("outside"), "private");
    let listed = files.call("list_files", json!({}));
    assert_eq!(listed["text"], "README.md\ndangling\ndos.txt\ngit\nnew/long.txt\nsrc/lib.rs\n");
}
