//! `room` and `claim`.

use std::time::Duration;

use clap::Args;

use super::{Cli, input};
use crate::model::{
    Name, Result,
    ops::{self, SetRoom},
};
use crate::render::{listed, status, table};

#[derive(Args)]
#[command(after_help = "Example: pairtask room design claude codex")]
pub struct Room {
    #[arg(value_parser = Name::from_display)]
    name: Name,
    /// Its members from now on; you are in every room
    #[arg(value_name = "AGENT", value_parser = Name::from_display)]
    members: Vec<Name>,
    /// Open it to all
    #[arg(long, conflicts_with = "members")]
    open: bool,
    #[arg(long, conflicts_with_all = ["members", "open"])]
    remove: bool,
}

#[derive(Args)]
#[command(after_help = "Example: pairtask claim 'src/net/**' --release")]
pub struct Claim {
    what: String,
    #[arg(long)]
    release: bool,
    /// How long it stands [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = input::duration)]
    ttl: Option<Duration>,
}

impl Room {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { name, members, open, remove } = self;
        let members = Some(members).filter(|members| open || !members.is_empty());
        cli.out.show(
            &cli.client.call(SetRoom { name, members, remove }).await?,
            |room| match listed(&room.members) {
                _ if remove => format!("The room {} is removed; its messages stay.", room.name),
                Some(members) => format!("In {}: you, {members}.", room.name),
                None => format!("{} is open to all.", room.name),
            },
        );
        Ok(())
    }
}

impl Claim {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let ttl_seconds = self.ttl.map(|ttl| u32::try_from(ttl.as_secs()).unwrap_or(u32::MAX));
        let claimed = cli
            .client
            .call(ops::Claim { what: self.what, release: Some(self.release), ttl_seconds })
            .await?;
        cli.out.show(&claimed, |claimed| {
            claimed
                .holding
                .as_ref()
                .map_or("Released.".to_owned(), |held| table([status::holding(held)]))
        });
        Ok(())
    }
}
