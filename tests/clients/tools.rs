//! What a client and the official SDKs get of pairtask, by MCP and in a shell.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    rig::{Answer, Client, Kind, Model, installed},
    support::{Adapter, Repo, Workspace, isolated, items, text},
};

#[test]
fn claude_has_every_tool_and_is_not_the_operator_in_its_shell() {
    is_an_agent_with_every_tool(Kind::Claude, &["--allowedTools", "Bash(pairtask *)"]);
}

#[test]
fn codex_has_every_tool_and_is_not_the_operator_in_its_shell() {
    // By default its sandbox lets a command reach no socket.
    is_an_agent_with_every_tool(
        Kind::Codex,
        &["-c", "sandbox_workspace_write.network_access=true"],
    );
}

#[test]
fn gemini_has_every_tool_and_is_not_the_operator_in_its_shell() {
    is_an_agent_with_every_tool(Kind::Gemini, &["--allowed-tools", "run_shell_command(pairtask)"]);
}

#[test]
fn the_typescript_sdk_connects_and_calls() {
    connects_and_calls("node", &["--input-type=module", "--eval", include_str!("sdk/client.mjs")]);
}

#[test]
fn the_python_sdk_connects_and_calls() {
    let python = installed().join("python/bin/python");
    connects_and_calls(python.to_str().unwrap(), &["-c", include_str!("sdk/client.py")]);
}

/// `allowance` stands for the user's consent to the commands.
fn is_an_agent_with_every_tool(kind: Kind, allowance: &[&str]) {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    let model = Model::start(|seen| match seen.returned().len() {
        0 => Answer::Shell("pairtask send operator by-shell".into()),
        1 => Answer::Shell("pairtask --json approvals".into()),
        2 => Answer::tool("send", json!({ "to": "operator", "text": "by-tool" })),
        _ => Answer::text("Done."),
    });
    let client = Client::new(kind, &ana, &project, &model);
    let agent = client.set_up();
    assert!(client.headless_with("go", allowance).contains("Done."));

    let seen = model.requests().pop().unwrap();
    assert_eq!(names(seen.pairtask_tools()), every_tool(&ana));
    assert_eq!(seen.results()[1]["error"]["code"], "forbidden", "{:?}", seen.returned());
    assert_wrote_to_the_operator(&ana, &agent, &["by-shell", "by-tool"]);
}

fn connects_and_calls(program: &str, arguments: &[&str]) {
    let ana = Workspace::new("ana");
    ana.run(&["up"]);
    let mut script = isolated(program, ana.user_home.path());
    script.current_dir(installed()).args(arguments).env("PAIRTASK", env!("CARGO_BIN_EXE_pairtask"));
    let output = script.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(names(items(&report["tools"]).iter().map(text)), every_tool(&ana));
    assert!(report["sent"]["message_id"].is_string(), "{report}");
    assert_eq!(report["refused"]["error"]["code"], "unknown_recipient");
    assert_wrote_to_the_operator(&ana, "sdk", &["hello"]);
}

fn every_tool(workspace: &Workspace) -> BTreeSet<String> {
    let listed =
        Adapter::start(&mut workspace.command(&["mcp"]), "test").request("tools/list", json!({}));
    names(items(&listed["tools"]).iter().map(|tool| text(&tool["name"])))
}

fn names<'a>(tools: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    tools.into_iter().map(str::to_owned).collect()
}

#[track_caller]
fn assert_wrote_to_the_operator(workspace: &Workspace, agent: &str, texts: &[&str]) {
    let inbox = workspace.run(&["inbox"]);
    let frames = items(&inbox["messages"]).iter();
    let got: Vec<_> = frames.map(|m| [&m["origin"], &m["from"], &m["text"]].map(text)).collect();
    assert_eq!(got, texts.iter().map(|text| ["agent", agent, text]).collect::<Vec<_>>());
}
