//! The commands that list paired workspaces and change their terms.

use std::path::PathBuf;

use clap::Args;

use super::{
    Cli, input,
    output::{ago, fields, line, listed},
};
use crate::model::{
    Name, Result, label,
    ops::{
        self, Deposit, Directory, Grant, Health, Pause, Rename, Requests, Unpair, WorkspaceView,
        Workspaces,
    },
    review::Context,
};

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
#[command(after_help = "With nothing named, every agent and repository is taken back.")]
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
        cli.client.call(share).await.map(|workspace| cli.out.show(&workspace, render))
    }
}

impl Unshare {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { workspace, agents, repo: repos, exclude } = self;
        let unshare = ops::Unshare { workspace, agents, repos, exclude };
        cli.client.call(unshare).await.map(|workspace| cli.out.show(&workspace, render))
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
            let theirs: String =
                workspaces.iter().map(|workspace| format!("\n{}", render(workspace))).collect();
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
        .map(|renamed| cli.out.show(&renamed, render))
}

pub async fn pause(cli: &Cli, workspace: Option<Name>, paused: bool) -> Result<()> {
    cli.out.show(&cli.client.call(Pause { workspace, paused }).await?, |list| {
        let names = listed(list.workspaces.iter().map(|workspace| &workspace.local_name));
        let done = if paused { "Paused until `pairtask resume`" } else { "Resumed" };
        names.map_or("No workspace is paired.".to_owned(), |names| format!("{done}: {names}."))
    });
    Ok(())
}

pub fn link_state(workspace: &WorkspaceView) -> String {
    if workspace.paused {
        return format!("paused, {} queued", workspace.queued);
    }
    let queued = match (workspace.queued, workspace.health.mailbox) {
        (0, _) => String::new(),
        (count, Some(Deposit::Untold)) => format!(", {count} queued until it hears of the relay"),
        (count, Some(Deposit::Stored)) => format!(", {count} in its mailbox"),
        (count, _) => format!(", {count} queued"),
    };
    let state = match (&workspace.path, workspace.connected) {
        (Some(path), _) => format!("connected over {path}"),
        (_, true) => "connected".to_owned(),
        _ => format!("not connected{queued}"),
    };
    state + &health(&workspace.health, workspace.connected)
}

/// What follows "connected" or "not connected".
pub fn health(health: &Health, is_connected: bool) -> String {
    let round_trip = health.round_trip_ms.map(|time| format!(", {time} ms"));
    let contact =
        health.last_contact.filter(|_| !is_connected).map(|at| format!("; last heard {}", ago(at)));
    let failure = health.last_failure.as_ref().map(|why| format!("; last failure: {}", line(why)));
    [round_trip, contact, failure].into_iter().flatten().collect()
}

pub fn render(workspace: &WorkspaceView) -> String {
    let name = &workspace.local_name;
    let grants = workspace.shared.clone().unwrap_or_default();
    let ours =
        grants.agents.iter().map(|(id, requests)| format!("{id} (requests: {})", label(requests)));
    let nobody = || {
        workspace.shared.as_ref().map(|_| format!("none; `pairtask share {name} AGENT` adds one"))
    };
    let repos = grants.repos.iter().map(|(repo, context)| format!("{repo} ({})", label(context)));
    let asks =
        || workspace.shared.as_ref().map(|_| "each request waits for your approval".to_owned());
    let rows = fields([
        ("calls itself", Some(workspace.name.to_string()).filter(|_| workspace.name != *name)),
        ("key", Some(workspace.key.to_string())),
        (
            "their agents",
            listed(workspace.agents.iter().map(|agent| {
                let about = agent.about.as_ref().map(|about| format!(" ({about})"));
                format!(
                    "{}@{name} [{}]{}",
                    agent.id,
                    agent.wake.briefly(),
                    about.unwrap_or_default()
                )
            })),
        ),
        ("shared agents", listed(ours).or_else(nobody)),
        ("shared code", listed(repos).or_else(asks)),
        (
            "other code",
            (grants.context == Context::Full).then(|| "full context, once approved".to_owned()),
        ),
        ("excluded", listed(&grants.exclude)),
    ]);
    let notes: String = workspace.notes.iter().map(|note| format!("Note: {note}.\n")).collect();
    format!("{name}: {}\n{rows}{notes}", link_state(workspace))
}
