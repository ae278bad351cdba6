//! Finding out why mail would not arrive or be noticed, and what puts it right.

mod clients;
mod codex;
mod links;

use std::time::{Duration, Instant};

use serde::Serialize;

use super::service::Service;
use crate::{
    client::Client,
    model::{
        ops::{AgentView, NodeStatus, Status, WorkspaceView},
        wake::Wake,
    },
    node::Home,
};

#[derive(Debug, Serialize)]
pub struct Check {
    pub subject: String,
    pub status: Health,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Perhaps as the operator wants it.
    Warning,
    Fault,
}

/// A node that has only just started is still dialling.
const LINK_PATIENCE: Duration = Duration::from_secs(3);

/// Starts the node if need be, and changes nothing else.
pub async fn examine(client: &Client, home: &Home) -> Vec<Check> {
    let mut checks = Checks::default();
    let status = check_node(checks.about("node"), client).await;
    if home.tether().is_none() {
        check_service(checks.about("service"), home).await;
        clients::check(&mut checks, client.program(), home).await;
    }
    if let Some(status) = status {
        for agent in &status.agents {
            check_waking(checks.about(format!("agent {}", agent.id)), agent);
        }
        links::check(&mut checks, &status);
    }
    checks.found
}

#[derive(Default)]
struct Checks {
    subject: String,
    found: Vec<Check>,
}

impl Checks {
    fn about(&mut self, subject: impl ToString) -> &mut Self {
        self.subject = subject.to_string();
        self
    }

    fn ok(&mut self, message: impl ToString) {
        self.add(Health::Ok, message, None);
    }

    fn warn(&mut self, message: impl ToString, fix: impl ToString) {
        self.add(Health::Warning, message, Some(fix.to_string()));
    }

    fn fault(&mut self, message: impl ToString, fix: impl ToString) {
        self.add(Health::Fault, message, Some(fix.to_string()));
    }

    fn add(&mut self, status: Health, message: impl ToString, fix: Option<String>) {
        let (subject, message) = (self.subject.clone(), message.to_string());
        self.found.push(Check { subject, status, message, fix });
    }
}

async fn check_node(checks: &mut Checks, client: &Client) -> Option<NodeStatus> {
    let started = Instant::now();
    let is_settled = |link: &WorkspaceView| link.connected || link.paused;
    let is_linked = |status: &NodeStatus| {
        status.workspaces.iter().all(is_settled)
            && status.relays.iter().all(|relay| relay.connected)
    };
    let status = loop {
        match client.call(Status {}).await {
            Ok(status) if is_linked(&status) => break status,
            Ok(status) if started.elapsed() > LINK_PATIENCE => break status,
            Ok(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(error) => {
                checks.fault(format!("cannot be used: {error}"), error.hint);
                return None;
            }
        }
    };
    let (NodeStatus { name, pid, version, home, .. }, ours) = (&status, env!("CARGO_PKG_VERSION"));
    checks.ok(format!("{name} is running in {} (pid {pid})", home.display()));
    if version != ours {
        let why = format!("runs version {version}, and this command is {ours}");
        checks.fault(why, "run `pairtask down`, then `pairtask up`");
    }
    if which::which("git").is_err() {
        checks.warn("git is not on PATH; some reviews and pair programming need it", "install git");
    }
    Some(status)
}

async fn check_service(checks: &mut Checks, home: &Home) {
    match Service::of(home).ok().filter(|service| service.file.exists()) {
        None => {}
        Some(service) if service.is_active().await => checks.ok(service.name + " is active"),
        Some(service) => checks.warn(
            service.name + " is installed but not active",
            "run `pairtask service install`, or `pairtask service uninstall`",
        ),
    }
}

fn check_waking(checks: &mut Checks, agent: &AgentView) {
    let how = agent.wake.explained();
    match agent.wake {
        Wake::Halted => checks.fault(how, format!("run `pairtask send {} \"go on\"`", agent.id)),
        Wake::None if agent.connected => {
            checks.warn(how, "for Claude Code or Codex, run `pairtask setup` and restart it");
        }
        Wake::Typing => {
            checks.warn(how, "type a prompt there; only Claude Code and Codex wake by themselves")
        }
        _ => checks.ok(how),
    }
}
