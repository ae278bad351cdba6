//! A typed connection to a node, which starts the node when it is needed and survives its restarts.

mod connection;
mod launch;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use connection::{Break, Connection};
pub use launch::stop;

use crate::{
    model::{
        Code, Error, Result,
        local::{AgentChoice, Greeting, Json},
        ops::{Operation, Request},
    },
    node::Home,
};

pub struct Client {
    home: Home,
    /// The `pairtask` binary, for starting the node.
    program: PathBuf,
    may_start: bool,
    state: tokio::sync::Mutex<State>,
}

struct State {
    greeting: Greeting,
    connection: Option<Arc<Connection>>,
}

/// A node that dies this often under one call will not answer it.
const MAX_TRIES: usize = 4;
/// How often a client looks for a node that is away, which has no way to call it.
const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// Ample for a node to make way for a new binary, which even a wait without a limit outlasts.
const HANDOVER: Duration = Duration::from_secs(3);

impl Client {
    /// Connects on first use: as the agent that `greeting` names, or else as the operator.
    pub fn new(home: Home, program: PathBuf, greeting: Greeting) -> Self {
        Self {
            home,
            program,
            may_start: true,
            state: tokio::sync::Mutex::new(State { greeting, connection: None }),
        }
    }

    /// Another client of the same node, on a connection of its own.
    pub fn sibling(&self, greeting: Greeting) -> Self {
        Self::new(self.home.clone(), self.program.clone(), greeting)
    }

    /// The operator's, for calls that nobody asked for and that must not undo `pairtask down`.
    pub fn onlooker(&self) -> Self {
        Self { may_start: false, ..self.sibling(Greeting::default()) }
    }

    pub async fn greeting(&self) -> Greeting {
        self.state.lock().await.greeting.clone()
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Makes a call that waits for as long as it takes, through any number of restarts. It starts
    /// no node that was told to stop.
    pub async fn call_patiently<O: Operation + Clone>(&self, operation: O) -> Result<O::Reply> {
        loop {
            match self.call(operation.clone()).await {
                Err(error) if error.code == Code::NodeUnavailable => drop(self.await_node().await),
                outcome => return outcome,
            }
        }
    }

    /// Ends once the present connection has, and a node is there again: one that died is started,
    /// and one that was told to stop is waited for.
    pub async fn outlast_connection(&self) {
        let Some(connection) = self.state.lock().await.connection.clone() else { return };
        connection.closed().await;
        if connection.heard_goodbye() || self.connect(true).await.is_err() {
            self.await_node().await;
        }
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        self.call_as(operation.into()).await
    }

    /// Makes any request, and reads its reply as a `T`.
    pub async fn call_as<T: serde::de::DeserializeOwned>(&self, request: Request) -> Result<T> {
        serde_json::from_str(self.call_json(request).await?.get()).map_err(|error| {
            let why = format!("the node's reply is not understood: {error}");
            Error::new(Code::Unsupported, why, "it may be another version; run `pairtask down`")
        })
    }

    async fn call_json(&self, mut request: Request) -> Result<Json> {
        for _ in 0..MAX_TRIES {
            let (connection, started) = (self.connect(self.may_start).await?, Instant::now());
            match connection.call(request.clone()).await {
                Ok(result) => return result,
                Err(Break::Unanswered) if !request.is_repeatable() => return Err(outcome_unknown()),
                Err(_) => {}
            }
            // A wait must not undo `pairtask down`, so it only looks for the node to come back.
            if connection.heard_goodbye() && request.only_waits() {
                let left = request.shorten_wait(started.elapsed()).max(HANDOVER);
                let away_since = Instant::now();
                tokio::time::timeout(left, self.await_node()).await.map_err(|_| stopped())?;
                request.shorten_wait(away_since.elapsed());
            } else {
                request.shorten_wait(started.elapsed());
            }
        }
        Err(Error::new(
            Code::NodeUnavailable,
            "the node keeps ending before it answers",
            format!("see {}", self.home.log().display()),
        ))
    }

    /// Reconnects whenever a node comes back, without starting one, so that an idle adapter keeps
    /// its ID. Never returns.
    pub async fn stay_connected(&self) {
        loop {
            self.await_node().await.closed().await;
        }
    }

    async fn await_node(&self) -> Arc<Connection> {
        loop {
            match self.connect(false).await {
                Ok(connection) => return connection,
                Err(_) => tokio::time::sleep(LOOK_AGAIN).await,
            }
        }
    }

    async fn connect(&self, may_start: bool) -> Result<Arc<Connection>> {
        let mut state = self.state.lock().await;
        if let Some(open) = state.connection.as_ref().filter(|open| !open.is_closed()) {
            return Ok(Arc::clone(open));
        }
        let (connection, you) = match Connection::open(&self.home, &state.greeting).await? {
            Some(opened) => opened,
            None if may_start && self.home.tether().is_some() => return Err(untethered()),
            None if may_start => launch::start(&self.home, &self.program, &state.greeting).await?,
            None => return Err(stopped()),
        };
        // From now on it is this ID or none, whichever IDs are free after a restart.
        if let Some(claim) = &mut state.greeting.agent {
            claim.id = AgentChoice::Named(you);
        }
        Ok(Arc::clone(state.connection.insert(Arc::new(connection))))
    }
}

/// The folder that an agent working here is bound to: the root of the checkout, if there is one.
pub fn project_folder() -> Result<PathBuf> {
    project_of(None)
}

/// The same for another folder than the working one.
pub fn project_of(folder: Option<PathBuf>) -> Result<PathBuf> {
    let here = folder.map_or_else(std::env::current_dir, std::fs::canonicalize);
    let here = here.map_err(|e| Error::io("finding the working folder", e))?;
    // A repository of dotfiles in the user's home does not make all of it one project.
    let user_home = std::env::home_dir();
    let mut inside = here.ancestors().take_while(|folder| Some(*folder) != user_home.as_deref());
    Ok(inside.find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}

/// What a wait ends with when the node was told to stop and did not come back in time.
pub fn stopped() -> Error {
    Error::new(Code::NodeUnavailable, "the node was stopped", "the next call starts it again")
}

fn untethered() -> Error {
    let hint = "try again in a moment; if it stays so, your operator runs `pairtask up`";
    Error::new(Code::NodeUnavailable, "no node is behind this agent's socket", hint)
}

fn outcome_unknown() -> Error {
    Error::new(
        Code::NodeUnavailable,
        "the node ended before it answered, so this may or may not have been done",
        "look before you repeat it (`history`, `reviews_asked`); a call with a `key` is retried safely",
    )
}
