//! Only what was meant leaves, and space is bounded where it arrives.

use serde_json::json;

use crate::{
    proxy::behind_proxy,
    scene::{Scene, await_state, code_on_disk, fake_token, home_has, noise},
    support::{Repo, Workspace, eventually, items, text},
};

/// Plants a marker in each place that must stay home, and one in a touched file.
fn plant(repo: &Repo) {
    repo.git(&["switch", "--quiet", "main"]);
    repo.commit(&[("old.txt", "IN-OLDER-HISTORY\n")]);
    repo.commit(&[
        ("old.txt", "IN-AN-UNTOUCHED-FILE\n"),
        ("private/plan.txt", "IN-AN-EXCLUDED-UNTOUCHED-FILE\n"),
    ]);
    repo.git(&["switch", "--quiet", "--create", "other"]);
    repo.commit(&[("other.txt", "ON-ANOTHER-BRANCH\n")]);
    repo.git(&["switch", "--quiet", "--force-create", "feature", "main"]);
    repo.commit(&[(".env", "ONLY-IN-BETWEEN\n")]);
    repo.git(&["rm", "--quiet", ".env"]);
    repo.commit(&[
        ("src/lib.rs", "// IN-A-TOUCHED-FILE\n"),
        ("private/notes.txt", "IN-AN-EXCLUDED-CHANGE\n"),
    ]);
}

const ALWAYS_HOME: [&str; 5] = [
    "IN-OLDER-HISTORY",
    "ON-ANOTHER-BRANCH",
    "ONLY-IN-BETWEEN",
    "IN-AN-EXCLUDED-CHANGE",
    "IN-AN-EXCLUDED-UNTOUCHED-FILE",
];

#[test]
fn the_reviewers_home_gets_the_touched_files_and_with_full_context_the_rest_of_the_head() {
    let mut scene = Scene::granted();
    plant(&scene.repo);
    scene.ana.run(&["share", "bob", "--exclude", "private/"]);
    for (context, has_untouched) in [("touched", false), ("full", true)] {
        scene.ana.run(&["share", "bob", "--context", context]);
        let id = scene.offer(json!({}));
        let accepted =
            scene.codex.call("accept_review", json!({ "review_id": id, "checkout": true }));
        assert_eq!(
            (text(&accepted["context"]), &accepted["withheld"]),
            (context, &json!(["private/notes.txt"]))
        );
        let found = scene.read(&id, json!({ "view": "search", "query": "IN-A" }));
        assert_eq!(found.contains("old.txt"), has_untouched, "{found}");

        assert!(home_has(&scene.bob, "IN-A-TOUCHED-FILE"));
        assert_eq!(home_has(&scene.bob, "IN-AN-UNTOUCHED-FILE"), has_untouched);
        for marker in ALWAYS_HOME.into_iter().chain([scene.repo.folder()]) {
            assert!(!home_has(&scene.bob, marker), "{marker}");
        }
        assert_eq!(scene.conclude(&id, "approved")["withheld"], json!(["private/notes.txt"]));
        eventually("the space is given back", || code_on_disk(&scene.bob).is_empty().then_some(()));
    }
}

#[test]
fn a_credential_in_code_is_held_with_file_and_line_and_its_release_is_remembered() {
    let mut scene = Scene::granted();
    let with_token = |seed| format!("# settings\ntoken = \"{}\"\n", fake_token(seed));
    scene.repo.commit(&[("app.toml", &with_token(1))]);
    assert_eq!(scene.request(json!({}))["state"], "held");
    let held = scene.ana.approve();
    assert_eq!(
        (&held["findings"][0]["file"], &held["findings"][0]["line"]),
        (&json!("app.toml"), &json!(2))
    );
    assert!(!held.to_string().contains(&fake_token(1)));
    assert_eq!(scene.request(json!({}))["state"], "queued");

    scene.repo.commit(&[("app.toml", &with_token(2))]);
    let id = text(&scene.request(json!({}))["ask_id"]).to_owned();
    scene.ana.run(&["deny", &id]);
    // The next round must not count the denied one's objects as sent, nor send them.
    scene.repo.commit(&[("app.toml", "token = \"\"\n")]);
    let next = scene.offer(json!({ "supersedes": id }));
    assert_eq!(scene.accept(&next)["accepted"], true);
    assert!(home_has(&scene.bob, &fake_token(1)) && !home_has(&scene.bob, &fake_token(2)));
}

