//! Starting each client with our MCP servers and nothing else: no tool of its own, and no hook,
//! server, skill or instruction of the user's. Only the login and the choice of model carry over.

use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::{
    engine::{Brief, Engine, Server},
    process::Scratch,
    settings::{folder, pick},
};
use crate::{
    harness::ClientKind,
    model::{Code, Error, Result},
};

const COPILOT_USAGE: &str = "copilot/usage.json";

pub fn command(engine: &Engine, client: ClientKind, brief: &Brief) -> Result<Command> {
    let mut command = engine.command(brief.scratch);
    match client {
        ClientKind::Claude => claude(&mut command, brief)?,
        ClientKind::Codex => codex(&mut command, brief)?,
        ClientKind::Gemini => gemini(&mut command, brief)?,
        ClientKind::Copilot => copilot(&mut command, brief)?,
        ClientKind::Opencode => opencode(&mut command, brief)?,
        other => {
            let why = format!("{other} cannot run unattended");
            return Err(Error::new(Code::Unsupported, why, "see `pairtask worker --help`"));
        }
    }
    command.args(engine.model.iter().map(|model| format!("--model={model}")));
    Ok(command)
}

/// Copilot reports its tokens in a file alone. This is that file as one more line of its output.
pub fn copilot_usage(scratch: &Scratch) -> Option<String> {
    let usage = pick(&scratch.path().join(COPILOT_USAGE), &["modelMetrics"]).ok()?;
    Some(format!("\n{}", joined(usage, json!({ "type": "usage" }))))
}

