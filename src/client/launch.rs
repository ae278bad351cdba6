//! Starting a node in the background, and stopping it.

use std::{path::Path, process::Stdio, time::Duration};

use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::{LOOK_AGAIN, connection::Connection};
use crate::{
    model::{Code, Error, Name, Result, local::Greeting, ops::Stop},
    node::{ENVIRONMENT, Home},
};

/// Far more than a node takes to finish its last commit.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// Starts the node unless someone else is doing so, and connects to it.
pub async fn start(home: &Home, program: &Path, greeting: &Greeting) -> Result<(Connection, Name)> {
    let open = || Connection::open(home, greeting);
    home.prepare()?;
    let lock = home.start_lock()?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await;
    if let Some(opened) = open().await? {
        return Ok(opened);
    }
    let launched = launch(home, program).await;
    // A node that someone ran by hand in that very moment serves as well.
    open().await?.ok_or_else(|| launched.err().unwrap_or_else(|| ended(home)))
}

/// Stops the node and waits until it has ended. Says whether one was running.
pub async fn stop(home: &Home) -> Result<bool> {
    tokio::time::timeout(STOP_PATIENCE, end(home)).await.map_err(|_| {
        let hint = format!("see {}", home.log().display());
        Error::new(Code::NodeUnavailable, "the node was told to stop and has not", hint)
    })?
}

async fn end(home: &Home) -> Result<bool> {
    let is_running =
        || Ok::<_, Error>(home.path().exists() && home.node_lock()?.try_lock().is_err());
    let was_running = is_running()?;
    let connection = loop {
        if let Some((connection, _)) = Connection::open(home, &Greeting::default()).await? {
            break connection;
        }
        // One that is starting answers nobody, and nor does one that makes way for a new binary.
        if !is_running()? {
            return Ok(was_running);
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    };
    let lock = home.node_lock()?;
    // While this is held no client starts the next node, which would take the lock again.
    let starting = home.start_lock()?;
    let starting = tokio::task::spawn_blocking(move || starting.lock().map(|()| starting)).await;
    connection.call(Stop {}.into()).await.ok();
    tokio::task::spawn_blocking(move || lock.lock().map(|()| drop(starting))).await.ok();
    Ok(true)
}

async fn launch(home: &Home, program: &Path) -> Result<()> {
    // A pipe that the node inherited would keep whoever reads it waiting for as long as it runs.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let settings = ENVIRONMENT.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut node = Command::new(program)
        .args(["node", "--detach", "--json", "--home"])
        .arg(home.path())
        .env_clear()
        .envs(settings)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|e| Error::io(format_args!("starting {}", program.display()), e))?;

    let mut first_line = String::new();
    if let Some(output) = node.stdout.take() {
        BufReader::new(output).read_line(&mut first_line).await.ok();
    }
    tokio::spawn(async move { node.wait().await });

    #[derive(Deserialize)]
    struct Report {
        error: Option<Error>,
    }
    let report: Report = serde_json::from_str(&first_line).map_err(|_| ended(home))?;
    report.error.map_or(Ok(()), Err)
}

fn ended(home: &Home) -> Error {
    let hint = format!("see {}, or run `pairtask node` to watch it start", home.log().display());
    Error::new(Code::NodeUnavailable, "the node ended as it started", hint)
}
