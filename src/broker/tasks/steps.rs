//! Changes of a task's status: who may make which, and how the other party hears of them.

use super::{find, has_ended, local_party, save, views};
use crate::{
    broker::{
        Cx, Member, Rule,
        approvals::Suspects,
        grants,
        link::clip,
        mail::{inbox, messages, threads},
        outbox,
        restore::FORGOTTEN,
    },
    model::{
        Code, Endpoint, Error, Id, MessageId, Name, Place, Result, WorkspaceKey,
        limits::{MAX_NOTE_BYTES, check_size},
        ops::UpdateTask,
        task::{
            TaskStatus::{self, Cancelled, InputRequired, Submitted, Working},
            TaskView,
        },
        wire::{Op, TaskOp, TaskStep},
    },
    store::{
        records::{Item, Message, Task, Topic, Workspace},
        tables::{APPROVALS, MESSAGES, OPEN_TASKS, TASKS},
    },
};

/// How many earlier statuses a task remembers.
const MAX_EARLIER: usize = 20;

impl Rule for UpdateTask {
    type By = Member;
    type Reply = TaskView;

    fn apply(self, cx: &mut Cx, Member(member): Member) -> Result<TaskView> {
        let Self { task_id, status, note } = self;
        let note = note.filter(|note| !note.is_empty());
        check_size("`note`", note.as_ref().map_or(0, String::len), MAX_NOTE_BYTES)?;
        let mut task = find(cx, &member, &task_id)?;
        let (is_creator, is_assignee) =
            (task.creator.is(&member), task.assignee.is(&member) && !task.unadmitted);
        let is_progress = is_assignee && status.is_open() && note.is_some() && note != task.note;
        match status {
            _ if status == task.status && !is_progress => {}
            _ if !task.status.is_open() => return Err(has_ended(&task)),
            Cancelled if !is_creator && !is_assignee => {
                cancel_for_operator(
                    cx,
                    task.clone(),
                    note.as_deref().unwrap_or("the operator cancelled it"),
                )?;
            }
            _ if status == Cancelled
                || (is_assignee && (status != Submitted || task.status == Submitted))
                || (is_creator && (task.status, status) == (InputRequired, Working)) =>
            {
                messages::spend_allowance(cx, &member)?;
                step(cx, &mut task, &Endpoint::here(member.clone()), status, note)?;
            }
            _ => return Err(not_allowed(&task, status, is_assignee)),
        }
        views::view(cx, &cx.expect(TASKS, &task.id)?, &member)
    }
}

/// The creator's message answers a request for input, once it is on its way.
pub fn note_message(cx: &mut Cx, message: &Message) -> Result<()> {
    let task = message.task().map(|task| cx.expect(TASKS, &task)).transpose()?;
    let waiting = task.filter(|task| task.status == InputRequired && task.creator == message.from);
    waiting.map_or(Ok(()), |mut task| resume(cx, &mut task))
}

/// Takes in a step of the other side's, behind whatever of that task is still waiting here.
pub fn hear_step(cx: &mut Cx, workspace: WorkspaceKey, mut step: TaskStep) -> Result<()> {
    let Some(task) =
        cx.get(TASKS, &step.task)?.filter(|task| task.place() == Place::There(workspace))
    else {
        return Ok(());
    };
    step.note.iter_mut().for_each(clip);
    // A cancellation waits for nothing, since what it would wait for may never come.
    if !task.unadmitted && step.status != Cancelled {
        return threads::pass(
            cx,
            threads::inbound(workspace, task.id),
            Item::Task(step),
            Suspects::default(),
        );
    }
    take_step(cx, step)
}

