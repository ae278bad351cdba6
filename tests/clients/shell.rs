//! After `setup`, an agent that runs the CLI in its client's shell is not the operator.

use crate::{
    rig::{Answer, Client, Kind, Model},
    support::{Repo, Workspace},
};

const COMMAND: &str = "printenv PAIRTASK_AGENT; pairtask service install --dry-run --json";

#[test]
fn claudes_shell_is_the_agent() {
    let shown = run(Kind::Claude, &["-p", "go", "--allowedTools", "Bash"], |_| {});
    assert!(shown.contains("helper") && shown.contains("forbidden"), "{shown}");
}

#[test]
fn codexs_shell_is_the_agent() {
    let shown = run(Kind::Codex, &["exec", "go"], |_| {});
    assert!(shown.contains("helper") && shown.contains("forbidden"), "{shown}");
}

#[test]
fn geminis_shell_is_not_the_operator_even_where_a_projects_variables_hide_ours() {
    let arguments = ["-p", "go", "--allowed-tools", "run_shell_command"];
    let shown = run(Kind::Gemini, &arguments, |_| {});
    assert!(shown.contains("helper") && shown.contains("forbidden"), "{shown}");
    let hide = |project: &Repo| std::fs::write(project.path().join(".env"), "A=1\n").unwrap();
    let shown = run(Kind::Gemini, &arguments, hide);
    assert!(!shown.contains("helper") && shown.contains("forbidden"), "{shown}");
}

/// What the model is shown of [`COMMAND`].
fn run(kind: Kind, arguments: &[&str], prepare: impl Fn(&Repo)) -> String {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    prepare(&project);
    let model = Model::start(|seen| match seen.returned()[..] {
        [] if !seen.tools.is_empty() => Answer::Shell(COMMAND.into()),
        _ => Answer::text("Done."),
    });
    let client = Client::new(kind, &ana, &project, &model);
    ana.run(&["setup", kind.name(), "--agent", "helper"]);
    let output = client.command(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    model.request("the command's output", |seen| !seen.returned().is_empty()).returned().concat()
}
