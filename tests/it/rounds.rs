//! Second rounds, and reviews that run out of time.

use serde_json::{Value, json};

use crate::{
    scene::{Scene, await_state, code_on_disk, fake_token, files_under, noise},
    support::{Workspace, eventually, text},
};

fn pack_sizes(workspace: &Workspace) -> Vec<u64> {
    eventually("one round's code is left", || (code_on_disk(workspace).len() == 1).then_some(()));
    let packs = files_under(&workspace.home())
        .into_iter()
        .filter(|file| file.extension() == Some("pack".as_ref()));
    let mut sizes: Vec<_> = packs.map(|pack| pack.metadata().unwrap().len()).collect();
    sizes.sort_unstable();
    sizes
}

#[test]
fn a_second_round_sends_only_new_objects_and_shows_only_what_the_author_changed() {
    let mut scene = Scene::granted();
    scene.repo.commit(&[("big.txt", &noise(1, 100_000))]);
    let first = scene.offer(json!({}));
    scene.accept(&first);
    let comments = json!([{ "file": "src/lib.rs", "line": 2, "severity": "blocker", "comment": "Call it three" }]);
    scene.codex.call("submit_review", json!({ "review_id": first, "verdict": "changes_requested", "summary": "Rename", "comments": comments }));
    scene.claude.reply_to(&first);

    scene.repo.git(&["switch", "--quiet", "main"]);
    scene.repo.commit(&[("README.md", "someone else's work\n")]);
    scene.repo.git(&["rebase", "--quiet", "main", "feature"]);
    scene.repo.commit(&[("src/lib.rs", "fn one() {}\nfn three() {}\n")]);
    let second = scene.offer(json!({ "supersedes": first }));
    let sizes = pack_sizes(&scene.bob);
    assert!(sizes.len() == 2 && sizes[0] < 3_000, "{sizes:?}");

    assert_eq!(scene.accept(&second)["previous"]["comments"], comments);
    let since = scene.read(&second, json!({ "view": "since_previous" }));
    assert!(
        since.contains("Call it three") && since.contains("-fn two() {}\n+fn three() {}"),
        "{since}"
    );
    assert!(!since.contains("someone else") && !since.contains("big.txt"), "{since}");
    assert_eq!(
        scene.read(&second, json!({})).trim_end(),
        scene.repo.git(&["diff", "main...feature"])
    );
}

#[test]
fn a_reviewer_that_no_longer_has_the_earlier_round_asks_for_the_rest() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "--context", "full"]);
    let first = scene.offer(json!({}));
    scene.read(&first, json!({ "view": "tree" }));
    scene.conclude(&first, "changes_requested");
    code_on_disk(&scene.bob).iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));

    scene.repo.commit(&[("new.rs", "fn new() {}\n")]);
    let second = scene.offer(json!({ "supersedes": first }));
    assert_eq!(
        scene.read(&second, json!({})).trim_end(),
        scene.repo.git(&["diff", "main...feature"])
    );
    assert!(
        scene.read(&second, json!({ "view": "file", "path": "README.md" })).contains("untouched")
    );
}

#[test]
fn an_approval_covers_later_rounds_on_the_same_branch_only() {
    let mut scene = Scene::cautious();
    let first = text(&scene.request(json!({}))["ask_id"]).to_owned();
    scene.ana.approve();
    scene.bob.approve();
    await_state(&scene.ana, &first, "offered");
    scene.repo.commit(&[("new.rs", "fn new() {}\n")]);
    let second = scene.offer(json!({ "supersedes": first }));
    assert_eq!(scene.claude.reply_to(&first)["review"]["state"], "superseded");
    assert_eq!(
        scene.codex.refused("accept_review", json!({ "review_id": first }))["code"],
        "invalid_transition"
    );

    scene.repo.git(&["switch", "--quiet", "--create", "elsewhere"]);
    scene.repo.commit(&[("more.rs", "fn more() {}\n")]);
    assert_eq!(
        scene.request(json!({ "supersedes": second, "head": "elsewhere" }))["state"],
        "held"
    );
    scene.ana.approve();
    assert_eq!(scene.bob.approval()["kind"], "inbound_review");
}

