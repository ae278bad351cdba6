//! `task`.

use std::path::PathBuf;

use clap::Subcommand;

use super::{Cli, input};
use crate::model::{
    Result,
    ops::{CreateTask, GetTask, ListTasks, SendInTask, TaskDetail, UpdateTask},
    task::TaskStatus,
};
use crate::render::{messages, tasks};

#[derive(Subcommand)]
pub enum Task {
    /// Give an agent, or another workspace's operator, a task
    #[command(
        after_help = "Example: pairtask task create codex@acme 'Find the leak' 'It grows by 1 MB a minute'"
    )]
    Create {
        assignee: String,
        title: String,
        /// The details, or - to read them from standard input
        #[arg(default_value = "", hide_default_value = true)]
        description: String,
        #[arg(long, value_name = "FILE", value_parser = input::absolute)]
        attach: Vec<PathBuf>,
        /// A retry key: the same key again creates nothing new
        #[arg(long)]
        key: Option<String>,
    },
    /// List tasks, newest first
    #[command(after_help = "Example: pairtask task list --status working")]
    List {
        #[arg(long, value_parser = input::by_label::<TaskStatus>)]
        status: Option<TaskStatus>,
        /// Go on where an earlier listing ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a task with its messages
    #[command(after_help = "Example: pairtask task show 7k2m")]
    Show { id: String },
    /// Set a task's status
    #[command(
        after_help = "Example: pairtask task update 7k2m completed --note 'Fixed in the pool'"
    )]
    Update {
        id: String,
        /// working, input-required, completed, failed or cancelled
        #[arg(value_parser = input::by_label::<TaskStatus>)]
        status: TaskStatus,
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Write to a task's other party
    #[command(after_help = "Example: pairtask task send 7k2m 'Which version?'")]
    Send {
        id: String,
        /// The message, or - to read it from standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[arg(long, value_name = "FILE", value_parser = input::absolute)]
        attach: Vec<PathBuf>,
    },
}

impl Task {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let (client, out) = (&cli.client, cli.out);
        match self {
            Self::Create { assignee, title, description, attach, key } => {
                let description = input::text_or_stdin(description)?;
                let create =
                    CreateTask { assignee, title, description, attachments: Some(attach), key };
                out.show(&client.call(create).await?, |sent| {
                    format!("Task {}", messages::sent(sent))
                });
            }
            Self::List { status, cursor } => {
                out.show(&client.call(ListTasks { status, cursor }).await?, tasks::list)
            }
            Self::Show { id } => out.show(&whole(cli, id).await?, tasks::detail),
            Self::Update { id, status, note } => out
                .show(&client.call(UpdateTask { task_id: id, status, note }).await?, tasks::brief),
            Self::Send { id, text, attach } => {
                let send = SendInTask {
                    task_id: id,
                    text: input::text_or_stdin(text)?,
                    attachments: Some(attach),
                    key: None,
                };
                out.show(&client.call(send).await?, messages::sent);
            }
        }
        Ok(())
    }
}

async fn whole(cli: &Cli, task_id: String) -> Result<TaskDetail> {
    let mut all = cli.client.call(GetTask { task_id: task_id.clone(), cursor: None }).await?;
    while let cursor @ Some(_) = all.next_cursor.take() {
        let page = cli.client.call(GetTask { task_id: task_id.clone(), cursor }).await?;
        all.messages.extend(page.messages);
        all.next_cursor = page.next_cursor;
    }
    Ok(all)
}
