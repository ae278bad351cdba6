//! Waiting on behalf of an idle window, and waking Codex through its queue.

use std::process::Stdio;

use crate::{
    client::Client,
    model::{
        Result,
        ops::{AwaitWake, Hook},
        wake::{NUDGE, Wake},
    },
};

/// Whether the window is to be woken now. False once this waiter is no longer needed.
pub async fn await_nudge(client: &Client, route: Wake) -> Result<bool> {
    Ok(client.call_patiently(AwaitWake { route }).await?.nudge)
}

/// Queues a nudge for `thread` each time that one is due.
pub async fn serve_codex(client: &Client, thread: &str) -> Result<()> {
    while await_nudge(client, Wake::Queue).await? {
        let mut queue = tokio::process::Command::new("codex");
        queue.args(["queue", &format!("--thread={thread}"), "--message", NUDGE]);
        queue.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if !queue.status().await.is_ok_and(|status| status.success()) {
            // As for any nudge that came to nothing: again later, and then the operator is told.
            client.call(Hook::Interrupted).await?;
        }
    }
    Ok(())
}

/// Escape pauses Codex's queue until the next prompt. This takes the waiter's place for a moment,
/// so that the window is left with none once the hook has ended.
pub async fn stand_down(client: &Client) -> Result<()> {
    let (relief, told) = (await_nudge(client, Wake::Queue), client.call(Hook::Interrupted));
    tokio::select! {
        biased;
        Err(error) = relief => Err(error),
        told = told => told.map(drop),
    }
}
