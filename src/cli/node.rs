//! `status`, `up`, `down` and `node`.

use serde_json::json;

use super::{
    Cli,
    output::{Output, fields, listed, progress, table},
    team, workspaces,
};
use crate::{
    client,
    model::{
        Result,
        ops::{NodeStatus, Status},
    },
    node::{self, Home},
};

pub async fn status(cli: &Cli) -> Result<()> {
    cli.client.call(Status {}).await.map(|status| cli.out.show(&status, render))
}

pub async fn down(cli: &Cli) -> Result<()> {
    cli.require_operator()?;
    let stopped = client::stop(&cli.home).await?;
    let text = if stopped { "The node has stopped." } else { "No node was running." };
    cli.out.show(&json!({ "stopped": stopped }), |_| text.to_owned());
    Ok(())
}

pub async fn run(home: Home, out: Output, detach: bool) -> Result<()> {
    if detach {
        // Fails only for a process that already leads a group, and so is nobody's to hang up on.
        rustix::process::setsid().ok();
    }
    node::run(home, |status| out.show(&status, render)).await
}

fn render(status: &NodeStatus) -> String {
    let links = status
        .workspaces
        .iter()
        .map(|w| [format!("  {}", w.local_name), workspaces::link_state(w)]);
    let relays = status.relays.iter().map(|relay| {
        let state = if relay.connected { "connected" } else { "not connected" };
        [
            format!("  relay {}", relay.address),
            format!("{state}{}", workspaces::health(&relay.health, relay.connected)),
        ]
    });
    let links = Some(table(links.chain(relays))).filter(|rows| !rows.is_empty());
    let links = links.map(|rows| format!("\nLinks\n{rows}")).unwrap_or_default();
    let transfers = status.transfers.iter().map(|t| format!("{}: {}", t.id, progress(t.progress)));
    let count = |count: u64, command: &str| {
        (count > 0).then(|| format!("{count}; see `pairtask {command}`"))
    };
    let rows = fields([
        ("key", Some(status.key.to_string())),
        ("home", Some(status.home.display().to_string())),
        ("listening", listed(&status.listening).or(Some("nowhere until you pair".to_owned()))),
        ("problem", status.problem.clone()),
        (
            "agents",
            status.agents.is_empty().then(|| "none yet; `pairtask setup` adds one".to_owned()),
        ),
        ("rooms", listed(&status.rooms)),
        ("transfers", listed(transfers)),
        ("unread", count(status.unread, "inbox")),
        ("approvals", count(status.approvals as u64, "approvals")),
    ]);
    let team = team::render(status);
    format!(
        "{} is running (pairtask {}, pid {})\n{rows}{links}{team}",
        status.name, status.version, status.pid
    )
}
