//! A bound socket is one agent in one project, whatever that agent plants there.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    scene::{Scene, await_state, home_has},
    support::{Adapter, Repo, Workspace, eventually, isolated, text},
};

const OUTSIDE: &str = "words from outside the project";

/// `pairtask sandbox`, holding a socket for the agent `boxed`.
struct Held {
    holder: Child,
    folder: TempDir,
    /// The agent's own home, which has no workspace.
    home: TempDir,
    project: PathBuf,
}

impl Held {
    fn new(workspace: &Workspace, project: &Path) -> Self {
        let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut command = workspace.command(&["sandbox", "--json", "--agent", "boxed"]);
        command.arg(folder.path()).arg("--project").arg(project).stdout(Stdio::piped());
        let (mut holder, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let held = Self { holder, folder, home, project: project.to_owned() };
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["agent"], "boxed", "{line}");
        held
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = isolated(env!("CARGO_BIN_EXE_pairtask"), self.home.path());
        command.env("PAIRTASK_SOCKET", self.folder.path().join("agent.sock"));
        command.args(arguments).current_dir(&self.project);
        command
    }

    fn json(&self, arguments: &[&str]) -> Value {
        let output = self.command(&[&["--json"], arguments].concat()).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn agent(&self) -> Adapter {
        Adapter::start(&mut self.command(&["mcp"]), "test")
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.holder.kill().ok();
        self.holder.wait().ok();
    }
}

fn review_of(head: &str) -> Value {
    json!({ "to": "operator", "base": "main", "head": head })
}

fn review_in(repo: &Path) -> Value {
    json!({ "to": "operator", "base": "main", "head": "feature", "repo": repo })
}

/// A program in the project that leaves a file there, so that only being run decides whether it does.
fn plant(repo: &Repo) -> (String, PathBuf) {
    let (program, marker) = (repo.path().join(".git/planted"), repo.path().join(".git/ran"));
    fs::write(&program, format!("#!/bin/sh\n: > '{}'\n", marker.display())).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    (program.to_str().unwrap().to_owned(), marker)
}

fn plant_filter(repo: &Repo) -> PathBuf {
    let (program, marker) = plant(repo);
    repo.git(&["config", "filter.planted.clean", &program]);
    repo.write(".git/info/attributes", "* filter=planted\n");
    marker
}

fn borrow_objects(repo: &Repo, from: &Repo) {
    repo.write(".git/objects/info/alternates", format!("{}/.git/objects\n", from.folder()));
}

#[test]
fn a_bound_socket_is_one_agent_and_never_the_operator() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let held = Held::new(&ana, repo.path());
    held.json(&["send", "operator", "hello"]);
    assert_eq!(ana.run(&["inbox"])["messages"][0]["from"], "boxed");
    let elsewhere = held.home.path().join("socket");
    let refused: [&[&str]; 8] = [
        &["--as", "other", "inbox"],
        &["approvals"],
        &["audit"],
        &["down"],
        &["pair", "--no-wait"],
        &["share", "bob", "--repo", repo.folder()],
        &["sandbox", "--agent", "other", elsewhere.to_str().unwrap()],
        &["pair-program", "start", "--writer", "boxed", "--reviewer", "other", "task"],
    ];
    for arguments in refused {
        assert_eq!(held.json(arguments)["error"]["code"], "forbidden", "{arguments:?}");
    }
    assert_eq!(fs::read_dir(held.home.path()).unwrap().count(), 0);
    assert!(!repo.path().join(".pairtask-runs").exists());
}

#[test]
fn the_socket_outlasts_a_crash_of_the_node_and_closes_with_its_holder() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let mut held = Held::new(&ana, repo.path());
    ana.kill();
    eventually("the socket is back", || held.json(&["inbox"]).get("messages").cloned());
    let folder = held.folder.path().to_str().unwrap().to_owned();
    let second = ["sandbox", "--agent", "other", "--project", repo.folder(), &folder];
    assert!(text(&ana.refused(&second)["message"]).contains("in use"));

    kill_process(Pid::from_child(&held.holder), Signal::TERM).unwrap();
    assert!(held.holder.wait().unwrap().success());
    assert_eq!(held.json(&["inbox"])["error"]["code"], "node_unavailable");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_project_or_folder_that_would_show_too_much_is_refused() {
    let (ana, repo, free) = (Workspace::new("ana"), Repo::with_change(), Repo::empty());
    let refused = |project: &Path, folder: &Path| {
        let (project, folder) = (project.to_str().unwrap(), folder.to_str().unwrap());
        ana.refused(&["sandbox", "--agent", "boxed", "--project", project, folder])["code"].take()
    };
    assert_eq!(refused(ana.user_home.path(), &free.path().join("socket")), "forbidden");
    assert_eq!(refused(repo.path(), &repo.path().join("socket")), "forbidden");
    assert_eq!(refused(repo.path(), free.path()), "invalid_argument");
}

