//! Deleting old mail, a batch in each commit. Messages are links of chains, so they are first
//! marked, then taken out of each chain, and only then deleted. A crash leaves marks for the next time.

use std::collections::BTreeSet;

use super::{inbox, search};
use crate::{
    broker::{Cx, Operator, Rule, reviews},
    model::{Id, MessageId, Name, Place, Result, Timestamp, frame::Stage, ops::Circle},
    store::{
        records::{Message, Topic},
        tables::{
            AGENTS, CONVERSATIONS, KEPT_FILES, MESSAGES, OUTBOXES, PRUNED, REPLIES, RUNS,
            TASK_MESSAGES, TASKS, TEXTS,
        },
    },
};

/// The reply is how many messages it deleted, and the next batch.
pub enum Batch {
    Mark {
        before: Timestamp,
        from: Option<MessageId>,
        has_marked: bool,
    },
    /// The last chain goes on behind the message given.
    Unlink {
        chains: Vec<Circle>,
        behind: Option<MessageId>,
    },
    Delete {
        from: Option<MessageId>,
    },
    /// Takes what was deleted out of the spans from this stamp on.
    Forget(u64),
}

/// Other callers wait behind one batch.
const BATCH: usize = 1_000;

impl Rule for Batch {
    type By = Operator;
    type Reply = (usize, Option<Batch>);

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<Self::Reply> {
        match self {
            Self::Mark { before, from, has_marked } => Ok((0, mark(cx, before, from, has_marked)?)),
            Self::Unlink { mut chains, behind } => {
                let Some(chain) = chains.last() else {
                    return Ok((0, Some(Self::Delete { from: None })));
                };
                let behind = unlink(cx, chain, behind)?;
                chains.pop_if(|_| behind.is_none());
                Ok((0, Some(Self::Unlink { chains, behind: behind.flatten() })))
            }
            Self::Delete { from } => {
                let (mut messages, next) = batch(cx, from)?;
                messages.retain(|message| message.is_pruned);
                for message in &messages {
                    cx.delete(MESSAGES, &message.id);
                    cx.delete(TEXTS, &message.id);
                }
                let count =
                    messages.iter().filter(|message| message.id == message.id.public()).count();
                Ok((
                    count,
                    Some(next.map_or(Self::Forget(0), |from| Self::Delete { from: Some(from) })),
                ))
            }
            Self::Forget(from) => Ok((0, search::forget_pruned(cx, from)?.map(Self::Forget))),
        }
    }
}

fn batch(cx: &Cx, from: Option<MessageId>) -> Result<(Vec<Message>, Option<MessageId>)> {
    let mut messages = cx.list(MESSAGES, &(), &from, BATCH + 1)?;
    let next = messages.split_off(messages.len().min(BATCH)).pop().map(|message| message.id);
    Ok((messages, next))
}

fn mark(
    cx: &mut Cx,
    before: Timestamp,
    from: Option<MessageId>,
    mut has_marked: bool,
) -> Result<Option<Batch>> {
    let unconfirmed: BTreeSet<_> = cx.all(OUTBOXES, &())?.into_iter().map(|row| row.id).collect();
    let (messages, next) = batch(cx, from)?;
    for message in messages {
        has_marked |= message.is_pruned;
        // A stamp is this node's clock, where `sent_at` may be a peer's.
        let is_old = (1..before.as_microsecond()).contains(&(message.stamp as i64));
        // A copy goes with its message, which a prune that was cut short may have marked.
        let is_copy = matches!(message.id, MessageId::Copy(..));
        if !(is_old || is_copy) || !is_done(cx, &message, &unconfirmed)? {
            continue;
        }
        has_marked = true;
        message.task().iter().for_each(|task| cx.delete(TASK_MESSAGES, &(*task, message.stamp)));
        if message.from.place != Place::Here && !message.is_notice {
            cx.put(PRUNED, &message.id.id(), &())?;
        }
        cx.put(MESSAGES, &message.id, &Message { is_pruned: true, ..message.clone() })?;
    }
    if next.is_some() || !has_marked {
        return Ok(next.map(|_| Batch::Mark { before, from: next, has_marked }));
    }
    let members = cx.all(AGENTS, &())?.into_iter().map(|agent| agent.id).chain([Name::operator()]);
    let common =
        cx.all(CONVERSATIONS, &())?.into_iter().filter(|it| it.latest.is_some()).map(|it| it.with);
    Ok(Some(Batch::Unlink {
        chains: members.map(Circle::Agent).chain(common).collect(),
        behind: None,
    }))
}

