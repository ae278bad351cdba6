//! Where each client keeps its user's settings, and what goes into them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{document::Format, part::Part};
use crate::{
    harness::{ClientKind, Wiring},
    model::{Code, Error, Result},
};

pub struct Layout {
    pub client: ClientKind,
    /// The client's own folder.
    pub folder: PathBuf,
    /// The file that lists its MCP servers.
    pub servers: PathBuf,
    pub hooks: Option<PathBuf>,
    pub skills: Option<PathBuf>,
}

impl Layout {
    pub fn of(client: ClientKind) -> Result<Self> {
        let user = user_home()?;
        let folder = match client {
            ClientKind::Claude => folder_from("CLAUDE_CONFIG_DIR", ".claude")?,
            ClientKind::Codex => folder_from("CODEX_HOME", ".codex")?,
            ClientKind::Gemini => folder_from("GEMINI_CLI_HOME", "")?.join(".gemini"),
            ClientKind::Copilot => folder_from("COPILOT_HOME", ".copilot")?,
            ClientKind::Opencode => config_home()?.join("opencode"),
            ClientKind::Cursor => user.join(".cursor"),
            ClientKind::Vscode if cfg!(target_os = "macos") => {
                user.join("Library/Application Support/Code/User")
            }
            ClientKind::Vscode => config_home()?.join("Code/User"),
            ClientKind::Windsurf => user.join(".codeium/windsurf"),
            ClientKind::Amazonq => user.join(".aws/amazonq"),
        };
        let servers = match client {
            ClientKind::Claude => folder_from("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"),
            ClientKind::Codex => folder.join("config.toml"),
            ClientKind::Gemini => folder.join("settings.json"),
            ClientKind::Copilot => folder.join("mcp-config.json"),
            ClientKind::Opencode => Some(folder.join("opencode.jsonc"))
                .filter(|file| file.exists())
                .unwrap_or_else(|| folder.join("opencode.json")),
            ClientKind::Windsurf => folder.join("mcp_config.json"),
            ClientKind::Cursor | ClientKind::Vscode | ClientKind::Amazonq => {
                folder.join("mcp.json")
            }
        };
        let hooks = match client {
            ClientKind::Claude | ClientKind::Gemini => Some(folder.join("settings.json")),
            ClientKind::Codex => Some(folder.join("hooks.json")),
            _ => None,
        };
        let skills = match client {
            ClientKind::Claude | ClientKind::Copilot | ClientKind::Windsurf => Some(folder.clone()),
            ClientKind::Codex | ClientKind::Opencode | ClientKind::Cursor => {
                Some(user.join(".agents"))
            }
            ClientKind::Gemini => Some(folder.with_file_name(".agents")),
            ClientKind::Vscode => Some(user.join(".copilot")),
            ClientKind::Amazonq => None,
        };
        Ok(Self { client, folder, servers, hooks, skills: skills.map(|s| s.join("skills")) })
    }

    /// Whether its command is on PATH, or it has left settings behind.
    pub fn is_installed(&self) -> bool {
        let command = match self.client {
            ClientKind::Vscode => "code".to_owned(),
            // Other programs are called `q` too.
            ClientKind::Amazonq => "qchat".to_owned(),
            other => other.to_string(),
        };
        // Skills alone may be there for another client.
        let mut inside = self.folder.read_dir().into_iter().flatten().flatten().peekable();
        let has_settings = self.folder.is_dir()
            && (inside.peek().is_none() || inside.any(|entry| entry.file_name() != "skills"));
        has_settings || self.servers.exists() || which::which(command).is_ok()
    }

