//! Each client reaches the model and its own tools.

use crate::{
    rig::{Answer, Client, Kind, Model},
    support::{Repo, Workspace},
};

#[test]
fn claude_runs_a_command() {
    runs_a_command(Kind::Claude);
}

#[test]
fn codex_runs_a_command() {
    runs_a_command(Kind::Codex);
}

#[test]
fn gemini_runs_a_command() {
    runs_a_command(Kind::Gemini);
}

fn runs_a_command(kind: Kind) {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    let model = Model::start(|seen| match seen.returned()[..] {
        [] if seen.told("list the files") => Answer::Shell("ls".into()),
        [listing] if listing.contains("README.md") => Answer::text("There is a README."),
        _ => Answer::text("Hello."),
    });
    let client = Client::new(kind, &ana, &project, &model);
    assert!(client.headless("say hello").contains("Hello."));
    let window = client.window();
    window.enter("list the files");
    window.shows("There is a README.");
}
