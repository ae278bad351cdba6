//! The numbered log that goes to each workspace, kept until that workspace confirms it.

use serde_bytes::ByteBuf;

use super::{Cx, Effect, audit, mail::messages, reviews};
use crate::{
    model::{
        Error, Id, MessageId, Name, Result, WorkspaceKey,
        attachment::Attachment,
        audit::Direction,
        frame::Origin,
        limits::{MAX_OPERATION_BYTES, check_size},
        wire::{Entry, Letter, Op, Position, Purpose, ReviewOp, TaskOp, TaskStep, decode, encode},
    },
    store::{
        records::{Message, OutboxRow, Topic},
        tables::{LINKS, MESSAGES, OUTBOXES, RUNS, TASKS, TEXTS},
    },
};

/// Queues an operation in the node's own words.
pub fn push(cx: &mut Cx, workspace: WorkspaceKey, op: &Op) -> Result<()> {
    let id = cx.mint()?;
    push_from(cx, workspace, id, None, op)
}

/// Queues an operation that is withdrawn if `sender` is unshared before it leaves.
pub fn push_from(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    id: Id,
    sender: Option<&Name>,
    op: &Op,
) -> Result<()> {
    // Receipts and reports can still arise for a workspace that is gone.
    if !cx.expect(LINKS, &workspace)?.is_paired {
        return Ok(());
    }
    audit::of_op(cx, workspace, Direction::Out, id, op)?
        .map_or(Ok(()), |record| audit::add(cx, record))?;
    let is_receipts = matches!(op, Op::Receipts { .. });
    cx.effect(if is_receipts { Effect::Receipts(workspace) } else { Effect::Outbox(workspace) });
    let op = encode(op)?;
    check_size("what would be sent", op.len(), MAX_OPERATION_BYTES)?;
    append(cx, workspace, id, sender, Some(ByteBuf::from(op)))
}

/// Queues a stored message, without writing its text a second time.
pub fn push_message(cx: &mut Cx, workspace: WorkspaceKey, message: &Message) -> Result<()> {
    let (id, from, purpose) = (message.id.id(), &message.from.name, purpose(cx, message)?);
    let attachments = message.files.as_ref().map(|files| &files.list[..]).unwrap_or_default();
    let mail = audit::Mail {
        from,
        to: &message.to.name,
        bytes: message.text_bytes,
        purpose: purpose.as_ref(),
        attachments,
    };
    audit::add(cx, audit::of_message(cx, workspace, Direction::Out, id, &mail))?;
    cx.effect(Effect::Outbox(workspace));
    append(cx, workspace, id, Some(from), None)
}

pub fn entry(cx: &Cx, row: OutboxRow) -> Result<Entry> {
    let OutboxRow { number, id, op, .. } = row;
    if let Some(op) = op {
        return Ok(Entry { number, id, op });
    }
    let message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    let files = message.files.iter().flat_map(|files| &files.list);
    let letter = Letter {
        purpose: purpose(cx, &message)?,
        attachments: files.map(|file| Attachment { path: None, ..file.clone() }).collect(),
        from: message.from.name,
        to: message.to.name,
        text: cx.expect(TEXTS, &message.id)?,
        in_reply_to: message.in_reply_to.map(MessageId::id),
        ack_requested: message.ack_requested,
        sent_at: message.sent_at,
    };
    Ok(Entry { number, id, op: ByteBuf::from(encode(&Op::Message(letter))?) })
}

/// Forgets everything up to `position`. Says whether that is a place in this log.
pub fn confirm(cx: &mut Cx, workspace: WorkspaceKey, position: Position) -> Result<bool> {
    let mut link = cx.expect(LINKS, &workspace)?;
    if position == link.confirmed {
        return Ok(true);
    }
    let row = cx.get(OUTBOXES, &(workspace, position.number))?;
    if row.is_none_or(|row| Some(row.id) != position.id) {
        return Ok(false);
    }
    for number in link.confirmed.number + 1..=position.number {
        cx.delete(OUTBOXES, &(workspace, number));
    }
    link.confirmed = position;
    cx.put(LINKS, &workspace, &link).map(|()| true)
}

/// Takes the words of every sender that `is_revoked` out of the log. Their numbers stay.
pub fn revoke(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    is_revoked: impl Fn(&Name) -> bool,
    why: &Error,
) -> Result<()> {
    for mut row in cx.all(OUTBOXES, &workspace)? {
        let Some(sender) = row.sender.take_if(|sender| is_revoked(sender)) else { continue };
        let op = row.op.as_ref().map(|op| decode(op)).transpose()?;
        audit::withdrawn(cx, workspace, row.id, Some(sender), op.as_ref())?;
        let stand_in = match op {
            None => messages::refuse(cx, row.id, Origin::Operator, why.clone()).map(|()| None)?,
            // Without a last word, the requester would wait for this review until it expired.
            Some(Op::Review(ReviewOp::Report { review, .. })) => {
                let report = reviews::reviewer::withdraw_answer(cx, review)?;
                Some(Op::Review(ReviewOp::Report { review, report }))
            }
            // The step itself must still go, or the two sides would disagree.
            Some(Op::Task(TaskOp::Step(step))) => {
                Some(Op::Task(TaskOp::Step(TaskStep { note: None, ..step })))
            }
            Some(_) => None,
        };
        row.op = Some(ByteBuf::from(encode(&stand_in.unwrap_or(Op::Tombstone))?));
        revise(cx, workspace, &row)?;
    }
    Ok(())
}

/// Takes one operation out of the log, if it is still there.
pub fn withdraw(cx: &mut Cx, workspace: WorkspaceKey, id: Id) -> Result<()> {
    let mut rows = cx.all(OUTBOXES, &workspace)?.into_iter();
    let Some(OutboxRow { number, sender, .. }) = rows.find(|row| row.id == id) else {
        return Ok(());
    };
    audit::withdrawn(cx, workspace, id, sender, None)?;
    let op = Some(ByteBuf::from(encode(&Op::Tombstone)?));
    revise(cx, workspace, &OutboxRow { number, id, sender: None, op })
}

/// Replaces a row, and with that whatever a mailbox holds of it.
fn revise(cx: &mut Cx, workspace: WorkspaceKey, row: &OutboxRow) -> Result<()> {
    let mut link = cx.expect(LINKS, &workspace)?;
    link.revisions += 1;
    cx.put(LINKS, &workspace, &link)?;
    cx.effect(Effect::Outbox(workspace));
    cx.put(OUTBOXES, &(workspace, row.number), row)
}

fn purpose(cx: &Cx, message: &Message) -> Result<Option<Purpose>> {
    Ok(match message.topic {
        Some(Topic::Task(task)) if task == message.id.id() => {
            Some(Purpose::OpensTask { title: cx.expect(TASKS, &task)?.title })
        }
        Some(Topic::Task(task)) => Some(Purpose::InTask(task)),
        Some(Topic::Run(run)) => {
            Some(Purpose::OpensRun { writer: cx.expect(RUNS, &run)?.writer.name })
        }
        _ => None,
    })
}

fn append(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    id: Id,
    sender: Option<&Name>,
    op: Option<ByteBuf>,
) -> Result<()> {
    let mut link = cx.expect(LINKS, &workspace)?;
    let number = link.numbered.number + 1;
    link.numbered = Position { number, id: Some(id) };
    cx.put(LINKS, &workspace, &link)?;
    cx.put(OUTBOXES, &(workspace, number), &OutboxRow { number, id, sender: sender.cloned(), op })
}