#[test]
fn a_credential_in_a_message_delays_only_its_own_thread() {
    let mut scene = Scene::granted();
    let secret = format!("use this:\n{}", fake_token(3));
    let held = scene.claude.call("send", json!({ "to": "codex@bob", "text": secret }));
    let follow_up = scene.claude.call(
        "send",
        json!({ "to": "codex@bob", "text": "as I said", "in_reply_to": held["message_id"] }),
    );
    assert_eq!([&held["stage"], &follow_up["stage"]], ["held", "held"]);
    scene.claude.send("codex@bob", "unrelated");
    assert_eq!(scene.codex.next()["text"], "unrelated");
    assert_eq!(scene.ana.approve()["findings"][0]["line"], 2);
    assert_eq!(
        scene.codex.take(2).iter().map(|frame| text(&frame["text"])).collect::<Vec<_>>(),
        [&secret, "as I said"]
    );

    let dropped = scene.claude.send("codex@bob", &fake_token(4));
    scene.ana.run(&["deny", &dropped]);
    assert_eq!(scene.claude.reply_to(&dropped)["code"], "forbidden");
    assert_eq!(
        scene.claude.call("send", json!({ "to": "operator", "text": fake_token(4) }))["stage"],
        "delivered"
    );
}

#[test]
fn a_credential_in_a_verdict_is_held_and_if_denied_the_review_fails() {
    let mut scene = Scene::granted();
    for (decision, state, seed) in [("approve", "completed", 5), ("deny", "failed", 6)] {
        let id = scene.offer(json!({}));
        scene.accept(&id);
        let comments =
            json!([{ "file": "src/lib.rs", "severity": "info", "comment": fake_token(seed) }]);
        let given = scene.codex.call("submit_review", json!({ "review_id": id, "verdict": "approved", "summary": "Fine", "comments": comments }));
        assert!(text(&given["waiting_on"]).contains("pairtask approve"));
        assert_eq!(scene.bob.approval()["findings"][0]["file"], "comment 1");
        scene.bob.run(&[decision, &id]);
        assert_eq!(scene.claude.reply_to(&id)["review"]["state"], state);
        assert_eq!(home_has(&scene.ana, &fake_token(seed)), decision == "approve");
    }
}

#[test]
fn a_credential_among_the_untouched_files_holds_them_and_not_the_change() {
    let mut scene = Scene::granted();
    scene.repo.git(&["switch", "--quiet", "main"]);
    scene.repo.commit(&[("deploy.sh", &format!("export GH={}\n", fake_token(7)))]);
    scene.repo.git(&["rebase", "--quiet", "main", "feature"]);
    scene.ana.run(&["share", "bob", "--context", "full"]);
    let id = scene.offer(json!({}));
    let held = scene.ana.approval();
    assert_eq!(
        (&held["kind"], &held["findings"][0]["file"]),
        (&json!("outbound_context"), &json!("deploy.sh"))
    );
    assert_eq!(
        scene.codex.call("accept_review", json!({ "review_id": id, "checkout": true }))["context"],
        "touched"
    );
    assert!(!home_has(&scene.bob, &fake_token(7)));

    scene.ana.approve();
    eventually("they follow", || {
        scene
            .read(&id, json!({ "view": "search", "query": "export" }))
            .contains("deploy.sh")
            .then_some(())
    });
}

#[test]
fn untracked_files_and_stashes_are_held_even_from_a_granted_repository() {
    let mut scene = Scene::granted();
    scene.repo.write("src/lib.rs", "fn uncommitted() {}\n");
    let worktree = |supersedes: &str| json!({ "head": "WORKTREE", "supersedes": supersedes });
    let first = scene.offer(worktree(""));
    assert!(scene.read(&first, json!({})).contains("+fn uncommitted"));

    scene.repo.write("scratch.txt", "one\n");
    let second = text(&scene.request(worktree(&first))["ask_id"]).to_owned();
    assert_eq!(scene.ana.approve()["untracked"], json!(["scratch.txt"]));
    scene.repo.write("scratch.txt", "two\n");
    let third = scene.offer(worktree(&second));
    scene.repo.write("more.txt", "new\n");
    assert_eq!(scene.request(worktree(&third))["state"], "held");
    assert_eq!(scene.ana.approve()["untracked"], json!(["more.txt"]));

    scene.repo.git(&["stash", "--quiet"]);
    assert_eq!(scene.request(json!({ "head": "stash" }))["state"], "held");
}