pub fn take_step(cx: &mut Cx, step: TaskStep) -> Result<()> {
    let mut task = cx.expect(TASKS, &step.task)?;
    let (author, reader, applies) = if task.assignee.place == Place::Here {
        let answers =
            (step.status, task.status, step.version) == (Working, InputRequired, task.version);
        (
            task.creator.clone(),
            task.assignee.clone(),
            answers || (step.status == Cancelled && task.status != Cancelled),
        )
    } else {
        // A recap repeats a step without its note. A restored assignee may reuse a version.
        let is_repeat =
            (step.status, step.version) == (task.status, task.version) && step.note.is_none();
        task.version = step.version;
        (task.assignee.clone(), task.creator.clone(), task.status.is_open() && !is_repeat)
    };
    if !applies {
        return Ok(());
    }
    let is_bare_answer = step.follows_answer && step.status == Working;
    set_status(cx, &mut task, step.status, step.note)?;
    if is_bare_answer { Ok(()) } else { notify(cx, &task, author, reader) }
}

/// The open tasks that `workspace` has been told of.
pub fn open_with(cx: &Cx, workspace: WorkspaceKey) -> Result<Vec<Id>> {
    let mut open = Vec::new();
    for (_, id) in cx.all(OPEN_TASKS, &Name::operator())? {
        let opening = cx.expect(MESSAGES, &MessageId::Sent(id))?;
        let is_held = opening.from.place == Place::Here && opening.waits_in.is_some();
        open.extend((opening.place() == Place::There(workspace) && !is_held).then_some(id));
    }
    Ok(open)
}

/// Says again how a task stands, to a workspace that has it open and may have lost track.
pub fn step_again(cx: &mut Cx, workspace: WorkspaceKey, id: Id) -> Result<()> {
    let task = cx.get(TASKS, &id)?.filter(|task| task.place() == Place::There(workspace));
    let step =
        |status, version, note| TaskStep { task: id, status, version, note, follows_answer: true };
    let step = match task {
        None => {
            return outbox::push(
                cx,
                workspace,
                &Op::Task(TaskOp::Step(step(Cancelled, 0, Some(FORGOTTEN.to_owned())))),
            );
        }
        Some(task) if task.assignee.place == Place::Here && !task.unadmitted => {
            outbox::push(cx, workspace, &Op::Task(TaskOp::Admission { task: id, waiting: false }))?;
            step(task.status, task.version, None)
        }
        Some(task) if task.status.is_open() => return Ok(()),
        // Only a cancellation ends it for an assignee, even one that has forgotten finishing.
        Some(task) => step(Cancelled, task.version, None),
    };

    threads::pass(cx, threads::outbound(workspace, id), Item::Task(step), Suspects::default())
}

/// Cancels the tasks with `workspace` whose party here may no longer talk to it.
pub fn enforce_grants(cx: &mut Cx, workspace: &Workspace) -> Result<()> {
    for (_, id) in cx.all(OPEN_TASKS, &Name::operator())? {
        let task = cx.expect(TASKS, &id)?;
        let is_theirs = task.place() == Place::There(workspace.key);
        if let Some(reason) =
            grants::revoked(workspace, &local_party(&task).name).filter(|_| is_theirs)
        {
            cancel_for_operator(cx, task, reason)?;
        }
    }
    Ok(())
}

/// Cancels a task on the local operator's word, and tells both of its parties.
pub(super) fn cancel_for_operator(cx: &mut Cx, mut task: Task, reason: &str) -> Result<()> {
    let operator = Endpoint::operator(Place::Here);
    if task.place() == Place::Here {
        set_status(cx, &mut task, Cancelled, Some(reason.to_owned()))?;
        notify(cx, &task, operator.clone(), task.creator.clone())?;
        return notify(cx, &task, operator, task.assignee.clone());
    }
    let own = local_party(&task).clone();
    step(cx, &mut task, &own, Cancelled, Some(reason.to_owned()))?;
    notify(cx, &task, operator, own)
}

