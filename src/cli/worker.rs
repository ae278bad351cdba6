//! `worker`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, value_parser};
use serde_json::json;
use tokio::signal::unix::SignalKind;

use super::{Cli, input};
use crate::render::{line, quoted};
use crate::{
    harness::{
        Signals,
        worker::{self, Confinement, Engine, Event, Kind, Post, Terms},
    },
    model::{Code, Error, Name, Result, label, ops::Workspaces},
};

#[derive(Args)]
#[command(after_help = "Examples:\n  pairtask worker codex --jobs 2\n  \
    pairtask worker acp -- gemini --acp\n  pairtask worker --agent lint -- ./review.sh")]
pub struct Worker {
    #[arg(value_name = "CLIENT", required_unless_present = "command", ignore_case = true)]
    kind: Option<Kind>,
    /// The program and its arguments, for `acp` and `command`
    #[arg(last = true)]
    command: Vec<String>,
    /// The ID that requests are addressed to
    #[arg(long, value_name = "ID", default_value = "reviewer", value_parser = Name::from_display)]
    agent: Name,
    /// What the reviewer is for, as others will see it
    #[arg(long, value_name = "TEXT")]
    about: Option<String>,
    /// The client's model [default: the one in its settings]
    #[arg(long)]
    model: Option<String>,
    /// Reviews at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=MAX_JOBS))]
    jobs: u8,
    /// How long one try may take
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = some_time)]
    timeout: Duration,
    /// Tries without a verdict before the review fails
    #[arg(long, value_name = "N", default_value_t = Terms::default().tries, value_parser = value_parser!(u32).range(1..))]
    tries: u32,
    /// Also hide your files and variables from each process (Linux, bubblewrap)
    #[arg(long)]
    sandbox: bool,
    /// Let this variable into the sandbox
    #[arg(long, value_name = "NAME", requires = "sandbox", value_parser = super::run::variable)]
    env: Vec<String>,
    /// Let the sandbox read this file or folder
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    read: Vec<PathBuf>,
}

/// Each job keeps a call waiting on the worker's connection, which carries 256.
const MAX_JOBS: i64 = 64;

impl Worker {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { kind, command, agent, about, model, jobs, timeout, tries, sandbox, env, read } =
            self;
        cli.require_operator()?;
        let mut engine = Engine::find(kind.unwrap_or(Kind::Command), command, model)?;
        if sandbox {
            let (home, pairtask) = (cli.home.clone(), cli.client.program().to_owned());
            engine = engine.confined(Confinement { home, pairtask, read, variables: env })?;
        }
        let interrupted = interruption()?;
        let post =
            Post::take(&cli.client, agent, about).await.map_err(|error| match error.code {
                Code::DuplicateId => {
                    Error { hint: "choose another ID with `--agent`".into(), ..error }
                }
                _ => error,
            })?;
        let (id, kind) = (&post.id, engine.kind);
        let paired = cli.client.call(Workspaces::default()).await?.workspaces;
        let is_shared =
            paired.iter().flat_map(|it| &it.shared).any(|it| it.agents.contains_key(id));
        cli.out.show(&json!({ "event": "ready", "agent": id, "client": kind }), |_| {
            let serving = format!("Serving reviews as `{id}` until Ctrl-C.");
            if is_shared {
                return serving;
            }
            format!(
                "{serving} To let a paired workspace ask:\n\n    \
                pairtask share WORKSPACE {id} --requests auto\n "
            )
        });
        let (terms, tell) =
            (Terms { jobs: jobs.into(), timeout, tries }, |event| show(cli, &event));
        let worker = worker::Worker {
            operator: &cli.client,
            post: &post,
            engine: &engine,
            terms,
            tell: &tell,
        };
        tokio::select! {
            Err(error) = worker.serve() => Err(error),
            () = interrupted => Ok(()),
        }
    }
}

/// Ends at Ctrl-C, a termination or a hang-up, counting from this call. Children are in groups of
/// their own, which none of these would reach.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = Signals::catch(&kinds)?;
    Ok(async move {
        signals.next().await;
    })
}

pub fn show(cli: &Cli, event: &Event) {
    cli.out.show(event, |event| match event {
        Event::Started { review_id, from } => format!("Review {review_id} from {from}: started"),
        Event::Delayed { review_id, why } => format!("Review {review_id} waits: {}", line(why)),
        Event::Ended { review, tokens, failure, last_words } => {
            let outcome = match (&review.assessment, failure) {
                (Some(found), _) => label(&found.verdict),
                (_, Some(failure)) if review.state.is_open() => {
                    format!("{}; it will be tried again", failure.explained())
                }
                _ => {
                    let reason = review.reason.iter().map(|reason| format!(", {}", line(reason)));
                    review.state.to_string() + &reason.collect::<String>()
                }
            };
            let id = review.id().map(|id| id.to_string()).unwrap_or_default();
            let used =
                tokens.map_or("usage unknown".to_owned(), |tokens| format!("{tokens} tokens"));
            format!("Review {id} from {}: {outcome} ({used})\n{}", review.from, quoted(last_words))
        }
    });
}

fn some_time(text: &str) -> Result<Duration, String> {
    let time = input::duration(text)?;
    if time.is_zero() { Err("no review can be done in no time".to_owned()) } else { Ok(time) }
}
