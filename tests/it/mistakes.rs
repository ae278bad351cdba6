//! The slips of a newcomer on the command line: each is named, and loses nothing.

use serde_json::json;

use crate::{
    scene::Scene,
    support::{Background, Workspace, eventually, paired, text},
};

fn printed(workspace: &Workspace, arguments: &[&str]) -> String {
    let output = workspace.output(arguments);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn no_output_replaces_a_file_and_a_missing_folder_is_named() {
    let mut scene = Scene::granted();
    let id = scene.offer(json!({}));
    scene.conclude(&id, "approved");
    let notes = scene.ana.user_home.path().join("notes.txt");
    std::fs::write(&notes, "precious").unwrap();
    for command in [
        &["audit", "--out"][..],
        &["export", "--out"],
        &["review", "export", &id, "--out"],
        &["backup"],
    ] {
        for (file, why) in [("notes.txt", "exists already"), ("absent/new", "no folder")] {
            let error = scene.ana.refused(&[command, &[file]].concat());
            assert!(text(&error["message"]).contains(why), "{command:?}: {error}");
        }
    }
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "precious");
}

#[test]
fn a_round_that_lacks_uncommitted_work_says_so_and_knows_its_forerunner_by_a_short_id() {
    let scene = Scene::granted();
    let request = ["review", "request", "codex@bob", "--repo", scene.repo.folder()];
    scene.repo.write("untracked.txt", "no change");
    assert!(!printed(&scene.ana, &request).contains("uncommitted"));
    let first = scene.ana.run(&["review", "list"])["reviews"][0]["ask_id"].take();
    scene.repo.write("src/lib.rs", "fn fixed() {}\n");
    let again = [&request[..], &["--supersedes", &text(&first)[..6]]].concat();
    let second = printed(&scene.ana, &again);
    assert!(second.contains("`..WORKTREE`") && second.contains(text(&first)), "{second}");
    assert!(
        !printed(&scene.ana, &[&request[..], &["..WORKTREE"]].concat()).contains("uncommitted")
    );
}

#[test]
fn a_mistyped_agent_is_named_at_once_and_a_task_says_what_it_is_and_awaits() {
    let scene = Scene::cautious();
    eventually("ana knows of codex", || {
        printed(&scene.ana, &["workspaces"]).contains("codex").then_some(())
    });
    assert!(printed(&scene.ana, &["send", "codx@bob", "hi"]).contains("unlike `codex`"));

    scene.bob.run(&["share", "ana", "operator"]);
    let task = ["task", "create", "operator@bob", "Fix the login", "by Friday"];
    let id = scene.ana.run(&task)["task_id"].take();
    scene.bob.approval();
    let error = scene.bob.refused(&["task", "update", text(&id), "working"]);
    assert!(text(&error["hint"]).contains("pairtask approve"), "{error}");
    scene.bob.approve();
    assert!(printed(&scene.bob, &["inbox"]).contains("| Fix the login\n  | by Friday"));
    let next = format!("pairtask task update {} working", text(&id));
    assert!(printed(&scene.bob, &["task", "show", text(&id)]).contains(&next));
    scene.bob.run(&["task", "update", text(&id), "working"]);
    scene.bob.run(&["task", "update", text(&id), "input-required", "--note", "Which one?"]);
    assert!(printed(&scene.bob, &["task", "show", text(&id)]).contains("pairtask task send"));
    let error = scene.bob.refused(&["task", "show", "0000"]);
    assert!(text(&error["hint"]).contains("pairtask task list"), "{error}");
}

#[test]
fn sharing_a_mistyped_agent_names_the_one_that_stays_unshared() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let _agents = (bob.agent("codex"), bob.agent("claude"));
    let joined = printed(&bob, &["pair", &ana.invite(&[]), "--share", "codx"]);
    assert!(joined.contains("if you meant codex"), "{joined}");
    assert!(printed(&bob, &["share", "ana", "cluade"]).contains("if you meant claude"));
    assert!(!printed(&bob, &["share", "ana", "claude", "claude2", "reviewer"]).contains("Note"));
}

#[test]
fn a_worker_says_how_to_share_it_only_until_it_is_shared() {
    let (ana, _bob) = paired();
    let first_line = |agent| {
        let mut worker = ana.command(&["worker", "--agent", agent, "--", "true"]);
        Background::start(&mut worker).text().unwrap()
    };
    ana.run(&["share", "bob", "shared"]);
    assert!(first_line("private").ends_with("To let a paired workspace ask:"));
    assert_eq!(first_line("shared"), "Serving reviews as `shared` until Ctrl-C.");
}

#[test]
fn a_workers_script_that_could_never_run_is_refused_before_it_fails_a_review() {
    let ana = Workspace::new("ana");
    std::fs::write(ana.user_home.path().join("review.sh"), "exit 0").unwrap();
    for (command, hint) in [(&["./review.sh"][..], "chmod +x"), (&["sh", "review.sh"], "$PWD")] {
        let error = ana.refused(&[&["worker", "--"], command].concat());
        assert!(text(&error["hint"]).contains(hint), "{error}");
    }
}
