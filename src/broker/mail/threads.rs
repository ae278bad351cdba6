//! Queues that keep a task, a run or a thread of replies in order while something of it waits.
//!
//! Outbound, that is for the operator's approval. Inbound, it is for attachments, or for the
//! operator to let a task in. Nothing else waits with it, and the log never does.

use std::collections::BTreeSet;

use super::{
    attachments, inbox,
    messages::{self, Histories},
    receipts,
};
use crate::{
    broker::{
        Cx, addresses,
        approvals::{self, Suspects},
        grants, outbox, runs, tasks,
    },
    model::{
        Error, Id, MessageId, Name, Result, WorkspaceKey,
        audit::Direction,
        frame::{Origin, Stage},
        wire::{Op, RunOp, TaskOp},
    },
    store::{
        records::{Item, Message, Queued, Subject, Thread, Topic},
        tables::{APPROVALS, MESSAGES, QUEUES, TASKS},
    },
};

/// The ID of the thread that `message` belongs to.
pub fn of(message: &Message, parent: Option<&Message>) -> Id {
    match message.topic {
        Some(Topic::Task(id) | Topic::Run(id)) => id,
        _ => {
            let own_parent = parent.filter(|parent| parent.from == message.from);
            own_parent.and_then(|parent| parent.waits_in).unwrap_or(message.id.id())
        }
    }
}

pub fn outbound(workspace: WorkspaceKey, id: Id) -> Thread {
    Thread { workspace, direction: Direction::Out, id }
}

pub fn inbound(workspace: WorkspaceKey, id: Id) -> Thread {
    Thread { workspace, direction: Direction::In, id }
}

/// Puts `message` in the outbox or in its thread's queue. The caller stores it.
pub fn send_message(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    thread: Id,
    message: &mut Message,
    suspects: Suspects,
) -> Result<()> {
    let (thread, id) = (outbound(workspace, thread), message.id.id());
    if suspects.reasons.is_empty() && (thread.id == id || first(cx, thread)?.is_none()) {
        return outbox::push_message(cx, workspace, message);
    }
    (message.stage, message.waits_in) = (Stage::Held, Some(thread.id));
    enqueue(cx, thread, Item::Message(id), suspects)
}

/// Lets a step of a task or a run go on, or wait its turn.
pub fn pass(cx: &mut Cx, thread: Thread, item: Item, suspects: Suspects) -> Result<()> {
    enqueue(cx, thread, item, suspects)?;
    drain(cx, thread)
}

/// Delivers and stores a message that has arrived, or stores it to wait.
pub fn take_message(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    thread: Id,
    mut message: Message,
) -> Result<()> {
    let (thread, id) = (inbound(workspace, thread), message.id.id());
    if is_deliverable(cx, &message)? && (thread.id == id || first(cx, thread)?.is_none()) {
        return messages::deliver(cx, &mut message, Histories::Both);
    }
    message.waits_in = Some(thread.id);
    inbox::account(cx, &message, u64::saturating_add)?;
    cx.put(MESSAGES, &message.id, &message)?;
    enqueue(cx, thread, Item::Message(id), Suspects::default())
}

/// Lets through everything at the head of the queue that need not wait any longer.
pub fn drain(cx: &mut Cx, thread: Thread) -> Result<()> {
    while let Some(queued) = first(cx, thread)? {
        let is_ready = match (&queued.item, thread.direction) {
            (_, Direction::Out) => queued.approval.is_none(),
            (Item::Message(id), _) => {
                is_deliverable(cx, &cx.expect(MESSAGES, &MessageId::Sent(*id))?)?
            }
            _ => !cx.expect(TASKS, &thread.id)?.unadmitted,
        };
        if !is_ready {
            break;
        }
        cx.delete(QUEUES, &(thread, queued.stamp));
        match (queued.item, thread.direction) {
            (Item::Message(id), Direction::Out) => release(cx, thread.workspace, id)?,
            (Item::Message(id), Direction::In) => deliver_late(cx, thread.workspace, id)?,
            (Item::Task(step), Direction::In) => tasks::take_step(cx, step)?,
            (Item::Task(step), Direction::Out) => {
                let author = tasks::local_party(&cx.expect(TASKS, &step.task)?).name.clone();
                let (id, author) = (cx.mint()?, step.note.as_ref().map(|_| author));
                outbox::push_from(
                    cx,
                    thread.workspace,
                    id,
                    author.as_ref(),
                    &Op::Task(TaskOp::Step(step)),
                )?;
            }
            (Item::Run(state), _) => {
                outbox::push(cx, thread.workspace, &Op::Run(RunOp::State(state)))?
            }
        }
    }
    Ok(())
}

/// The operator approved what waits at `stamp`.
pub fn approve(cx: &mut Cx, thread: Thread, stamp: u64) -> Result<()> {
    let queued = Queued { approval: None, ..cx.expect(QUEUES, &(thread, stamp))? };
    if let Item::Message(id) = queued.item {
        attachments::approve(cx, id)?;
    }
    cx.put(QUEUES, &(thread, stamp), &queued)?;
    drain(cx, thread)
}

/// The operator denied what waits at `stamp`.
pub fn deny(cx: &mut Cx, thread: Thread, stamp: u64, why: &Error) -> Result<()> {
    strike(cx, cx.expect(QUEUES, &(thread, stamp))?, why)?;
    // "Completed" must not read as if all that led up to it had arrived.
    for mut later in cx.list(QUEUES, &thread, &stamp, usize::MAX)? {
        if let Item::Task(step) = &mut later.item {
            step.note = Some(format!(
                "[its operator withheld part of this task] {}",
                step.note.as_deref().unwrap_or_default()
            ));
            cx.put(QUEUES, &(thread, later.stamp), &later)?;
        }
    }
    drain(cx, thread)
}

