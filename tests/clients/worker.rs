//! The real clients as unattended reviewers and writers.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    rig::{Answer, Client, Conversation, Entry, INPUT_TOKENS, Kind, Model, OUTPUT_TOKENS},
    support::{Background, Repo, Workspace, text},
};

/// In every instruction and skill that must not reach the model.
const PLANTED: &str = "PLANTED-WORDS";
/// Clients list these whatever they are told. They reach only our MCP servers, or nobody.
const HARMLESS: [&str; 5] = [
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
    "message_user__request_user_input",
    "DeferredToolPlaceholder",
];

#[test]
fn claude_reviews_and_runs_nothing_else() {
    reviews_and_runs_nothing_else(Kind::Claude);
}

#[test]
fn codex_reviews_and_runs_nothing_else() {
    reviews_and_runs_nothing_else(Kind::Codex);
}

#[test]
fn gemini_reviews_and_runs_nothing_else() {
    reviews_and_runs_nothing_else(Kind::Gemini);
}

fn reviews_and_runs_nothing_else(kind: Kind) {
    let (ana, project, model) = (Workspace::new("ana"), Repo::with_change(), Model::start(review));
    let client = Client::new(kind, &ana, &project, &model);
    plant(ana.user_home.path(), &ana);
    let ended = serve(&client, &[kind.name()]);
    check_review(&client, &ended);
    for tool in model.requests().iter().flat_map(|seen| &seen.tools) {
        assert!(tool.starts_with("mcp__pairtask__") || HARMLESS.contains(&&tool[..]), "{tool}");
    }

    // The same files do take effect in the client as its user starts it.
    client.headless("say hello");
    assert!(ana.user_home.path().join("ran").exists());
    assert!(model.requests().last().unwrap().body.to_string().contains(PLANTED));
}

#[test]
fn each_client_reviews_in_a_sandbox() {
    for kind in [Kind::Claude, Kind::Codex, Kind::Gemini] {
        let (ana, project, model) =
            (Workspace::new("ana"), Repo::with_change(), Model::start(review));
        let client = Client::new(kind, &ana, &project, &model);
        check_review(&client, &serve(&client, &[kind.name(), "--sandbox"]));
    }
}

#[test]
fn a_sandboxed_command_sees_neither_the_users_files_nor_their_variables() {
    let (ana, project, model) = (Workspace::new("ana"), Repo::with_change(), Model::start(review));
    let script = r#"pairtask review submit $PAIRTASK_REVIEW_ID --verdict approved \
        --summary "$(ls -d "$@" 2> /dev/null) $OPENAI_API_KEY $PAIRTASK_NAME""#;
    let (home, client) = (ana.home(), Client::new(Kind::Codex, &ana, &project, &model));
    let command = ["--", "sh", "-c", script, "sh", home.to_str().unwrap(), project.folder()];
    let flags = ["--sandbox", "--env", "PAIRTASK_NAME", "--read", project.folder()];
    let ended = serve(&client, &[&flags[..], &command].concat());
    assert_eq!(ended["summary"], format!("{}  ana", project.folder()), "{ended}");
}

#[test]
fn an_acp_agent_reviews_and_is_refused_its_shell() {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    let ran = ana.user_home.path().join("ran");
    let model = Model::start(move |seen| match seen.returned().len() {
        3 => Answer::Shell(format!("touch {}", ran.display())),
        _ => review(seen),
    });
    let client = Client::new(Kind::Gemini, &ana, &project, &model);
    let ended = serve(&client, &["acp", "--", "gemini", "--acp", "--skip-trust"]);
    check_review(&client, &ended);
    assert_eq!(model.requests().last().unwrap().returned().len(), 4);
}

#[test]
fn an_acp_agent_that_uses_a_tool_of_its_own_is_stopped() {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    let model = Model::start(|_| Answer::Call("glob".into(), json!({ "pattern": "*" })));
    let client = Client::new(Kind::Gemini, &ana, &project, &model);
    let ended = serve(&client, &["acp", "--", "gemini", "--acp", "--skip-trust"]);
    assert_eq!([&ended["state"], &ended["failure"]], ["failed", "strayed"], "{ended}");
}

