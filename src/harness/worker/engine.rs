//! What does the work: a known client, an ACP agent or a plain command.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use clap::ValueEnum;
use tokio::process::Command;

use super::{
    acp, command, headless,
    process::{Group, Scratch},
    report::Report,
};
use crate::{
    client::Client,
    harness::{
        ClientKind, Tether, run,
        sandbox::{Sandbox, real_path},
    },
    model::{Code, Error, Result, ReviewId},
    node::Home,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Claude,
    Codex,
    Gemini,
    Copilot,
    Opencode,
    /// Any agent that speaks the Agent Client Protocol
    Acp,
    /// A program that reads a diff and prints a verdict
    Command,
}

pub struct Engine {
    pub kind: Kind,
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<String>,
    pub(super) model: Option<String>,
    confinement: Option<Confinement>,
}

/// What a sandbox holds besides the system, the program and the folder of its one process.
pub struct Confinement {
    pub home: Home,
    pub pairtask: PathBuf,
    pub read: Vec<PathBuf>,
    pub variables: Vec<String>,
}

/// All that a process is given.
pub(super) struct Brief<'a> {
    pub prompt: String,
    pub servers: Vec<Server>,
    pub scratch: &'a Scratch,
}

/// An MCP server on stdio.
pub(super) struct Server {
    pub name: &'static str,
    pub program: String,
    pub arguments: Vec<String>,
}

impl Kind {
    pub fn client(self) -> Option<ClientKind> {
        ClientKind::from_str(&self.to_string(), false).ok()
    }

    /// The client called `name`, if it can run unattended.
    pub fn of_client(name: &str) -> Option<Self> {
        Self::from_str(name, true).ok().filter(|kind| kind.client().is_some())
    }

    /// What an agent that pairtask launches says of itself, and is known by afterwards.
    pub fn about(self) -> String {
        format!("A headless {self}, launched by pairtask")
    }

    pub fn is_installed(self) -> bool {
        which::which(self.to_string()).is_ok()
    }
}

impl Engine {
    /// Fails now for whatever would fail every review later.
    pub fn find(kind: Kind, mut command: Vec<String>, model: Option<String>) -> Result<Self> {
        let refuse = |why: String, hint: String| Err(Error::new(Code::InvalidArgument, why, hint));
        let name = match (kind.client(), command.is_empty()) {
            (Some(_), true) => kind.to_string(),
            (Some(_), false) => {
                let hint = "for a command of your own, leave out the client".to_owned();
                return refuse(format!("{kind} is started with fixed arguments"), hint);
            }
            (None, true) => {
                let hint = format!("give it after `--`, as in `pairtask worker {kind} -- PROGRAM`");
                return refuse("there is no command to run".into(), hint);
            }
            (None, false) if model.is_some() => {
                let hint = "name the model in the command's own arguments".to_owned();
                return refuse(format!("`--model` does not reach {kind} workers"), hint);
            }
            (None, false) => command.remove(0),
        };
        let program = which::which(&name).ok().and_then(|found| std::path::absolute(found).ok());
        let program = program.ok_or_else(|| {
            let why = format!("`{name}` is not installed, or cannot be run");
            let hint = match Path::new(&name).is_file() {
                true => "give it as a path, as in `./review.sh`, and let it run with `chmod +x`",
                false => "install it, and check that its folder is in PATH",
            };
            Error::new(Code::NotFound, why, hint)
        })?;
        let is_near = |path: &&String| Path::new(path).is_relative() && Path::new(path).is_file();
        if let Some(script) = command.first().filter(is_near) {
            let why = format!("each review runs in an empty folder, which has no `{script}`");
            return refuse(why, format!("write its whole path, as in \"$PWD/{script}\""));
        }
        let engine = Self { kind, program, arguments: command, model, confinement: None };
        if let Some(client) = kind.client() {
            let brief = Brief { prompt: String::new(), servers: vec![], scratch: &Scratch::new()? };
            headless::command(&engine, client, &brief)?;
        }
        Ok(engine)
    }

    /// Runs every process in a sandbox, or fails now if none can be made.
    pub fn confined(mut self, mut confinement: Confinement) -> Result<Self> {
        if let Some(client) = self.kind.client() {
            confinement.variables.extend(run::find(client)?.1.iter().map(|name| name.to_string()));
        }
        confinement.home.prepare()?;
        (self.program, self.confinement) = (real_path(&self.program)?, Some(confinement));
        self.sandbox(&Scratch::new()?)?;
        Ok(self)
    }

    pub(super) async fn review(
        &self,
        brief: &Brief<'_>,
        reviewer: &Client,
        review: ReviewId,
        socket: &Path,
    ) -> Result<Report> {
        match self.kind {
            Kind::Command => command::review(self, brief.scratch, reviewer, review, socket).await,
            _ => self.prompt(brief).await,
        }
    }

    /// Has a model follow the brief.
    pub(super) async fn prompt(&self, brief: &Brief<'_>) -> Result<Report> {
        let Some(client) = self.kind.client() else { return acp::prompt(self, brief).await };
        let (command, scratch) = (headless::command(self, client, brief)?, brief.scratch);
        let mut exit = scratch.attend(self.start(command, Stdio::null(), scratch)?).await?;
        if client == ClientKind::Copilot {
            exit.output += &headless::copilot_usage(scratch).unwrap_or_default();
        }
        Ok(Report::of_client(client, &exit))
    }

    pub(super) fn command(&self, scratch: &Scratch) -> Command {
        let mut command = scratch.command(&self.program);
        command.args(&self.arguments);
        command
    }

    pub(super) fn start(&self, command: Command, input: Stdio, scratch: &Scratch) -> Result<Group> {
        Group::start(command, input, self.sandbox(scratch)?)
    }

    fn sandbox(&self, scratch: &Scratch) -> Result<Option<Sandbox>> {
        let Some(Confinement { home, pairtask, read, variables }) = &self.confinement else {
            return Ok(None);
        };
        let mut sandbox = Sandbox::new(home)?;
        read.iter().try_for_each(|path| sandbox.read(path))?;
        variables.iter().for_each(|name| sandbox.pass(name));
        sandbox.install("reviewer", &self.program)?;
        sandbox.install("pairtask", pairtask)?;
        sandbox.write(scratch.path())?;
        // The node makes the socket there again after a restart.
        sandbox.read(&scratch.link())?;
        Ok(Some(sandbox))
    }
}

impl Server {
    pub fn new<const N: usize>(name: &'static str, program: &Path, arguments: [&str; N]) -> Self {
        let arguments = arguments.map(str::to_owned).into();
        Self { name, program: program.to_string_lossy().into_owned(), arguments }
    }

    /// The tools of `set`, behind a bound socket.
    pub fn pairtask(program: &Path, tether: &Tether, set: &str) -> Self {
        let (socket, agent) = (tether.socket.to_string_lossy(), tether.agent.as_str());
        Self::new(
            "pairtask",
            program,
            ["mcp", "--socket", &socket, "--agent", agent, "--tools", set],
        )
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&crate::model::label(self))
    }
}
