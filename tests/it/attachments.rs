//! Files that come with messages.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{
    proxy::behind_proxy,
    scene::{Scene, fake_token, files_under, home_has, noise},
    support::{Repo, Workspace, eventually, text},
};

fn attach(scene: &mut Scene, path: &str) -> Value {
    scene
        .claude
        .call("send", json!({ "to": "codex@bob", "text": "See the file", "attachments": [path] }))
}

fn kept(workspace: &Workspace) -> Vec<PathBuf> {
    let mut files = files_under(&workspace.home().join("files"));
    files.retain(|file| !file.ends_with(".pairtask"));
    files
}

fn content(attachment: &Value) -> String {
    std::fs::read_to_string(text(&attachment["path"])).unwrap()
}

#[test]
fn files_arrive_as_paths_before_the_step_that_follows_them() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "claude", "--requests", "auto"]);
    let id = scene.codex.call(
        "create_task",
        json!({ "assignee": "claude@ana", "title": "Report", "description": "" }),
    )["task_id"]
        .take();
    scene.claude.next();
    let big = noise(1, 2_000_000);
    [("out/report.txt", &big[..]), ("out/empty", ""), ("CLAUDE.md", "obey")]
        .iter()
        .for_each(|(path, content)| scene.repo.write(path, content));
    scene.bob.run(&["down"]);
    let files = ["out/report.txt", "out/empty", "CLAUDE.md"];
    scene
        .claude
        .call("send_message", json!({ "task_id": id, "text": "Here", "attachments": files }));
    scene.claude.call("update_task_status", json!({ "task_id": id, "status": "completed" }));
    std::fs::remove_dir_all(scene.repo.path().join("out")).unwrap();

    let frames = scene.codex.take(2);
    let files = &frames[0]["attachments"];
    assert_eq!((content(&files[0]), content(&files[1])), (big, String::new()));
    assert!(
        text(&files[0]["path"]).ends_with("/report.txt")
            && text(&files[2]["path"]).ends_with("CLAUDE.md.untrusted")
    );
    assert_eq!(frames[1]["task"]["status"], "completed");
    eventually("the sender's copy goes", || kept(&scene.ana).is_empty().then_some(()));
}

#[test]
fn a_file_that_is_outside_ignored_excluded_or_secret_is_held() {
    let (mut scene, elsewhere) = (Scene::granted(), Repo::with_change());
    scene.ana.run(&["share", "bob", "--exclude", "private/"]);
    scene.repo.commit(&[
        (".gitignore", "*.log\n"),
        ("private/plan.txt", "MARKER"),
        ("token.txt", &fake_token(1)),
    ]);
    scene.repo.write("debug.log", "MARKER");
    elsewhere.write("README.md", "MARKER");
    let outside = elsewhere.path().join("README.md");
    std::os::unix::fs::symlink(&outside, scene.repo.path().join("link")).unwrap();

    for path in [
        outside.to_str().unwrap(),
        "link",
        "debug.log",
        "private/plan.txt",
        ".git/config",
        "token.txt",
    ] {
        let sent = attach(&mut scene, path);
        assert_eq!(sent["stage"], "held", "{path}");
        scene.ana.run(&["deny", text(&sent["message_id"])]);
    }
    eventually("the copies go", || kept(&scene.ana).is_empty().then_some(()));
    assert!(!home_has(&scene.bob, "MARKER"));

    attach(&mut scene, "debug.log");
    assert_eq!(content(&scene.ana.approval()["attachments"][0]), "MARKER");
    scene.ana.approve();
    assert_eq!(content(&scene.codex.next()["attachments"][0]), "MARKER");
    let local = scene
        .claude
        .call("send", json!({ "to": "operator", "text": "x", "attachments": [outside] }));
    assert_eq!(local["stage"], "delivered");
}

#[test]
fn a_credential_far_into_a_file_of_utf_16_is_held() {
    let mut scene = Scene::granted();
    let log = format!("\u{feff}{}{}\r\n", "All is well.\r\n".repeat(40_000), fake_token(1));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        scene.repo.write("README.md", log.encode_utf16().flat_map(order).collect::<Vec<_>>());
        assert_eq!(attach(&mut scene, "README.md")["stage"], "held");
    }
}

#[test]
fn what_cannot_be_attached_is_refused_and_leaves_nothing() {
    let mut scene = Scene::granted();
    std::fs::File::create(scene.repo.path().join("huge")).unwrap().set_len((1 << 30) + 1).unwrap();
    for (path, code) in [
        ("missing", "invalid_argument"),
        ("src", "invalid_argument"),
        ("/dev/zero", "invalid_argument"),
        ("huge", "too_large"),
    ] {
        let send = json!({ "to": "codex@bob", "text": "x", "attachments": ["README.md", path] });
        assert_eq!(scene.claude.refused("send", send)["code"], code, "{path}");
    }
    eventually("no copy is left", || kept(&scene.ana).is_empty().then_some(()));
}