/// Strikes out what every sender that `is_revoked` has waiting to leave for `workspace`, and what
/// waits here for every such recipient.
pub fn revoke(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    is_revoked: impl Fn(&Name) -> bool,
    why: &Error,
) -> Result<()> {
    let mut touched = BTreeSet::new();
    for Queued { thread, stamp, .. } in cx.all(QUEUES, &workspace)? {
        // Striking out a task's opening takes the rest of its queue along.
        let Some(queued) = cx.get(QUEUES, &(thread, stamp))? else { continue };
        let party = match &queued.item {
            Item::Message(id) => {
                let message = cx.expect(MESSAGES, &MessageId::Sent(*id))?;
                if thread.direction == Direction::Out { message.from } else { message.to }
            }
            Item::Task(step) => tasks::local_party(&cx.expect(TASKS, &step.task)?).clone(),
            Item::Run(_) => continue,
        };
        if is_revoked(&party.name) {
            let why = if thread.direction == Direction::Out {
                why
            } else {
                &addresses::unshared(&party.name)
            };
            strike(cx, queued, why)?;
            touched.insert(thread);
        }
    }
    touched.into_iter().try_for_each(|thread| drain(cx, thread))
}

/// Strikes out all the words that wait in `thread`, so that nothing holds up what comes next.
pub fn clear(cx: &mut Cx, thread: Thread, why: &Error) -> Result<()> {
    cx.all(QUEUES, &thread)?.into_iter().try_for_each(|queued| strike(cx, queued, why))
}

/// Drops all that waits in `thread`, for a task or a run that has ended before it began.
pub fn abandon(cx: &mut Cx, thread: Thread, why: &Error) -> Result<()> {
    while let Some(queued) = first(cx, thread)? {
        let key = (thread, queued.stamp);
        strike(cx, queued, why)?;
        cx.delete(QUEUES, &key);
    }
    Ok(())
}

/// Drops an inbound message that can never be delivered, and lets those behind it go on.
pub fn turn_away(cx: &mut Cx, thread: Thread, id: Id, why: &Error) -> Result<()> {
    let mut waiting = cx.all(QUEUES, &thread)?.into_iter();
    let found = waiting.find(|queued| matches!(queued.item, Item::Message(other) if other == id));
    found.map_or(Ok(()), |queued| strike(cx, queued, why))?;
    drain(cx, thread)
}

/// The first approval that `thread` waits for.
pub fn approval(cx: &Cx, thread: Thread) -> Result<Option<Id>> {
    Ok(first(cx, thread)?.and_then(|queued| queued.approval))
}

/// Refuses a message. A task's step goes on without its note, or the two sides would disagree.
fn strike(cx: &mut Cx, mut queued: Queued, why: &Error) -> Result<()> {
    let key = (queued.thread, queued.stamp);
    if let Some(approval) = queued.approval.take() {
        cx.delete(APPROVALS, &approval);
    }
    let id = match &mut queued.item {
        Item::Message(id) => *id,
        Item::Task(step) => {
            step.note = None;
            return cx.put(QUEUES, &key, &queued);
        }
        Item::Run(_) => return Ok(()),
    };
    cx.delete(QUEUES, &key);
    match queued.thread.direction {
        Direction::Out => messages::refuse(cx, id, Origin::Operator, why.clone()),
        Direction::In => refuse_inbound(cx, queued.thread.workspace, id, why),
    }
}

fn refuse_inbound(cx: &mut Cx, workspace: WorkspaceKey, id: Id, why: &Error) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    message.waits_in = None;
    inbox::account(cx, &message, u64::saturating_sub)?;
    attachments::discard(cx, &message)?;
    cx.put(MESSAGES, &message.id, &message)?;
    outbox::push(cx, workspace, &Op::Refused { id, error: why.clone() })?;
    if message.task() == Some(id) {
        tasks::never_opened(cx, id, Origin::Operator, why)
    } else {
        Ok(())
    }
}

fn release(cx: &mut Cx, workspace: WorkspaceKey, id: Id) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    (message.stage, message.waits_in) = (Stage::Accepted, None);
    receipts::leave(cx, &message, None)?;
    outbox::push_message(cx, workspace, &message)?;
    cx.put(MESSAGES, &message.id, &message)?;
    if message.topic == Some(Topic::Run(id)) {
        runs::opened(cx, id)?;
    }
    tasks::note_message(cx, &message)
}

fn deliver_late(cx: &mut Cx, workspace: WorkspaceKey, id: Id) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    if !addresses::paired(cx, &workspace)?.is_some_and(|w| grants::is_shared(&w, &message.to.name))
    {
        return refuse_inbound(cx, workspace, id, &addresses::unshared(&message.to.name));
    }
    message.waits_in = None;
    inbox::account(cx, &message, u64::saturating_sub)?;
    messages::deliver(cx, &mut message, Histories::Both)
}

fn is_deliverable(cx: &Cx, message: &Message) -> Result<bool> {
    let task = message.task().map(|task| cx.expect(TASKS, &task)).transpose()?;
    Ok(attachments::are_here(message) && task.is_none_or(|task| !task.unadmitted))
}

fn enqueue(cx: &mut Cx, thread: Thread, item: Item, suspects: Suspects) -> Result<()> {
    let stamp = cx.stamp()?;
    let approval = approvals::hold(cx, thread.workspace, Subject::Queued(thread, stamp), suspects)?;
    cx.put(QUEUES, &(thread, stamp), &Queued { thread, stamp, item, approval })
}

fn first(cx: &Cx, thread: Thread) -> Result<Option<Queued>> {
    Ok(cx.list(QUEUES, &thread, &(), 1)?.pop())
}
