//! Tasks.

use super::{ago, fields, line, listed, messages, more, quoted, table};
use crate::model::{
    ops::{TaskDetail, TaskList},
    task::TaskView,
};

pub fn brief(task: &TaskView) -> String {
    let rows = fields([
        ("from", Some(task.creator.clone())),
        ("to", Some(task.assignee.clone())),
        ("title", Some(task.title.clone())),
        ("note", task.note.clone()),
        ("waiting on", task.waiting_on.clone()),
    ]);
    format!("Task {}: {}, {}\n{rows}", task.task_id, task.status, ago(task.updated_at))
}

pub fn detail(detail: &TaskDetail) -> String {
    let mut text = brief(&detail.task);
    text.extend(listed(&detail.statuses).map(|all| format!("So far: {all}.\n")));
    text += &quoted(detail.description.as_deref().unwrap_or_default());
    text += &messages::attachments(&detail.attachments);
    text.extend(detail.messages.iter().map(|frame| format!("\n{}", messages::frame(frame))));
    text
}

pub fn list(list: &TaskList) -> String {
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
