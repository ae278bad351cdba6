//! The command line: a face on the node's operations, with no rules of its own.

mod approvals;
mod audit;
mod budget;
mod data;
mod doctor;
mod hook;
mod input;
mod messages;
mod node;
mod notify;
mod output;
mod pair;
mod pair_program;
mod relay;
mod review;

mod run;
mod sandbox;
mod service;
mod setup;
mod skills;
mod task;
mod team;
mod verify;
mod worker;
mod workspaces;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
pub use input::TypedRange;
use output::Output;

use crate::{
    broker::{Caller, Operator, Role},
    client::{Client, project_folder},
    harness::ClientKind,
    mcp::{self, ToolSet},
    model::{
        Code, Error, Name, Result,
        local::{AgentChoice, AgentClaim, Greeting},
    },
    node::Home,
};

/// Messages, tasks and pinned code reviews between coding agents, in one workspace or across two.
#[derive(Parser)]
#[command(
    name = "pairtask",
    version,
    max_term_width = 100,
    after_help = "Start with `pairtask pair`. Wherever an ID is asked for, its first four letters or more will do."
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The workspace's folder [default: ~/.pairtask]
    #[arg(long, global = true, env = "PAIRTASK_HOME", hide_env_values = true, value_name = "FOLDER", help_heading = EVERYWHERE)]
    home: Option<std::ffi::OsString>,
    /// Print one JSON value a line
    #[arg(long, global = true, help_heading = EVERYWHERE)]
    json: bool,
    /// Act as this agent, with an agent's rights, instead of as the operator
    #[arg(long = "as", global = true, env = "PAIRTASK_AGENT", hide_env_values = true, value_name = "AGENT", help_heading = EVERYWHERE)]
    acting_as: Option<String>,
    /// Reach the node through this bound socket, as inside a sandbox
    #[arg(long, global = true, env = "PAIRTASK_SOCKET", value_name = "PATH", hide_short_help = true, help_heading = EVERYWHERE)]
    socket: Option<PathBuf>,
}

const EVERYWHERE: &str = "Options of every command";

