//! `review request --with`: a worker for the length of one review.

use std::cell::RefCell;

use crate::{
    cli::{Cli, worker},
    harness::worker::{Engine, Event, Kind, Post, Terms, Worker},
    model::{
        Code, Error, Result,
        ops::{CancelReview, RequestReview},
        review::{ReviewState, ReviewView},
    },
    render::reviews,
};

pub fn client(name: &str) -> Result<Kind, &'static str> {
    Kind::of_client(name).ok_or("the clients are claude, codex, gemini, copilot and opencode")
}

/// Asks `client`, whatever `request.to` says, and prints its verdict.
pub async fn ask(
    cli: &Cli,
    client: Kind,
    model: Option<String>,
    request: RequestReview,
) -> Result<()> {
    cli.require_operator()?;
    let engine = Engine::find(client, Vec::new(), model)?;
    let post = Post::launch(&cli.client, client, "reviewer").await?;
    let (interrupted, is_committed) = (worker::interruption()?, request.head != "WORKTREE");
    let asked = cli.client.call(RequestReview { to: post.id.to_string(), ..request }).await;
    let asked = asked.map_err(|error| match error.code {
        Code::EmptyChange if is_committed => {
            let hint = format!(
                "for uncommitted work, run `pairtask review request --with {client} WORKTREE`"
            );
            Error { hint, ..error }
        }
        _ => error,
    })?;
    let Some(id) = asked.id() else { return Err(no_verdict(client, &asked, "")) };

    let said = RefCell::new(String::new());
    let tell = |event| match event {
        Event::Ended { last_words, .. } => *said.borrow_mut() = last_words,
        _ if cli.out.json => {}
        Event::Started { .. } => cli
            .out
            .show(&(), |()| format!("{client} is reviewing {}. Ctrl-C cancels.", asked.range())),
        delayed => worker::show(cli, &delayed),
    };
    // The person who waits can ask again, and would rather hear of a fault at once.
    let terms = Terms { tries: 1, ..Terms::default() };
    let worker = Worker { operator: &cli.client, post: &post, engine: &engine, terms, tell: &tell };
    let served = tokio::select! {
        served = worker.serve_one(id) => Some(served),
        () = interrupted => None,
    };
    if !matches!(served, Some(Ok(_))) {
        // A verdict that came first stands.
        cli.client.call(CancelReview { ask_id: id.to_string() }).await.ok();
    }
    served.transpose()?;
    let review = super::look_again(cli, asked.clone()).await?;
    if review.state != ReviewState::Completed {
        return Err(no_verdict(client, &review, &said.take()));
    }
    cli.out.show(&review, reviews::full);
    Ok(())
}

fn no_verdict(client: Kind, review: &ReviewView, last_words: &str) -> Error {
    let reason = review.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let why =
        format!("there is no verdict, as the review is {}{reason}\n{last_words}", review.state);
    let hint = match review.state {
        ReviewState::Failed => format!("check that `{client}` works by itself, and ask again"),
        _ => "the same command asks again".to_owned(),
    };
    Error::new(Code::NotVerified, why.trim_end(), hint)
}
