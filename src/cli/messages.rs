//! `send`, `inbox`, `ack`, `history` and `watch`.

use std::{path::PathBuf, time::Duration};

use crate::render::{messages, more};
use clap::Args;

use super::{Cli, input};
use crate::model::{
    Result,
    limits::MAX_WAIT_SECONDS,
    ops::{self, Acknowledge, Messages, SendMessage, Watch},
};

#[derive(Args)]
#[command(after_help = "Example: pairtask send operator@acme 'Ready when you are'")]
pub struct Send {
    /// AGENT, operator, either one @WORKSPACE, or '*' for everyone here
    address: String,
    /// The message, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// The message that this answers
    #[arg(long, value_name = "ID")]
    reply_to: Option<String>,
    #[arg(long)]
    room: Option<String>,
    #[arg(long, value_name = "FILE", value_parser = input::absolute)]
    attach: Vec<PathBuf>,
    /// A retry key: the same key again sends nothing new
    #[arg(long)]
    key: Option<String>,
}

#[derive(Args)]
pub struct Inbox {
    /// If the inbox is empty, wait this long for mail; at most 30s
    #[arg(long, value_name = "TIME", value_parser = input::duration)]
    wait: Option<Duration>,
}

#[derive(Args)]
pub struct Ack {
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

#[derive(Args)]
pub struct History {
    /// Only this message
    #[arg(value_name = "ID")]
    message_id: Option<String>,
    /// Only messages to or from this address
    #[arg(long, value_name = "ADDRESS")]
    with: Option<String>,
    /// Only messages that contain this text
    #[arg(long, value_name = "TEXT")]
    query: Option<String>,
    /// Go on where an earlier listing ended
    #[arg(long)]
    cursor: Option<String>,
}

impl Send {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { address: to, text, reply_to: in_reply_to, room, attach, key } = self;
        let send = SendMessage {
            to,
            text: input::text_or_stdin(text)?,
            in_reply_to,
            room,
            attachments: Some(attach),
            key,
            ..Default::default()
        };
        cli.client.call(send).await.map(|sent| cli.out.show(&sent, messages::sent))
    }
}

impl Inbox {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let timeout_seconds = self.wait.map(|wait| wait.as_secs_f64());
        let mut all = cli.client.call(ops::Inbox { cursor: None, timeout_seconds }).await?;
        while let cursor @ Some(_) = all.next_cursor.take() {
            let page = cli.client.call(ops::Inbox { cursor, timeout_seconds: None }).await?;
            all.messages.extend(page.messages);
            all.next_cursor = page.next_cursor;
        }
        cli.out.show(&all, |all| {
            render(all, "The inbox is empty.", "`pairtask ack ID` removes a message.")
        });
        Ok(())
    }
}

impl Ack {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let acknowledge = Acknowledge { message_id: None, message_ids: Some(self.ids) };
        cli.client
            .call(acknowledge)
            .await
            .map(|done| cli.out.show(&done, |_| "Acknowledged.".to_owned()))
    }
}

impl History {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { message_id, with, query, cursor } = self;
        let mut history = ops::History { message_id, with, query, cursor };
        let mut page = cli.client.call(history.clone()).await?;
        while page.messages.is_empty() && page.next_cursor.is_some() {
            history.cursor = page.next_cursor;
            page = cli.client.call(history.clone()).await?;
        }
        let more = more(page.next_cursor.as_ref());
        cli.out.show(&page, |page| render(page, "No messages.", &more));
        Ok(())
    }
}

pub async fn watch(cli: &Cli) -> Result<()> {
    let mut watch = Watch::default();
    loop {
        let page = cli.client.call(watch).await?;
        for frame in &page.messages {
            if !cli.out.show_unless_closed(frame, |frame| messages::frame(frame) + " ") {
                return Ok(());
            }
        }
        watch = Watch { cursor: page.next_cursor, timeout_seconds: Some(MAX_WAIT_SECONDS) };
    }
}

fn render(list: &Messages, if_empty: &str, footer: &str) -> String {
    if list.messages.is_empty() {
        return if_empty.to_owned();
    }
    list.messages.iter().map(|frame| messages::frame(frame) + "\n").collect::<String>() + footer
}
