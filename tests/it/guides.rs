//! Each guide's commands, as they are written, with scripts for the models. `netsim` has the one with NATs.

use serde_json::json;

use crate::{
    scene::Scene,
    support::{APPROVES, Repo, Workspace, follow_guide},
};

fn person(name: &str) -> Workspace {
    let person = Workspace::new(name);
    person.furnish();
    person
}

#[test]
fn a_developer_alone_has_one_model_write_and_another_review() {
    let (you, repo) = (person("you"), Repo::with_change());
    let ready = r#"{\"run_id\":\"$id\",\"event_type\":\"commit_ready\",\"payload\":{\"commit_ref\":\"WORKTREE\",\"summary\":\"Done\"}}"#;
    you.install("claude", &format!(r#"echo cached > "$worktree/cache"; call broadcast "{ready}""#));
    you.install("codex", APPROVES);
    follow_guide("alone", &[&you], &repo);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_platform_team_offers_one_reviewer_with_a_quota_for_each_partner() {
    let (platform, partner) = (person("platform"), person("partner"));
    platform.install("claude", APPROVES);
    follow_guide("platform", &[&platform, &partner], &Repo::with_change());
}

#[test]
fn a_security_officer_finds_what_left_and_cuts_one_partner_off() {
    let mut scene = Scene::granted_between(person("you"), Workspace::new("acme"));
    let other = Workspace::new("globex");
    scene.ana.pair_with(&other);
    scene.offer(json!({ "to": "codex@acme" }));
    scene.claude.send("codex@acme", "Thanks");
    follow_guide("officer", &[&scene.ana], &scene.repo);
    assert_eq!(scene.ana.refused(&["send", "operator@acme", "Hello"])["code"], "unknown_recipient");
    scene.ana.run(&["send", "operator@globex", "Hello"]);
    assert_eq!(other.run(&["inbox", "--wait", "30"])["messages"][0]["text"], "Hello");
}
