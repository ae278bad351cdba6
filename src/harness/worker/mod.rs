//! Unattended work: a fresh, confined process for each review, and for each of a writer's rounds.

mod acp;
mod command;
mod engine;
mod headless;
mod job;
mod process;
mod report;
mod settings;
mod writer;

use std::{sync::Arc, time::Duration};

pub use engine::{Confinement, Engine, Kind};
use futures::{StreamExt, stream::FuturesUnordered};
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;
pub use writer::Writer;

use crate::{
    client::Client,
    model::{
        Code, Name, Result, ReviewId,
        local::{AgentChoice, AgentClaim, Greeting},
        ops::{AwaitJob, AwaitReviewEnd, Failure, Workspaces},
        review::ReviewView,
    },
};

pub struct Worker<'a> {
    pub operator: &'a Client,
    pub post: &'a Post,
    pub engine: &'a Engine,
    pub terms: Terms,
    pub tell: &'a dyn Fn(Event),
}

#[derive(Clone, Copy)]
pub struct Terms {
    pub jobs: usize,
    /// For each try.
    pub timeout: Duration,
    pub tries: u32,
}

/// An agent ID, owned until this is dropped.
pub struct Post {
    pub id: Name,
    pub client: Arc<Client>,
    _keeping: AbortOnDropHandle<()>,
}

/// What the operator is shown. Nothing of it reaches a requester.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started {
        review_id: ReviewId,
        from: String,
    },
    /// A try is over; the review may still be open.
    Ended {
        #[serde(flatten)]
        review: Box<ReviewView>,
        tokens: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failure: Option<Failure>,
        #[serde(skip_serializing_if = "String::is_empty")]
        last_words: String,
    },
    /// The review stays in the queue.
    Delayed {
        review_id: ReviewId,
        why: String,
    },
}

impl Default for Terms {
    fn default() -> Self {
        Self { jobs: 1, timeout: Duration::from_secs(15 * 60), tries: 3 }
    }
}

impl Worker<'_> {
    /// Serves reviews until it is dropped, which ends every process that it started.
    pub async fn serve(&self) -> Result<!> {
        let mut wanted = self.wanted(None);
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(done) = running.next() => wanted.in_hand.retain(|id| *id != done),
                job = self.operator.call_patiently(wanted.clone()), if running.len() < self.terms.jobs => {
                    let job = job?;
                    wanted.in_hand.push(job.review_id);
                    wanted.after = Some(job.place);
                    running.push(async move {
                        self.take(&job).await;
                        job.review_id
                    });
                }
            }
        }
    }

    /// Serves this review alone, until it has ended one way or another.
    pub async fn serve_one(&self, review_id: ReviewId) -> Result<ReviewView> {
        /// A review that is free to start is handed out in milliseconds.
        const UNUSUAL_WAIT: Duration = Duration::from_secs(2);
        loop {
            let explain = async {
                tokio::time::sleep(UNUSUAL_WAIT).await;
                let why = "it cannot start yet; `pairtask budget` shows whether one is spent";
                (self.tell)(Event::Delayed { review_id, why: why.to_owned() });
                std::future::pending().await
            };
            let job = tokio::select! {
                ended = self.operator.call_patiently(AwaitReviewEnd { review_id }) => return ended,
                job = self.operator.call_patiently(self.wanted(Some(review_id))) => job?,
                never = explain => never,
            };
            self.take(&job).await;
        }
    }

    fn wanted(&self, only: Option<ReviewId>) -> AwaitJob {
        AwaitJob { worker: self.post.id.clone(), in_hand: Vec::new(), after: None, only }
    }
}

impl Post {
    pub async fn take(operator: &Client, id: Name, about: Option<String>) -> Result<Self> {
        let claim = AgentClaim::beside(AgentChoice::Named(id.clone()), "/".into());
        let claim = AgentClaim { adapter: true, about, ..claim };
        let client = Arc::new(operator.sibling(Greeting { agent: Some(claim) }));
        client.call(Workspaces::default()).await?;
        let background = Arc::clone(&client);
        let keeping = tokio::spawn(async move { background.stay_connected().await });
        Ok(Self { id, client, _keeping: AbortOnDropHandle::new(keeping) })
    }

    /// The first of `CLIENT-ROLE`, `CLIENT-ROLE-2`, … that is neither in use nor someone else's.
    pub async fn launch(operator: &Client, client: Kind, role: &str) -> Result<Self> {
        let (stem, about) = (Name::from_display(&format!("{client}-{role}"))?, client.about());
        let agents = operator.call(Workspaces::default()).await?.here.agents;
        let is_free = |id: &Name| {
            let known = agents.iter().find(|agent| agent.id == *id);
            // One that has only been shared says nothing of itself yet.
            known.is_none_or(|agent| agent.about.as_ref().is_none_or(|said| *said == about))
        };
        for id in stem.and_numbered().filter(is_free) {
            match Self::take(operator, id, Some(about.clone())).await {
                Err(error) if error.code == Code::DuplicateId => {}
                taken => return taken,
            }
        }
        Self::take(operator, stem, Some(about)).await
    }
}
