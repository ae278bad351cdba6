//! The commands that list paired workspaces and change their terms.

use std::path::PathBuf;

use clap::Args;

use super::{Cli, input};
use crate::model::{
    Name, Result,
    ops::{self, Directory, Grant, Pause, Rename, Requests, Unpair, Workspaces},
    review::Context,
};
use crate::render::{fields, listed, workspaces};

#[derive(Args)]
#[command(after_help = "Example: pairtask share acme claude-api --requests auto --repo .")]
pub struct Share {
    #[arg(value_parser = Name::from_display)]
    workspace: Name,
    /// They need not have connected yet
    #[arg(value_name = "AGENT", value_parser = Name::from_display,
          required_unless_present_any = ["requests", "repo", "context", "exclude"])]
    agents: Vec<Name>,
    #[command(flatten)]
    terms: Terms,
}

/// The flags that `share` and `pair` have in common.
#[derive(Args)]
pub struct Terms {
    /// Their reviews and tasks wait for you (the default), go straight through, or are refused
    #[arg(long, value_name = "ask|auto|off", value_parser = input::by_label::<Requests>)]
    requests: Option<Requests>,
    /// Code of this repository may go there without asking each time
    #[arg(long, value_name = "PATH", value_parser = input::absolute)]
    repo: Vec<PathBuf>,
    /// Send only the touched files (the default), or the head's other files too
    #[arg(long, value_name = "touched|full", value_parser = input::by_label::<Context>)]
    context: Option<Context>,
    /// The contents of these paths stay home; quote a pattern, or the shell narrows it
    // What a shell makes of an unquoted pattern must all be excluded, not taken for agents.
    #[arg(long, value_name = "GLOB", num_args = 1..)]
    exclude: Vec<String>,
}

#[derive(Args)]
#[command(
    after_help = "With nothing named, every agent and repository is taken back.\n\nExample: pairtask unshare acme claude-api"
)]
pub struct Unshare {
    #[arg(value_parser = Name::from_display)]
    workspace: Name,
    #[arg(value_name = "AGENT", value_parser = Name::from_display)]
    agents: Vec<Name>,
    #[arg(long, value_name = "PATH", value_parser = input::absolute)]
    repo: Vec<PathBuf>,
    /// Lift this exclusion
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl Share {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let share = ops::Share { workspace: self.workspace, grant: self.terms.grant(self.agents) };
        cli.client.call(share).await.map(|workspace| cli.out.show(&workspace, workspaces::full))
    }
}

impl Unshare {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { workspace, agents, repo: repos, exclude } = self;
        let unshare = ops::Unshare { workspace, agents, repos, exclude };
        cli.client.call(unshare).await.map(|workspace| cli.out.show(&workspace, workspaces::full))
    }
}

impl Terms {
    pub fn grant(self, agents: Vec<Name>) -> Grant {
        let Self { requests, repo: repos, context, exclude } = self;
        Grant { agents, requests, repos, context, exclude }
    }
}

pub async fn list(cli: &Cli) -> Result<()> {
    cli.out.show(
        &cli.client.call(Workspaces::default()).await?,
        |Directory { here, workspaces, .. }| {
            let agents =
                listed(here.agents.iter().map(|a| format!("{} [{}]", a.id, a.wake.briefly())));
            let ours = fields([("key", Some(here.key.to_string())), ("agents", agents)]);
            let theirs: String = workspaces
                .iter()
                .map(|workspace| format!("\n{}", workspaces::full(workspace)))
                .collect();
            let none = if workspaces.is_empty() {
                "\nNo workspace is paired. `pairtask pair` invites one."
            } else {
                ""
            };
            format!("{} (this workspace)\n{ours}{theirs}{none}", here.name)
        },
    );
    Ok(())
}

pub async fn unpair(cli: &Cli, workspace: Name) -> Result<()> {
    cli.out.show(&cli.client.call(Unpair { workspace }).await?, |gone| {
        format!(
            "Unpaired from {}. What was open with it is cancelled, and your history stays.",
            gone.local_name
        )
    });
    Ok(())
}

pub async fn rename(cli: &Cli, workspace: Name, local_name: Name) -> Result<()> {
    cli.client
        .call(Rename { workspace, local_name })
        .await
        .map(|renamed| cli.out.show(&renamed, workspaces::full))
}

pub async fn pause(cli: &Cli, workspace: Option<Name>, paused: bool) -> Result<()> {
    cli.out.show(&cli.client.call(Pause { workspace, paused }).await?, |list| {
        let names = listed(list.workspaces.iter().map(|workspace| &workspace.local_name));
        let done = if paused { "Paused until `pairtask resume`" } else { "Resumed" };
        names.map_or("No workspace is paired.".to_owned(), |names| format!("{done}: {names}."))
    });
    Ok(())
}