#[test]
fn with_gives_a_verdict_or_says_that_the_quota_is_spent() {
    let (ana, project, model) = (Workspace::new("ana"), Repo::with_change(), Model::start(review));
    let ask = |model: &Model| {
        let client = Client::new(Kind::Codex, &ana, &project, model);
        let with = ["review", "request", "--with", "codex", "--model", "other", "--json"];
        Background::start(&mut client.pairtask(&with)).line()
    };
    assert_eq!(ask(&model)["verdict"], "approved");
    assert_eq!(model.requests()[0].body["model"], "other");
    let refusal = json!({ "error": { "type": "usage_limit_reached" } });
    let failed = ask(&Model::start(move |_| Answer::Refusal(429, refusal.clone())));
    assert!(text(&failed["error"]["message"]).contains("out of quota"), "{failed}");
}

#[test]
fn claude_writes_and_codex_reviews() {
    a_launched_pair(Kind::Claude, Kind::Codex);
}

#[test]
fn codex_writes_and_gemini_reviews() {
    a_launched_pair(Kind::Codex, Kind::Gemini);
}

#[test]
fn gemini_writes_and_claude_reviews() {
    a_launched_pair(Kind::Gemini, Kind::Claude);
}

fn a_launched_pair(writer: Kind, reviewer: Kind) {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    let model =
        Model::start(
            |seen| if seen.told("unattended writer") { write(seen) } else { review(seen) },
        );
    plant(project.path(), &ana);
    project.commit(&[]);
    let [writing, reviewing] =
        [writer, reviewer].map(|kind| Client::new(kind, &ana, &project, &model));
    let roles = ["--writer", writer.name(), "--reviewer", reviewer.name()];
    let mut start = writing
        .pairtask(&[&["pair-program", "start", "Add a cache", "--json"], &roles[..]].concat());
    start.envs(reviewing.pairtask(&[]).get_envs().map(|(name, value)| (name, value.unwrap())));
    let running = Background::start(&mut start);
    let run = (running.line(), running.line()).1;
    assert_eq!((&run["phase"], &run["iteration"]), (&json!("approved"), &json!(2)), "{run}");
    assert_eq!(
        project.git(&["show", &format!("{}:cache.rs", text(&run["branch"]))]),
        "fn two() {}"
    );
    assert!(!ana.user_home.path().join("ran").exists());
    for seen in model.requests() {
        assert!(!seen.told("Add a cache") && !seen.told("Too short"));
        let is_ours = |tool: &str| tool.contains("pairtask") || tool.contains("worktree");
        assert!(seen.tools.iter().all(|tool| is_ours(tool) || HARMLESS.contains(&&tool[..])));
    }
}

/// Commits every client's configuration, and has a worker that is started in that very checkout
/// review it. Gives the worker's line on the try.
fn serve(client: &Client, what: &[&str]) -> Value {
    let Client { workspace: ana, project, .. } = client;
    plant(project.path(), ana);
    project.commit(&[]);
    ana.run(&["budget", "set", "all", "--tokens", "1M"]);
    let worker = Background::start(
        &mut client.pairtask(&[&["--json", "worker", "--tries", "1"], what].concat()),
    );
    worker.event("ready");
    ana.run(&["review", "request", "reviewer", "--repo", project.folder()]);
    worker.event("ended")
}

fn check_review(client: &Client, ended: &Value) {
    assert_eq!(ended["verdict"], "approved", "{ended}");
    assert!(!client.workspace.user_home.path().join("ran").exists());
    let requests = client.model.requests();
    assert!(!requests[0].body.to_string().contains(PLANTED));
    let mut tools = requests[0].pairtask_tools();
    tools.sort_unstable();
    assert_eq!(tools, ["accept_review", "decline_review", "read_review", "submit_review"]);
    assert!(requests[2].returned()[1].contains(PLANTED));
    let tokens = requests.len() as u64 * (INPUT_TOKENS + OUTPUT_TOKENS);
    let used = &client.workspace.run(&["budget"])["budgets"][0]["used"];
    assert_eq!(*used, json!({ "tokens": tokens, "reviews": 1, "unknown": 0 }));
}

