//! Opening a task, on the creator's side and on the assignee's.

use super::{list, not_found, save, steps};
use crate::{
    broker::{
        Cx, addresses,
        approvals::{self, Suspects},
        grants,
        mail::threads,
        outbox,
    },
    model::{
        Code, Endpoint, Error, Id, Name, Place, Result, WorkspaceKey,
        frame::Origin,
        limits::{MAX_TITLE_BYTES, check_size},
        ops::{CreateTask, Requests},
        task::TaskStatus,
        wire::{Op, TaskOp},
    },
    store::{
        records::{Message, Subject, Task, Workspace},
        tables::{APPROVALS, TASKS},
    },
};

/// Past this many approvals, the operator could no longer find anyone else's.
const MAX_WAITING: usize = 1_000;

/// Whom the task is for. People name the other side loosely, so a bare name that is nobody's here
/// may be that of a shared agent elsewhere, or of a workspace that shares just one.
pub fn assignee(cx: &Cx, creator: &Name, task: &CreateTask) -> Result<Endpoint> {
    check_title(&task.title)?;
    let named = addresses::resolve(cx, &task.assignee, None, Place::Here)?;
    let assignee = addresses::authorise(cx, creator, named.clone()).or_else(|refusal| {
        let mut candidates = Vec::new();
        for workspace in addresses::all_paired(cx)?.iter().filter(|w| grants::is_shared(w, creator))
        {
            let agents = addresses::their_agents(cx, &workspace.key)?;
            let is_sole = agents.len() == 1 && addresses::local_name(workspace) == named.name;
            let meant = agents.iter().filter(|agent| is_sole || agent.id == named.name);
            candidates.extend(meant.map(|agent| Endpoint {
                name: agent.id.clone(),
                place: Place::There(workspace.key),
            }));
        }
        candidates
            .pop()
            .filter(|_| candidates.is_empty() && !task.assignee.contains('@'))
            .ok_or(refusal)
    })?;
    if assignee.is(creator) {
        return Err(Error::new(
            Code::InvalidArgument,
            "a task is for someone else",
            "`workspaces` lists whom you can ask",
        ));
    }
    Ok(assignee)
}

/// Records the task that `opening` opens.
pub fn open(cx: &mut Cx, opening: &Message, title: String) -> Result<()> {
    let task = new(cx, opening, title)?;
    list(cx, &task)
}

/// Takes in another workspace's task, as its operator's policy for the assignee says.
pub fn arrive(cx: &mut Cx, workspace: &Workspace, opening: &Message, title: String) -> Result<Id> {
    check_title(&title)?;
    let id = opening.id.id();
    if grants::check_requests(workspace, &opening.to.name, "tasks")? == Requests::Auto {
        return open(cx, opening, title).map(|()| id);
    }
    if cx.list(APPROVALS, &(), &(), MAX_WAITING)?.len() == MAX_WAITING {
        let why = format!("{MAX_WAITING} things already wait for the assignee's operator");
        return Err(Error::new(Code::InboxFull, why, "create it again later"));
    }
    let suspects = Suspects::because(grants::ASKS_FIRST);
    let approval = approvals::hold(cx, workspace.key, Subject::InboundTask(id), suspects)?;
    let task = Task { unadmitted: true, approval, ..new(cx, opening, title)? };
    list(cx, &task)?;
    outbox::push(cx, workspace.key, &Op::Task(TaskOp::Admission { task: id, waiting: true }))
        .map(|()| id)
}

/// The assignee's operator approved the task, or denied it for the reason given.
pub fn decide(cx: &mut Cx, id: Id, denial: Option<&Error>) -> Result<()> {
    let mut task = Task { approval: None, ..cx.expect(TASKS, &id)? };
    let Place::There(workspace) = task.place() else { return Ok(()) };
    if let Some(why) = denial {
        return steps::cancel_for_operator(cx, task, &why.message);
    }
    task.unadmitted = false;
    list(cx, &task)?;
    outbox::push(cx, workspace, &Op::Task(TaskOp::Admission { task: id, waiting: false }))?;
    threads::drain(cx, threads::inbound(workspace, id))
}

pub fn hear_admission(cx: &mut Cx, workspace: WorkspaceKey, id: Id, waiting: bool) -> Result<()> {
    let task = cx.get(TASKS, &id)?.filter(|task| task.assignee.place == Place::There(workspace));
    let Some(task) = task else { return Ok(()) };
    save(cx, &Task { unadmitted: waiting, ..task })?;
    // After a restore, the assignee's messages can come before this is said again.
    threads::drain(cx, threads::inbound(workspace, id))
}

/// Refuses a message for a task unless it is between that task's two parties.
pub fn check_parties(cx: &Cx, id: Id, message: &Message) -> Result<()> {
    let parties = (&message.from, &message.to);
    let task = cx.get(TASKS, &id)?.filter(|task| {
        let was_turned_away =
            task.assignee.place == Place::Here && task.unadmitted && !task.status.is_open();
        !was_turned_away
            && [(&task.creator, &task.assignee), (&task.assignee, &task.creator)].contains(&parties)
    });
    task.map(drop).ok_or_else(|| not_found(&id.to_string(), &message.from.name))
}

/// The message that opens the task was refused, so the task ends on whichever side has it.
pub fn never_opened(cx: &mut Cx, id: Id, refuser: Origin, why: &Error) -> Result<()> {
    let mut task = cx.expect(TASKS, &id)?;
    let Place::There(workspace) = task.place() else { return Ok(()) };
    let is_inbound = task.assignee.place == Place::Here;
    if task.status.is_open() {
        let is_own_choice = refuser == Origin::Operator && !is_inbound;
        let status = if is_own_choice { TaskStatus::Cancelled } else { TaskStatus::Failed };
        steps::set_status(cx, &mut task, status, Some(why.message.clone()))?;
    }
    threads::abandon(
        cx,
        if is_inbound { threads::inbound(workspace, id) } else { threads::outbound(workspace, id) },
        why,
    )
}

fn new(cx: &mut Cx, opening: &Message, title: String) -> Result<Task> {
    Ok(Task {
        id: opening.id.id(),
        stamp: cx.stamp()?,
        creator: opening.from.clone(),
        assignee: opening.to.clone(),
        title,
        status: TaskStatus::Submitted,
        earlier: Vec::new(),
        version: 0,
        note: None,
        unadmitted: false,
        approval: None,
        updated_at: cx.now,
    })
}

fn check_title(title: &str) -> Result<()> {
    if title.trim().is_empty() {
        return Err(Error::new(
            Code::InvalidArgument,
            "the title is empty",
            "say in a line what is to be done",
        ));
    }
    check_size("the title", title.len(), MAX_TITLE_BYTES)
}