#[derive(Subcommand)]
enum Command {
    /// Invite another workspace, or join one that invited you
    #[command(alias = "join")]
    Pair(pair::Pair),
    /// See, steer and approve on one screen
    #[command(after_help = "Example: pairtask chat")]
    Chat,
    /// Give a coding client the MCP server, the skills and the hooks that wake it
    Setup(setup::Setup),
    /// Start a coding client wired up, with no files changed
    Run(run::Run),
    /// Hold a socket open for an agent in a container of your own
    Sandbox(sandbox::Sandbox),
    /// Serve reviews unattended, each in a fresh process
    Worker(worker::Worker),
    /// Show or set limits on the tokens and reviews that workers spend
    Budget(budget::Budget),
    #[command(hide = true)]
    Hook(hook::Hook),
    /// List the paired workspaces and what each is granted
    #[command(after_help = "Example: pairtask workspaces --json")]
    Workspaces,
    /// Let agents and a paired workspace write to each other, and let code go there
    Share(workspaces::Share),
    /// Take grants back, which also stops what is still waiting to leave
    Unshare(workspaces::Unshare),
    /// End a pairing
    #[command(after_help = "Example: pairtask unpair acme")]
    Unpair {
        #[arg(value_parser = Name::from_display)]
        workspace: Name,
    },
    /// Change what a paired workspace is called here
    #[command(after_help = "Example: pairtask rename ana-laptop acme")]
    Rename {
        #[arg(value_parser = Name::from_display)]
        workspace: Name,
        #[arg(value_parser = Name::from_display)]
        name: Name,
    },
    /// Stop all traffic with a workspace, or with every one; what is sent meanwhile waits
    #[command(after_help = "Example: pairtask pause acme")]
    Pause {
        #[arg(value_parser = Name::from_display)]
        workspace: Option<Name>,
    },
    /// Undo `pause`
    #[command(after_help = "Example: pairtask resume acme")]
    Resume {
        #[arg(value_parser = Name::from_display)]
        workspace: Option<Name>,
    },
    /// List what waits for you, inbound and outbound
    #[command(after_help = "Example: pairtask approvals")]
    Approvals,
    /// Let something that waits go on
    #[command(after_help = "Example: pairtask approve 7k2m")]
    Approve { id: String },
    /// Refuse something that waits
    #[command(after_help = "Example: pairtask deny 7k2m --reason 'Not this week'")]
    Deny {
        id: String,
        /// Told to whoever asked
        #[arg(long)]
        reason: Option<String>,
    },
    /// Send a message
    Send(messages::Send),
    /// Show unacknowledged messages
    #[command(after_help = "Example: pairtask inbox --wait 30s")]
    Inbox(messages::Inbox),
    /// Remove messages from the inbox
    #[command(after_help = "Example: pairtask ack 7k2m")]
    Ack(messages::Ack),
    /// Show past messages, newest first
    #[command(after_help = "Example: pairtask history --with codex@acme --query cache")]
    History(messages::History),
    /// Print mail as it arrives, taking none of it
    #[command(after_help = "Example: pairtask watch --json")]
    Watch,
    /// Show or set who is in a room
    Room(team::Room),
    /// Claim an answer, a job or some paths, or release anyone's claim
    Claim(team::Claim),
    /// Create, follow and update tasks
    #[command(subcommand)]
    #[command(after_help = "Example: pairtask task list --status working")]
    Task(task::Task),
    /// Have one agent write and another review, round by round
    #[command(subcommand)]
    #[command(after_help = "Example: pairtask pair-program list")]
    PairProgram(pair_program::PairProgram),
    /// Show what was granted, what was approved, and what crossed the boundary
    Audit(audit::Audit),
    /// Write the key, the store and the open reviews' code to a new file, while the node runs
    #[command(after_help = "Example: pairtask backup ~/pairtask-2027-01-02.tgz")]
    Backup {
        #[arg(value_parser = input::absolute)]
        file: PathBuf,
    },
    /// Put a backup in the home's place, with every link paused; what was there is kept
    #[command(after_help = "Example: pairtask restore ~/pairtask-2027-01-02.tgz")]
    Restore { file: PathBuf },
    /// Delete old messages that nobody waits for
    #[command(
        after_help = "Reviews, tasks, runs, decisions and the audit record stay.\n\nExample: pairtask prune --older-than 90d"
    )]
    Prune {
        #[arg(long, value_name = "TIME", value_parser = input::age)]
        older_than: std::time::Duration,
    },
    /// Print every workspace, message, review, task, run and audit record as JSON Lines
    #[command(after_help = "Example: pairtask export --out everything.jsonl")]
    Export {
        /// Write them to this new file
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// List the skills that teach agents pairtask, or write them to a folder
    Skills(skills::Skills),
    /// Ask for a review, or give one
    #[command(subcommand)]
    #[command(after_help = "Example: pairtask review request codex@acme")]
    Review(review::Review),
    /// Succeed only if a trusted workspace approved a whole change; needs no node
    Verify(verify::Verify),
    /// Serve a coding agent over MCP on standard input and output
    #[command(after_help = "Example: pairtask mcp --agent claude-api --about 'Works on the API'")]
    Mcp {
        /// The agent's ID [default: from its client and project folder]
        #[arg(long, value_name = "ID", value_parser = Name::from_display)]
        agent: Option<Name>,
        /// What the agent is for, as others will see it
        #[arg(long, value_name = "TEXT")]
        about: Option<String>,
        /// Offer only these sets of tools; an agent gets its mail through `messages`
        #[arg(long, value_name = "SET", value_delimiter = ',')]
        tools: Vec<ToolSet>,
        /// Wake Claude Code through its channel; give this only where channels are turned on
        #[arg(long)]
        channel: bool,
    },
    /// Show the node, its agents and its links
    #[command(after_help = "Example: pairtask status")]
    Status,
    /// Check the node, the clients, waking and the links, and say how to fix each fault
    Doctor(doctor::Doctor),
    /// Have the system keep the node running
    Service(service::Service),
    /// Run a relay and mailbox, for workspaces that cannot reach each other or are not up together
    Relay(relay::Relay),
    /// Send a test through each route under `[notify]` in config.toml
    #[command(after_help = "Example: pairtask notify")]
    Notify,
    /// Print the completions for a shell
    #[command(
        after_help = "Example: pairtask completions fish > ~/.config/fish/completions/pairtask.fish"
    )]
    Completions { shell: clap_complete::Shell },
    /// Start the node in the background
    #[command(after_help = "Example: pairtask up")]
    Up,
    /// Stop the node
    #[command(after_help = "Example: pairtask down")]
    Down,
    /// Run the node in the foreground
    #[command(after_help = "Example: pairtask node")]
    Node {
        /// Leave the terminal's session, as a node that is started on demand does
        #[arg(long, hide = true)]
        detach: bool,
    },
}

/// What every command works with.
struct Cli {
    client: Client,
    home: Home,
    out: Output,
    /// Whether the command acts as an agent, and so may not do what only the operator may.
    is_agent: bool,
}

impl Cli {
    /// For commands that do the operator's work without asking the node.
    fn require_operator(&self) -> Result<()> {
        let caller = if self.is_agent { Caller::Agent(Name::unnamed()) } else { Caller::Operator };
        Operator::admit(&caller).map(drop)
    }
}

pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) => return explain_usage(&usage),
    };
    // Under MCP, standard output belongs to the protocol.
    let out = Output::new(arguments.json && !matches!(arguments.command, Command::Mcp { .. }));
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = outcome.map_err(|e| Error::io("starting", e)).and_then(|runtime| {
        let outcome = runtime.block_on(run(arguments, out));
        // Blocking work that is still running, such as a read of standard input, must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(|error| out.fail(&error), |()| ExitCode::SUCCESS)
}

async fn run(arguments: Arguments, out: Output) -> Result<()> {
    let home = match arguments.socket {
        Some(socket) => Home::behind(socket),
        None => Home::locate(arguments.home.map(PathBuf::from))?,
    };
    let program = std::env::current_exe().map_err(|e| Error::io("finding this program", e))?;
    let acting_as = agent_choice(arguments.acting_as)?;
    let claim = |id| project_folder().map(|project| AgentClaim::beside(id, project));
    let is_agent = acting_as.is_some() || home.tether().is_some();
    let greeting = Greeting { agent: acting_as.clone().map(claim).transpose()? };
    let cli =
        Cli { client: Client::new(home.clone(), program.clone(), greeting), home, out, is_agent };
    match arguments.command {
        Command::Pair(pair) => pair.run(&cli).await,
        Command::Chat => {
            cli.require_operator()?;
            crate::chat::run(cli.client).await
        }
        Command::Notify => notify::test(&cli).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "pairtask", &mut script);
            Output::new(false).show_part(
                &(),
                &String::from_utf8_lossy(&script),
                crate::render::paint::plain,
            );
            Ok(())
        }
        Command::Setup(setup) => setup.run(&cli).await,
        Command::Run(run) => run.run(&cli).await,
        Command::Sandbox(sandbox) => sandbox.run(&cli).await,
        Command::Worker(worker) => worker.run(&cli).await,
        Command::Doctor(doctor) => doctor.run(&cli).await,
        Command::Service(service) => service.run(&cli).await,
        Command::Budget(budget) => budget.run(&cli).await,
        Command::Hook(hook) => hook.run(&cli).await,
        Command::Relay(relay) => relay.run(&cli).await,
        Command::Workspaces => workspaces::list(&cli).await,
        Command::Share(share) => share.run(&cli).await,
        Command::Unshare(unshare) => unshare.run(&cli).await,
        Command::Unpair { workspace } => workspaces::unpair(&cli, workspace).await,
        Command::Rename { workspace, name } => workspaces::rename(&cli, workspace, name).await,
        Command::Pause { workspace } => workspaces::pause(&cli, workspace, true).await,
        Command::Resume { workspace } => workspaces::pause(&cli, workspace, false).await,
        Command::Watch => messages::watch(&cli).await,
        Command::Room(room) => room.run(&cli).await,
        Command::Claim(claim) => claim.run(&cli).await,
        Command::Task(task) => task.run(&cli).await,
        Command::PairProgram(run) => run.run(&cli).await,
        Command::Audit(audit) => audit.run(&cli).await,
        Command::Backup { file } => data::backup(&cli, file).await,
        Command::Restore { file } => data::restore(&cli, &file).await,
        Command::Prune { older_than } => data::prune(&cli, older_than).await,
        Command::Export { out } => data::export(&cli, out).await,
        Command::Skills(skills) => skills.run(out),
        Command::Approvals => approvals::list(&cli).await,
        Command::Approve { id } => approvals::decide(&cli, id, true, None).await,
        Command::Deny { id, reason } => approvals::decide(&cli, id, false, reason).await,
        Command::Send(send) => send.run(&cli).await,
        Command::Inbox(inbox) => inbox.run(&cli).await,
        Command::Ack(ack) => ack.run(&cli).await,
        Command::History(history) => history.run(&cli).await,
        Command::Review(review) => review.run(&cli).await,
        Command::Verify(verify) => verify.run(out),
        Command::Mcp { agent, about, tools, channel } => {
            let id = agent.map(AgentChoice::Named).or(acting_as);
            mcp::serve(mcp::Options { home: cli.home, program, id, about, sets: tools, channel })
                .await
        }
        Command::Status | Command::Up => node::status(&cli).await,
        Command::Down => node::down(&cli).await,
        Command::Node { detach } => node::run(cli.home, out, detach).await,
    }
}

/// The agent that the command acts as, or none for the operator.
fn agent_choice(named: Option<String>) -> Result<Option<AgentChoice>> {
    let name = |text: Option<String>| {
        text.filter(|text| !text.is_empty()).map(|text| Name::from_display(&text)).transpose()
    };
    let client = name(std::env::var("PAIRTASK_CLIENT").ok())?;
    let client = client.or(ClientKind::of_this_shell().map(ClientKind::name));
    Ok(name(named)?.map(AgentChoice::Named).or(client.map(AgentChoice::Client)))
}

fn explain_usage(usage: &clap::Error) -> ExitCode {
    if usage.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let text = usage.to_string();
        let why = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let error = Error::new(Code::InvalidArgument, why, "see `pairtask --help`");
        // A mistake in usage has its own exit code, with or without `--json`.
        let _ = Output::new(true).fail(&error);
    } else {
        usage.print().ok();
    }
    if usage.use_stderr() { ExitCode::from(2) } else { ExitCode::SUCCESS }
}
