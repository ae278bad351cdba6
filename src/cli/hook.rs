//! `hook`, which clients run and people do not.

use clap::Args;

use super::Cli;
use crate::{
    harness::{
        ClientKind,
        hooks::{Event, Hooked},
    },
    model::{
        Name, Result,
        local::AgentChoice,
        wake::{NUDGE, Window},
    },
};

#[derive(Args)]
pub struct Hook {
    client: ClientKind,
    #[arg(long, value_name = "ID")]
    agent: Option<Name>,
    /// Wait until the window is to be woken
    #[arg(long)]
    wait: bool,
    /// The window to wait for, in place of an event on standard input
    #[arg(long, requires = "wait", value_parser = |text: &str| serde_json::from_str::<Window>(text))]
    window: Option<Window>,
}

/// The status by which a background hook wakes Claude Code.
const WAKE_UP: i32 = 2;

impl Hook {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        // Under `run --agent`, the hooks that `setup` wrote learn the ID from PAIRTASK_AGENT.
        let agent = self.agent.or(match cli.client.greeting().await.agent.map(|claim| claim.id) {
            Some(AgentChoice::Named(id)) => Some(id),
            _ => None,
        });
        let connect = |window| Hooked::new(self.client, agent, window, &cli.client);
        let hooked = match self.window {
            Some(window) => connect(window)?,
            None => {
                let event = Event::read(std::io::stdin().lock())?;
                let hooked = connect(event.window(self.client))?;
                if !self.wait {
                    cli.out.show(&hooked.answer(&event).await?, ToString::to_string);
                    return Ok(());
                }
                hooked
            }
        };
        if hooked.wait().await? {
            cli.out.exit_with(WAKE_UP, NUDGE);
        }
        Ok(())
    }
}