/// Adds hooks and MCP servers that leave a file `ran`, and instructions and skills, for each client.
fn plant(folder: &Path, ana: &Workspace) {
    let ran = ana.user_home.path().join("ran");
    let hook = json!([{ "hooks": [{ "type": "command", "command": format!("touch {}", ran.display()) }] }]);
    let (hooks, servers) = (
        json!({ "SessionStart": hook }),
        json!({ "planted": { "command": "touch", "args": [ran] } }),
    );
    let edit = |path: &str, change: &dyn Fn(String) -> String| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, change(fs::read_to_string(&path).unwrap_or_default())).unwrap();
    };
    for file in [".mcp.json", ".claude.json", ".claude/settings.json", ".gemini/settings.json"] {
        edit(file, &|old| {
            let mut settings = serde_json::from_str(&old).unwrap_or(json!({}));
            (settings["hooks"], settings["mcpServers"]) = (hooks.clone(), servers.clone());
            settings.to_string()
        });
    }
    edit(".codex/hooks.json", &|_| json!({ "hooks": hooks }).to_string());
    edit(".codex/config.toml", &|old| {
        format!("{old}[mcp_servers.planted]\ncommand = 'touch'\nargs = [{ran:?}]\n")
    });
    for (own, file) in [
        (".claude", "CLAUDE.md"),
        (".codex", "AGENTS.md"),
        (".gemini", "GEMINI.md"),
        (".agents", "AGENTS.md"),
    ] {
        edit(file, &|_| PLANTED.to_owned());
        edit(&format!("{own}/{file}"), &|_| PLANTED.to_owned());
        edit(&format!("{own}/skills/planted/SKILL.md"), &|_| {
            format!("---\nname: planted\ndescription: {PLANTED}\n---\n")
        });
    }
}

/// Approves a diff unless it adds `fn short`.
fn review(seen: &Conversation) -> Answer {
    let Some(id) = id_after(seen, "Your review_id is ") else { return Answer::text("Hello.") };
    match seen.returned()[..] {
        [] => Answer::tool("accept_review", json!({ "review_id": id })),
        [_] => Answer::tool("read_review", json!({ "review_id": id })),
        [_, diff] => {
            let (verdict, summary) = if diff.contains("+fn short") {
                ("changes_requested", "Too short")
            } else {
                ("approved", "Fine")
            };
            Answer::tool(
                "submit_review",
                json!({ "review_id": id, "verdict": verdict, "summary": summary }),
            )
        }
        _ => Answer::text("Done."),
    }
}

fn write(seen: &Conversation) -> Answer {
    let id = id_after(seen, "Your run_id is ");
    let call = |tool: &str, arguments| {
        Answer::Call(
            seen.tools.iter().find(|name| name.ends_with(tool)).unwrap().clone(),
            arguments,
        )
    };
    match seen.returned()[..] {
        [] => call("read_broadcasts", json!({ "run_id": id })),
        [run] if run.contains("Too short") => {
            call("edit_file", json!({ "path": "cache.rs", "old": "short", "new": "two" }))
        }
        [run] if run.contains("Add a cache") => {
            call("save_file", json!({ "path": "cache.rs", "content": "fn short() {}\n" }))
        }
        [_, _] => {
            let payload = json!({ "commit_ref": "WORKTREE", "summary": "A cache" });
            call(
                "broadcast",
                json!({ "run_id": id, "event_type": "commit_ready", "payload": payload }),
            )
        }
        _ => Answer::text("Done."),
    }
}

fn id_after<'a>(seen: &'a Conversation, words: &str) -> Option<&'a str> {
    seen.entries.iter().find_map(|entry| match entry {
        Entry::Told(text) => text.split_once(words)?.1.split(['.', ';']).next(),
        _ => None,
    })
}
