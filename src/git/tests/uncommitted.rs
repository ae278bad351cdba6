//! `WORKTREE` pins what `git add --all` would commit, and leaves the repository as it was.

use super::*;

#[test]
fn uncommitted_work_is_pinned_without_writing_to_the_repository() {
    let project =
        Project::with(&[("edited", "1\n"), ("deleted", "d\n"), (".gitignore", "*.log\n")]);
    project.commit(&[("committed", "c\n")]);
    project.write("staged", "s\n");
    project.git("add staged");
    project.write("edited", "2\n");
    project.write("new/untracked", "u\n");
    project.write("debug.log", "IGNORED\n");
    fs::remove_file(project.root.join("deleted")).unwrap();

    let before = files_below(&project.root);
    let request = project.request("main", "WORKTREE");
    let review = project.send(&request, None);
    assert_eq!(review.send_context(), 0);
    assert_eq!(project.send(&request, None).manifest(), review.manifest());
    assert_eq!(files_below(&project.root), before);

    let Capture { untracked, branch, followed, off_branch, .. } = &review.capture;
    assert_eq!(untracked.iter().map(|path| &path.0).collect::<Vec<_>>(), ["new/untracked"]);
    assert_eq!(
        (branch.as_deref(), followed, off_branch),
        (Some("refs/heads/topic"), &None, &false)
    );
    assert!(!project.objects_in(&review.receiver).contains("IGNORED"));
    project.commit(&[]);
    project.assert_exact(&review, "main...topic");
}

#[test]
fn files_outside_a_sparse_checkout_are_not_deletions() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let project =
            Project::made_with(&["--object-format=sha256"], &[("in/a", "a\n"), ("out/b", "b\n")]);
        project.git(&format!("sparse-checkout set {index} in"));
        project.write("in/a", "edited\n");
        project.write("elsewhere/new", "new\n");
        let review = project.send(&project.request("HEAD", "WORKTREE"), None);
        assert_eq!(review.text(View::Files, None), "A elsewhere/new +1 -0\nM in/a +1 -1\n");
    }
}

#[test]
fn a_linked_worktree_gives_its_own_uncommitted_work() {
    let project = Project::with(&[("a", "a\n")]);
    let linked = project.at(project.fresh_path());
    project.git(&format!("worktree add {}", linked.root.display()));
    project.write("a", "not this\n");
    linked.write("big", lines("big", 0..100_000));
    let review = linked.send(&linked.request("HEAD", "WORKTREE"), None);
    assert_eq!(review.text(View::Files, None), "A big +100000 -0\n");
}

#[test]
fn a_clean_worktree_is_its_commit_and_a_bare_repository_has_none() {
    let project = Project::with(&[("a", "a\n")]);
    assert_eq!(project.refusal(&project.request("HEAD", "WORKTREE")).code, Code::EmptyChange);
    project.commit(&[("a", "b\n")]);
    assert_eq!(
        project.send(&project.request("main", "WORKTREE"), None).manifest(),
        project.review().manifest()
    );
    let bare = project.clone_with("--bare");
    assert_says(&bare.refusal(&bare.request("main", "WORKTREE")), Code::InvalidRevision, "bare");
}

#[test]
fn a_nested_repository_that_cannot_be_pinned_is_named_as_the_cause() {
    let project = Project::with(&[("a", "a\n")]);
    project.git("init --template= inner");
    let refusal = || project.refusal(&project.request("HEAD", "WORKTREE"));
    assert_says(&refusal(), Code::InvalidRevision, "`inner` is a git repository");

    let inner = project.at(project.root.join("inner"));
    inner.commit(&[("b", "b\n")]);
    project.commit(&[]);
    inner.write("b", "dirty\n");
    assert_says(&refusal(), Code::EmptyChange, "inside a submodule");
    assert!(!refusal().hint.contains("WORKTREE"));
}
