//! Any repository that git makes gives exactly git's change.

use std::os::unix::{
    ffi::OsStrExt,
    fs::{PermissionsExt, symlink},
};

use super::*;
use crate::model::code::FileNote;

/// Two commits on `topic`, and one on `main` since they parted.
fn diverged(options: &[&str]) -> Project {
    let (kept, moved) = (lines("kept", 0..30), lines("moved", 0..30));
    let project =
        Project::made_with(options, &[("src/a", &kept), ("src/b", &moved), ("doc/c", "c\n")]);
    project.commit(&[("src/a", &kept.replace("line 7", "row 7"))]);
    project.git("mv src/b doc/b");
    project.commit(&[("doc/b", &(moved + "more\n"))]);
    project.advance_main(&[("later", "later\n")]);
    project
}

#[test]
fn each_kind_of_file_is_shown_as_git_shows_it() {
    let names = ["deleted", "mode", "to-link", "to-folder", "from-folder/x", "crlf", "unfinished"];
    let project = Project::with(&names.map(|name| (name, name)));
    project.git("rm deleted to-link to-folder from-folder/x");
    fs::set_permissions(project.root.join("mode"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("/etc/passwd", project.root.join("to-link")).unwrap();
    for name in ["with space", "tab\there", "new\nline", "quo\"te", "-dash", "naïve", "to-folder.x"]
    {
        project.write(name, format!("{name}?\n"));
    }
    fs::create_dir(project.root.join("module")).unwrap();
    project.git(&format!("update-index --add --cacheinfo 160000,{},module", "1".repeat(40)));
    project.commit(&[
        ("to-folder/x", "x\n"),
        ("from-folder", "y\n"),
        ("crlf", "a\r\nb\r\n"),
        ("unfinished", "unfinished\nstill"),
        ("empty", ""),
    ]);
    project.assert_exact(&project.review(), "main...topic");
}

#[test]
fn each_way_of_storing_a_repository_gives_the_same_change() {
    assert_same_change(&[]);
    assert_same_change(&["--object-format=sha256"]);
}

#[test]
#[ignore = "needs git 2.45; .ci/run runs it"]
fn a_reftable_gives_the_same_change() {
    assert_same_change(&["--ref-format=reftable"]);
}

fn assert_same_change(options: &[&str]) {
    let project = diverged(options);
    let review = project.review();
    project.assert_exact(&review, "main...topic");
    assert_eq!(review.send_context(), 0);
    project.git("gc");
    project.assert_exact(&project.review(), "main...topic");
    assert_eq!(resolve(&project.root, "main", "topic").unwrap(), review.manifest().pins);
}

#[test]
fn each_kind_of_clone_gives_the_same_change() {
    let project = diverged(&[]);
    let kinds = [
        "--bare",
        "--sparse",
        "--depth=3 --no-single-branch",
        "--filter=blob:none --no-checkout",
        "--filter=tree:0 --no-checkout",
    ];
    for kind in kinds {
        let clone = project.clone_with(kind);
        let base = if kind == "--bare" { "main" } else { "origin/main" };
        let review = clone.send(&clone.request(base, "HEAD"), None);
        project.assert_exact(&review, "main...topic");
        assert_eq!(review.send_context(), 0, "{kind}");
    }
}

#[test]
fn a_partial_clone_that_cannot_fetch_says_what_to_do() {
    let clone = diverged(&[]).clone_with("--filter=blob:none --no-checkout");
    clone.git("config extensions.partialClone origin");
    clone.git(&format!("remote set-url origin {}", clone.fresh_path().display()));
    assert_says(
        &clone.refusal(&clone.request("origin/main", "HEAD")),
        Code::InvalidRevision,
        "git fetch",
    );
}

#[test]
fn a_shallow_clone_without_the_merge_base_says_what_to_fetch() {
    let clone = diverged(&[]).clone_with("--depth=1 --no-single-branch");
    assert_says(
        &clone.refusal(&clone.request("origin/main", "HEAD")),
        Code::InvalidRevision,
        "--unshallow",
    );
}

#[test]
fn a_shallow_clone_that_ends_inside_the_change_says_what_to_fetch() {
    let project = diverged(&[]);
    project.git("merge main");
    let clone = project.clone_with("--depth=2 --no-single-branch");
    assert_says(
        &clone.refusal(&clone.request("origin/main", "HEAD")),
        Code::InvalidRevision,
        "ends inside",
    );
}

#[test]
fn a_linked_worktree_pins_its_own_head_from_any_subfolder() {
    let project = diverged(&[]);
    let linked = project.at(project.fresh_path());
    project.git(&format!("worktree add -b other {} main", linked.root.display()));
    linked.commit(&[("src/other", "other\n")]);
    let review = linked.at(linked.root.join("src")).review();
    project.assert_exact(&review, "main...other");
    assert_eq!(review.capture.branch.as_deref(), Some("refs/heads/other"));
    assert_eq!(review.capture.repo, repo_id(&project.root).unwrap());
}

#[test]
fn merges_in_the_range_and_several_merge_bases_give_gits_change() {
    let project = diverged(&[]);
    let before = project.git("rev-parse topic");
    project.git("merge main");
    let review = project.review();
    project.assert_exact(&review, "main...topic");
    assert_eq!(review.text(View::Log, None).matches("Author: Ana").count(), 3);

    project.git("switch main");
    project.git(&format!("merge {before}"));
    project.git("switch topic");
    project.commit(&[("last", "last\n")]);
    assert_eq!(project.git("merge-base --all main topic").lines().count(), 2);
    project.assert_exact(&project.review(), "main...topic");
}

#[test]
fn renames_are_paired_as_git_pairs_them() {
    let project = Project::with(&[]);
    let family =
        |n: usize| lines("common", 0..20 + n % 7) + &lines(&format!("own {}", n / 2), 0..n % 13);
    (0..60).for_each(|n| project.write(format!("old/{}/{}", n % 5, n % 47), family(n)));
    project.commit(&[("old/empty", ""), ("old/dos", &lines("dos", 0..9))]);
    project.git("branch -f main");
    project.git("rm -r old");
    for n in 0..50 {
        let content = family(n * 7 % 60) + &lines("fresh", 0..n % 4 * n / 3);
        project.write(format!("new/{}/{}", n % 3, n * 7 % 60), content);
    }
    project.commit(&[("new/empty", ""), ("new/crlf", &lines("dos", 0..9).replace('\n', "\r\n"))]);
    let review = project.review();
    project.assert_exact(&review, "main...topic");
    assert!(
        review.text(View::Files, None).lines().filter(|line| line.starts_with('R')).count() > 30
    );
}

#[test]
fn attributes_and_settings_cannot_hide_a_file() {
    let project = Project::with(&[("a.rs", "safe\n")]);
    project.git("config diff.noprefix true");
    project.commit(&[
        (".gitattributes", "* -diff linguist-generated\n"),
        ("a.rs", "// @generated\nevil\n"),
    ]);
    assert!(
        project
            .review()
            .text(View::Diff, None)
            .contains("+++ b/a.rs\n@@ -1 +1,2 @@\n-safe\n+// @generated\n+evil\n")
    );
}

#[test]
fn what_is_not_plain_text_is_summarised_and_never_dropped() {
    let project = Project::with(&[]);
    project.write("latin", b"caf\xe9\n");
    project.commit(&[
        ("Cargo.lock", "pinned\n"),
        ("image", "\0\x01"),
        ("many", &"\n".repeat(400_001)),
        ("model", "version https://git-lfs.github.com/spec/v1\n"),
    ]);
    let review = project.review();
    let notes: Vec<_> =
        review.open().files(9).unwrap().0.iter().map(|file| (file.note, file.additions)).collect();
    let (generated, lfs) = (Some(FileNote::Generated), Some(FileNote::Lfs));
    let (binary, large) = (Some(FileNote::Binary), Some(FileNote::Large));
    assert_eq!(
        notes,
        [(generated, Some(1)), (binary, None), (None, Some(1)), (large, None), (lfs, Some(1))]
    );

    let diff = review.text(View::Diff, None);
    for part in [
        "[generated file, not shown: +1 -0",
        "[binary file",
        "+caf\\xe9\n",
        "[too large",
        "+version",
    ] {
        assert!(diff.contains(part), "{part} in {diff}");
    }
    assert!(review.text(View::Diff, Some("Cargo.lock")).ends_with("+pinned\n"));
}

#[test]
fn a_name_that_is_not_utf8_is_quoted_and_can_be_asked_for() {
    let project = Project::with(&[]);
    let blob = project.git_with("hash-object -w --stdin", b"inside\n");
    let entry = [format!("100644,{blob},caf").as_bytes(), b"\xe9"].concat();
    project.run(
        &[b"update-index".as_slice(), b"--add", b"--cacheinfo", &entry].map(OsStr::from_bytes),
        b"",
    );
    project.git("commit -m odd");
    let review = project.review();
    assert_eq!(review.text(View::Files, None), "A \"caf\\351\" +1 -0\n");
    assert_eq!(review.text(View::File, Some("\"caf\\351\"")), "inside\n");
}
