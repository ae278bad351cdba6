//! `relay`.

use std::net::SocketAddr;

use bytesize::ByteSize;
use clap::Args;

use super::Cli;
use crate::render::listed;
use crate::{
    model::Result,
    node::resolve_address,
    relay::{self, Options, Started},
};

#[derive(Args)]
#[command(after_help = "Example: pairtask relay --listen 0.0.0.0:4567 --public relay.example.com")]
pub struct Relay {
    /// For both UDP and TCP; give it again for IPv6
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:4567", value_parser = resolve_address)]
    listen: Vec<SocketAddr>,
    /// The name or address at which others reach this machine [default: its own address]
    #[arg(long, value_name = "HOST[:PORT]")]
    public: Option<String>,
    /// The most that the mailbox keeps; one sender gets a quarter
    #[arg(long, value_name = "SIZE", default_value = "8 GiB")]
    disk: ByteSize,
    /// Serve Prometheus metrics there, to anyone who can reach it
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve_address)]
    metrics: Option<SocketAddr>,
}

impl Relay {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        cli.require_operator()?;
        let Self { listen, public, disk, metrics } = self;
        let options =
            Options { home: cli.home.clone(), listen, public, disk_bytes: disk.as_u64(), metrics };
        relay::run(options, |started| cli.out.show(&started, render)).await
    }
}

fn render(started: &Started) -> String {
    let address = started.address.to_string();
    let reach =
        started.usable_from.map(|from| format!(" It works from {from}; `--public` names another."));
    format!(
        "The relay is listening on {} (UDP and TCP). On the machine that invites, run:\n\n    \
         pairtask pair --relay {}\n\nKeep that address to your own workspaces: it holds the token.{}",
        listed(&started.listening).unwrap_or_default(),
        shell_words::quote(&address),
        reach.unwrap_or_default(),
    )
}
