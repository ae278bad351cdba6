//! Only what was meant leaves.

use super::*;

#[test]
fn older_history_other_branches_and_passing_files_stay_home() {
    // A few objects are packed in process, and many by git, which has deltas at hand to reuse.
    for extra_files in [0, 250] {
        let shared = lines("shared", 0..200);
        let project = Project::with(&[("a", &format!("{shared}OLDER\n")), ("rest", "UNTOUCHED\n")]);
        project.commit(&[("a", &shared)]);
        project.git("branch -f main");
        project.advance_main(&[("a", &format!("{shared}ELSEWHERE\n"))]);
        project.commit(&[(".env", "PASSING\n"), ("a", &format!("{shared}PASSING\n"))]);
        project.git("rm .env");
        (0..extra_files).for_each(|n| project.write(format!("extra/{n}"), n.to_string()));
        project.commit(&[("a", &format!("{shared}WANTED\n"))]);
        project.git("gc --aggressive");

        let review = project.review();
        assert!(!project.objects_in(&review.receiver).contains("UNTOUCHED"));
        assert_eq!(review.send_context(), 0);
        let objects = project.objects_in(&review.receiver);
        let markers = ["OLDER", "ELSEWHERE", "PASSING", ".env", "WANTED", "UNTOUCHED"];
        assert_eq!(
            markers.map(|marker| objects.contains(marker)),
            [false, false, false, false, true, true]
        );
        let index = review.pack(CHANGE).with_extension("idx");
        project.git(&format!("verify-pack {}", index.display()));
    }
}

#[test]
fn a_request_outlives_its_repository() {
    let project = Project::with(&[("a", "1\n")]);
    project.commit(&[("a", "2\n")]);
    let review = project.review();
    fs::remove_dir_all(&project.root).unwrap();
    assert_eq!(review.pack(Part { whole: true, ..CHANGE }), review.pack(CHANGE));
    let change =
        Change::open(&review.sender, review.manifest(), Some(&review.capture.repo)).unwrap();
    assert!(pages(&change, reading(View::Diff), 999)[0].ends_with("-1\n+2\n"));
}

#[test]
fn patterns_match_at_least_what_gitignore_would() {
    let project = Project::with(&[]);
    let paths = ["a/b/Key.PEM", "a/secrets/x", "key.pem", "secrets-not", "secrets/deep/y"];
    project.commit(&paths.map(|path| (path, path)));
    let cases: [(&[&str], &[usize]); 5] = [
        (&["*.pem", "**/*.pem", "*.{pem,key}"], &[0, 2]),
        (&["secrets", "secrets/", "secrets/**", "secrets/*", " secrets ", "./secrets/"], &[1, 4]),
        (&["/secrets", "secrets/deep"], &[4]),
        (&["/*.pem", "/key.pem"], &[2]),
        (&["a/**/x"], &[1]),
    ];
    for (globs, expected) in cases {
        let expected: Vec<_> = expected.iter().map(|&position| paths[position]).collect();
        for glob in globs {
            assert_eq!(project.review_without(&[glob]).withheld(), expected, "{glob}");
        }
    }
    let on_disk = project.root.join("secrets").display().to_string();
    for glob in [&on_disk, "", "/", "!keep", "../x", "~/x", "[a", "*.pem,*.key", "[[:digit:]]"] {
        assert_eq!(check_globs(&[glob.into()]).unwrap_err().code, Code::InvalidArgument, "{glob}");
    }
}

