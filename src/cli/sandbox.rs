//! `sandbox`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tokio::signal::unix::SignalKind;

use super::Cli;
use crate::{
    client::project_folder,
    harness::{
        Signals, Tether,
        sandbox::{SocketFolder, real_path},
    },
    model::{Name, Result, local::AgentChoice, ops::Scope},
};

#[derive(Args)]
#[command(after_help = "Example:\n  pairtask sandbox --agent boxed ~/.cache/boxed")]
pub struct Sandbox {
    /// An empty folder for the socket, outside the project
    folder: PathBuf,
    /// The agent that every client of the socket is
    #[arg(long, value_name = "ID", value_parser = Name::from_display)]
    agent: Name,
    /// The only folder whose files it can name [default: this project]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

impl Sandbox {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        cli.require_operator()?;
        let project = self.project.map_or_else(project_folder, |given| real_path(&given))?;
        let mut signals = Signals::catch(&[
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ])?;
        let folder = SocketFolder::prepare(&self.folder)?;
        let (id, scope) = (AgentChoice::Named(self.agent), Scope::Project(project.clone()));
        let tether = Tether::open(&cli.client, id, scope, folder.path()).await?;
        let Tether { agent, socket, .. } = &tether;
        cli.out.show(&json!({ "agent": agent, "project": project, "socket": socket }), |_| {
            format!(
                "The socket of {agent} is open until you stop this command. In the container:\n  \
                 mount {} at that same path\n  mount {} at that same path, read-only\n  \
                 set PAIRTASK_SOCKET={}",
                project.display(),
                folder.path().display(),
                socket.display()
            )
        });
        signals.next().await;
        drop(tether);
        folder.clear();
        Ok(())
    }
}
