//! `setup`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::Cli;
use crate::render::listed;
use crate::{
    client::project_folder,
    harness::{
        ClientKind, Wiring,
        setup::{Action, ChangeView, Layout, Plan, lasting_path, require_text},
    },
    model::{Code, Error, Name, Result, label, local::AgentChoice, ops::Enrol},
    node::Home,
};

#[derive(Args)]
#[command(after_help = "Examples:\n  pairtask setup\n  pairtask setup claude --dry-run\n  \
    pairtask setup codex --agent reviewer\n  pairtask setup codex --remove")]
pub struct Setup {
    /// [default: every client that is installed]
    #[arg(value_name = "CLIENT", ignore_case = true)]
    clients: Vec<ClientKind>,
    /// One ID for the client, in every project [default: from the client and the project folder]
    #[arg(long, value_name = "ID", value_parser = Name::from_display)]
    agent: Option<Name>,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Take pairtask out of the client's files; mail and grants stay
    #[arg(long)]
    remove: bool,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    clients: Vec<ClientReport>,
    changes: Vec<ChangeView>,
    /// Skills that the user has edited.
    kept: Vec<PathBuf>,
}

#[derive(Serialize)]
struct ClientReport {
    client: ClientKind,
    /// None until the node has been asked.
    agent: Option<Name>,
    notes: Vec<String>,
}

impl Setup {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        cli.require_operator()?;
        require_text(cli.home.path())?;
        let program = lasting_path(cli.client.program())?;
        let is_default = Home::locate(None)?.path() == cli.home.path();
        let home = (!is_default).then(|| cli.home.path().to_owned());
        let (mut plan, mut clients) = (Plan::new()?, Vec::new());
        for layout in self.layouts()? {
            let (client, agent) = (layout.client, self.agent.clone());
            let wiring = Wiring {
                client,
                program: program.clone(),
                home: home.clone(),
                socket: None,
                agent,
            };
            clients.push(if self.remove {
                plan.remove(&wiring)?;
                let left = plan.entry(&layout)?.map(|_| {
                    format!(
                        "The entry in {} stays: setup did not write it.",
                        layout.servers.display()
                    )
                });
                ClientReport { client, agent: None, notes: Vec::from_iter(left) }
            } else {
                let agent = plan.install(wiring)?.agent;
                ClientReport { client, notes: notes(&layout, agent.is_some()), agent }
            });
        }
        let (changes, mut kept) = (plan.changes(), plan.edited.clone());
        kept.sort();
        kept.dedup();
        if !self.dry_run {
            for report in clients.iter_mut().filter(|_| !self.remove) {
                let derived = AgentChoice::Client(report.client.name());
                let id = report.agent.take().map_or(derived, AgentChoice::Named);
                let enrolled = cli.client.call(Enrol { id, project: project_folder()? }).await?;
                report.agent = Some(enrolled.agent);
            }
            plan.commit()?;
        }
        cli.out.show(&Report { dry_run: self.dry_run, clients, changes, kept }, |r| self.render(r));
        Ok(())
    }

    fn layouts(&self) -> Result<Vec<Layout>> {
        let all = ClientKind::value_variants();
        let mut layouts = all.iter().copied().map(Layout::of).collect::<Result<Vec<_>>>()?;
        layouts.retain(|layout| match self.clients.is_empty() {
            true => layout.is_installed(),
            false => self.clients.contains(&layout.client),
        });
        if layouts.is_empty() && !self.remove {
            let known = listed(all).unwrap_or_default();
            let hint = format!("name one, as in `pairtask setup claude`; known are {known}");
            return Err(Error::new(Code::NotFound, "no coding client was found", hint));
        }
        if layouts.len() > 1 && self.agent.is_some() {
            let found = listed(layouts.iter().map(|layout| layout.client)).unwrap_or_default();
            let why = format!("{found} cannot all have one agent ID");
            return Err(Error::new(Code::InvalidArgument, why, "name one client with `--agent`"));
        }
        Ok(layouts)
    }

    fn render(&self, report: &Report) -> String {
        let mut lines = describe(&report.changes, self.dry_run);
        lines.extend(
            report.kept.iter().map(|file| format!("kept {}, which you edited", file.display())),
        );
        for ClientReport { client, agent, notes } in &report.clients {
            if let Some(agent) = agent.as_ref().filter(|_| !self.dry_run) {
                lines.push(format!("\n{client} is set up. Its agent here is {agent}."));
            } else if self.remove {
                lines.extend(notes.iter().cloned());
                continue;
            } else {
                lines.push(format!("\n{client}, once it is set up:"));
            }
            lines.extend(notes.iter().map(|note| format!("  {note}")));
        }
        let agents = listed(report.clients.iter().filter_map(|client| client.agent.as_ref()));
        if let Some(agents) = agents.filter(|_| !self.dry_run) {
            lines.push(format!(
                "\nNext: `pairtask pair`, then `pairtask share WORKSPACE {}`.\n\
                 `pairtask doctor` checks it all.",
                agents.replace(',', "")
            ));
        }
        lines.join("\n")
    }
}

/// A line for each file, or on a dry run its diff. The files of the skills count as one.
pub fn describe(changes: &[ChangeView], dry_run: bool) -> Vec<String> {
    let (skills, mut lines) = (crate::harness::skills::files(), Vec::new());
    for ChangeView { path, action, diff } in changes {
        let skill = skills.iter().find(|(skill, _)| path.ends_with(skill));
        let folder = skill.and_then(|(skill, _)| path.ancestors().nth(skill.iter().count()));
        let verb = match (dry_run, action) {
            (true, action) => format!("would {}", label(action)),
            (_, Action::Create) => "created".to_owned(),
            (_, Action::Change) => "changed".to_owned(),
            (_, Action::Delete) => "deleted".to_owned(),
        };
        lines.push(match folder {
            Some(folder) => format!("{verb} the skills in {}", folder.display()),
            None if dry_run => diff.clone(),
            None => format!("{verb} {}", path.display()),
        });
    }
    lines.dedup();
    if lines.is_empty() {
        lines.push("No file needs changing.".to_owned());
    }
    lines
}

/// What the client may now do, and what it still needs from a person.
fn notes(layout: &Layout, is_named: bool) -> Vec<String> {
    let allowed = |setting| format!("It may use the pairtask tools without asking ({setting}).");
    let mut notes = match layout.client {
        ClientKind::Claude => vec![
            allowed("permissions.allow"),
            "Restart it. Mail then wakes it when it is idle.".to_owned(),
        ],
        ClientKind::Codex => vec![
            allowed("default_tools_approval_mode"),
            "Restart it, and trust the new hooks when it asks (or under /hooks).".to_owned(),
            "Mail wakes a window once you have typed a first prompt there.".to_owned(),
        ],
        ClientKind::Gemini => vec![
            allowed("trust"),
            "Restart it, in a folder that it trusts.".to_owned(),
            "It reads its mail before a turn ends, but cannot be woken when idle.".to_owned(),
        ],
        _ => vec![
            "Restart it, and allow the pairtask tools when it asks.".to_owned(),
            "It cannot be woken: ask it to check its pairtask mail.".to_owned(),
        ],
    };
    if !layout.client.marks_its_shell() {
        notes
            .push("Its shell cannot be told from yours: approve no pairtask command there.".into());
    }
    if !is_named {
        notes.push(
            "In each other project it gets another ID; `--agent` gives it one for all.".into(),
        );
    }
    notes
}
