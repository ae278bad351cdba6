//! Starting an interactive client wired up, by flags, variables and temporary files alone.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    process::{Child, Command},
    signal::unix::SignalKind,
};

use super::{
    ClientKind, Signals, Wiring,
    setup::{Entry, Layout, Plan, own_hooks, standalone},
    skills,
};
use crate::{
    files::{self, Reach},
    model::{Code, Error, Result},
};

/// What a client is given, besides the user's own arguments.
pub struct Launch {
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
}

/// What a client has already.
pub enum Start {
    /// No hooks, and perhaps an entry.
    Bare(Option<Box<Entry>>),
    /// The hooks and skills that `setup` wrote, and its entry unless that has been removed.
    SetUp(Option<Box<Entry>>),
    /// This home folder, which is the sandbox's own and not the user's.
    Sandboxed(PathBuf),
}

const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// The client's program, and the variables by which it reaches its model.
pub fn find(client: ClientKind) -> Result<(PathBuf, &'static [&'static str])> {
    let account: &[_] = match client {
        ClientKind::Claude => &[
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_BASE_URL",
            "CLAUDE_CODE_OAUTH_TOKEN",
        ],
        ClientKind::Codex => &["OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_API_KEY"],
        ClientKind::Gemini => &["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"],
        ClientKind::Copilot | ClientKind::Opencode => &[],
        _ => return Err(needs_setup(client)),
    };
    let program = which::which(client.to_string()).map_err(|_| {
        Error::new(Code::NotFound, format!("`{client}` is not on PATH"), "install it first")
    })?;
    Ok((program, account))
}

/// Whether `setup` has given the client its hooks. They run whatever is added, so `wiring` takes
/// on their agent, and must not ask for another.
pub fn defer_to_setup(wiring: &mut Wiring, home: &Path) -> Result<Start> {
    let (layout, mut plan) = (Layout::of(wiring.client)?, Plan::new()?);
    let entry = plan.entry(&layout)?.map(Box::new);
    let Some(hooks) = &layout.hooks else { return Ok(Start::Bare(entry)) };
    if own_hooks(&plan.document(hooks)?, wiring).is_empty() {
        return Ok(Start::Bare(entry));
    }
    let Some(entry) = entry else { return Ok(Start::SetUp(None)) };
    let (agent, set_home) = (entry.wiring.agent.clone(), entry.wiring.home.clone());
    wiring.agent = wiring.agent.take().or(agent.clone());
    let fixed = match (agent, set_home) {
        (Some(agent), _) if wiring.agent.as_ref() != Some(&agent) => format!("the agent {agent}"),
        (_, Some(other)) if other != home => format!("the home {}", other.display()),
        _ => return Ok(Start::SetUp(Some(entry))),
    };
    let client = wiring.client;
    Err(Error::new(
        Code::InvalidArgument,
        format!("{client} is set up for {fixed}, and its hooks would go on serving that"),
        format!("ask for the same, add `--sandbox`, or use `pairtask setup {client} --remove`"),
    ))
}

impl Launch {
    /// Writes what the client must read into `folder`, which has to outlast it.
    pub fn prepare(wiring: &Wiring, start: &Start, folder: &Path) -> Result<Self> {
        let variables =
            wiring.shell_variables().into_iter().map(|(name, text)| (name, text.into()));
        let mut launch = Self { arguments: Vec::new(), variables: variables.collect() };
        let (is_set_up, entry) = match start {
            Start::SetUp(entry) => (true, entry.as_deref()),
            Start::Bare(entry) => (false, entry.as_deref()),
            Start::Sandboxed(_) => (false, None),
        };
        let base = match start {
            Start::Sandboxed(home) => furnish(home, wiring).map(|()| None)?,
            _ => std::env::var(OPENCODE_CONFIG)
                .ok()
                .filter(|_| wiring.client == ClientKind::Opencode),
        };
        let settings = standalone(wiring, &base.unwrap_or_default(), entry, !is_set_up)?.get("");
        let only = |keys: &[&str]| Value::from_iter(keys.iter().map(|&k| (k, settings[k].clone())));
        let file = |name: &str, content: &Value| {
            let path = folder.join(name);
            write(&path, &content.to_string()).map(|()| path)
        };
        match wiring.client {
            ClientKind::Claude => {
                launch.flag("--mcp-config=", file("mcp.json", &only(&["mcpServers"]))?);
                launch.flag("--settings=", file("settings.json", &only(&["env", "permissions"]))?);
                // In a plugin, the hooks outlast a `--settings` of the user's own.
                if !is_set_up {
                    file("plugin/.claude-plugin/plugin.json", &json!({ "name": "pairtask" }))?;
                    file("plugin/hooks/hooks.json", &only(&["hooks"]))?;
                    skills::write(&folder.join("plugin/skills"))?;
                    launch.flag("--plugin-dir=", folder.join("plugin"));
                }
            }
            ClientKind::Codex => {
                // The daemon is shared with other windows, and outlives this one.
                launch.arguments.push("--no-daemon".into());
                launch.override_codex("", &settings)?;
            }
            // Its variables can name further settings, but it reads those only if they are root's.
            ClientKind::Gemini if matches!(start, Start::Bare(_)) => {
                return Err(needs_setup(wiring.client));
            }
            ClientKind::Gemini => {}
            ClientKind::Copilot => {
                launch.flag("--additional-mcp-config=@", file("mcp.json", &settings)?);
            }
            _ => launch.variables.push((OPENCODE_CONFIG, settings.to_string().into())),
        }
        Ok(launch)
    }