#[test]
fn narrowing_a_grant_stops_code_that_has_not_left() {
    for narrow in [
        &["unshare", "bob", "--repo"][..],
        &["share", "bob", "--exclude", "*.rs", "--repo"],
        &["unshare", "bob", "claude", "--repo"],
    ] {
        let mut scene = Scene::granted();
        scene.bob.run(&["down"]);
        let id = text(&scene.request(json!({ "scope": "ITS-SCOPE" }))["ask_id"]).to_owned();
        scene.ana.run(&[narrow, &[scene.repo.folder()]].concat());
        assert_eq!(scene.claude.reply_to(&id)["review"]["state"], "cancelled");
        scene.ana.run(&["send", "codex@bob", "behind it"]);
        assert_eq!(scene.codex.next()["text"], "behind it");
        assert!(!home_has(&scene.bob, "fn two") && !home_has(&scene.bob, "ITS-SCOPE"));
    }
}

#[test]
fn a_workspaces_code_is_bounded_and_ended_reviews_make_way() {
    let bob = Workspace::with_limits("bob", "workspace_bytes = 300000\nopen_reviews = 2");
    let mut scene = Scene::granted_between(Workspace::new("ana"), bob);
    scene.repo.commit(&[("big.txt", &noise(1, 250_000))]);
    let first = scene.offer(json!({}));
    let too_much = text(&scene.request(json!({}))["ask_id"]).to_owned();
    let outcome = scene.claude.reply_to(&too_much)["review"].take();
    assert!(
        outcome["state"] == "failed" && text(&outcome["reason"]).contains("workspace_bytes"),
        "{outcome}"
    );

    scene.conclude(&first, "changes_requested");
    scene.offer(json!({}));
    eventually("only one copy is left", || (code_on_disk(&scene.bob).len() == 1).then_some(()));
    scene.offer(json!({ "head": "feature~1" }));
    let too_many = text(&scene.request(json!({ "head": "feature~1" }))["ask_id"]).to_owned();
    assert!(text(&scene.claude.reply_to(&too_many)["review"]["reason"]).contains("open_reviews"));
}

#[test]
fn a_transfer_that_is_cut_shows_its_progress_and_resumes() {
    let (ana, bob, repo) = (Workspace::new("ana"), Workspace::new("bob"), Repo::with_change());
    let invitation = behind_proxy(&ana.invite(&["--repo", repo.folder()]), 1_200_000);
    bob.run(&["pair", &invitation, "--share", "operator", "--requests", "auto"]);
    repo.commit(&[("big.txt", &noise(2, 3_000_000))]);
    let id =
        text(&ana.run(&["review", "request", "operator@bob", "--repo", repo.folder()])["ask_id"])
            .to_owned();
    let stalled = eventually("part of it arrives", || {
        let transfers = bob.run(&["status"])["transfers"].take();
        let is_on_disk =
            code_on_disk(&bob).iter().any(|part| part.metadata().is_ok_and(|m| m.len() > 0));
        items(&transfers).first().filter(|t| is_on_disk && t["bytes"].as_u64() > Some(0)).cloned()
    });
    assert!(stalled["bytes"].as_u64() < stalled["total"].as_u64());

    bob.kill();
    await_state(&bob, &id, "offered");
    assert!(
        std::fs::read_to_string(bob.home().join("node.log"))
            .unwrap()
            .contains("resuming a transfer")
    );
}

#[test]
fn an_unquoted_pattern_excludes_every_file_that_the_shell_made_of_it() {
    let scene = Scene::granted();
    let shared = scene.ana.run(&["share", "bob", "--exclude", "a.key", "b.key"])["shared"].take();
    assert_eq!(
        (&shared["exclude"], &shared["agents"]),
        (&json!(["a.key", "b.key"]), &json!({ "claude": "ask" }))
    );
}