#[test]
fn attachments_come_only_from_inside_the_project_and_arrive_beside_the_socket() {
    let (ana, repo, other) = (Workspace::new("ana"), Repo::with_change(), Repo::empty());
    other.write("notes", OUTSIDE);
    symlink(other.path().join("notes"), repo.path().join("link")).unwrap();
    let held = Held::new(&ana, repo.path());
    let mut boxed = held.agent();
    let with = |to: &str, path: &Path| json!({ "to": to, "text": "see", "attachments": [path] });
    let climbing = Path::new("..").join(other.path().file_name().unwrap()).join("notes");
    for path in [other.path().join("notes"), other.path().join("none"), climbing, "link".into()] {
        assert_eq!(boxed.refused("send", with("operator", &path))["code"], "forbidden");
    }
    assert!(!home_has(&ana, OUTSIDE));
    boxed.call("send", with("operator", "README.md".as_ref()));
    let sent = ana.run(&["inbox"])["messages"][0]["attachments"][0].take();
    assert_eq!(fs::read_to_string(text(&sent["path"])).unwrap(), "untouched\n");

    let files = [other.path().join("notes")];
    let task =
        json!({ "assignee": "boxed", "title": "t", "description": "d", "attachments": files });
    let id = ana.agent("free").call("create_task", task)["task_id"].take();
    for holder in [boxed.next(), boxed.call("get_task", json!({ "task_id": id }))] {
        let path = Path::new(text(&holder["attachments"][0]["path"]));
        assert!(path.starts_with(held.folder.path()), "{path:?}");
        assert_eq!(fs::read_to_string(path).unwrap(), OUTSIDE);
    }
}

#[test]
fn a_sandboxed_agent_asks_for_rounds_of_review_and_checks_one_out() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let user = ana.user_home.path();
    fs::write(user.join(".gitconfig"), "[include]\npath = more\n").unwrap();
    fs::write(user.join("more"), "[core]\nexcludesFile = ~/ignored\n").unwrap();
    fs::write(user.join("ignored"), "*.private\n").unwrap();
    let held = Held::new(&ana, repo.path());
    let (mut boxed, mut free) = (held.agent(), ana.agent_in("free", repo.path()));

    let mut ask = json!({ "to": "free", "base": "main", "head": "feature" });
    let first = boxed.call("request_review", ask.clone())["ask_id"].take();
    assert_eq!(boxed.call("reviews_asked", json!({}))["reviews"][0]["stale"], false);
    repo.commit(&[("second.rs", "two\n")]);
    assert!(boxed.call("reviews_asked", json!({}))["reviews"][0]["moved_to"].is_object());
    repo.write("third.rs", "three\n");
    repo.write("my.private", "ignored by the user's own settings\n");
    (ask["head"], ask["supersedes"]) = (json!("WORKTREE"), first);
    let id = boxed.call("request_review", ask)["ask_id"].take();
    let accepted = free.call("accept_review", json!({ "review_id": id, "checkout": true }));
    let checkout = Path::new(text(&accepted["checkout"]));
    assert!(checkout.join("third.rs").exists() && checkout.join("README.md").exists());
    assert!(!checkout.join("my.private").exists());

    let ask = json!({ "to": "boxed", "base": "main", "head": "feature" });
    let accept =
        json!({ "review_id": free.call("request_review", ask)["ask_id"], "checkout": true });
    for _ in 0..2 {
        let checkout =
            PathBuf::from(text(&boxed.call("accept_review", accept.clone())["checkout"]));
        assert!(checkout.starts_with(held.folder.path()));
        assert_eq!(fs::read_to_string(checkout.join("second.rs")).unwrap(), "two\n");
    }
}

#[test]
fn no_link_or_setting_leads_a_review_to_another_repository() {
    let (ana, repo, other) = (Workspace::new("ana"), Repo::with_change(), Repo::with_change());
    let foreign = other.commit(&[("notes", OUTSIDE)]);
    let held = Held::new(&ana, repo.path());
    let mut boxed = held.agent();
    symlink(other.path(), repo.path().join("link")).unwrap();
    repo.write("file/.git", format!("gitdir: {}/.git\n", other.folder()));
    repo.write("common/.git/HEAD", "ref: refs/heads/feature\n");
    repo.write("common/.git/commondir", format!("{}/.git\n", other.folder()));
    for folder in [other.folder(), "link", "file", "common"] {
        let error = boxed.refused("request_review", review_in(folder.as_ref()));
        assert_eq!(error["code"], "forbidden", "{folder}: {error}");
    }
    repo.git(&["config", "core.worktree", other.folder()]);
    assert_eq!(boxed.refused("request_review", review_of("WORKTREE"))["code"], "forbidden");
    repo.git(&["config", "--unset", "core.worktree"]);
    borrow_objects(&repo, &other);
    repo.git(&["branch", "borrowed", &foreign]);
    boxed.refused("request_review", review_of("borrowed"));
    assert!(!home_has(&ana, OUTSIDE));

    ana.agent_in("free", repo.path()).call("request_review", review_of("borrowed"));
    assert!(home_has(&ana, OUTSIDE), "without a fence, the same request does reach it");
}

