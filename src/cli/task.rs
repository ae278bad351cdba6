//! `task`.

use std::path::PathBuf;

use clap::Subcommand;

use super::{
    Cli, input, messages,
    output::{ago, fields, line, listed, more, quoted, table},
};
use crate::model::{
    Result,
    ops::{CreateTask, GetTask, ListTasks, SendInTask, TaskDetail, TaskList, UpdateTask},
    task::{TaskStatus, TaskView},
};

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
    List {
        #[arg(long, value_parser = input::by_label::<TaskStatus>)]
        status: Option<TaskStatus>,
        /// Go on where an earlier listing ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a task with its messages
    Show { id: String },
    /// Set a task's status
    Update {
        id: String,
        /// working, input-required, completed, failed or cancelled
        #[arg(value_parser = input::by_label::<TaskStatus>)]
        status: TaskStatus,
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Write to a task's other party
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
                    format!("Task {}", messages::render_sent(sent))
                });
            }
            Self::List { status, cursor } => {
                out.show(&client.call(ListTasks { status, cursor }).await?, render_list)
            }
            Self::Show { id } => out.show(&whole(cli, id).await?, render_detail),
            Self::Update { id, status, note } => {
                out.show(&client.call(UpdateTask { task_id: id, status, note }).await?, render)
            }
            Self::Send { id, text, attach } => {
                let send = SendInTask {
                    task_id: id,
                    text: input::text_or_stdin(text)?,
                    attachments: Some(attach),
                    key: None,
                };
                out.show(&client.call(send).await?, messages::render_sent);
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

fn render(task: &TaskView) -> String {
    let rows = fields([
        ("from", Some(task.creator.clone())),
        ("to", Some(task.assignee.clone())),
        ("title", Some(task.title.clone())),
        ("note", task.note.clone()),
        ("waiting on", task.waiting_on.clone()),
    ]);
    format!("Task {}: {}, {}\n{rows}", task.task_id, task.status, ago(task.updated_at))
}

fn render_detail(detail: &TaskDetail) -> String {
    let mut text = render(&detail.task);
    text.extend(listed(&detail.statuses).map(|all| {
        format!(
            "So far: {all}.
"
        )
    }));
    text += &quoted(detail.description.as_deref().unwrap_or_default());
    text += &messages::render_attachments(&detail.attachments);
    text.extend(detail.messages.iter().map(|frame| format!("\n{}", messages::render_frame(frame))));
    text
}

fn render_list(list: &TaskList) -> String {
    if list.tasks.is_empty() && list.next_cursor.is_none() {
        return "No tasks. `pairtask task create ADDRESS TITLE` creates one.".to_owned();
    }
    let heading = ["ID", "STATUS", "FROM", "TO", "UPDATED", "TITLE"].map(str::to_owned);
    let rows = list.tasks.iter().map(|task| {
        [
            task.task_id.to_string(),
            task.status.to_string(),
            task.creator.clone(),
            task.assignee.clone(),
            ago(task.updated_at),
            line(&task.title),
        ]
    });
    table(std::iter::once(heading).chain(rows)) + &more(list.next_cursor.as_ref())
}
