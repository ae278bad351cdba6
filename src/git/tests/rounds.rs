//! A second round sends only what is new, and shows what the author did.

use super::*;

fn since(review: &Review, previous: &Review) -> String {
    let request =
        ReadRequest { previous: Some(previous.manifest()), ..reading(View::SincePrevious) };
    pages(&review.open(), request, 200).concat()
}

/// What follows the remark that the base has changed.
fn since_rebase(review: &Review, previous: &Review) -> String {
    let shown = since(review, previous);
    let (remark, rest) = shown.split_once('\n').unwrap();
    let (was, is) = (previous.manifest().pins.base.as_str(), review.manifest().pins.base.as_str());
    assert!(remark.starts_with(&format!("[the base has changed from {was} to {is};")), "{shown}");
    assert!(remark.contains("not part of this review"));
    rest.into()
}

fn changed_lines(diff: &str) -> Vec<&str> {
    let is_name = |line: &str| line.starts_with("+++") || line.starts_with("---");
    diff.lines().filter(|line| line.starts_with(['+', '-']) && !is_name(line)).collect()
}

fn object_count(pack: &Path) -> u8 {
    fs::read(pack).unwrap()[11]
}

#[test]
fn a_follow_up_sends_only_new_objects_and_outlives_the_first_round() {
    let project = Project::with(&[("a", "1\n"), ("b", "b\n"), ("rest", "rest\n")]);
    project.commit(&[("a", "2\n")]);
    let first = project.review();
    first.send_context();
    project.commit(&[("b", "c\n")]);

    assert_eq!(object_count(&project.review_after(&first, false).pack(CHANGE)), 4);
    let second = project.review_after(&first, true);
    assert_eq!(object_count(&second.pack(CHANGE)), 3);
    assert_eq!(second.send_context(), 0);
    assert_eq!(object_count(&second.pack(CONTEXT)), 0);
    fs::remove_dir_all(&first.receiver).unwrap();
    project.assert_exact(&second, "main...topic");
    assert_eq!(since(&second, &first).trim_end(), project.git("diff HEAD~ HEAD"));

    let same = project.review_after(&second, true);
    assert_eq!(object_count(&same.pack(CHANGE)), 0);
    assert_eq!(since(&same, &second), "[the author changed nothing since the previous round]\n");
}

#[test]
fn a_receiver_that_lost_the_first_round_gets_exactly_a_first_round() {
    let project = Project::with(&[("a", "1\n"), ("rest", "rest\n")]);
    project.commit(&[("a", "SUPERSEDED\n")]);
    let first = project.review();
    first.send_context();
    project.commit(&[("a", "3\n")]);
    let second = project.review_after(&first, true);
    second.capture_context();
    let manifest = second.manifest();
    let error = project.failure(|into| admit(&second.pack(CHANGE), manifest, None, into, ROOMY));
    assert_eq!(error.code, Code::InvalidPack);

    let (again, fresh) = (project.fresh_path(), project.review());
    fresh.send_context();
    admit(&second.pack(Part { whole: true, ..CHANGE }), manifest, None, &again, ROOMY).unwrap();
    admit_context(&second.pack(Part { whole: true, ..CONTEXT }), manifest, &again, ROOMY).unwrap();
    assert_eq!(project.objects_in(&again), project.objects_in(&fresh.receiver));

    let change = Change::open(&again, manifest, None).unwrap();
    let since =
        |previous| change.read(&ReadRequest { previous, ..reading(View::SincePrevious) }, 999);
    assert_says(&since(Some(first.manifest())).unwrap_err(), Code::NotFound, "no longer here");
    assert_says(&since(None).unwrap_err(), Code::InvalidArgument, "supersedes no other");
}

#[test]
fn a_rebase_is_not_shown_as_the_authors_work() {
    let text = lines("a", 0..40);
    let project = Project::with(&[("a", &text), ("undone", "as it was\n")]);
    project.commit(&[("a", &text.replace("a line 5\n", "first round\n")), ("undone", "tried\n")]);
    let first = project.review();
    project.advance_main(&[
        ("a", &text.replace("a line 30\n", "upstream\n")),
        ("other", "upstream\n"),
    ]);
    project.git("rebase main");
    let rebased = project.review_after(&first, false);
    assert!(since_rebase(&rebased, &first).starts_with("[the author changed nothing"));

    let edited = fs::read_to_string(project.root.join("a"))
        .unwrap()
        .replace("a line 20\n", "second round\n");
    project.commit(&[("a", &edited), ("undone", "as it was\n")]);
    let second = project.review_after(&first, false);
    assert_eq!(
        changed_lines(&since(&second, &first)),
        ["-a line 20", "+second round", "-tried", "+as it was"]
    );
}

#[test]
fn a_conflict_that_was_resolved_by_dropping_the_bases_line_is_shown() {
    let project = Project::with(&[("a", "old\n")]);
    project.commit(&[("a", "mine\n")]);
    let first = project.review();
    project.advance_main(&[("a", "security fix\n")]);
    project.git("merge -X ours main");
    let shown = since_rebase(&project.review_after(&first, false), &first);
    assert!(shown.starts_with("[a conflicted") && shown.contains("\n-security fix\n"), "{shown}");
}

#[test]
fn a_file_that_the_author_renamed_between_rounds_is_a_rename() {
    let project = Project::with(&[]);
    project.commit(&[("draft", &lines("a", 0..20))]);
    let first = project.review();
    project.git("mv draft final");
    project.commit(&[("final", &lines("a", 0..21))]);
    assert_eq!(
        since(&project.review_after(&first, false), &first).trim_end(),
        project.git("diff -M HEAD~ HEAD")
    );
}

#[test]
fn commits_that_the_base_has_absorbed_leave_the_log() {
    let project = Project::with(&[]);
    project.commit(&[("a", "a\n")]);
    project.commit(&[("b", "b\n")]);
    let first = project.review();
    project.git("branch -f main topic~1");
    project.advance_main(&[("c", "c\n")]);
    project.advance_main(&[("d", "d\n")]);
    project.git("merge main");
    let log = project.review_after(&first, false).text(View::Log, None);
    let listed: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("commit ")).collect();
    assert_eq!(listed.join("\n"), project.git("rev-list main..topic"));
}

#[test]
fn a_base_that_skips_commits_is_announced_first() {
    let project = Project::with(&[]);
    project.commit(&[("a", "a\n")]);
    let first = project.review();
    project.commit(&[("skipped", "skipped\n")]);
    project.commit(&[("b", "b\n")]);
    project.git("branch -f main topic~1");
    let second = project.review_after(&first, false);
    assert_eq!(changed_lines(&since_rebase(&second, &first)), ["+b"]);
}

#[test]
fn a_rename_in_the_base_is_not_shown_as_the_authors_work() {
    let text = lines("a", 0..40);
    for upstream in [text.clone(), text.replace("a line 30\n", "upstream\n")] {
        let project = Project::with(&[("a", &text)]);
        project.commit(&[("a", &text.replace("a line 5\n", "first round\n"))]);
        let first = project.review();
        project.git("switch main");
        project.git("mv a z");
        project.commit(&[("z", &upstream)]);
        project.git("rebase main topic");
        assert_eq!(
            since_rebase(&project.review_after(&first, false), &first),
            "[the author changed nothing since the previous round]\n"
        );

        project.commit(&[("z", &(upstream.replace("a line 5\n", "first round\n") + "more\n"))]);
        let shown = since_rebase(&project.review_after(&first, false), &first);
        assert!(shown.starts_with("diff --git a/z b/z\n"), "{shown}");
        assert_eq!(changed_lines(&shown), ["+more"]);
    }
}