#[test]
fn the_users_git_settings_are_not_quoted_in_errors() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let settings = ana.user_home.path().join(".gitconfig");
    fs::write(&settings, format!("[private]note = {OUTSIDE}\n")).unwrap();
    let held = Held::new(&ana, repo.path());
    symlink(&settings, repo.path().join(".git/objects/info/alternates")).unwrap();
    // git looks into its objects for the first file and fails at the second, so its words are passed on.
    repo.write("first", "one\n");
    repo.write("second", "two\n");
    repo.write(".git/info/attributes", "second filter=missing\n");
    repo.git(&["config", "filter.missing.required", "true"]);
    let error = held.agent().refused("request_review", review_of("WORKTREE"));
    assert!(!error.to_string().contains(OUTSIDE), "{error}");
    let error = ana.agent_in("free", repo.path()).refused("request_review", review_of("WORKTREE"));
    assert!(error.to_string().contains(OUTSIDE), "without a fence, git does quote it: {error}");
}

#[test]
fn a_planted_filter_runs_neither_for_uncommitted_work_nor_for_a_run() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let held = Held::new(&ana, repo.path());
    let (mut boxed, mut free) = (held.agent(), ana.agent_in("free", repo.path()));
    let start = ["pair-program", "start", "--writer", "boxed", "--reviewer", "free", "--repo"];
    let run = ana.run(&[&start[..], &[repo.folder(), "task"]].concat());
    let marker = plant_filter(&repo);
    repo.write("new.rs", "new\n");
    fs::write(Path::new(text(&run["worktree"])).join("work.rs"), "work\n").unwrap();

    boxed.call("request_review", review_of("WORKTREE"));
    let payload = json!({ "commit_ref": "WORKTREE", "summary": "done" });
    let ready =
        boxed.call("broadcast", json!({ "event_type": "commit_ready", "payload": payload }));
    assert_eq!(ready["phase"], "reviewing");
    assert!(!marker.exists());
    free.call("request_review", review_of("WORKTREE"));
    assert!(marker.exists(), "without a fence, the filter does run");
}

#[test]
fn a_planted_promisor_remote_is_never_called() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let held = Held::new(&ana, repo.path());
    let ((program, marker), blob) = (plant(&repo), repo.git(&["rev-parse", "feature:src/lib.rs"]));
    fs::remove_file(repo.path().join(".git/objects").join(&blob[..2]).join(&blob[2..])).unwrap();
    for (key, value) in [("url", repo.folder()), ("promisor", "true"), ("uploadpack", &program)] {
        repo.git(&["config", &format!("remote.planted.{key}"), value]);
    }
    let error = held.agent().refused("request_review", review_of("feature"));
    assert_eq!(error["code"], "invalid_revision", "{error}");
    assert!(!marker.exists());
    ana.agent_in("free", repo.path()).refused("request_review", review_of("feature"));
    assert!(marker.exists(), "without a fence, it is called");
}

#[test]
fn the_fence_holds_for_context_that_is_copied_later_and_after_a_restart() {
    for is_moved_out in [false, true] {
        let (mut scene, other) = (Scene::cautious(), Repo::empty());
        scene.ana.run(&["share", "bob", "boxed", "--context", "full"]);
        scene.bob.run(&["share", "ana", "--requests", "auto"]);
        let held = Held::new(&scene.ana, scene.repo.path());
        let ask = json!({ "to": "codex@bob", "base": "main", "head": "feature" });
        let id = text(&held.agent().call("request_review", ask)["ask_id"]).to_owned();
        drop(held);
        scene.ana.kill();
        if is_moved_out {
            let [own, outside] = [&scene.repo, &other].map(|repo| repo.path().join(".git/objects"));
            fs::remove_dir_all(&outside).unwrap();
            fs::rename(&own, &outside).unwrap();
            borrow_objects(&scene.repo, &other);
        }
        scene.ana.approve();
        await_state(&scene.bob, &id, "offered");
        let accepted =
            scene.codex.call("accept_review", json!({ "review_id": id, "checkout": true }));
        let has_context = Path::new(text(&accepted["checkout"])).join("README.md").exists();
        assert_eq!(has_context, !is_moved_out);
    }
}

#[test]
fn a_linked_worktree_reaches_its_own_repository_and_cannot_name_another() {
    let (ana, repo, other) = (Workspace::new("ana"), Repo::with_change(), Repo::with_change());
    let trees = tempfile::tempdir().unwrap();
    let [ours, theirs] = ["ours", "theirs"].map(|name| trees.path().join(name));
    for (repo, tree) in [(&repo, &ours), (&other, &theirs)] {
        repo.git(&["worktree", "add", "--quiet", "--detach", tree.to_str().unwrap()]);
    }
    fs::write(ours.join("new.rs"), "new\n").unwrap();
    Held::new(&ana, &ours).agent().call("request_review", review_of("WORKTREE"));

    fs::copy(theirs.join(".git"), ours.join(".git")).unwrap();
    let error = Held::new(&ana, &ours).json(&["review", "request", "operator", "main..feature"]);
    assert_eq!(error["error"]["code"], "forbidden", "{error}");
}
