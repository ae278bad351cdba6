//! `doctor` finds each fault, and its fix mends it.

use serde_json::Value;

use crate::{
    setup::{User, finish},
    support::{Workspace, eventually, items, text},
};

/// The one fault that there is.
#[track_caller]
fn fault(user: &User, subject: &str, words: &str) -> Value {
    let report = finish(&mut user.command(&["doctor"]), 1);
    let faults: Vec<_> =
        items(&report["checks"]).iter().filter(|c| c["status"] == "fault").collect();
    assert!(faults.len() == 1 && faults[0]["subject"] == subject, "{report}");
    assert!(
        text(&faults[0]["message"]).contains(words) && faults[0]["fix"].is_string(),
        "{report}"
    );
    faults[0].clone()
}

#[track_caller]
fn mend(user: &User, fault: &Value) {
    let command = text(&fault["fix"]).split('`').nth(1).unwrap();
    user.run(&command.split(' ').skip(1).collect::<Vec<_>>());
    assert_eq!(user.run(&["doctor"])["ok"], true);
}

#[test]
fn each_fault_of_a_client_is_mended_by_the_fix_that_is_given() {
    let (user, settings) = (User::new(), ".claude/settings.json");
    user.install("claude", "");
    mend(&user, &fault(&user, "claude", "not set up"));

    for file in [".claude.json", settings] {
        user.write(file, user.read(file).replace(env!("CARGO_BIN_EXE_pairtask"), "/gone/pairtask"));
    }
    mend(&user, &fault(&user, "claude", "/gone/pairtask"));
    std::fs::remove_file(user.path(".claude/skills/pairtask/SKILL.md")).unwrap();
    mend(&user, &fault(&user, "claude", "skills"));
    user.replace(settings, "\"Stop\"", "\"Notification\"");
    mend(&user, &fault(&user, "claude", "hooks"));

    user.replace(settings, "{", "{\"disableAllHooks\": true,");
    fault(&user, "claude", "disableAllHooks");
    user.write(settings, "{\n\n,}");
    fault(&user, "claude", "settings.json: line 3");
}

#[test]
fn codex_needs_its_hooks_trusted_and_a_queue_command() {
    let (user, config) = (User::new(), ".codex/config.toml");
    user.install("codex", "echo 'Usage: codex queue --thread <THREAD>'");
    user.run(&["setup"]);
    fault(&user, "codex", "not trusted");

    let hooks: Value = serde_json::from_str(&user.read(".codex/hooks.json")).unwrap();
    let capital = regex::Regex::new("(.)([A-Z])").unwrap();
    for event in hooks["hooks"].as_object().unwrap().keys() {
        let (file, event) = (user.path(".codex/hooks.json"), capital.replace_all(event, "${1}_$2"));
        let key = format!("{}:{}:0:0", file.display(), event.to_lowercase());
        user.write(
            config,
            user.read(config) + &format!("[hooks.state.'{key}']\ntrusted_hash = 'old'\n"),
        );
    }
    assert!(user.run(&["doctor"]).to_string().contains("changed since they were trusted"));
    user.install("codex", "echo 'Usage: codex [PROMPT]'");
    fault(&user, "codex", "codex queue");
}

#[test]
fn a_node_that_cannot_start_is_explained_and_the_clients_are_still_checked() {
    let user = User::new();
    user.run(&["setup", "gemini"]);
    user.run(&["down"]);
    user.0.configure("lissen = 1");
    fault(&user, "node", "lissen");
    let shown = user.0.command(&["doctor"]).env("PATH", user.path("bin")).output().unwrap().stdout;
    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.contains("gemini  is set up") && shown.contains("fix: correct it"), "{shown}");
}

#[test]
fn a_link_that_is_down_is_a_fault_and_one_that_is_paused_is_not() {
    let (user, bob) = (User::new(), Workspace::new("bob"));
    user.0.pair_with(&bob);
    let is_connected = || user.run(&["status"])["workspaces"][0]["connected"] == true;
    eventually("the link is up", || is_connected().then_some(()));
    assert!(user.run(&["doctor"]).to_string().contains("pairtask share bob"));
    bob.run(&["down"]);
    eventually("the link is down", || (!is_connected()).then_some(()));
    fault(&user, "link bob", "not connected");
    user.run(&["pause", "bob"]);
    assert!(user.run(&["doctor"]).to_string().contains("pairtask resume bob"));
}
