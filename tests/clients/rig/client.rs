//! A client as a user has it before pairtask: signed in, and trusting the project's folder.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Model, Terminal, installed};
use crate::support::{Repo, Workspace, eventually, text};

/// The model, in its status line.
const CODEX_IS_READY: &str = "scripted default";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Claude,
    Codex,
    Gemini,
}

pub struct Client<'a> {
    pub kind: Kind,
    pub workspace: &'a Workspace,
    pub project: &'a Repo,
    pub model: &'a Model,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }
}

impl<'a> Client<'a> {
    /// Writes the client's first settings into the home of the workspace's user.
    pub fn new(kind: Kind, workspace: &'a Workspace, project: &'a Repo, model: &'a Model) -> Self {
        let client = Self { kind, workspace, project, model };
        let (url, folder) = (&model.url, project.folder());
        match kind {
            Kind::Claude => client.write(
                ".claude.json",
                json!({
                    "hasCompletedOnboarding": true,
                    "customApiKeyResponses": { "approved": ["dummy"] },
                    "projects": { folder: { "hasTrustDialogAccepted": true } },
                }),
            ),
            Kind::Codex => client.write(
                ".codex/config.toml",
                format!(
                    "model = 'scripted'\nmodel_provider = 'scripted'\n\n\
                     [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}/v1'\n\
                     env_key = 'OPENAI_API_KEY'\nwire_api = 'responses'\n\n\
                     [projects.'{folder}']\ntrust_level = 'trusted'\n"
                ),
            ),
            Kind::Gemini => {
                let settings = json!({
                    "security": { "auth": { "selectedType": "gemini-api-key" } },
                    "model": { "name": "gemini-2.5-flash" },
                });
                client.write(".gemini/settings.json", settings);
                client.write(".gemini/trustedFolders.json", json!({ folder: "TRUST_FOLDER" }));
            }
        }
        client
    }

    /// Runs `pairtask setup`, and gives the agent's ID.
    #[track_caller]
    pub fn set_up(&self) -> String {
        let output = self.pairtask(&["--json", "setup", self.kind.name()]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        text(&report["clients"][0]["agent"]).to_owned()
    }

    /// The client itself, in the project's folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let program = installed().join("node_modules/.bin").join(self.kind.name());
        let mut command = Command::new(program);
        let pairtask = self.pairtask(&[]);
        command.env_clear().envs(pairtask.get_envs().map(|(name, value)| (name, value.unwrap())));
        command.args(arguments).current_dir(self.project.path()).stdin(Stdio::null());
        command
    }

    /// `pairtask` in the project's folder, with all that the client needs should it be started.
    pub fn pairtask(&self, arguments: &[&str]) -> Command {
        let (clients, inherited) = (installed(), std::env::var("PATH").unwrap());
        let ours = Path::new(env!("CARGO_BIN_EXE_pairtask")).parent().unwrap();
        let path =
            format!("{}/node_modules/.bin:{}:{inherited}", clients.display(), ours.display());
        let url = self.model.url.as_str();
        let account: &[_] = match self.kind {
            Kind::Claude => &[("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", url)],
            Kind::Codex => &[("OPENAI_API_KEY", "dummy")],
            Kind::Gemini => &[("GEMINI_API_KEY", "dummy"), ("GOOGLE_GEMINI_BASE_URL", url)],
        };
        let temporary = self.workspace.user_home.path().join("tmp");
        std::fs::create_dir_all(&temporary).unwrap();
        let mut command = self.workspace.command(arguments);
        command.env("PATH", path).env("TMPDIR", temporary).env("LANG", "C.UTF-8");
        command.envs(account.iter().copied()).current_dir(self.project.path());
        command
    }

    /// Runs one prompt without a terminal, and gives what the client printed.
    #[track_caller]
    pub fn headless(&self, prompt: &str) -> String {
        self.headless_with(prompt, &[])
    }

    #[track_caller]
    pub fn headless_with(&self, prompt: &str, flags: &[&str]) -> String {
        let mode = if self.kind == Kind::Codex { "exec" } else { "-p" };
        // A hook that waits where it should not would hold the client for weeks.
        let mut client = self.command(&[mode, prompt]);
        client.args(flags).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut running = client.spawn().unwrap();
        eventually("the client exits", || running.try_wait().unwrap());
        let output = running.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Opens the client in a terminal, and waits until it takes a prompt.
    #[track_caller]
    pub fn window(&self) -> Terminal {
        self.window_with(&[])
    }

    #[track_caller]
    pub fn window_with(&self, flags: &[&str]) -> Terminal {
        let terminal = Terminal::open(&self.command(flags));
        self.await_prompt(&terminal);
        terminal
    }

    /// Trusts new hooks on the way, if Codex asks.
    #[track_caller]
    pub fn await_prompt(&self, terminal: &Terminal) {
        let home = self.workspace.user_home.path().join(".codex");
        let is_trusted = |config: String| config.contains("trusted_hash");
        if self.kind == Kind::Codex
            && home.join("hooks.json").exists()
            && !std::fs::read_to_string(home.join("config.toml")).is_ok_and(is_trusted)
        {
            self.answer_hook_review(terminal, 2);
        }
        terminal.shows(match self.kind {
            Kind::Claude => "❯",
            Kind::Codex => CODEX_IS_READY,
            Kind::Gemini => "Type your message",
        });
    }

    /// Codex offers 2 to trust all new hooks, and 3 to go on without them.
    #[track_caller]
    pub fn answer_hook_review(&self, terminal: &Terminal, choice: usize) {
        terminal.shows("Hooks need review");
        terminal.settles();
        (1..choice).for_each(|_| terminal.press("Down"));
        terminal.shows(&format!("› {choice}."));
        terminal.press("Enter");
        terminal.hides("Hooks need review");
        terminal.shows(CODEX_IS_READY);
    }

    fn write(&self, path: &str, content: impl ToString) {
        let path = self.workspace.user_home.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string()).unwrap();
    }
}
