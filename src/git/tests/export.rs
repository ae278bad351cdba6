//! An export is inert, and stays in its folder.

use super::{quarantine::Forger, *};

#[test]
fn settings_and_instructions_are_written_under_names_that_nothing_loads() {
    let project = Project::with(&[]);
    let names = [
        (".claude/settings.json", ".claude.untrusted/settings.json"),
        (".cursorrules", ".cursorrules.untrusted"),
        (".github/copilot-instructions.md", ".github/copilot-instructions.md.untrusted"),
        (".github/workflows/ci.yml", ".github/workflows/ci.yml"),
        (".mcp.json", ".mcp.json.untrusted"),
        ("CLAUDE.md", "CLAUDE.md.untrusted~1"),
        ("CLAUDE.md.untrusted", "CLAUDE.md.untrusted"),
        ("bare/HEAD", "bare/HEAD.untrusted"),
        ("bare/objects/x", "bare/objects/x"),
        ("deep/Agentſ.MD", "deep/Agentſ.MD.untrusted"),
        ("skills/x", "skills/x"),
    ];
    project.commit(&names.map(|(name, _)| (name, name)));
    let into = project.fresh_path();
    project.review().open().export(&into, ROOMY).unwrap();
    assert_eq!(
        files_below(&into),
        names.map(|(name, written)| (written.into(), name.into())).into()
    );
}

#[test]
fn links_become_text_and_no_file_is_lost_to_its_name() {
    let forger = Forger::new(|forger| {
        let [link, lower, upper, long] = ["../../outside", "lower", "upper", "long"]
            .map(|text| forger.object("blob", text.as_bytes()));
        let name = "n".repeat(300);
        let files = [("A", &upper), ("a", &lower), (&name, &long)]
            .map(|(name, id)| ("100644", name, id.as_str()));
        forger.tree(&[&files[..], &[("120000", "link", &link)]].concat())
    });
    let into = forger.project.fresh_path();
    forger.admitted().0.export(&into, ROOMY).unwrap();
    let mut contents: Vec<_> = files_below(&into).into_values().collect();
    contents.sort();
    assert_eq!(contents, ["../../outside", "long", "lower", "upper"].map(str::as_bytes));
}

#[test]
fn an_export_is_bounded_read_only_and_replaces_the_last() {
    let project = Project::with(&[("src/rest", "rest\n")]);
    project.commit(&[("src/a", "a\n")]);
    let review = project.review();
    assert_eq!(project.failure(|into| review.open().export(into, 1)).code, Code::TooLarge);

    let into = project.fresh_path();
    assert_eq!(review.open().export(&into, ROOMY).unwrap(), 2);
    assert!(fs::metadata(into.join("src/a")).unwrap().permissions().readonly());
    fs::write(into.join("stray"), "").unwrap();
    review.send_context();
    assert_eq!(review.open().export(&into, ROOMY).unwrap(), 7);
    assert_eq!(files_below(&into).into_keys().collect::<Vec<_>>(), ["src/a", "src/rest"]);
}
