//! The links and the relays, as the node reports them.

use super::Checks;
use crate::model::ops::{Deposit, Health, NodeStatus, WorkspaceView};

/// Nothing depends on the other side's clock, but the times on its messages would mislead.
const WORRYING_SKEW_SECONDS: i64 = 120;

pub(super) fn check(checks: &mut Checks, status: &NodeStatus) {
    if let Some(problem) = &status.problem {
        let fix = "free the port or change `listen` in config.toml, then run `pairtask down`";
        checks.about("network").fault(problem, fix);
    }
    for relay in &status.relays {
        checks.about(format!("relay {}", relay.address));
        let fix = if relay.own {
            "check that `pairtask relay` runs there, and that its port is open for UDP and TCP"
        } else {
            "tell the operator of the workspace that invited you"
        };
        if relay.connected {
            checks.ok(format!("is connected{}", details(&relay.health)));
        } else {
            checks.fault(format!("is not connected{}", details(&relay.health)), fix);
        }
    }
    for link in &status.workspaces {
        check_link(checks.about(format!("link {}", link.local_name)), link);
    }
}

fn check_link(checks: &mut Checks, link: &WorkspaceView) {
    let (name, queued, details) = (&link.local_name, link.queued, details(&link.health));
    match (&link.path, link.health.mailbox) {
        _ if link.paused => {
            checks.warn(format!("is paused, {queued} queued"), format!("run `pairtask resume {name}`"));
        }
        (Some(path), _) => checks.ok(format!("is connected over {path}{details}")),
        _ if link.connected => checks.ok("is connected"),
        (_, Some(Deposit::Stored)) => checks.warn(
            format!("is not connected, {queued} in its mailbox{details}"),
            "nothing: its node collects them when it is next up",
        ),
        _ => checks.fault(
            format!("is not connected, {queued} queued{details}"),
            "have its operator run `pairtask up`; where neither node can reach the other, use `pairtask relay`",
        ),
    }
    if let Some(skew) =
        link.health.clock_skew_seconds.filter(|skew| skew.abs() > WORRYING_SKEW_SECONDS)
    {
        let way = if skew > 0 { "ahead of" } else { "behind" };
        let minutes = (skew.abs() + 30) / 60;
        checks.warn(
            format!("has a clock {minutes} min {way} this one"),
            "turn on time synchronisation on the machine that is wrong",
        );
    }
    link.notes.iter().for_each(|note| checks.warn(note, "see `pairtask workspaces`"));
    if link.shared.as_ref().is_some_and(|grants| grants.agents.is_empty()) {
        checks
            .warn("can write to none of your agents", format!("run `pairtask share {name} AGENT`"));
    }
}

fn details(health: &Health) -> String {
    let round_trip = health.round_trip_ms.map(|time| format!("; round trip {time} ms"));
    let contact = health.last_contact.map(|at| format!("; last heard {at:.0}"));
    let failure = health.last_failure.as_ref().map(|why| format!("; last failure: {why}"));
    [round_trip, contact, failure].into_iter().flatten().collect()
}