#[test]
fn excluded_content_stays_home_under_any_name() {
    let secret = |name: &str| lines(&format!("PRIVATE {name}"), 0..20);
    let project =
        Project::with(&[("plain", "plain\n"), ("overwritten", "old\n"), ("vault/keep", "")]);
    for name in ["moved", "edited", "copied", "pasted", "changed", "twin"] {
        project.write(format!("vault/{name}"), secret(name));
    }
    project.commit(&[("twin", &secret("twin")), ("entering", &secret("entering"))]);
    project.git("branch -f main");
    project.git("mv vault/moved vault/edited .");
    project.git("mv entering vault");
    project.commit(&[
        ("edited", &(secret("edited") + "more\n")),
        ("copied", &(secret("copied") + "more\n")),
        ("overwritten", &(secret("pasted") + "more\n")),
        ("vault/changed", "PRIVATE\n"),
        ("empty", ""),
        ("public", "public\n"),
    ]);

    let review = project.review_without(&["vault"]);
    let outside: Vec<_> =
        review.withheld().into_iter().filter(|path| !path.starts_with("vault")).collect();
    assert_eq!(outside, ["copied", "edited", "entering", "moved", "overwritten"]);
    review.send_context();
    for folder in [&review.sender, &review.receiver] {
        assert!(!project.objects_in(folder).contains("PRIVATE"));
    }
    assert!(review.text(View::Diff, Some("vault/changed")).contains("[withheld"));
    assert_eq!(review.text(View::File, Some("plain")), "plain\n");
}

#[test]
fn a_path_matches_as_it_was_typed_in_any_folder() {
    let project = Project::with(&[]);
    let paths = ["app/[id]/x.ts", "app/[user-id]/y.ts", "sub/conf/prod.yml", "{{name}}/z"];
    project.commit(&paths.map(|path| (path, path)));
    for (glob, position) in [
        ("app/[id]/x.ts", 0),
        ("app/[id]/*.ts", 0),
        ("app/[user-id]", 1),
        ("./conf/prod.yml", 2),
        ("[op]rod.yml", 2),
        ("{{name}}/z", 3),
    ] {
        assert_eq!(project.review_without(&[glob]).withheld(), [paths[position]], "{glob}");
    }
}

#[test]
fn a_partial_clone_fetches_the_originals_or_refuses() {
    let secret = lines("PRIVATE", 0..20);
    let origin = Project::with(&[("secrets/c", &secret)]);
    let exclude = ["secrets/".into()];
    for reachable in [true, false] {
        let clone = origin.clone_with("--filter=blob:none --sparse");
        clone.commit(&[("copy", &format!("{secret}one\n"))]);
        let request = CaptureRequest { exclude: &exclude, ..clone.request("origin/main", "HEAD") };
        if reachable {
            assert_eq!(clone.send(&request, None).withheld(), ["copy"]);
        } else {
            clone.git(&format!("remote set-url origin {}", clone.fresh_path().display()));
            assert_says(&clone.refusal(&request), Code::InvalidRevision, "git fetch");
        }
    }
}

#[test]
fn a_file_that_was_excluded_only_inside_the_range_stays_home() {
    let project = Project::with(&[]);
    let secret = lines("PRIVATE", 0..20);
    project.commit(&[("secrets/c", "PRIVATE\n"), ("secrets/d", &secret)]);
    project.git("mv secrets/c secrets/d .");
    project.commit(&[("d", &format!("{secret}more\n")), ("public", "public\n")]);
    assert_eq!(project.review_without(&["secrets/"]).withheld(), ["c", "d"]);

    let (clone, exclude) =
        (project.clone_with("--filter=tree:0 --no-checkout"), ["secrets".into()]);
    let request = CaptureRequest { exclude: &exclude, ..clone.request("origin/main", "HEAD") };
    assert_eq!(clone.send(&request, None).withheld(), ["c", "d"]);
}

#[test]
fn a_copy_stays_home_however_much_is_added_to_it() {
    let secret = lines("PRIVATE", 0..4);
    let project = Project::with(&[("secrets/c", &secret), ("secrets/marks", "*\n")]);
    let padding = lines("padding", 0..900) + "*\n";
    project.git("mv secrets/c c");
    project.commit(&[("c", &(secret + &padding)), ("unrelated", &padding)]);
    assert_eq!(project.review_without(&["secrets/"]).withheld(), ["c", "secrets/c"]);
}

#[test]
fn no_original_is_passed_over_for_its_size_or_for_the_number_of_others() {
    let project = Project::with(&[]);
    let original = |n: usize| lines(&n.to_string(), 0..20_100);
    (0..14).for_each(|n| project.write(format!("data/{n}"), original(n)));
    project.commit(&[]);
    project.git("branch -f main");
    (0..14).for_each(|n| project.write(n.to_string(), lines(&n.to_string(), 0..11_000)));
    project.commit(&[]);
    assert_eq!(project.review_without(&["data"]).withheld().len(), 14);
}

