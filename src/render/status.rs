//! The node, and the agents that work there.

use super::{fields, listed, progress, span, table, workspaces};
use crate::model::{
    Timestamp, label,
    ops::{AgentView, Holding, NodeStatus},
};

pub fn full(status: &NodeStatus) -> String {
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
    let team = team(status);
    format!(
        "{} is running (pairtask {}, pid {})\n{rows}{links}{team}",
        status.name, status.version, status.pid
    )
}

/// The agents with what each last said, the decisions that wait, and the claims that stand.
fn team(status: &NodeStatus) -> String {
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

pub fn agent(agent: &AgentView) -> [String; 5] {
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

pub fn holding(claim: &Holding) -> [String; 3] {
    let left = Timestamp::now().duration_until(claim.expires_at).as_secs();
    [format!("  {}", claim.what), format!("{}'s", claim.owner), format!("for {}", span(left))]
}