/// Sets the status and stores the task. One that ends before it was let in takes its mail along.
pub(super) fn set_status(
    cx: &mut Cx,
    task: &mut Task,
    status: TaskStatus,
    note: Option<String>,
) -> Result<()> {
    if status != task.status {
        task.earlier.push(std::mem::replace(&mut task.status, status));
        task.earlier.drain(..task.earlier.len().saturating_sub(MAX_EARLIER));
    }
    (task.note, task.updated_at) = (note, cx.now);
    if let Some(approval) = task.approval.take_if(|_| !status.is_open()) {
        cx.delete(APPROVALS, &approval);
    }
    save(cx, task)?;
    match task.creator.place {
        Place::There(workspace) if task.unadmitted && !status.is_open() => {
            threads::abandon(cx, threads::inbound(workspace, task.id), &has_ended(task))
        }
        _ => Ok(()),
    }
}

/// A step by `author`, a party on this side.
fn step(
    cx: &mut Cx,
    task: &mut Task,
    author: &Endpoint,
    status: TaskStatus,
    note: Option<String>,
) -> Result<()> {
    let other = if *author == task.assignee { task.creator.clone() } else { task.assignee.clone() };
    task.version += u64::from(*author == task.assignee);
    let step = TaskStep {
        task: task.id,
        status,
        version: task.version,
        note: note.clone(),
        follows_answer: false,
    };
    // The step goes first, so that the other side hears why before it hears of any refusal.
    if let Place::There(workspace) = other.place {
        let thread = threads::outbound(workspace, task.id);
        let opening = cx.expect(MESSAGES, &MessageId::Sent(task.id))?;
        if opening.waits_in.is_some() && opening.from == *author {
            set_status(cx, task, status, note)?;
            return threads::abandon(cx, thread, &has_ended(task));
        }
        if status == Cancelled {
            let why = Error::new(
                Code::InvalidTransition,
                "its task was cancelled first",
                "send a plain message",
            );
            threads::clear(cx, thread, &why)?;
        }
        let suspects = Suspects::scan(cx, workspace, note.iter().map(|note| ("note", &note[..])))?;
        threads::pass(cx, thread, Item::Task(step), suspects)?;
        return set_status(cx, task, status, note);
    }
    set_status(cx, task, status, note)?;
    notify(cx, task, author.clone(), other)
}

/// Back to `working`, with no notice: the answer itself is the news.
fn resume(cx: &mut Cx, task: &mut Task) -> Result<()> {
    set_status(cx, task, Working, None)?;
    let Place::There(workspace) = task.place() else { return Ok(()) };
    let step = TaskStep {
        task: task.id,
        status: Working,
        version: task.version,
        note: None,
        follows_answer: true,
    };
    threads::pass(cx, threads::outbound(workspace, task.id), Item::Task(step), Suspects::default())
}

fn notify(cx: &mut Cx, task: &Task, cause: Endpoint, reader: Endpoint) -> Result<()> {
    let is_known = reader == task.creator || !task.unadmitted;
    if !is_known || reader == cause {
        return Ok(());
    }
    // Only what the creator must act on answers its request, so that `wait_reply` waits for that.
    let is_answer = reader == task.creator && !matches!(task.status, Submitted | Working);
    let notice = Message {
        in_reply_to: is_answer.then_some(MessageId::Sent(task.id)),
        ..messages::notice(cx, cause, reader, Some(Topic::Task(task.id)))?
    };
    // Progress can be read from the task; only its end must get past a full inbox.
    if task.status.is_open() && inbox::check_space(cx, &notice).is_err() {
        return Ok(());
    }
    let note = task.note.as_ref().map_or(".".to_owned(), |note| format!(": {note}"));
    messages::notify(cx, notice, &format!("Task {} is {}{note}", task.id, task.status))
}

fn not_allowed(task: &Task, status: TaskStatus, is_assignee: bool) -> Error {
    if let Some(approval) = task.approval {
        let why = format!("task {} waits for approval", task.id);
        let hint = format!("the operator lets it through with `pairtask approve {approval}`");
        return Error::new(Code::InvalidTransition, why, hint);
    }
    let hint = if is_assignee {
        "a task does not go back to submitted"
    } else {
        "only the assignee says how the work stands; its creator may cancel, or answer with `send_message`"
    };
    Error::new(
        Code::InvalidTransition,
        format!("you cannot move task {} from {} to {status}", task.id, task.status),
        hint,
    )
}
