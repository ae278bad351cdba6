//! The adapter: its protocol, its ID, and its life beside a node that comes and goes.

use serde_json::{Value, json};

use crate::support::{Adapter, Workspace, eventually, items, text};

fn window(workspace: &Workspace, folder: &str) -> (Adapter, String) {
    let folder = workspace.user_home.path().join(folder);
    std::fs::create_dir_all(&folder).unwrap();
    let mut adapter =
        Adapter::start(workspace.command(&["mcp"]).current_dir(folder), "claude-code");
    let id = text(&adapter.call("workspaces", json!({}))["here"]["you"]).to_owned();
    (adapter, id)
}

#[test]
fn listing_tools_needs_no_node_and_gives_schemas_that_every_client_takes() {
    fn check(schema: &Value) {
        assert!(schema["type"].is_string(), "{schema}");
        schema["properties"].as_object().into_iter().flatten().for_each(|(_, inner)| check(inner));
        schema.get("items").into_iter().for_each(check);
    }
    let ana = Workspace::new("ana");
    let list = Adapter::start(&mut ana.command(&["mcp"]), "test").request("tools/list", json!({}));
    assert!(!ana.home().exists());
    assert!(list.to_string().len() < 14_000, "{}", list.to_string().len());
    items(&list["tools"]).iter().for_each(|tool| check(&tool["inputSchema"]));

    let mut narrow = Adapter::start(&mut ana.command(&["mcp", "--tools", "reviews"]), "test");
    assert!(
        items(&narrow.request("tools/list", json!({}))["tools"])
            .iter()
            .all(|t| text(&t["name"]).contains("review"))
    );
    assert_eq!(narrow.refused("receive", json!({}))["code"], "invalid_argument");
}

#[test]
fn the_stateless_revision_is_served_without_initialize() {
    let ana = Workspace::new("ana");
    let mut adapter = Adapter::spawn(&mut ana.command(&["mcp"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "claude-code", "version": "1" },
    });
    let discovered = adapter.request("server/discover", json!({ "_meta": meta }));
    assert!(items(&discovered["supportedVersions"]).contains(&json!("2026-07-28")));
    let list = adapter.request("tools/list", json!({ "_meta": meta }));
    assert!(
        list["ttlMs"].is_number()
            && list["cacheScope"].is_string()
            && list["resultType"] == "complete"
    );
    let result = adapter.request("tools/call", json!({ "name": "workspaces", "_meta": meta }));
    assert!(text(&result["structuredContent"]["here"]["you"]).starts_with("claude-"));
    let as_text: Value = serde_json::from_str(text(&result["content"][0]["text"])).unwrap();
    assert_eq!(as_text, result["structuredContent"]);

    // Codex would share a stateless server among its threads, so it is sent back to `initialize`.
    let (mut codex, mut meta) = (Adapter::spawn(&mut ana.command(&["mcp"])), meta);
    meta["io.modelcontextprotocol/clientInfo"]["name"] = json!("codex-mcp-client");
    codex.write(&json!({ "jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": { "_meta": meta } }));
    assert_eq!(codex.read()["error"]["code"], -32601);
}

#[test]
fn a_wrong_argument_names_the_known_ones_or_the_tool_that_takes_it() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    let unknown = claude.refused("send", json!({ "to": "operator", "body": "x" }));
    assert!(
        text(&unknown["message"]).contains("body")
            && text(&unknown["hint"]).contains("in_reply_to")
    );
    let misplaced =
        claude.refused("send", json!({ "to": "codex", "base": "main", "head": "HEAD" }));
    assert!(text(&misplaced["hint"]).contains("request_review"));
    assert!(
        text(&claude.refused("receive", json!({ "limit": "five" }))["message"]).contains("limit")
    );
}

#[test]
fn an_id_has_one_live_adapter_and_is_free_when_that_dies() {
    let ana = Workspace::new("ana");
    let first = ana.agent("claude");
    let mut second = Adapter::start(&mut ana.command(&["mcp", "--agent", "Claude"]), "test");
    assert_eq!(second.refused("receive", json!({}))["code"], "duplicate_id");
    drop(first);
    assert_eq!(second.call("workspaces", json!({}))["here"]["you"], "claude");
}

#[test]
fn a_derived_id_stays_bound_to_its_project() {
    let ana = Workspace::new("ana");
    std::fs::create_dir_all(ana.user_home.path().join("work/api/.git")).unwrap();
    let (first, second) = (window(&ana, "work/api"), window(&ana, "work/api/src"));
    assert_eq!([first.1.as_str(), &second.1], ["claude-api", "claude-api-2"]);
    drop((first, second));
    assert_eq!(window(&ana, "play/api").1, "claude-api-3");
    assert_eq!(window(&ana, "work/api").1, "claude-api");
}

#[test]
fn a_restart_of_the_node_makes_no_two_windows_swap_ids() {
    let ana = Workspace::new("ana");
    let (mut first, id) = window(&ana, "api");
    ana.kill();
    assert_eq!(window(&ana, "api").1, "claude-api-2");
    eventually("the idle adapter reconnects", || {
        (ana.run(&["status"])["agents"][0]["connected"] == true).then_some(())
    });
    assert_eq!(first.call("workspaces", json!({}))["here"]["you"], id);
}

#[test]
fn a_wait_outlives_a_crash_of_the_node_but_does_not_undo_down() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    let wait = claude.begin("receive", json!({ "timeout_seconds": 30 }));
    claude.call("workspaces", json!({}));
    rustix::process::kill_process(ana.pid(), rustix::process::Signal::KILL).unwrap();
    ana.run(&["send", "claude", "after the crash", "--key", "k"]);
    assert_eq!(claude.finish(wait)["messages"][0]["text"], "after the crash");

    let wait = claude.begin("receive", json!({ "timeout_seconds": 3 }));
    claude.call("workspaces", json!({}));
    ana.run(&["down"]);
    assert_eq!(claude.finish(wait)["connected"], false);
    assert_eq!(ana.run(&["down"])["stopped"], false);
}

#[test]
fn the_adapter_ends_with_its_client_even_in_mid_wait() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    let wait = claude.begin("receive", json!({ "timeout_seconds": 30 }));
    claude.process.stdin.take();
    assert_eq!(claude.finish(wait)["timed_out"], true);
    assert!(claude.process.wait().unwrap().success());
}