fn claude(command: &mut Command, brief: &Brief) -> Result<()> {
    let kept = ["model", "env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"];
    let settings = pick(&folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"), &kept)?;
    let settings = brief.scratch.write("settings.json", Value::from(settings).to_string())?;
    let servers = json!({ "mcpServers": servers(brief, json!({})) });
    command.args(["-p", &brief.prompt, "--output-format=json", "--no-session-persistence"]);
    command.args(["--restricted", "--disable-slash-commands", "--permission-mode=dontAsk"]);
    command.args(["--tools", "", "--allowedTools", &names(brief, "mcp__")]);
    command.args(["--strict-mcp-config", "--mcp-config", &servers.to_string()]);
    command.arg("--settings").arg(settings);
    Ok(())
}

/// A home of its own, since no flag keeps the user's `AGENTS.md` out.
fn codex(command: &mut Command, brief: &Brief) -> Result<()> {
    const KEPT: [&str; 8] = [
        "model",
        "model_provider",
        "model_providers",
        "model_reasoning_effort",
        "model_context_window",
        "openai_base_url",
        "chatgpt_base_url",
        "forced_login_method",
    ];
    const OFF: [&str; 12] = [
        "shell_tool",
        "shell_snapshot",
        "view_image",
        "image_generation",
        "browser_use",
        "computer_use",
        "hooks",
        "plugins",
        "apps",
        "goals",
        "tool_suggest",
        "daemon_auto_start",
    ];
    let (scratch, home) = (brief.scratch, folder("CODEX_HOME", ".codex"));
    let ours = json!({
        "approval_policy": "never",
        // `apply_patch` cannot be turned off, and even read-only it tells whether a file has a line.
        "default_permissions": "pairtask",
        "permissions": { "pairtask": { "filesystem": { ":minimal": "read" } } },
        "web_search": "disabled",
        "project_doc_max_bytes": 0,
        "skills": { "include_instructions": false },
        "agents": { "enabled": false },
        "features": Map::from_iter(OFF.map(|feature| (feature.to_owned(), false.into()))),
        "mcp_servers": servers(brief, json!({ "default_tools_approval_mode": "approve", "required": true })),
    });
    let config = joined(pick(&home.join("config.toml"), &KEPT)?, ours);
    let config = toml::to_string(&config).map_err(|e| Error::io("writing Codex's settings", e))?;
    scratch.write("codex/config.toml", config)?;
    for login in ["auth.json", ".env"] {
        scratch.lend(&format!("codex/{login}"), &home.join(login))?;
    }
    command.env("CODEX_HOME", scratch.path().join("codex"));
    command.args(["exec", "--json", "--ephemeral", "--ignore-rules", "--skip-git-repo-check"]);
    command.arg(&brief.prompt);
    Ok(())
}

/// A home of its own, since no flag turns the user's hooks off.
fn gemini(command: &mut Command, brief: &Brief) -> Result<()> {
    let (scratch, user) = (brief.scratch, folder("GEMINI_CLI_HOME", ""));
    let home = user.join(".gemini");
    let mut kept = pick(&home.join("settings.json"), &["security", "model", "privacy"])?;
    let auth = kept.get_mut("security").and_then(|security| security.get_mut("auth"));
    let ours = json!({
        "security": { "auth": auth.map_or(json!({}), Value::take) },
        "hooksConfig": { "enabled": false },
        "skills": { "enabled": false },
        "experimental": { "enableAgents": false },
        "mcpServers": servers(brief, json!({ "trust": true })),
    });
    scratch.write(".gemini/settings.json", joined(kept, ours).to_string())?;
    for login in ["oauth_creds.json", "google_accounts.json", "gemini-credentials.json"] {
        scratch.lend(&format!(".gemini/{login}"), &home.join(login))?;
    }
    // It takes the first `.env` on the way up, which must not be one that anyone left in /tmp.
    match [home.join(".env"), user.join(".env")].iter().find(|file| file.is_file()) {
        Some(file) => scratch.lend(".gemini/.env", file)?,
        None => drop(scratch.write(".gemini/.env", "")?),
    }
    let mut policy = "[[rule]]\ntoolName = '*'\ndecision = 'deny'\npriority = 900\n".to_owned();
    for Server { name, .. } in &brief.servers {
        policy += &format!(
            "[[rule]]\nmcpName = '{name}'\ntoolName = '*'\ndecision = 'allow'\npriority = 950\n"
        );
    }
    command.env("GEMINI_CLI_HOME", scratch.path()).env_remove("GEMINI_SYSTEM_MD");
    command.args(["--prompt", &brief.prompt, "--output-format=stream-json", "--skip-trust"]);
    command.args(["--extensions=none", "--allowed-mcp-server-names", &names(brief, "")]);
    command.arg("--policy").arg(scratch.write("policy.toml", policy)?);
    Ok(())
}

fn copilot(command: &mut Command, brief: &Brief) -> Result<()> {
    let home = folder("COPILOT_HOME", ".copilot");
    let login = ["loggedInUsers", "lastLoggedInUser", "copilotTokens"];
    let login = pick(&home.join("config.json"), &login)?;
    brief.scratch.write("copilot/config.json", Value::from(login).to_string())?;
    let settings = pick(&home.join("settings.json"), &["model"])?;
    let settings = joined(settings, json!({ "disableAllHooks": true }));
    brief.scratch.write("copilot/settings.json", settings.to_string())?;
    let servers = json!({ "mcpServers": servers(brief, json!({ "tools": ["*"] })) });
    brief.scratch.write("copilot/mcp-config.json", servers.to_string())?;
    command.env("COPILOT_HOME", brief.scratch.path().join("copilot"));
    command.args(["-p", &brief.prompt, "--output-format=json", "--no-auto-update"]);
    command.args(["--no-custom-instructions", "--disable-builtin-mcps"]);
    command.arg("--usage-output-file").arg(brief.scratch.path().join(COPILOT_USAGE));
    for Server { name, .. } in &brief.servers {
        command.args([format!("--available-tools={name}"), format!("--allow-tool={name}")]);
    }
    Ok(())
}

/// Its login is in its data folder, which stays the user's.
fn opencode(command: &mut Command, brief: &Brief) -> Result<()> {
    let (home, mut kept) = (folder("XDG_CONFIG_HOME", ".config").join("opencode"), Map::new());
    for file in ["config.json", "opencode.json", "opencode.jsonc"] {
        kept.extend(pick(&home.join(file), &["model", "small_model", "provider"])?);
    }
    let mut ours = json!({ "permission": { "*": "deny" }, "share": "disabled", "mcp": {} });
    for Server { name, program, arguments } in &brief.servers {
        let words: Vec<_> = [program].into_iter().chain(arguments).collect();
        ours["mcp"][name] = json!({ "type": "local", "command": words });
        ours["permission"][format!("{name}_*")] = "allow".into();
    }
    command.env("OPENCODE_PERMISSION", ours["permission"].to_string());
    brief.scratch.write("config/opencode/opencode.json", joined(kept, ours).to_string())?;
    command.env("XDG_CONFIG_HOME", brief.scratch.path().join("config"));
    for part in ["PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "AUTOUPDATE"] {
        command.env(format!("OPENCODE_DISABLE_{part}"), "1");
    }
    for other in ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_CONTENT"] {
        command.env_remove(other);
    }
    command.args(["run", "--pure", "--format=json", &brief.prompt]);
    Ok(())
}

/// Each server by its name, with the client's own `more` fields.
fn servers(brief: &Brief, more: Value) -> Map<String, Value> {
    let entry = |server: &Server| {
        let start = [("command", json!(server.program)), ("args", json!(server.arguments))];
        let start = Map::from_iter(start.map(|(key, value)| (key.to_owned(), value)));
        (server.name.to_owned(), joined(start, more.clone()))
    };
    brief.servers.iter().map(entry).collect()
}

fn names(brief: &Brief, prefix: &str) -> String {
    let names = brief.servers.iter().map(|server| format!("{prefix}{}", server.name));
    names.collect::<Vec<_>>().join(",")
}

fn joined(mut first: Map<String, Value>, second: Value) -> Value {
    if let Value::Object(second) = second {
        first.extend(second);
    }
    first.into()
}