#[test]
fn a_template_travels_unless_it_takes_in_lines_of_its_original() {
    let shared = lines("setting", 0..10);
    let (real, template) = (format!("{shared}\npin=PRIVATE\n"), format!("{shared}pin=\n"));
    let project =
        Project::with(&[("secrets/prod", &real), ("edited", &template), ("filled", &template)]);
    project.commit(&[
        ("edited", &(template.replace("line 3", "changed") + "\n# x\n")),
        ("filled", &format!("{real}# x\n")),
    ]);
    assert_eq!(project.review_without(&["secrets/"]).withheld(), ["filled"]);
}

#[test]
fn scrubbing_a_copy_does_not_send_what_it_held() {
    let secret = lines("PRIVATE", 0..4);
    let copy = |note: &str| format!("{secret}{note}\n");
    let project =
        Project::with(&[("secrets/c", &secret), ("gone", &copy("1")), ("scrubbed", &copy("2"))]);
    project.git("rm gone");
    project.commit(&[("scrubbed", "2\n")]);
    assert_eq!(project.review_without(&["secrets/"]).withheld(), ["gone", "scrubbed"]);
}

#[test]
fn context_is_sifted_by_an_exclusion_that_came_after_it_was_copied() {
    let project = Project::with(&[("key.pem", "PRIVATE\n"), ("b", "PUBLIC\n")]);
    project.commit(&[("a", "a\n")]);
    let mut review = project.review();
    assert_eq!(review.capture_context(), review.capture_context());
    review.exclude = vec!["*.pem".into()];
    for _ in 0..2 {
        let admitted =
            admit_context(&review.pack(CONTEXT), review.manifest(), &review.receiver, ROOMY);
        assert_eq!(admitted.unwrap().0, 1);
    }
    let objects = project.objects_in(&review.receiver);
    assert!(objects.contains("PUBLIC") && !objects.contains("PRIVATE"));
    review.capture_context();
    assert!(!project.objects_in(&review.sender).contains("PRIVATE"));
}

#[test]
fn messages_and_both_sides_of_a_file_are_scanned_once_each() {
    let project = Project::with(&[("a", "x\nSECRETa\n"), ("rest", "SECRETr\n")]);
    let line = format!("{}\n", "x".repeat(1023));
    // One in the overlap of two windows, and one across the cut in a line that has no end.
    project.write("big", line.repeat(1020) + "SECRETb\n" + &line.repeat(9) + "SECRETc\n");
    project.write("long", "x".repeat((1 << 20) - 3) + "SECRETl");
    project.write("a", "x\n");
    project.git("add --all");
    project.git("commit -m SECRETm");

    let places = |findings: &[Finding]| -> Vec<_> {
        findings
            .iter()
            .map(|found| format!("{}:{}:{}", found.file, found.line, found.fingerprint))
            .collect()
    };
    let review = project.review();
    let message = format!("commit {}:6:m", review.manifest().pins.head.short());
    assert_eq!(
        places(&review.capture.findings),
        ["a:2:a", "big:1021:b", "big:1031:c", &message, "long:1:l"]
    );
    assert_eq!(places(&review.capture_context().0), ["rest:1:r"]);
    project.commit(&[("next", "SECRETn\n")]);
    assert_eq!(places(&project.review_after(&review, false).capture.findings), ["next:1:n"]);
}

#[test]
fn every_file_of_a_large_context_is_scanned_under_each_of_its_names() {
    let project = Project::with(&[]);
    (0..500).for_each(|n| project.write(format!("rest/{n}"), format!("SECRETx {}\n", n / 2)));
    project.commit(&[]);
    project.git("branch -f main");
    project.commit(&[("a", "a\n")]);
    let review = project.review();
    assert_eq!([review.capture_context().0.len(), review.capture_context().0.len()], [500, 500]);
}

#[test]
fn a_change_that_expands_past_the_limit_is_refused() {
    let project = Project::with(&[]);
    project.commit(&[("zeros", &"\0".repeat(2 << 20))]);
    let request = CaptureRequest { max_bytes: 1 << 20, ..project.request("main", "HEAD") };
    assert_eq!(project.refusal(&request).code, Code::TooLarge);
}
