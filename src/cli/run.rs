//! `run`.

use std::{
    ffi::OsString,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use clap::Args;

use super::Cli;
use crate::{
    client::project_folder,
    git,
    harness::{
        ClientKind, Tether, Wiring,
        run::{self, Launch, Start},
        sandbox::{Sandbox, real_path},
        setup::require_text,
    },
    model::{
        Error, Name, Result,
        local::AgentChoice,
        ops::{Enrol, Scope},
    },
};

#[derive(Args)]
#[command(after_help = "Examples:\n  pairtask run claude\n  \
    pairtask run codex --agent reviewer -- resume\n  \
    pairtask run claude --sandbox --read ~/.rustup --env RUSTUP_HOME")]
pub struct Run {
    #[arg(ignore_case = true)]
    client: ClientKind,
    /// The agent's ID [default: from the client and the project folder]
    #[arg(long, value_name = "ID", value_parser = Name::from_display)]
    agent: Option<Name>,
    /// Confine the client to this project, with a home folder of its own (Linux, bubblewrap)
    #[arg(long)]
    sandbox: bool,
    /// Let this variable into the sandbox
    #[arg(long, value_name = "NAME", requires = "sandbox", value_parser = variable)]
    env: Vec<String>,
    /// Let the sandbox read this file or folder
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    read: Vec<PathBuf>,
    /// For the client
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

impl Run {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        cli.require_operator()?;
        let private = Permissions::from_mode(0o700);
        let temporary = tempfile::Builder::new().prefix("pairtask-").permissions(private).tempdir();
        let temporary = temporary.map_err(|e| Error::io("creating a folder", e))?;
        let folder = real_path(temporary.path())?;
        let status = match self.sandbox {
            true => self.confined(cli, &folder).await?,
            false => self.free(cli, &folder).await?,
        };
        drop(temporary);
        std::process::exit(status)
    }

    async fn free(&self, cli: &Cli, folder: &Path) -> Result<i32> {
        let (program, _) = run::find(self.client)?;
        [cli.home.path(), cli.client.program()].into_iter().try_for_each(require_text)?;
        let mut wiring = Wiring {
            client: self.client,
            program: cli.client.program().to_owned(),
            home: Some(cli.home.path().to_owned()),
            socket: None,
            agent: self.agent.clone(),
        };
        let start = run::defer_to_setup(&mut wiring, cli.home.path())?;
        let mut command = tokio::process::Command::new(&program);
        Launch::prepare(&wiring, &start, folder)?.apply(&mut command, &self.arguments);
        cli.client.call(Enrol { id: self.id(wiring.agent), project: project_folder()? }).await?;
        let signals = run::signals()?;
        let starting = |cause| Error::io(format_args!("starting {}", program.display()), cause);
        run::attend(&mut command.spawn().map_err(starting)?, signals).await
    }

    async fn confined(&self, cli: &Cli, folder: &Path) -> Result<i32> {
        let ((program, account), project) = (run::find(self.client)?, project_folder()?);
        cli.home.prepare()?;
        let mut sandbox = Sandbox::new(&cli.home)?;
        self.read.iter().try_for_each(|path| sandbox.read(path))?;
        sandbox.project(&project)?;
        let program = sandbox.install(&self.client.to_string(), &program)?;
        sandbox.set("GIT_CONFIG_SYSTEM", git::lend_settings(folder)?);
        let names = account.iter().copied().chain(self.env.iter().map(String::as_str));
        names.for_each(|name| sandbox.pass(name));

        let id = self.id(self.agent.clone());
        let tether = Tether::open(&cli.client, id, Scope::Project(project), folder).await?;
        let start = Start::Sandboxed(sandbox.keep_home(&tether.agent)?);
        let wiring = Wiring {
            client: self.client,
            program: sandbox.install("pairtask", cli.client.program())?,
            home: None,
            socket: Some(sandbox.socket(&tether.socket)?),
            agent: Some(tether.agent.clone()),
        };
        let (launch, signals) = (Launch::prepare(&wiring, &start, folder)?, run::signals()?);
        let mut confined = sandbox.spawn(&program, &real_path(".".as_ref())?, |command| {
            launch.apply(command, &self.arguments);
        })?;
        run::attend(&mut confined.child, signals).await
    }

    fn id(&self, named: Option<Name>) -> AgentChoice {
        named.map_or(AgentChoice::Client(self.client.name()), AgentChoice::Named)
    }
}

pub fn variable(name: &str) -> Result<String, &'static str> {
    let found = std::env::var_os(name).map(|_| name.to_owned());
    found.ok_or("no variable of that name is set; export it, and give the name alone")
}