    /// Where our entry is in [`Self::servers`].
    pub fn entry(&self) -> &'static str {
        match self.client {
            ClientKind::Codex => "/mcp_servers/pairtask",
            ClientKind::Opencode => "/mcp/pairtask",
            ClientKind::Vscode => "/servers/pairtask",
            _ => "/mcpServers/pairtask",
        }
    }

    /// The key of the entry that holds the server's variables.
    pub fn variables_key(&self) -> &'static str {
        if self.client == ClientKind::Opencode { "environment" } else { "env" }
    }

    /// The setting of the entry that lets an unattended agent use the tools.
    pub fn allowance(&self) -> Option<(&'static str, Value)> {
        match self.client {
            ClientKind::Codex => Some(("default_tools_approval_mode", json!("approve"))),
            ClientKind::Gemini => Some(("trust", json!(true))),
            _ => None,
        }
    }

    /// Gemini reads only the first `.env` that it finds, and looks for its own before this one.
    pub fn hidden_variables(&self) -> Option<PathBuf> {
        let file = self.folder.with_file_name(".env");
        (self.client == ClientKind::Gemini && file.exists()).then_some(file)
    }

    /// `extra` holds the server's arguments that the user added.
    pub(super) fn parts(&self, wiring: &Wiring, extra: &[String]) -> Vec<(PathBuf, Part)> {
        let mut parts = vec![(self.servers.clone(), self.server(wiring, extra))];
        let (settings, variables) = (self.folder.join("settings.json"), self.folder.join(".env"));
        match self.client {
            ClientKind::Claude => parts.extend([
                (settings.clone(), Part::Variables("/env")),
                (settings, Part::Member("/permissions/allow", "mcp__pairtask")),
            ]),
            ClientKind::Codex => {
                parts
                    .push((self.servers.clone(), Part::Variables("/shell_environment_policy/set")));
            }
            ClientKind::Gemini if variables.exists() || self.hidden_variables().is_none() => {
                parts.push((variables, Part::Variables("")));
            }
            _ => {}
        }
        parts.extend(self.hooks.clone().map(|file| (file, Part::Hooks)));
        parts
    }

    /// opencode gives its shell variables only through a plugin.
    pub(super) fn plugin(&self, wiring: &Wiring) -> Option<(PathBuf, String)> {
        let variables: Value = wiring.shell_variables().into_iter().collect();
        let text = format!(
            "// From `pairtask setup`: an agent that runs pairtask is not its operator.\n\
             export const Pairtask = async () => ({{\n  \
             \"shell.env\": async (_, output) => {{ Object.assign(output.env, {variables}) }},\n}})\n"
        );
        (self.client == ClientKind::Opencode)
            .then(|| (self.folder.join("plugins/pairtask.js"), text))
    }

    fn server(&self, wiring: &Wiring, extra: &[String]) -> Part {
        let program = wiring.program.to_string_lossy().into_owned();
        let arguments = [&wiring.mcp_arguments(), extra].concat();
        let kind = match self.client {
            ClientKind::Claude | ClientKind::Vscode => Some("stdio"),
            ClientKind::Copilot | ClientKind::Opencode => Some("local"),
            _ => None,
        };
        let mut fixed = Vec::from_iter(kind.map(|kind| ("type".to_owned(), json!(kind))));
        if self.client == ClientKind::Opencode {
            fixed.push(("command".into(), json!([vec![program], arguments].concat())));
        } else {
            fixed.extend([("command".into(), json!(program)), ("args".into(), json!(arguments))]);
        }
        // The agent's ID then does not depend on what the client calls itself.
        fixed.push((format!("{}/PAIRTASK_CLIENT", self.variables_key()), json!(self.client)));
        let tools = (self.client == ClientKind::Copilot).then(|| ("tools", json!(["*"])));
        let defaults = self.allowance().into_iter().chain(tools).collect();
        Part::Server { place: self.entry().to_owned(), fixed, defaults }
    }
}

pub fn user_home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Error::new(Code::InvalidConfig, "HOME is not set", "set it"))
}

pub fn config_home() -> Result<PathBuf> {
    folder_from("XDG_CONFIG_HOME", ".config")
}

/// The folder that `variable` names, or else `default` in the user's home.
pub(super) fn folder_from(variable: &str, default: &str) -> Result<PathBuf> {
    match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(given) => std::path::absolute(given).map_err(|e| Error::io("finding a folder", e)),
        None => Ok(user_home()?.join(default)),
    }
}

pub(super) fn format_of(file: &Path) -> Format {
    match file.extension() {
        None => Format::Env,
        Some(extension) if extension == "toml" => Format::Toml,
        Some(_) => Format::Json,
    }
}
