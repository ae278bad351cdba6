//! Tasks as they are read.

use super::find;
use crate::{
    broker::{
        Cx, Member, Query, addresses, lists,
        mail::{attachments, frames, stages, threads},
    },
    model::{
        Id, MessageId, Name, Place, Result,
        frame::{Frame, Origin},
        ops::{GetTask, ListTasks, OpenTask, TaskDetail, TaskList},
        page::{Space, fitting, parse_cursor},
        task::{TaskRef, TaskStatus, TaskView},
    },
    store::{
        records::Task,
        tables::{MESSAGES, OPEN_TASKS, TASK_LISTS, TASK_MESSAGES, TASKS, TEXTS},
    },
};

const MAX_MESSAGES: usize = 200;

impl Query for GetTask {
    type By = Member;
    type Reply = TaskDetail;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<TaskDetail> {
        let (task, cursor) =
            (find(cx, &member, &self.task_id)?, parse_cursor::<u64>(self.cursor.as_deref())?);
        let mut detail = TaskDetail {
            task: view(cx, &task, &member)?,
            description: None,
            description_cursor: None,
            attachments: Vec::new(),
            statuses: Vec::new(),
            messages: Vec::new(),
            next_cursor: None,
        };
        let mut space = Space::new(cx.page_bytes);
        if cursor.is_none() {
            let opening = cx.expect(MESSAGES, &MessageId::Sent(task.id))?;
            detail.attachments = attachments::listed(cx, &opening)?;
            detail.statuses = task.earlier.iter().copied().chain([task.status]).collect();
            space.take(&detail);
            let whole = cx.expect(TEXTS, &opening.id)?;
            let description = fitting(&whole, space.left());
            detail.description_cursor =
                (description.len() < whole.len()).then(|| description.len().to_string());
            space.take(&description);
            detail.description = Some(description.to_owned());
        } else {
            // A later page has room for one message of any size.
            detail.task.note = None;
        }
        for (stamp, id) in
            cx.list(TASK_MESSAGES, &task.id, &cursor.unwrap_or(0), MAX_MESSAGES + 1)?
        {
            let mut frame = frames::history_frame(cx, &cx.expect(MESSAGES, &id)?, 0)?;
            frame.task = None;
            if detail.messages.len() == MAX_MESSAGES || !space.take(&frame) {
                detail.next_cursor = Some(stamp.to_string());
                break;
            }
            detail.messages.push(Frame::Msg(Box::new(frame)));
        }
        Ok(detail)
    }
}

impl Query for ListTasks {
    type By = Member;
    type Reply = TaskList;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<TaskList> {
        let listed = |id| {
            let task = cx.expect(TASKS, &id)?;
            let is_wanted = self.status.is_none_or(|status| status == task.status);
            is_wanted.then(|| view(cx, &task, &member)).transpose()
        };
        let list =
            if self.status.is_some_and(TaskStatus::is_open) { OPEN_TASKS } else { TASK_LISTS };
        let (tasks, next_cursor) = lists::page(cx, list, &member, self.cursor.as_deref(), listed)?;
        Ok(TaskList { tasks, next_cursor })
    }
}

pub(super) fn view(cx: &Cx, task: &Task, reader: &Name) -> Result<TaskView> {
    let is_other = !task.assignee.is(reader) && task.creator.place == Place::Here;
    Ok(TaskView {
        task_id: task.id,
        title: task.title.clone(),
        status: task.status,
        creator: addresses::display(cx, &task.creator)?,
        assignee: addresses::display(cx, &task.assignee)?,
        origin: Origin::of(if is_other { &task.assignee } else { &task.creator }),
        note: task.note.clone(),
        waiting_on: waiting_on(cx, task)?,
        updated_at: task.updated_at,
    })
}

/// The task in a frame of `origin`. Only its creator's title may appear under the operator's name.
pub fn reference(cx: &Cx, id: Id, origin: Origin) -> Result<TaskRef> {
    let task = cx.expect(TASKS, &id)?;
    let may_show = origin != Origin::Operator || Origin::of(&task.creator) == origin;
    Ok(TaskRef { task_id: id, title: may_show.then_some(task.title), status: task.status })
}

pub fn waiting_on(cx: &Cx, task: &Task) -> Result<Option<String>> {
    let workspace = task.place().workspace();
    let held =
        workspace.map(|key| threads::approval(cx, threads::outbound(key, task.id))).transpose()?;
    if let Some(approval) = held.flatten().or(task.approval) {
        return Ok(Some(format!("your operator: `pairtask approve {approval}`")));
    }
    let (id, assignee) = (task.id, addresses::display(cx, &task.assignee)?);
    Ok(match task.status {
        TaskStatus::Submitted if task.unadmitted => {
            Some(format!("the operator of {assignee}: `pairtask approve {id}`"))
        }
        TaskStatus::Submitted => {
            let in_transit = stages::in_transit(cx, &cx.expect(MESSAGES, &MessageId::Sent(id))?)?;
            in_transit.or(Some(match task.assignee.name.is_operator() {
                true => format!("{assignee}: `pairtask task update {id} working`"),
                false => format!("{assignee}: `update_task_status`"),
            }))
        }
        TaskStatus::InputRequired => {
            let creator = addresses::display(cx, &task.creator)?;
            Some(match task.creator.name.is_operator() {
                true => format!("{creator}: `pairtask task send {id} TEXT`"),
                false => format!("{creator}: `send_message`"),
            })
        }
        _ => None,
    })
}

/// Up to `limit` of the open tasks that `agent` is a party to.
pub fn open_of(cx: &Cx, agent: &Name, limit: usize) -> Result<Vec<OpenTask>> {
    let view = |(_, task_id)| {
        let task = cx.expect(TASKS, &task_id)?;
        let (creator, assignee) =
            (addresses::display(cx, &task.creator)?, addresses::display(cx, &task.assignee)?);
        Ok(OpenTask { task_id, creator, assignee, status: task.status })
    };
    cx.list(OPEN_TASKS, agent, &(), limit)?.into_iter().map(view).collect()
}