#[test]
fn a_force_push_declines_a_review_before_it_is_accepted_and_later_makes_the_verdict_stale() {
    let mut scene = Scene::granted();
    let amend = |scene: &Scene, message| {
        scene.repo.git(&["commit", "--quiet", "--amend", "--message", message])
    };
    let before = scene.offer(json!({}));
    amend(&scene, "Rewritten at once");
    assert_eq!(scene.accept(&before)["moved_to"]["head"], scene.repo.git(&["rev-parse", "HEAD"]));
    assert_eq!(scene.claude.reply_to(&before)["review"]["state"], "declined");

    let after = scene.offer(json!({}));
    assert_eq!(scene.conclude(&after, "approved")["stale"], false);
    amend(&scene, "Rewritten");
    assert_eq!(scene.asked(&after)["stale"], true);

    let during = scene.offer(json!({}));
    scene.accept(&during);
    amend(&scene, "Rewritten again");
    let given = scene.codex.call(
        "submit_review",
        json!({ "review_id": during, "verdict": "approved", "summary": "Fine" }),
    );
    assert_eq!([&given["stale"], &scene.claude.reply_to(&during)["review"]["stale"]], [true, true]);
}

#[test]
fn an_undecided_request_expires_on_whichever_side_runs_out_first() {
    let hasty = |name| Workspace::with_limits(name, "request_expiry_seconds = 2");
    for (ana, bob) in [(hasty("ana"), Workspace::new("bob")), (Workspace::new("ana"), hasty("bob"))]
    {
        let mut scene = Scene::granted_between(ana, bob);
        scene.bob.run(&["share", "ana", "codex", "--requests", "ask"]);
        let id = text(&scene.request(json!({}))["ask_id"]).to_owned();
        assert_eq!(scene.claude.reply_to(&id)["review"]["state"], "expired");
        await_state(&scene.bob, &id, "expired");
        assert_eq!(scene.bob.run(&["approvals"])["approvals"], json!([]));
    }
}

#[test]
fn a_reviewer_that_stays_away_fails_the_review_and_its_late_verdict_is_refused() {
    let bob = Workspace::with_limits("bob", "review_idle_seconds = 1");
    let mut scene = Scene::granted_between(Workspace::new("ana"), bob);
    let id = scene.offer(json!({}));
    scene.accept(&id);
    scene.codex.process.kill().unwrap();
    scene.bob.kill();
    scene.bob.run(&["up"]);
    let outcome = scene.claude.reply_to(&id)["review"].take();
    assert!(
        outcome["state"] == "failed" && text(&outcome["reason"]).contains("stayed away"),
        "{outcome}"
    );
    let late = json!({ "review_id": id, "verdict": "approved", "summary": "Sorry" });
    assert_eq!(
        scene.bob.agent("codex").refused("submit_review", late)["code"],
        "invalid_transition"
    );
}

#[test]
fn an_approval_covers_neither_another_head_nor_an_older_base_nor_a_round_after_unsharing() {
    let mut scene = Scene::cautious();
    scene.bob.run(&["share", "ana", "codex", "--requests", "auto"]);
    scene.repo.commit(&[("second.rs", "fn second() {}\n")]);
    scene.repo.git(&["switch", "--quiet", "--create", "private"]);
    scene.repo.commit(&[("plan.txt", "not for them\n")]);
    let base = scene.repo.git(&["rev-parse", "feature~1"]);
    let approved = text(&scene.request(json!({ "base": base }))["ask_id"]).to_owned();
    scene.ana.approve();
    scene.codex.next();
    scene.conclude(&approved, "changes_requested");

    let state = |scene: &mut Scene, base: &str, head: &str| {
        let later = json!({ "base": base, "head": head, "ref": "feature", "supersedes": approved });
        scene.request(later)["state"].take()
    };
    assert_eq!(state(&mut scene, &base, "private"), "held");
    assert_eq!(state(&mut scene, "main", "feature"), "held");
    assert_eq!(state(&mut scene, &base, "feature"), "queued");
    scene.ana.run(&["unshare", "bob"]);
    scene.ana.run(&["share", "bob", "claude"]);
    assert_eq!(state(&mut scene, &base, "feature"), "held");
}

