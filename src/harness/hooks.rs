//! What the hooks of Claude Code, Codex and Gemini do. All three speak one dialect: an event as
//! JSON on standard input, and an answer as JSON on standard output.

use std::{os::unix::process::parent_id, path::PathBuf, process::Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ClientKind, waiter};
use crate::{
    client::{Client, project_of},
    model::{
        Code, Error, Name, Result,
        local::{AgentChoice, AgentClaim, Greeting},
        ops::Hook,
        wake::{NUDGE, Wake, Window},
    },
    node::await_exit,
};

#[derive(Deserialize)]
pub struct Event {
    hook_event_name: String,
    session_id: Option<String>,
    prompt: Option<String>,
}

/// One window's hook, connected as that window's agent.
pub struct Hooked {
    kind: ClientKind,
    window: Window,
    client: Client,
}

impl Event {
    pub fn read(input: impl std::io::Read) -> Result<Self> {
        serde_json::from_reader(input).map_err(|error| {
            let hint = "a client runs this command; `pairtask setup` tells it to";
            Error::new(Code::InvalidArgument, format!("this is no hook's input: {error}"), hint)
        })
    }

    /// The window that the event is from. The hook's parent is the client itself.
    pub fn window(&self, kind: ClientKind) -> Window {
        let thread = self.session_id.clone().filter(|_| kind == ClientKind::Codex);
        Window { pid: parent_id(), thread }
    }

    fn meaning(&self) -> Option<Hook> {
        // Claude Code reports the end of a background command as a prompt too.
        let is_machine =
            |prompt: &str| prompt.contains(NUDGE) || prompt.starts_with("<task-notification>");
        Some(match self.hook_event_name.as_str() {
            "SessionStart" => Hook::Opened,
            "UserPromptSubmit" | "BeforeAgent"
                if self.prompt.as_deref().is_some_and(is_machine) =>
            {
                Hook::Prompted
            }
            "UserPromptSubmit" | "BeforeAgent" => Hook::Typed,
            "Interrupt" => Hook::Interrupted,
            "Stop" | "AfterAgent" => Hook::Stopping,
            "SessionEnd" => Hook::Closed,
            _ => return None,
        })
    }
}

impl Hooked {
    pub fn new(
        kind: ClientKind,
        agent: Option<Name>,
        window: Window,
        node: &Client,
    ) -> Result<Self> {
        // An agent can change its folder, and its adapter stays where the window opened.
        let opened_in =
            std::env::var_os(format!("{}_PROJECT_DIR", kind.to_string().to_uppercase()));
        let id = agent.map_or(AgentChoice::Client(kind.name()), AgentChoice::Named);
        let claim = AgentClaim::beside(id, project_of(opened_in.map(PathBuf::from))?);
        let agent = Some(AgentClaim { window: Some(window.clone()), ..claim });
        Ok(Self { kind, window, client: node.sibling(Greeting { agent }) })
    }

    /// Tells the node of the event, and gives what to answer the client.
    pub async fn answer(&self, event: &Event) -> Result<Value> {
        let Some(hook) = event.meaning() else { return Ok(json!({})) };
        if hook == Hook::Interrupted {
            return waiter::stand_down(&self.client).await.map(|()| json!({}));
        }
        let attention = self.client.call(hook).await?;
        if self.kind == ClientKind::Codex && matches!(hook, Hook::Typed | Hook::Stopping) {
            self.detach_waiter()?;
        }
        let context = |text: &str| {
            let output =
                json!({ "hookEventName": event.hook_event_name, "additionalContext": text });
            json!({ "hookSpecificOutput": output })
        };
        Ok(match (hook, attention.nudge) {
            (Hook::Opened, _) => {
                context(&format!("In pairtask you are the agent {}.", attention.agent))
            }
            (Hook::Stopping, true) => json!({ "decision": "block", "reason": NUDGE }),
            (_, true) => context(NUDGE),
            _ => json!({}),
        })
    }

    /// Waits for as long as the client lives. True means that the caller is to wake it.
    pub async fn wait(&self) -> Result<bool> {
        if self.kind == ClientKind::Claude && is_claude_headless() {
            return Ok(false);
        }
        let pid = self.window.pid;
        let waiting = async {
            match &self.window.thread {
                Some(thread) => waiter::serve_codex(&self.client, thread).await.map(|()| false),
                None => waiter::await_nudge(&self.client, Wake::Hook).await,
            }
        };
        tokio::select! {
            nudge = waiting => nudge,
            _ = tokio::task::spawn_blocking(move || await_exit(pid)) => Ok(false),
        }
    }

    /// Codex has no hook that waits in the background, so this one leaves a copy of itself behind.
    fn detach_waiter(&self) -> Result<()> {
        let failed = |cause: std::io::Error| Error::io("starting the waiter", cause);
        let window = serde_json::to_string(&self.window).map_err(|e| failed(e.into()))?;
        let mut copy = tokio::process::Command::new(self.client.program());
        copy.args(std::env::args_os().skip(1))
            .args(["--wait", "--window", &window])
            .process_group(0);
        copy.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        copy.spawn().map(drop).map_err(failed)
    }
}

/// `claude -p` does not go on until even a background hook has ended.
fn is_claude_headless() -> bool {
    match std::env::var("CLAUDE_CODE_SESSION_ATTENDED") {
        Ok(attended) => attended == "0",
        Err(_) => std::env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|by| by.starts_with("sdk")),
    }
}