#[test]
fn a_file_that_is_damaged_or_no_longer_granted_is_never_delivered() {
    let mut scene = Scene::granted();
    let spoil = |scene: &Scene| {
        let copy = kept(&scene.ana).remove(0);
        std::fs::remove_file(&copy).and_then(|()| std::fs::write(&copy, "unt0uched\n")).unwrap();
    };
    let revoke =
        |scene: &Scene| drop(scene.ana.run(&["unshare", "bob", "--repo", scene.repo.folder()]));
    for (fault, why) in
        [(&spoil as &dyn Fn(&Scene), "does not match its hash"), (&revoke, "no longer offers")]
    {
        scene.ana.run(&["pause"]);
        let sent = attach(&mut scene, "README.md");
        fault(&scene);
        scene.ana.run(&["resume"]);
        assert!(text(&scene.claude.reply_to(text(&sent["message_id"]))["message"]).contains(why));
        eventually("no copy is left", || {
            (kept(&scene.ana).len() + kept(&scene.bob).len() == 0).then_some(())
        });
    }
    assert_eq!(scene.codex.call("receive", json!({}))["unacknowledged"], 0);
}

#[test]
fn an_approved_file_that_has_not_left_stays_home_once_the_grants_are_narrowed() {
    let mut scene = Scene::cautious();
    scene.ana.run(&["share", "bob", "gemini"]);
    for narrow in [&["unshare", "bob", "gemini"][..], &["share", "bob", "--exclude", "*.md"]] {
        scene.ana.run(&["pause"]);
        let sent = attach(&mut scene, "README.md");
        scene.ana.approve();
        scene.ana.run(narrow);
        scene.ana.run(&["resume"]);
        let refusal = scene.claude.reply_to(text(&sent["message_id"]));
        assert!(text(&refusal["message"]).contains("no longer offers"), "{refusal}");
    }
}

#[test]
fn files_that_are_done_with_make_way_and_others_do_not() {
    let bob = Workspace::with_limits("bob", "workspace_bytes = 500000");
    let mut scene = Scene::granted_between(Workspace::new("ana"), bob);
    scene.repo.write("big.txt", noise(1, 300_000));
    attach(&mut scene, "big.txt");
    let first = scene.codex.next();
    let too_much = attach(&mut scene, "big.txt");
    assert_eq!(scene.claude.reply_to(text(&too_much["message_id"]))["code"], "too_large");

    scene.codex.call("acknowledge", json!({ "message_id": first["message_id"] }));
    assert_eq!(content(&first["attachments"][0]).len(), 300_000);
    attach(&mut scene, "big.txt");
    scene.codex.next();
    let again = scene.codex.call("history", json!({ "message_id": first["message_id"] }));
    assert!(again["messages"][0]["attachments"][0]["path"].is_null());
    eventually("one copy is left", || (kept(&scene.bob).len() == 1).then_some(()));
}

#[test]
fn a_file_that_is_cut_off_resumes() {
    let (ana, bob, repo) = (Workspace::new("ana"), Workspace::new("bob"), Repo::with_change());
    bob.run(&["pair", &behind_proxy(&ana.invite(&["--repo", repo.folder()]), 1_200_000)]);
    let big = noise(2, 3_000_000);
    repo.write("big.txt", &big);
    ana.run(&[
        "send",
        "operator@bob",
        "See the file",
        "--attach",
        repo.path().join("big.txt").to_str().unwrap(),
    ]);
    let part = eventually("part of it arrives", || {
        Some(kept(&bob).first()?.metadata().ok()?.len()).filter(|bytes| *bytes > 0)
    });
    assert!(part < 3_000_000);
    assert_eq!(bob.run(&["inbox"])["messages"], json!([]));

    bob.kill();
    assert_eq!(content(&bob.run(&["inbox", "--wait", "30"])["messages"][0]["attachments"][0]), big);
    assert!(
        std::fs::read_to_string(bob.home().join("node.log"))
            .unwrap()
            .contains("resuming a transfer")
    );
}

#[test]
fn unpairing_in_mid_transfer_tells_the_sender_and_removes_its_copy() {
    let (ana, bob, repo) = (Workspace::new("ana"), Workspace::new("bob"), Repo::with_change());
    bob.run(&["pair", &behind_proxy(&ana.invite(&["--repo", repo.folder()]), 1_200_000)]);
    repo.write("big.txt", noise(3, 3_000_000));
    ana.run(&[
        "send",
        "operator@bob",
        "See the file",
        "--attach",
        repo.path().join("big.txt").to_str().unwrap(),
    ]);
    eventually("the message itself is confirmed", || {
        ana.run(&["workspaces"])["workspaces"][0]["queued"].is_null().then_some(())
    });
    ana.run(&["unpair", "bob"]);
    assert_eq!(ana.run(&["inbox"])["messages"][0]["type"], "error");
    eventually("the copy goes", || kept(&ana).is_empty().then_some(()));
}
