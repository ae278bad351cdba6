//! `pair-program`.

mod launch;

use std::{path::PathBuf, time::Duration};

use clap::Subcommand;
use launch::Cast;

use super::{Cli, input};
use crate::model::{
    Result,
    limits::ROUNDS,
    ops::{ExtendRun, ListRuns, ShowRun, StartRun, StopRun},
};
use crate::render::runs;

#[derive(Subcommand)]
pub enum PairProgram {
    /// Give the writer a worktree and a branch, and both agents their role
    #[command(
        after_help = "A role that names an installed client, and no agent, is launched; the command then stays until the run settles.\n\nExamples:\n  pairtask pair-program start --writer claude --reviewer codex 'Cache the queries'\n  pairtask pair-program start --writer claude-api --reviewer codex@acme 'Cache the queries'"
    )]
    Start {
        /// What is to be done, or - to read it from standard input
        task: String,
        /// An agent of this workspace, or a client to launch
        #[arg(long, value_name = "ADDRESS")]
        writer: String,
        /// Any agent, or a client to launch
        #[arg(long, value_name = "ADDRESS")]
        reviewer: String,
        /// The checkout to start from, which should be the writer's project folder
        #[arg(long, value_name = "PATH", default_value = ".", value_parser = input::absolute)]
        repo: PathBuf,
        /// Rounds without approval before you are asked
        #[arg(long, default_value_t = ROUNDS)]
        rounds: u32,
        /// How long the side whose turn it is may be silent before you are asked
        #[arg(long, value_name = "TIME", default_value = "30m", value_parser = input::duration)]
        silence: Duration,
        /// Wait until the run is approved, stopped or escalated
        #[arg(long)]
        wait: bool,
    },
    /// List runs, newest first
    #[command(after_help = "Example: pairtask pair-program list")]
    List {
        /// Go on where an earlier listing ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a run and, once it is approved, how to merge it
    #[command(after_help = "Example: pairtask pair-program show 7k2m --wait")]
    Show {
        id: String,
        /// Wait until it is approved, stopped or escalated
        #[arg(long)]
        wait: bool,
    },
    /// Let an escalated run go on, launching again the roles that were launched
    #[command(after_help = "Example: pairtask pair-program extend 7k2m --rounds 3")]
    Extend {
        id: String,
        /// Further rounds
        #[arg(long, default_value_t = ROUNDS)]
        rounds: u32,
    },
    /// End a run; its worktree and branch stay
    #[command(after_help = "Example: pairtask pair-program stop 7k2m")]
    Stop { id: String },
    /// Serve a worktree's files to a launched writer, over MCP
    #[command(hide = true)]
    Files { worktree: PathBuf },
}

impl PairProgram {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let client = &cli.client;
        let run = match self {
            Self::Start { task, mut writer, mut reviewer, repo, rounds, silence, wait } => {
                let task = input::text_or_stdin(task)?;
                let cast = Cast::for_new_run(cli, &mut writer, &mut reviewer).await?;
                let run =
                    client.call(StartRun { writer, reviewer, repo, task, rounds, silence }).await?;
                if !cast.is_empty() {
                    cast.play(cli, &run).await?
                } else if !wait {
                    run
                } else {
                    cli.out.show(&run, |run| runs::full(run) + " ");
                    client.call(ShowRun { run_id: run.run_id.to_string(), wait }).await?
                }
            }
            Self::List { cursor } => {
                return client
                    .call(ListRuns { cursor, escalated: false })
                    .await
                    .map(|list| cli.out.show(&list, runs::list));
            }
            Self::Show { id, wait } => client.call(ShowRun { run_id: id, wait }).await?,
            Self::Extend { id, rounds } => {
                let cast = Cast::again(cli, &id).await?;
                let run = client.call(ExtendRun { run_id: id, rounds }).await?;
                if cast.is_empty() { run } else { cast.play(cli, &run).await? }
            }
            Self::Files { worktree } => return crate::mcp::worktree::serve(&worktree).await,
            Self::Stop { id } => client.call(StopRun { run_id: id }).await?,
        };
        cli.out.show(&run, runs::full);
        Ok(())
    }
}
