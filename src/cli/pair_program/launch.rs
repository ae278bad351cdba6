//! The roles of a run that this command plays itself, by launching a client for each turn.

use clap::ValueEnum;

use crate::render::runs;
use crate::{
    cli::{Cli, worker},
    harness::worker::{Engine, Kind, Post, Terms, Worker, Writer},
    model::{
        Result,
        frame::Frame,
        ops::{Acknowledge, AgentView, Receive, ShowRun, StopRun, Workspaces},
        run::{Phase, RunView},
    },
};

#[derive(Default)]
pub struct Cast {
    writer: Option<Player>,
    reviewer: Option<Player>,
}

struct Player {
    post: Post,
    engine: Engine,
}

impl Cast {
    /// Takes each role that names an installed client and no agent, and gives it its address.
    pub async fn for_new_run(
        cli: &Cli,
        writer: &mut String,
        reviewer: &mut String,
    ) -> Result<Self> {
        cli.require_operator()?;
        let (agents, mut cast) = (agents(cli).await?, Self::default());
        let roles =
            [("writer", writer, &mut cast.writer), ("reviewer", reviewer, &mut cast.reviewer)];
        for (role, address, player) in roles {
            let is_agent =
                agents.iter().any(|agent| agent.id.as_str().eq_ignore_ascii_case(address));
            if let Some(client) =
                Kind::of_client(address).filter(|it| !is_agent && it.is_installed())
            {
                let engine = Engine::find(client, Vec::new(), None)?;
                let post = Post::launch(&cli.client, client, role).await?;
                *address = post.id.to_string();
                *player = Some(Player { post, engine });
            }
        }
        Ok(cast)
    }

    /// Takes the roles that were launched when the run started.
    pub async fn again(cli: &Cli, run_id: &str) -> Result<Self> {
        cli.require_operator()?;
        let run = cli.client.call(ShowRun { run_id: run_id.to_owned(), wait: false }).await?;
        let (agents, mut cast) = (agents(cli).await?, Self::default());
        for (address, player) in
            [(&run.writer, &mut cast.writer), (&run.reviewer, &mut cast.reviewer)]
        {
            let Some(agent) = agents.iter().find(|agent| agent.id.as_str() == address) else {
                continue;
            };
            let launched = |kind: &&Kind| agent.about == Some(kind.about());
            if let Some(client) = Kind::value_variants().iter().find(launched) {
                let engine = Engine::find(*client, Vec::new(), None)?;
                let post = Post::take(&cli.client, agent.id.clone(), None).await?;
                *player = Some(Player { post, engine });
            }
        }
        Ok(cast)
    }

    pub fn is_empty(&self) -> bool {
        self.posts().next().is_none()
    }

    /// Plays until the run settles. If this ends sooner nobody would go on, so it stops the run.
    pub async fn play(&self, cli: &Cli, run: &RunView) -> Result<RunView> {
        let (interrupted, run_id) = (worker::interruption()?, run.run_id.to_string());
        cli.out.show(run, |run| runs::full(run) + "Ctrl-C stops the run.\n ");
        let played = tokio::select! {
            played = self.take_turns(cli, &run_id) => Some(played),
            () = interrupted => None,
        };
        let run = match played {
            Some(Ok(run)) => Ok(run),
            Some(Err(error)) => cli.client.call(StopRun { run_id }).await.and(Err(error)),
            None => cli.client.call(StopRun { run_id }).await,
        };
        for post in self.posts() {
            while clear_notices(post, 0.0).await? {}
        }
        run
    }

    async fn take_turns(&self, cli: &Cli, run_id: &str) -> Result<RunView> {
        let (operator, show) = (&cli.client, |wait| ShowRun { run_id: run_id.to_owned(), wait });
        let say = |text: String| {
            if !cli.out.json {
                cli.out.show(&(), |()| text);
            }
        };
        let tell = |event| {
            if !cli.out.json {
                worker::show(cli, &event);
            }
        };
        let mut awaited = None;
        loop {
            let run = operator.call(show(false)).await?;
            // Nothing can be handed in while the task itself waits for approval.
            let is_held = run.waiting_on.as_ref().is_some_and(|on| on.starts_with("your operator"));
            match (run.phase, &self.writer, self.reviewer.as_ref().zip(run.review_id)) {
                (Phase::Writing, Some(Player { post, engine }), _) if !is_held => {
                    say(format!("Iteration {}: {} is writing", run.iteration, engine.kind));
                    Writer { operator, post, engine }.write(&run).await?;
                }
                (Phase::Reviewing, _, Some((Player { post, engine }, review))) => {
                    let terms = Terms::default();
                    Worker { operator, post, engine, terms, tell: &tell }.serve_one(review).await?;
                }
                (Phase::Writing | Phase::Reviewing, ..) => {
                    if awaited != run.waiting_on {
                        awaited = run.waiting_on;
                        awaited.iter().for_each(|on| say(format!("Waiting on {on}")));
                    }
                    // Whoever is next is sent a notice, except after an approval.
                    let Some(post) = self.posts().next() else {
                        return operator.call(show(true)).await;
                    };
                    tokio::select! {
                        settled = operator.call_patiently(show(true)) => return settled,
                        cleared = clear_notices(post, if is_held { 2.0 } else { 30.0 }) => cleared?,
                    };
                }
                _ => return Ok(run),
            }
        }
    }

    fn posts(&self) -> impl Iterator<Item = &Post> {
        self.writer.iter().chain(&self.reviewer).map(|player| &player.post)
    }
}

async fn agents(cli: &Cli) -> Result<Vec<AgentView>> {
    Ok(cli.client.call(Workspaces::default()).await?.here.agents)
}

/// Waits for mail, and removes what the run itself sent. Says whether there is more.
async fn clear_notices(post: &Post, seconds: f64) -> Result<bool> {
    let receive = Receive { timeout_seconds: Some(seconds), ..Receive::default() };
    let received = post.client.call_patiently(receive).await?;
    let notices = received.messages.iter().filter_map(|frame| match frame {
        Frame::Msg(it) if it.pair_program.is_some() || it.review.is_some() => {
            Some(it.message_id.to_string())
        }
        _ => None,
    });
    let ids: Vec<_> = notices.collect();
    if !ids.is_empty() {
        post.client.call(Acknowledge { message_id: None, message_ids: Some(ids) }).await?;
    }
    Ok(received.more)
}