#[test]
fn an_approved_request_that_has_not_arrived_stays_home_once_a_grant_is_taken_back() {
    let scene = Scene::cautious();
    scene.ana.run(&["pause"]);
    let request = ["review", "request", "codex@bob", "--repo", scene.repo.folder()];
    let id = scene.ana.run(&request)["ask_id"].take();
    scene.ana.approve();
    scene.ana.run(&["share", "bob", "gemini"]);
    assert_eq!(scene.ana.run(&["review", "show", text(&id)])["state"], "queued");
    scene.ana.run(&["unshare", "bob"]);
    assert_eq!(scene.ana.run(&["review", "show", text(&id)])["state"], "cancelled");
}

#[test]
fn taking_a_grant_back_stops_an_approved_stash_and_no_round_that_needed_no_approval() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "gemini"]);
    scene.ana.run(&["pause"]);
    scene.repo.write("src/lib.rs", "fn stashed() {}\n");
    scene.repo.git(&["stash", "--quiet"]);
    let stash = scene.request(json!({ "head": "stash@{0}" }))["ask_id"].take();
    scene.ana.approve();
    scene.repo.write("notes.txt", "for them");
    let first = scene.request(json!({ "head": "WORKTREE" }))["ask_id"].take();
    scene.ana.approve();
    scene.repo.commit(&[("notes.txt", "for them")]);
    let committed = scene.request(json!({ "supersedes": first }))["ask_id"].take();
    scene.ana.run(&["unshare", "bob", "gemini"]);
    let states = [stash, committed].map(|id| scene.asked(text(&id))["state"].take());
    assert_eq!(states, ["cancelled", "queued"]);
}

#[test]
fn taking_a_grant_back_ends_the_release_of_untracked_files_and_shows_in_what_is_held() {
    let mut scene = Scene::granted();
    scene.ana.run(&["share", "bob", "gemini"]);
    scene.ana.run(&["pause"]);
    scene.repo.write("notes.txt", "for them");
    let after = |earlier: &Value| json!({ "head": "WORKTREE", "supersedes": earlier["ask_id"] });
    let first = scene.request(after(&Value::Null));
    scene.ana.approve();
    let second = scene.request(after(&first));
    assert_eq!(second["state"], "queued");
    scene.ana.run(&["unshare", "bob", "gemini"]);
    assert_eq!(scene.asked(text(&second["ask_id"]))["state"], "cancelled");
    assert_eq!(scene.request(after(&second))["state"], "held");

    let names_the_repository =
        || scene.ana.approval()["reasons"].to_string().contains("not granted");
    assert!(!names_the_repository());
    scene.ana.run(&["unshare", "bob", "--repo", scene.repo.folder()]);
    assert!(names_the_repository());
}

#[test]
fn since_previous_goes_back_to_the_last_verdict_over_rounds_that_got_none() {
    let mut scene = Scene::granted();
    let unread = scene.offer(json!({}));
    let judged = scene.offer(json!({ "supersedes": unread }));
    let since = json!({ "review_id": judged, "view": "since_previous" });
    assert!(text(&scene.codex.refused("read_review", since)["hint"]).contains("diff"));
    scene.conclude(&judged, "changes_requested");

    scene.repo.commit(&[("offered.rs", "fn offered() {}\n")]);
    let offered = scene.offer(json!({ "supersedes": judged }));
    let held = scene.request(json!({ "supersedes": offered, "scope": fake_token(1) }));
    assert_eq!(held["state"], "held");
    scene.repo.commit(&[("last.rs", "fn last() {}\n")]);
    let last = scene.offer(json!({ "supersedes": held["ask_id"] }));
    assert_eq!(scene.accept(&last)["previous"]["verdict"], "changes_requested");
    let since = scene.read(&last, json!({ "view": "since_previous" }));
    assert!(
        since.contains("+fn offered") && since.contains("+fn last") && !since.contains("+fn two"),
        "{since}"
    );
}
