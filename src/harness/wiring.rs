//! What a client must be told in order to use pairtask, whether in its files or on its command line.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::ClientKind;
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Wiring {
    pub client: ClientKind,
    /// The `pairtask` binary, by its whole path: a client's PATH need not be the shell's.
    pub program: PathBuf,
    /// Only where it is not the default. Some clients pass no variables on, so it is an argument.
    pub home: Option<PathBuf>,
    /// A bound socket, in place of the home.
    pub socket: Option<PathBuf>,
    pub agent: Option<Name>,
}

/// One element of the list that a client keeps under `hooks.EVENT`.
pub struct HookEntry {
    pub event: &'static str,
    pub group: Value,
}

/// Claude Code ends a waiting hook silently at its time-out, which it holds in 31 bits of
/// milliseconds. This is three weeks.
const WAITER_SECONDS: u32 = 21 * 24 * 3600;

impl Wiring {
    /// The arguments that make `program` the client's MCP server.
    pub fn mcp_arguments(&self) -> Vec<String> {
        let agent = self.agent.iter().flat_map(|id| ["--agent".to_owned(), id.to_string()]);
        ["mcp".to_owned()].into_iter().chain(agent).chain(self.place()).collect()
    }

    /// What the client's shell needs, so that an agent that runs the CLI is not the operator.
    pub fn shell_variables(&self) -> Vec<(&'static str, String)> {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let given = [
            ("PAIRTASK_CLIENT", Some(self.client.to_string())),
            ("PAIRTASK_AGENT", self.agent.as_ref().map(Name::to_string)),
            ("PAIRTASK_HOME", self.home.as_ref().map(text)),
            ("PAIRTASK_SOCKET", self.socket.as_ref().map(text)),
        ];
        given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn hooks(&self) -> Vec<HookEntry> {
        let events: &[_] = match self.client {
            ClientKind::Claude => &["SessionStart", "UserPromptSubmit", "Stop"],
            ClientKind::Codex => {
                &["SessionStart", "UserPromptSubmit", "Stop", "Interrupt", "SessionEnd"]
            }
            ClientKind::Gemini => &["SessionStart", "BeforeAgent", "AfterAgent"],
            _ => &[],
        };
        let mut handlers = vec![json!({ "type": "command", "command": self.hook_command(&[]) })];
        if self.client == ClientKind::Claude {
            let command = self.hook_command(&["--wait"]);
            handlers.push(json!({
                "type": "command", "command": command, "asyncRewake": true, "timeout": WAITER_SECONDS,
            }));
        }
        events
            .iter()
            .map(|event| HookEntry { event, group: json!({ "hooks": handlers }) })
            .collect()
    }

    /// Whether `command` is a hook of pairtask's for this client, with whatever paths.
    pub fn is_own_hook(&self, command: &str) -> bool {
        let (words, client) =
            (shell_words::split(command).unwrap_or_default(), self.client.to_string());
        matches!(&words[..], [exec, program, hook, name, ..]
            if exec == "exec" && program.contains("pairtask") && hook == "hook" && *name == client)
    }

    /// With `exec`, the hook's parent is the client, which is how it knows its window.
    fn hook_command(&self, flags: &[&str]) -> String {
        let (program, client) = (self.program.to_string_lossy(), self.client.to_string());
        let mut words = ["exec", &program, "hook", &client].map(str::to_owned).to_vec();
        words.extend(flags.iter().map(|flag| flag.to_string()));
        words.extend(self.agent.iter().flat_map(|id| ["--agent".to_owned(), id.to_string()]));
        shell_words::join(words.into_iter().chain(self.place()))
    }

    fn place(&self) -> impl Iterator<Item = String> {
        let flags = [("--home", &self.home), ("--socket", &self.socket)].into_iter();
        flags
            .filter_map(|(flag, path)| {
                Some([flag.to_owned(), path.as_ref()?.display().to_string()])
            })
            .flatten()
    }
}
