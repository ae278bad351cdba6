//! `status`, `up`, `down` and `node`.

use serde_json::json;

use super::{Cli, output::Output};
use crate::{
    client,
    model::{Result, ops::Status},
    node::{self, Home},
    render,
};

pub async fn status(cli: &Cli) -> Result<()> {
    cli.client.call(Status {}).await.map(|status| cli.out.show(&status, render::status::full))
}

pub async fn down(cli: &Cli) -> Result<()> {
    cli.require_operator()?;
    let stopped = client::stop(&cli.home).await?;
    let text = if stopped { "The node has stopped." } else { "No node was running." };
    cli.out.show(&json!({ "stopped": stopped }), |_| text.to_owned());
    Ok(())
}

pub async fn run(home: Home, out: Output, detach: bool) -> Result<()> {
    if detach {
        // Fails only for a process that already leads a group, and so is nobody's to hang up on.
        rustix::process::setsid().ok();
    }
    node::run(home, detach, |status| out.show(&status, render::status::full)).await
}