    pub fn apply(&self, command: &mut Command, arguments: &[OsString]) {
        command.args(&self.arguments).args(arguments).envs(self.variables.iter().cloned());
    }

    /// As one word, since Claude Code would take a prompt that follows for a further value.
    fn flag(&mut self, flag: &str, path: PathBuf) {
        self.arguments.push(OsString::from_iter([flag.into(), path.into_os_string()]));
    }

    /// One `-c` for each setting, so that no table of the user's is replaced.
    fn override_codex(&mut self, place: &str, value: &Value) -> Result<()> {
        if let Some(table) = value.as_object() {
            return table.iter().try_for_each(|(key, inner)| {
                self.override_codex(format!("{place}.{key}").trim_start_matches('.'), inner)
            });
        }
        let value = toml::Value::try_from(value).map_err(|e| Error::io("encoding a setting", e))?;
        self.arguments.extend(["-c".into(), format!("{place}={value}").into()]);
        Ok(())
    }
}

/// The signals that [`attend`] outlives. Catch them before the client starts.
pub fn signals() -> Result<Signals> {
    use SignalKind as Kind;
    Signals::catch(&[Kind::interrupt(), Kind::quit(), Kind::terminate(), Kind::hangup()])
}

/// Waits for the client, and gives its exit status as a shell would.
pub async fn attend(client: &mut Child, mut signals: Signals) -> Result<i32> {
    let status = loop {
        let signal = tokio::select! {
            status = client.wait() => break status.map_err(|e| Error::io("waiting for the client", e))?,
            kind = signals.next() => Signal::from_named_raw(kind.as_raw_value()),
        };
        // What is typed at the terminal reaches the client by itself.
        let signal = signal.filter(|signal| [Signal::TERM, Signal::HUP].contains(signal));
        let pid = client.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
        pid.zip(signal).and_then(|(pid, signal)| kill_process(pid, signal).ok());
    };
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
}

/// Puts the skills into a sandbox's own home, and the settings of Gemini, which takes them from
/// nowhere else. The agent may have left links there, so the work is confined to it.
fn furnish(home: &Path, wiring: &Wiring) -> Result<()> {
    Reach { shared: vec![home.to_owned()], ..Reach::default() }.confine(|| {
        if wiring.client == ClientKind::Gemini {
            let file = home.join(".gemini/settings.json");
            let saved = match fs::read_to_string(&file) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
                read => {
                    read.map_err(|e| Error::io(format_args!("reading {}", file.display()), e))?
                }
            };
            write(&file, &standalone(wiring, &saved, None, true)?.text())?;
        }
        skills::write(&home.join(".agents/skills"))
    })
}

fn write(file: &Path, text: &str) -> Result<()> {
    let written = files::make_folder_for(file).and_then(|()| fs::write(file, text));
    written.map_err(|e| Error::io(format_args!("writing {}", file.display()), e))
}

fn needs_setup(client: ClientKind) -> Error {
    let why = format!("{client} takes its MCP servers only from its own files");
    Error::new(Code::Unsupported, why, format!("use `pairtask setup {client}`"))
}