/// Whether nobody waits for it, and no record needs it.
fn is_done(cx: &Cx, message: &Message, unconfirmed: &BTreeSet<Id>) -> Result<bool> {
    let id = message.id.id();
    if let MessageId::Copy(..) = message.id {
        return Ok(cx.get(MESSAGES, &message.id.public())?.is_none_or(|whole| whole.is_pruned));
    }
    for number in 0..message.audience.as_ref().map_or(0, |audience| audience.members.len()) {
        if cx.get(MESSAGES, &MessageId::Copy(id, number))?.is_some_and(|copy| copy.inbox.is_some())
        {
            return Ok(false);
        }
    }
    let files =
        message.files.as_ref().map(|files| cx.get(KEPT_FILES, &(message.place(), files.stamp)));
    let parent = message.in_reply_to.map(|parent| cx.get(MESSAGES, &parent)).transpose()?.flatten();
    let is_needed = match &message.topic {
        Some(Topic::Decision(_)) => true,
        Some(Topic::Review(key)) => id == key.id.0 || reviews::load(cx, *key)?.state.is_open(),
        Some(Topic::Task(task)) => id == *task || cx.expect(TASKS, task)?.status.is_open(),
        Some(Topic::Run(run)) => id == *run || !cx.expect(RUNS, run)?.phase.is_over(),
        _ => parent.is_some_and(|parent| matches!(parent.topic, Some(Topic::Decision(_)))),
    };
    let is_under_way =
        message.stage < Stage::Delivered || message.waits_in.is_some() || unconfirmed.contains(&id);
    Ok(!is_needed
        && !is_under_way
        && message.inbox.is_none()
        && message.refusal.is_none()
        // An unread answer or refusal refers to it.
        && cx.list(REPLIES, &id, &(), 1)?.is_empty()
        && files.transpose()?.flatten().is_none())
}

/// Takes a batch of marked messages out of `chain`. Unless that was all, gives where to go on.
fn unlink(
    cx: &mut Cx,
    chain: &Circle,
    mut behind: Option<MessageId>,
) -> Result<Option<Option<MessageId>>> {
    let mut next = swap_link(cx, chain, behind, None)?;
    for _ in 0..BATCH {
        let Some(id) = next else { return Ok(None) };
        let mut message = cx.expect(MESSAGES, &id)?;
        next = *link(&mut message, chain);
        if message.is_pruned {
            swap_link(cx, chain, behind, Some(next))?;
        } else {
            behind = Some(id);
        }
    }
    Ok(Some(behind))
}

/// What comes behind a message, or behind none at the head, setting it if `new` is given.
fn swap_link(
    cx: &mut Cx,
    chain: &Circle,
    behind: Option<MessageId>,
    new: Option<Option<MessageId>>,
) -> Result<Option<MessageId>> {
    let swap = |link: &mut Option<MessageId>| std::mem::replace(link, new.unwrap_or(*link));
    match (behind, chain) {
        (Some(id), _) => {
            let mut message = cx.expect(MESSAGES, &id)?;
            let old = swap(link(&mut message, chain));
            cx.put(MESSAGES, &id, &message).map(|()| old)
        }
        (None, Circle::Agent(owner)) => {
            inbox::update_mailbox(cx, owner, |mailbox| swap(&mut mailbox.latest))
        }
        (None, _) => {
            let mut conversation = cx.expect(CONVERSATIONS, chain)?;
            let old = swap(&mut conversation.latest);
            cx.put(CONVERSATIONS, chain, &conversation).map(|()| old)
        }
    }
}

fn link<'a>(message: &'a mut Message, chain: &Circle) -> &'a mut Option<MessageId> {
    match chain {
        Circle::Agent(owner) => {
            let is_senders =
                message.from.is(owner) && (message.before[0].is_some() || !message.to.is(owner));
            &mut message.before[usize::from(!is_senders)]
        }
        _ => &mut message.before_in_common,
    }
}
