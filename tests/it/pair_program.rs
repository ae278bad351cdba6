//! A writer and a reviewer take turns.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Adapter, Repo, Workspace, eventually, isolated, items, text},
};

/// A run that `ana`'s operator has started, once both agents have their roles.
struct Run<'a> {
    ana: &'a Workspace,
    repo: &'a Repo,
    writer: &'a mut Adapter,
    reviewer: &'a mut Adapter,
    id: String,
    worktree: PathBuf,
}

impl<'a> Run<'a> {
    fn start(
        ana: &'a Workspace,
        repo: &'a Repo,
        agents: [&'a mut Adapter; 2],
        flags: &[&str],
    ) -> Self {
        let started = ana.run(
            &[&["pair-program", "start", "Add a cache", "--repo", repo.folder()], flags].concat(),
        );
        assert_eq!((&started["phase"], &started["iteration"]), (&json!("writing"), &json!(1)));
        let [writer, reviewer] = agents;
        let (writers, reviewers) =
            (writer.next()["pair_program"].take(), reviewer.next()["pair_program"].take());
        assert_eq!(
            [&writers["approach_hint"], &reviewers["approach_hint"]],
            ["writer", "reviewer"]
        );
        assert_eq!([&writers["task"], &reviewers["task"]], ["Add a cache"; 2]);
        assert_eq!((&writers["worktree"], reviewers.get("worktree")), (&started["worktree"], None));
        Self {
            ana,
            repo,
            writer,
            reviewer,
            id: text(&started["run_id"]).into(),
            worktree: text(&started["worktree"]).into(),
        }
    }

    fn across(scene: &'a mut Scene, flags: &[&str]) -> Self {
        let flags = [&["--writer", "claude", "--reviewer", "codex@bob"], flags].concat();
        Self::start(&scene.ana, &scene.repo, [&mut scene.claude, &mut scene.codex], &flags)
    }

    fn commit(&self, content: &str) -> String {
        std::fs::write(self.worktree.join("cache.ts"), content).unwrap();
        let git = |arguments: &[&str]| {
            self.repo.git(&[&["-C", self.worktree.to_str().unwrap()], arguments].concat())
        };
        git(&["add", "--all"]);
        git(&["commit", "--quiet", "--message", "Cache"]);
        git(&["rev-parse", "--short", "HEAD"])
    }

    /// The writer commits and says so; gives the review's ID once the reviewer has its notice.
    fn write(&mut self, content: &str) -> String {
        let ready = self.writer.call("broadcast", commit_ready(&self.commit(content)));
        while self.reviewer.next()["review"]["review_id"] != ready["review_id"] {}
        text(&ready["review_id"]).to_owned()
    }

    fn await_phase(&self, phase: &str) -> Value {
        eventually(phase, || {
            Some(self.ana.run(&["pair-program", "show", &self.id]))
                .filter(|run| run["phase"] == phase)
        })
    }
}

fn commit_ready(commit: &str) -> Value {
    json!({ "event_type": "commit_ready", "payload": { "commit_ref": commit, "summary": "Cache the queries" } })
}

fn review_complete(payload: Value) -> Value {
    json!({ "event_type": "review_complete", "payload": payload })
}

fn local() -> (Adapter, Adapter, Workspace, Repo) {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    (ana.agent_in("A", repo.path()), ana.agent("B"), ana, repo)
}

const LOCAL: [&str; 4] = ["--writer", "A", "--reviewer", "B"];

#[test]
fn two_rounds_end_in_a_signed_approval_and_a_command_that_merges_it() {
    let (mut a, mut b, ana, repo) = local();
    let mut run = Run::start(&ana, &repo, [&mut a, &mut b], &LOCAL);
    assert!(
        run.worktree.starts_with(repo.path().canonicalize().unwrap())
            && repo.git(&["status", "--porcelain"]).is_empty()
    );

    let commit = run.commit(&"line\n".repeat(50));
    let payload = json!({ "commit_ref": commit, "summary": "implement the cache", "files_changed": ["cache.ts"], "iteration": 1 });
    let ready = run.writer.call(
        "broadcast",
        json!({ "clone_id": "A", "event_type": "commit_ready", "payload": payload }),
    );
    assert_eq!((&ready["phase"], &ready["iteration"]), (&json!("reviewing"), &json!(1)));
    run.writer.call("heartbeat", json!({ "clone_id": "A", "state": "IDLE" }));
    let comments = json!([{ "file": "cache.ts", "line": 42, "severity": "correction", "comment": "empty input" }]);
    let payload = json!({ "verdict": "changes_requested", "iteration": 1, "comments": comments });
    let done = run.reviewer.call(
        "broadcast",
        json!({ "clone_id": "B", "event_type": "review_complete", "payload": payload }),
    );
    assert_eq!((&done["phase"], &done["iteration"]), (&json!("writing"), &json!(2)));
    run.reviewer.call("heartbeat", json!({ "clone_id": "B", "state": "IDLE" }));

    ana.kill();
    let feedback = run.writer.take(2).remove(1);
    assert_eq!(
        (&feedback["review"]["comments"], &feedback["pair_program"]["iteration"]),
        (&comments, &json!(2))
    );
    let second = run.write("fixed\n");
    assert_eq!(
        run.reviewer.call("accept_review", json!({ "review_id": second }))["supersedes"],
        ready["review_id"]
    );
    run.reviewer.call(
        "submit_review",
        json!({ "review_id": second, "verdict": "approved", "summary": "Good" }),
    );
    assert_eq!(
        [
            &run.writer.next()["pair_program"]["phase"],
            &run.reviewer.next()["pair_program"]["phase"]
        ],
        ["approved"; 2]
    );
    let broadcasts = run.writer.call("read_broadcasts", json!({}))["broadcasts"].take();
    let senders: Vec<_> =
        items(&broadcasts).iter().map(|broadcast| text(&broadcast["clone_id"])).collect();
    assert_eq!(
        (senders, &broadcasts[0]["payload"]["files_changed"]),
        (vec!["A", "B", "A", "B"], &json!(["cache.ts"]))
    );

    let (approved, branch) = (run.await_phase("approved"), run.commit("never reviewed\n"));
    ana.run(&["review", "export", &second, "--notes", "--repo", repo.folder()]);
    ana.run(&[
        "verify",
        &format!("feature..{branch}~1"),
        "--trust",
        &ana.key(),
        "--allow-local",
        "--repo",
        repo.folder(),
    ]);
    assert!(text(&ana.run(&["inbox"])["messages"][0]["text"]).ends_with(text(&approved["merge"])));
    assert!(
        isolated("sh", ana.user_home.path())
            .args(["-c", text(&approved["merge"])])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(std::fs::read_to_string(repo.path().join("cache.ts")).unwrap(), "fixed\n");
}

#[test]
fn what_is_out_of_turn_or_about_something_else_is_refused() {
    let (mut a, mut b, ana, repo) = local();
    let mut run = Run::start(&ana, &repo, [&mut a, &mut b], &LOCAL);
    let code =
        |agent: &mut Adapter, arguments| agent.refused("broadcast", arguments)["code"].take();
    let approve = || review_complete(json!({ "verdict": "approved" }));
    assert_eq!(code(run.reviewer, approve()), "out_of_turn");
    assert_eq!(code(run.writer, commit_ready("HEAD")), "empty_change");
    let older = run.commit("one\n");
    run.commit("two\n");
    assert_eq!(code(run.writer, commit_ready(&older)), "invalid_revision");
    assert_eq!(code(run.reviewer, commit_ready("HEAD")), "out_of_turn");
    assert_eq!(code(&mut ana.agent("C"), approve()), "not_found");

    run.write("three\n");
    assert_eq!(
        [code(run.writer, commit_ready("HEAD")), code(run.writer, approve())],
        ["out_of_turn"; 2]
    );
    for other in [
        json!({ "verdict": "approved", "iteration": 2 }),
        json!({ "verdict": "approved", "commit_ref": older }),
    ] {
        assert_eq!(code(run.reviewer, review_complete(other)), "out_of_turn");
    }
    assert_eq!(
        run.reviewer.refused("heartbeat", json!({ "clone_id": "A", "state": "IDLE" }))["code"],
        "forbidden"
    );

    run.commit("behind the reviewer's back\n");
    assert_eq!(code(run.reviewer, approve()), "out_of_turn");
    assert_eq!(run.await_phase("writing")["iteration"], 1);
}

#[test]
fn five_rounds_escalate_and_the_operator_extends_or_stops() {
    let (mut a, mut b, ana, repo) = local();
    let mut run = Run::start(&ana, &repo, [&mut a, &mut b], &LOCAL);
    for round in 1..=5 {
        run.write(&format!("round {round}\n"));
        let phase = run
            .reviewer
            .call("broadcast", review_complete(json!({ "verdict": "changes_requested" })))["phase"]
            .take();
        assert_eq!(phase, if round < 5 { "writing" } else { "escalated" });
    }
    assert!(text(&ana.run(&["inbox"])["messages"][0]["text"]).contains("pair-program extend"));
    assert_eq!(run.writer.refused("broadcast", commit_ready("HEAD"))["code"], "out_of_turn");
    assert_eq!(ana.refused(&["--as", "A", "pair-program", "extend", &run.id])["code"], "forbidden");
    assert_eq!(ana.run(&["pair-program", "extend", &run.id, "--rounds", "1"])["iteration"], 6);

    let review = run.write("round 6\n");
    assert_eq!(ana.run(&["pair-program", "stop", &run.id])["phase"], "stopped");
    assert_eq!(
        run.reviewer.refused("accept_review", json!({ "review_id": review }))["code"],
        "invalid_transition"
    );
    assert!(run.worktree.exists());
}

#[test]
fn silence_on_ones_turn_escalates_even_across_a_crash() {
    let (mut a, mut b, ana, repo) = local();
    let run =
        Run::start(&ana, &repo, [&mut a, &mut b], &[&LOCAL[..], &["--silence", "2s"]].concat());
    ana.kill();
    // The other side's heartbeats must not keep it alive.
    eventually("it escalates", || {
        (run.reviewer.call("heartbeat", json!({ "state": "WORKING" }))["phase"] == "escalated")
            .then_some(())
    });
    assert!(
        text(&ana.run(&["pair-program", "show", &run.id, "--wait"])["reason"]).contains("writer")
    );
    let extended = ana.run(&["pair-program", "extend", &run.id]);
    assert_eq!((&extended["phase"], &extended["iteration"]), (&json!("writing"), &json!(1)));
}

#[test]
fn the_node_commits_for_a_writer_that_cannot() {
    let (mut a, mut b, ana, repo) = local();
    let run = Run::start(&ana, &repo, [&mut a, &mut b], &LOCAL);
    std::fs::write(run.worktree.join("cache.ts"), "uncommitted\n").unwrap();
    let ready = run.writer.call("broadcast", commit_ready("WORKTREE"));
    assert!(
        text(&run.reviewer.call("read_review", json!({ "review_id": ready["review_id"] }))["text"])
            .contains("+uncommitted")
    );
    assert_eq!(
        repo.git(&["log", "-1", "--format=%an: %s", text(&ready["branch"])]),
        "A: Cache the queries"
    );
}

#[test]
fn a_reviewer_in_another_workspace_needs_one_approval_a_side_and_outlives_crashes() {
    let mut scene = Scene::cautious();
    let flags = ["--writer", "claude", "--reviewer", "codex@bob"];
    let mut run =
        Run::start(&scene.ana, &scene.repo, [&mut scene.claude, &mut scene.codex], &flags);
    let ready = run.writer.call("broadcast", commit_ready(&run.commit("one\n")));
    assert!(text(&ready["waiting_on"]).contains("pairtask approve"));
    scene.ana.approve();
    scene.bob.approval();
    assert_eq!(run.reviewer.call("read_broadcasts", json!({}))["broadcasts"], json!([]));
    assert_eq!(
        run.reviewer.refused("broadcast", review_complete(json!({ "verdict": "approved" })))["code"],
        "out_of_turn"
    );
    scene.bob.approve();

    scene.ana.kill();
    scene.bob.kill();
    let done = run.reviewer.call(
        "broadcast",
        review_complete(json!({ "verdict": "changes_requested", "summary": "More" })),
    );
    assert_eq!((&done["phase"], &done["iteration"]), (&json!("writing"), &json!(2)));
    run.await_phase("writing");
    let second = run.write("two\n");
    assert_eq!(
        run.reviewer
            .call("broadcast", review_complete(json!({ "verdict": "approved", "iteration": 2 })))["phase"],
        "approved"
    );
    assert_eq!(run.writer.reply_to(&second)["origin"], "remote");
    assert!(text(&run.reviewer.next()["text"]).contains("released"));
    assert!(!crate::scene::home_has(&scene.bob, run.worktree.to_str().unwrap()));
}

#[test]
fn either_operator_can_end_a_run_between_workspaces() {
    let mut scene = Scene::granted();
    let id = Run::across(&mut scene, &[]).id;
    scene.bob.run(&["pair-program", "stop", &id]);
    assert_eq!(
        [
            &scene.claude.next()["pair_program"]["phase"],
            &scene.codex.next()["pair_program"]["phase"]
        ],
        ["stopped"; 2]
    );

    let mut run = Run::across(&mut scene, &[]);
    run.write("one\n");
    run.ana.run(&["unpair", "bob"]);
    run.await_phase("stopped");
    while run.reviewer.next()["pair_program"]["phase"] != "stopped" {}
}

#[test]
fn a_reviewers_copy_of_a_run_ends_after_a_restore_of_either_side() {
    let mut scene = Scene::granted();
    let await_stop = |bob: &Workspace, id: &str| {
        let phase = || bob.run(&["pair-program", "show", id])["phase"].take();
        eventually("bob's copy ends", || (phase() == "stopped").then_some(()));
    };
    let restore = |workspace: &Workspace| {
        workspace.run(&["restore", "then.tgz"]);
        workspace.run(&["resume"]);
    };
    scene.ana.run(&["backup", "then.tgz"]);
    let forgotten = Run::across(&mut scene, &[]).id;
    let ended = Run::across(&mut scene, &[]).id;
    scene.bob.run(&["backup", "then.tgz"]);
    scene.ana.run(&["pair-program", "stop", &ended]);
    eventually("ana need not say so again", || {
        scene.ana.run(&["status"])["workspaces"][0]["queued"].is_null().then_some(())
    });
    restore(&scene.bob);
    await_stop(&scene.bob, &ended);
    restore(&scene.ana);
    await_stop(&scene.bob, &forgotten);
}

#[test]
fn a_run_that_is_refused_leaves_no_worktree_or_stops() {
    let mut scene = Scene::granted();
    let start = |writer, reviewer| {
        [
            "pair-program",
            "start",
            "T",
            "--repo",
            scene.repo.folder(),
            "--writer",
            writer,
            "--reviewer",
            reviewer,
        ]
    };
    assert_eq!(scene.ana.refused(&start("unshared", "codex@bob"))["code"], "not_shared");
    assert_eq!(scene.ana.refused(&start("codex@bob", "claude"))["code"], "invalid_argument");
    assert_eq!(scene.repo.git(&["worktree", "list"]).lines().count(), 1);
    scene.ana.run(&start("claude", "nobody@bob"));
    assert_eq!(scene.claude.take(2)[1]["pair_program"]["phase"], "stopped");
}

#[test]
fn what_the_node_commits_for_a_writer_is_held_and_the_writers_git_file_is_not_followed() {
    let mut scene = Scene::granted();
    let (run, decoy) = (Run::across(&mut scene, &[]), Repo::with_change());
    std::fs::write(run.worktree.join(".git"), format!("gitdir: {}/.git\n", decoy.folder()))
        .unwrap();
    std::fs::write(run.worktree.join("notes.txt"), "stray\n").unwrap();
    let ready = run.writer.call("broadcast", commit_ready("WORKTREE"));
    assert_eq!(decoy.git(&["status", "--porcelain"]), "");
    assert_eq!(run.ana.approval()["untracked"], json!(["notes.txt"]));

    // They are committed now, and must still not leave unasked.
    run.ana.run(&["deny", text(&ready["review_id"])]);
    run.ana.run(&["pair-program", "extend", &run.id]);
    run.writer.call("broadcast", commit_ready("HEAD"));
    assert_eq!(run.ana.approval()["untracked"], json!(["notes.txt"]));
}

#[test]
fn an_approval_with_files_withheld_offers_no_merge() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "--exclude", "*.sh"]);
    let mut run = Run::across(&mut scene, &[]);
    std::fs::write(run.worktree.join("unseen.sh"), "never read\n").unwrap();
    run.write("one\n");
    let blocker = json!([{ "file": "cache.ts", "severity": "blocker", "comment": "But" }]);
    let torn = review_complete(json!({ "verdict": "approved", "comments": blocker }));
    assert_eq!(run.reviewer.refused("broadcast", torn)["code"], "invalid_argument");
    run.reviewer.call("broadcast", review_complete(json!({ "verdict": "approved" })));
    let approved = run.await_phase("approved");
    assert!(
        approved["merge"].is_null() && text(&approved["reason"]).contains("unseen.sh"),
        "{approved}"
    );
}

#[test]
fn a_run_whose_task_is_held_waits_for_the_operator_and_is_not_silent() {
    let mut scene = Scene::granted();
    let start = |task: &str| {
        let flags = [
            "--writer",
            "claude",
            "--reviewer",
            "codex@bob",
            "--silence",
            "1s",
            "--repo",
            scene.repo.folder(),
        ];
        text(&scene.ana.run(&[&["pair-program", "start", task][..], &flags].concat())["run_id"])
            .to_owned()
    };
    let (held, later) = (start(&crate::scene::fake_token(1)), start("Plain"));
    assert_eq!(scene.ana.run(&["pair-program", "show", &later, "--wait"])["phase"], "escalated");
    assert_eq!(scene.ana.run(&["pair-program", "show", &held])["phase"], "writing");
    let mut early = commit_ready("HEAD");
    early["run_id"] = json!(held);
    assert!(text(&scene.claude.refused("broadcast", early)["hint"]).contains("pairtask approve"));
    scene.ana.run(&["pair-program", "stop", &held]);
    assert_eq!(scene.ana.run(&["approvals"])["approvals"], json!([]));
}
