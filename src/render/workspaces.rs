//! Paired workspaces, their links and their grants.

use super::{ago, fields, line, listed, span};
use crate::model::{
    Timestamp, label,
    ops::{Deposit, Health, Invited, WorkspaceView},
    review::Context,
};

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

pub fn full(workspace: &WorkspaceView) -> String {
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
        ("calls itself", (workspace.name != *name).then(|| workspace.name.to_string())),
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

pub fn invitation(invited: &Invited) -> String {
    let left = Timestamp::now().duration_until(invited.expires_at).as_secs_f64().round();
    let invitation = invited.invitation.to_string();
    // A shell would read an IPv6 address's brackets as a pattern.
    let quote = if invitation.contains('[') { "'" } else { "" };
    let mut text = format!(
        "Have the other person run:\n\n    pairtask pair {quote}{invitation}{quote}\n\n\
         It works once, for the next {}, from {}.\n",
        span(left as i64),
        invited.usable_from,
    );
    if invited.announced {
        text += &format!("On this LAN the code alone is enough: {}\n", invited.code);
    }
    if let Some(others) = listed(&invited.other_addresses) {
        text += &format!("This machine is also at {others}.\n");
    }
    text
}
