//! Revisions are never guessed, and a branch is followed.

use super::*;

fn one_commit_ahead() -> Project {
    let project = Project::with(&[("a", "1\n")]);
    project.commit(&[("a", "2\n")]);
    project
}

#[test]
fn a_change_of_no_file_is_refused() {
    let project = one_commit_ahead();
    assert_says(&project.refusal(&project.request("topic", "main")), Code::EmptyChange, "swapped");
    project.commit(&[("a", "1\n")]);
    assert_says(
        &project.refusal(&project.request("main", "topic")),
        Code::EmptyChange,
        "changes no file",
    );
    assert_eq!(resolve(&project.root, "main", "topic").unwrap_err().code, Code::EmptyChange);
}

#[test]
fn a_name_with_two_meanings_is_refused() {
    let project = one_commit_ahead();
    let short = project.git("rev-parse --short topic");
    assert!(resolve(&project.root, "main", &short).is_ok());
    project.git("tag topic main");
    project.git(&format!("branch {short} main"));
    project.git("branch WORKTREE main");
    for head in ["topic", "topic~0", &short, "WORKTREE"] {
        assert_says(
            &project.refusal(&project.request("main", head)),
            Code::InvalidRevision,
            "ambiguous",
        );
    }
    assert!(resolve(&project.root, "main", "refs/heads/topic").is_ok());
}

#[test]
fn a_short_id_of_two_objects_is_refused() {
    let project = one_commit_ahead();
    let short = &project.git("rev-parse topic")[..4];
    let id =
        |text: &String| git2::Oid::hash_object(git2::ObjectType::Blob, text.as_bytes()).unwrap();
    let twin =
        (0..u32::MAX).map(|n| n.to_string()).find(|text| id(text).to_string().starts_with(short));
    project.git_with("hash-object -w --stdin", twin.unwrap().as_bytes());
    assert_says(
        &project.refusal(&project.request("main", short)),
        Code::InvalidRevision,
        "ambiguous",
    );
}

#[test]
fn what_is_not_one_related_commit_is_refused() {
    let project = one_commit_ahead();
    let orphan = project.git("commit-tree -m orphan HEAD^{tree}");
    for head in
        ["", "nope", "--all", "main..topic", "topic:a", ":/step", "topic^{tree}", "a\0b", &orphan]
    {
        assert_eq!(
            project.refusal(&project.request("main", head)).code,
            Code::InvalidRevision,
            "{head}"
        );
    }
}

#[test]
fn a_request_follows_ref_then_the_named_branch_then_the_branch_at_its_head() {
    let project = one_commit_ahead();
    project.git("branch alias");
    project.git("tag -a v1 -m v1");
    let followed = |head: &str, follow| {
        let request = CaptureRequest { follow, ..project.request("main", head) };
        capture(&request, &project.fresh_path()).unwrap().followed.map(|followed| followed.branch)
    };
    let id = project.git("rev-parse HEAD");
    assert_eq!(followed("topic", Some("alias")).unwrap(), "refs/heads/alias");
    assert_eq!(followed("alias", None).unwrap(), "refs/heads/alias");
    for head in [&id, "v1", "@", "alias~0"] {
        assert_eq!(followed(head, None).unwrap(), "refs/heads/topic", "{head}");
    }
    project.commit(&[("a", "3\n")]);
    project.git("branch -D alias");
    assert_eq!(followed(&id, None), None);
}

#[test]
fn only_a_new_tip_is_a_move() {
    let project = one_commit_ahead();
    let Capture { repo, followed, manifest, .. } = project.review().capture;
    let moved = || moved(&repo, followed.as_ref().unwrap(), &manifest.pins.range()).unwrap();
    project.advance_main(&[("b", "b\n")]);
    assert_eq!(moved(), None);
    project.git("rebase main");
    assert_eq!(moved(), Some(resolve(&project.root, "main", "topic").unwrap().range()));
    project.git("switch main");
    project.git("branch -D topic");
    assert_eq!(moved(), None);
}

#[test]
fn a_stash_and_a_detached_commit_are_off_branch() {
    let project = one_commit_ahead();
    project.commit(&[("a", "3\n")]);
    project.write("a", "stashed\n");
    project.git("stash");
    let off_branch = |head| project.send(&project.request("main", head), None).capture.off_branch;
    assert!(off_branch("stash@{0}"));
    assert!(!off_branch("topic~1"));
    project.git("switch --detach");
    assert!(!off_branch("HEAD"));
    project.commit(&[("a", "4\n")]);
    assert!(off_branch("HEAD"));
}

#[test]
fn the_default_base_is_the_copy_that_the_work_left_last() {
    let origin = one_commit_ahead();
    assert_eq!(default_range(&origin.root).unwrap(), ("main".into(), "topic".into()));
    let clone = origin.clone_with("--branch main");
    clone.git("remote set-head origin main");
    assert_eq!(default_range(&clone.root).unwrap(), ("origin/main".into(), "main".into()));

    origin.advance_main(&[("b", "b\n")]);
    clone.git("fetch");
    clone.git("switch -c work origin/main");
    assert_eq!(default_range(&clone.root).unwrap().0, "origin/main");
    clone.commit(&[("c", "c\n")]);
    clone.git("branch -f main");
    clone.git("switch --detach");
    assert_eq!(default_range(&clone.root).unwrap(), ("main".into(), "HEAD".into()));
}

#[test]
fn a_note_gains_each_line_once() {
    assert_lines_are_added_once(&[]);
    assert_lines_are_added_once(&["--object-format=sha256"]);
}

#[test]
#[ignore = "needs git 2.45; .ci/run runs it"]
fn a_note_in_a_reftable_gains_each_line_once() {
    assert_lines_are_added_once(&["--object-format=sha256", "--ref-format=reftable"]);
}

fn assert_lines_are_added_once(options: &[&str]) {
    let project = Project::made_with(options, &[]);
    let head = project.git("rev-parse HEAD").try_into().unwrap();
    assert_eq!(read_note(&project.root, &head).unwrap(), None);
    for line in ["one", "two", "one"] {
        add_note_line(&project.root, &head, line).unwrap();
    }
    assert_eq!(read_note(&project.root, &head).unwrap().unwrap(), "one\ntwo\n");
    assert_eq!(project.git("notes --ref=pairtask show"), "one\ntwo");
}

#[test]
fn a_name_too_short_for_an_id_is_unknown() {
    let project = one_commit_ahead();
    for head in ["b", "abc", "abc~1"] {
        let error = project.refusal(&project.request("main", head));
        assert_says(&error, Code::InvalidRevision, "names no commit");
    }
}

#[test]
fn worktree_is_suggested_only_where_it_would_help() {
    let project = one_commit_ahead();
    let refusal = |head| project.refusal(&project.request("topic", head));
    assert_says(&refusal("worktree"), Code::InvalidRevision, "WORKTREE, in capitals");
    assert_says(&refusal("topic"), Code::EmptyChange, "give WORKTREE");
    for head in ["topic", "worktree"] {
        assert!(!resolve(&project.root, "topic", head).unwrap_err().hint.contains("WORKTREE"));
    }
}
