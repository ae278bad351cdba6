//! `service`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Cli, setup::describe};
use crate::{
    harness::{
        service::{self, Manager},
        setup::{Changes, lasting_path},
    },
    model::Result,
};

#[derive(Args)]
#[command(after_help = "Examples:\n  pairtask service install\n  pairtask service uninstall")]
pub struct Service {
    #[command(subcommand)]
    action: Action,
    /// Show the change, and make none
    #[arg(long, global = true)]
    dry_run: bool,
}

#[derive(Subcommand, PartialEq)]
enum Action {
    /// Run this home's node at each login, and again if it fails
    #[command(after_help = "Example:\n  pairtask service install --dry-run")]
    Install,
    /// Stop the service and remove it; the node then starts on demand
    #[command(after_help = "Example:\n  pairtask service uninstall")]
    Uninstall,
}

impl Service {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        cli.require_operator()?;
        let (service, program) = (service::Service::of(&cli.home)?, cli.client.program());
        let definition = match self.action {
            Action::Install => Some(service.definition(&lasting_path(program)?.to_string_lossy())?),
            Action::Uninstall => None,
        };
        let mut changes = Changes::default();
        changes.write(&service.file, definition)?;
        let (enabled, note) = match self.action {
            _ if self.dry_run => (None, String::new()),
            Action::Install => install(&service, &changes).await?,
            Action::Uninstall => uninstall(&service, &changes).await?,
        };
        let report = json!({
            "manager": service.manager, "name": service.name, "file": service.file,
            "dry_run": self.dry_run, "changes": changes.list(), "enabled": enabled, "note": note,
        });
        cli.out
            .show(&report, |_| describe(&changes.list(), self.dry_run).join("\n") + "\n" + &note);
        Ok(())
    }
}

/// Whether the service is enabled, and what to tell the operator.
type Outcome = (Option<bool>, String);

async fn install(service: &service::Service, changes: &Changes) -> Result<Outcome> {
    changes.commit()?;
    if let Err(why) = service.reload().await {
        let commands = service.starting().map(shell_words::join).join(" && ");
        let note = format!(
            "It is not enabled, as {why}\nWhere the service manager runs, enable it with:\n  \
             {commands}\nUntil then the node starts on demand."
        );
        return Ok((Some(false), note));
    }
    let answers = service.start(!changes.list().is_empty()).await?;
    let state = if answers { "is running" } else { "is starting" };
    let linger = match service.manager {
        Manager::Systemd => {
            "\nTo keep it running while you are logged out: `loginctl enable-linger`."
        }
        Manager::Launchd => "",
    };
    let name = &service.name;
    Ok((
        Some(true),
        format!("The node {state} as the service {name}, and starts at login.{linger}"),
    ))
}

async fn uninstall(service: &service::Service, changes: &Changes) -> Result<Outcome> {
    let is_managed = !changes.list().is_empty() && service.reload().await.is_ok();
    if is_managed {
        service.stop().await?;
    }
    changes.commit()?;
    if is_managed {
        service.reload().await?;
    }
    Ok((Some(false), "The node starts on demand.".to_owned()))
}
