//! Pages lose nothing, and say what is not here.

use super::*;

fn search(change: &Change, query: &str, budget: usize) -> String {
    pages(change, ReadRequest { query: Some(query), ..reading(View::Search) }, budget).concat()
}

#[test]
fn pages_of_any_size_add_up_to_the_whole() {
    let project = Project::with(&[]);
    let awkward = format!("{}\n\"\\\t\x01\r\n{}", "é€😀".repeat(90), lines("a", 0..40));
    project.write("bytes", b"\xff\xf0\x9f\n".repeat(20));
    project.commit(&[("a", &awkward), ("b/c", "c\n")]);
    let review = project.review();
    let change = review.open();
    let views = [View::Diff, View::Files, View::Log, View::Tree].map(|view| (view, None));
    for (view, path) in
        views.into_iter().chain([(View::File, Some("a")), (View::File, Some("bytes"))])
    {
        for budget in [8, 13, 100] {
            let paged = pages(&change, ReadRequest { path, ..reading(view) }, budget);
            assert_eq!(paged.concat(), review.text(view, path), "{view:?} {budget}");
        }
    }
    assert_eq!(review.text(View::File, Some("./a")), awkward);
}

#[test]
fn a_file_of_many_windows_is_read_and_searched_to_its_end() {
    let project = Project::with(&[]);
    let row = |n| format!("{}{}\n", if n % 10 == 0 { "needle" } else { "" }, "x".repeat(300));
    let content: String = (1..=8000).map(row).collect();
    project.commit(&[("big", &content)]);
    let review = project.review();
    let change = review.open();
    assert!(review.text(View::File, Some("big")) == content);

    let hits = search(&change, "needle", 20_000);
    let numbers: Vec<_> =
        hits.lines().map(|hit| hit.split(':').nth(1).unwrap().parse::<usize>().unwrap()).collect();
    assert_eq!(numbers, (10..=8000).step_by(10).collect::<Vec<_>>());
    assert!(change.check_place("big", Some(8000)).is_ok());
    assert_says(
        &change.check_place("big", Some(8001)).unwrap_err(),
        Code::InvalidArgument,
        "ends at line 8000",
    );
}

#[test]
fn a_cursor_is_good_only_for_what_it_came_from() {
    let project = Project::with(&[]);
    project.commit(&[("a", &lines("a", 0..50))]);
    let change = project.review().open();
    let cursor = change.read(&reading(View::Diff), 100).unwrap().next_cursor.unwrap();
    let mistyped = format!("1{}", &cursor[1..]);
    for (view, cursor) in [(View::Log, cursor.as_str()), (View::Diff, &mistyped), (View::Diff, "x")]
    {
        let error =
            change.read(&ReadRequest { cursor: Some(cursor), ..reading(view) }, 100).unwrap_err();
        assert_says(&error, Code::InvalidArgument, "cursor");
    }
}

#[test]
fn a_path_narrows_a_view_and_a_wrong_one_is_refused() {
    let project = Project::with(&[]);
    project.commit(&[("src/a", "a\n"), ("src-b", "b\n")]);
    let review = project.review();
    assert_eq!(review.text(View::Files, Some("src/")), "A src/a +1 -0\n");
    assert_eq!(review.text(View::Tree, Some("src")), "src/a\n");
    for view in [View::Diff, View::Files, View::Tree, View::File, View::Search] {
        let request = ReadRequest { path: Some("sr"), query: Some("a"), ..reading(view) };
        assert_says(&review.open().read(&request, 999).unwrap_err(), Code::InvalidArgument, "`sr`");
    }
}

#[test]
fn views_say_what_is_not_here_and_a_local_review_has_it_all() {
    let project = Project::with(&[("rest", "Word\n"), ("gone", "bye\n")]);
    project.git("rm gone");
    project.commit(&[("a", "x\nword\n"), ("bin", "\0word")]);
    let review = project.review();
    assert_eq!(review.text(View::Tree, None), "a\nbin\nrest [not here]\n");
    assert!(review.text(View::File, Some("rest")).starts_with("[not here"));
    assert_eq!(
        review.text(View::File, Some("gone")),
        "[not in the head: this is the file as the base has it]\nbye\n"
    );
    assert_eq!(
        search(&review.open(), "Word", 999),
        "[no matches; 1 of 3 files are not here, and were not searched]\n"
    );

    let local =
        Change::open(&review.receiver, review.manifest(), Some(&review.capture.repo)).unwrap();
    assert_eq!(search(&local, "word", 30), "a:2:word\nbin: [binary file matches]\nrest:1:Word\n");
    assert_eq!(search(&local, "Word", 999), "rest:1:Word\n");
}

#[test]
fn a_comment_needs_a_place_that_exists() {
    let project = Project::with(&[("rest", "r\n"), ("gone", "1\n2\n")]);
    project.git("rm gone");
    project.commit(&[("src/a", "one\ntwo"), ("key.pem", "k\n"), ("bin", "\0")]);
    let change = project.review_without(&["*.pem"]).open();
    for (file, line) in [("src/a", Some(2)), ("gone", Some(2)), ("rest", None), ("key.pem", None)] {
        assert_eq!(change.check_place(file, line), Ok(()), "{file}");
    }
    let refused = [
        ("src/a", Some(3), "ends at line 2"),
        ("src/a", Some(0), "from 1"),
        ("src", None, "folder"),
        ("../a", None, "neither"),
        ("rest", Some(1), "not here"),
        ("key.pem", Some(1), "withheld"),
        ("bin", Some(1), "binary"),
    ];
    for (file, line, why) in refused {
        assert_says(&change.check_place(file, line).unwrap_err(), Code::InvalidArgument, why);
    }
}

#[test]
fn the_log_lists_the_range_as_git_does() {
    let project = Project::with(&[]);
    project.commit(&[("a", "1\n")]);
    project.commit(&[("a", "2\n")]);
    assert_eq!(
        project.review().text(View::Log, None).trim_end(),
        project.git("log --date=iso-strict main..")
    );
}

#[test]
fn a_long_patch_is_worked_out_once_for_all_its_pages() {
    let project = Project::with(&[]);
    project.commit(&[("Cargo.lock", "1\n"), ("big", &lines("old", 0..9000))]);
    let first = project.review();
    project.commit(&[("Cargo.lock", &lines("lock", 0..12_000)), ("big", &lines("new", 0..12_000))]);
    let review = project.review_after(&first, false);
    for view in [View::Diff, View::SincePrevious] {
        let read = |path| {
            let request = ReadRequest { path, previous: Some(first.manifest()), ..reading(view) };
            pages(&review.open(), request, 50_000).concat()
        };
        assert!(read(Some("Cargo.lock")).ends_with("+lock line 11999\n"));
        let whole = read(None);
        assert!(whole.contains("[generated file") && whole.ends_with("+new line 11999\n"));
        assert!(read(None) == whole);

        let cache = review.receiver.join("cache");
        for name in files_below(&cache).keys() {
            fs::write(cache.join(name), "from the cache\n").unwrap();
        }
        assert!(read(None).ends_with("see them]\nfrom the cache\n"));
    }
}
