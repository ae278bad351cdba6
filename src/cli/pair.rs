//! `pair`: a dialogue that ends with both sides knowing who was paired and what they may see.

use std::{
    io::{self, Write},
    time::Duration,
};

use clap::Args;

use super::{Cli, input, workspaces::Terms};
use crate::{
    client::project_folder,
    git,
    model::{
        Code, Error, Name, Result, Timestamp,
        invitation::HostPort,
        limits::INVITATION_LASTS,
        ops::{
            AwaitPairing, Grant, Introduction, Invite, Join, Paired, RelayChoice, Requests, Share,
            Withdraw, WorkspaceView, Workspaces,
        },
    },
    render::{line, listed, workspaces},
};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  pairtask pair --name acme\n  pairtask pair --relay ADDRESS\n  pairtask pair BLUE-TIGER-MAPLE-42@192.0.2.7:4567"
)]
pub struct Pair {
    /// The other side's invitation. Without one, this side invites
    invitation: Vec<String>,
    /// What this workspace calls itself from now on
    #[arg(long, value_parser = Name::from_display)]
    name: Option<Name>,
    /// The address that `pairtask relay` printed, to use from now on, or off
    #[arg(long, value_name = "ADDRESS")]
    relay: Option<String>,
    /// How long the invitation lasts [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = input::duration, conflicts_with = "invitation")]
    expires: Option<Duration>,
    /// The address to put in the invitation, such as a forwarded port
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "invitation")]
    address: Option<HostPort>,
    /// Print the invitation and leave it open in the background
    #[arg(long, conflicts_with = "invitation")]
    no_wait: bool,
    /// Share this agent once paired
    #[arg(long, value_name = "AGENT", value_parser = Name::from_display)]
    share: Vec<Name>,
    #[command(flatten)]
    terms: Terms,
}

impl Pair {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        // Parsed here, since clap's complaint would repeat the token.
        let choose = |typed: String| {
            if typed == "off" { Ok(RelayChoice::Off) } else { typed.parse().map(RelayChoice::Use) }
        };
        let introduction =
            Introduction { name: self.name, relay: self.relay.map(choose).transpose()? };
        let grant = self.terms.grant(self.share);
        let asks_later =
            grant.agents.is_empty() && grant.repos.is_empty() && cli.out.is_interactive();
        let paired = if self.invitation.is_empty() {
            let expires_in = self.expires.unwrap_or(INVITATION_LASTS);
            let invite = Invite { introduction, expires_in, address: self.address, grant };
            let Some(paired) = invite_and_wait(cli, invite, !self.no_wait).await? else {
                return Ok(());
            };
            paired
        } else {
            cli.client
                .call(Join { invitation: self.invitation.join(" ").parse()?, introduction, grant })
                .await?
        };
        cli.out.show(&paired, |Paired { paired }| {
            let rest = if asks_later {
                format!("{}.", paired.local_name)
            } else {
                workspaces::full(paired)
            };
            format!("Paired with {rest}")
        });
        if asks_later {
            ask_what_to_share(cli, paired.paired).await?;
        }
        Ok(())
    }
}

async fn invite_and_wait(cli: &Cli, invite: Invite, waits: bool) -> Result<Option<Paired>> {
    // From before the code is shown, so that no Ctrl-C can leave it open.
    let interrupt = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
    let mut interrupt = interrupt.map_err(|e| Error::io("listening for Ctrl-C", e))?;
    let invited = cli.client.call(invite).await?;
    cli.out.show(&invited, workspaces::invitation);
    if !waits {
        return Ok(None);
    }
    let slot = invited.invitation.code.slot;
    let outcome = tokio::select! {
        paired = cli.client.call(AwaitPairing { slot }) => paired.map(Some),
        never = count_down(cli, invited.expires_at) => never,
        _ = interrupt.recv() => cli.client.call(Withdraw { slot }).await.and_then(|_| {
            Err(Error::new(Code::PairingFailed, "the code is withdrawn", "`pairtask pair` makes a new one"))
        }),
    };
    cli.out.status_line("");
    // Ctrl-C is ours now, and must still end the questions that follow.
    tokio::spawn(async move { interrupt.recv().await.map(|()| std::process::exit(130)) });
    outcome
}

async fn count_down(cli: &Cli, expires_at: Timestamp) -> ! {
    loop {
        let left = Timestamp::now().duration_until(expires_at).as_secs().max(0);
        cli.out.status_line(&format!(
            "Waiting, {}:{:02} left. Ctrl-C withdraws the code.",
            left / 60,
            left % 60
        ));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn ask_what_to_share(cli: &Cli, workspace: WorkspaceView) -> Result<()> {
    let name = workspace.local_name;
    let known = cli.client.call(Workspaces::default()).await?.here.agents;
    let known =
        listed(known.iter().map(|agent| &agent.id)).map(|known| format!(" Known here: {known}."));
    let question = format!(
        "Nothing is shared yet.{}\nWhich agents may talk with {name}? [none]",
        known.unwrap_or_default()
    );
    let agents = loop {
        let answer = ask(&question).await;
        let words =
            answer.split([',', ' ']).filter(|word| !["", "none", "no", "n", "and"].contains(word));
        match words.map(str::parse).collect() {
            Ok(agents) => break agents,
            Err(error) => drop(cli.out.fail(&error)),
        }
    };
    let mut grant = Grant { agents, ..Grant::default() };
    if !grant.agents.is_empty()
        && agrees(&format!(
            "May {name} give them reviews and tasks without your approval each time?"
        ))
        .await
    {
        grant.requests = Some(Requests::Auto);
    }
    if let Some(folder) = project_folder().ok().filter(|folder| git::repo_id(folder).is_ok()) {
        let shown = line(&folder.display().to_string());
        if agrees(&format!("May code from {shown} go to {name} without your approval each time?"))
            .await
        {
            grant.repos.push(folder);
        }
    }
    let shared = cli.client.call(Share { workspace: name, grant }).await?;
    cli.out.show(&shared, |shared| format!("\n{}", workspaces::full(shared)));
    Ok(())
}

async fn agrees(question: &str) -> bool {
    matches!(ask(&format!("{question} [y/N]")).await.to_lowercase().as_str(), "y" | "yes")
}

/// The end of input counts as the default answer, which is always the one that shares nothing.
async fn ask(question: &str) -> String {
    write!(io::stdout(), "{question} ").and_then(|()| io::stdout().flush()).ok();
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok()).await;
    answer.ok().flatten().unwrap_or_default().trim().to_owned()
}
