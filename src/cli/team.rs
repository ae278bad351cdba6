//! `room` and `claim`, and the agents' part of `status`.

use std::time::Duration;

use clap::Args;

use super::{
    Cli, input,
    output::{listed, span, table},
};
use crate::model::{
    Name, Result, Timestamp, label,
    ops::{self, AgentView, Holding, NodeStatus, SetRoom},
};

#[derive(Args)]
#[command(after_help = "Example: pairtask room design claude codex")]
pub struct Room {
    #[arg(value_parser = Name::from_display)]
    name: Name,
    /// Its members from now on; you are in every room
    #[arg(value_name = "AGENT", value_parser = Name::from_display)]
    members: Vec<Name>,
    /// Open it to all
    #[arg(long, conflicts_with = "members")]
    open: bool,
    #[arg(long, conflicts_with_all = ["members", "open"])]
    remove: bool,
}

#[derive(Args)]
#[command(after_help = "Example: pairtask claim 'src/net/**' --release")]
pub struct Claim {
    what: String,
    #[arg(long)]
    release: bool,
    /// How long it stands [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = input::duration)]
    ttl: Option<Duration>,
}

impl Room {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { name, members, open, remove } = self;
        let members = Some(members).filter(|members| open || !members.is_empty());
        cli.out.show(
            &cli.client.call(SetRoom { name, members, remove }).await?,
            |room| match listed(&room.members) {
                _ if remove => format!("The room {} is removed; its messages stay.", room.name),
                Some(members) => format!("In {}: you, {members}.", room.name),
                None => format!("{} is open to all.", room.name),
            },
        );
        Ok(())
    }
}

impl Claim {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let ttl_seconds = self.ttl.map(|ttl| u32::try_from(ttl.as_secs()).unwrap_or(u32::MAX));
        let claimed = cli
            .client
            .call(ops::Claim { what: self.what, release: Some(self.release), ttl_seconds })
            .await?;
        cli.out.show(&claimed, |claimed| {
            claimed.holding.as_ref().map_or("Released.".to_owned(), |held| table([holding(held)]))
        });
        Ok(())
    }
}

/// The agents with what each last said, the decisions that wait, and the claims that stand.
pub fn render(status: &NodeStatus) -> String {
    let section = |title: &str, rows: String| {
        if rows.is_empty() { rows } else { format!("\n{title}\n{rows}") }
    };
    let decisions = status.decisions.iter().map(|open| {
        [format!("  {}", open.message_id), open.agent.to_string(), open.summary.clone()]
    });
    section("Agents", table(status.agents.iter().map(agent)))
        + &section(
            "Yours to decide, with `pairtask send AGENT ANSWER --reply-to ID`",
            table(decisions),
        )
        + &section("Claims", table(status.claims.iter().map(holding)))
}

fn agent(agent: &AgentView) -> [String; 5] {
    let wake = agent.wake.briefly().to_owned();
    let presence = if agent.connected { "connected" } else { "away" }.to_owned();
    let Some(status) = &agent.status else {
        return [
            format!("  {}", agent.id),
            presence,
            wake,
            String::new(),
            agent.about.clone().unwrap_or_default(),
        ];
    };
    let said = &status.declared;
    let waiting_on = said.waiting_on.as_ref().map(|who| format!("waiting on {who}"));
    let details = [&said.task, &said.step, &waiting_on, &said.reference].into_iter().flatten();
    let state = format!("{}, {} ago", label(&said.state), span(status.age_seconds));
    [format!("  {}", agent.id), presence, wake, state, listed(details).unwrap_or_default()]
}

fn holding(claim: &Holding) -> [String; 3] {
    let left = Timestamp::now().duration_until(claim.expires_at).as_secs();
    [format!("  {}", claim.what), format!("{}'s", claim.owner), format!("for {}", span(left))]
}
