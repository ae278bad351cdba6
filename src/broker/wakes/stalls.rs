//! Telling a requester, once, that no answer is on its way.

use std::collections::BTreeSet;

use crate::{
    broker::{
        Cx, addresses, grants,
        mail::{history, inbox, messages, stages},
        outbox, reviews,
    },
    model::{
        Id, MessageId, Name, Place, Result, WorkspaceKey, task::TaskStatus, wake::Stall, wire::Op,
    },
    store::{
        records::{Message, Topic},
        tables::{MESSAGES, STAMP, TASKS},
    },
};

/// Bounds the time that the end of a turn takes.
const MAX_VISITED: usize = 500;

/// Tells whoever has asked `agent` something since it was last idle, and has had no answer.
pub fn gone_idle(cx: &mut Cx, agent: &Name) -> Result<()> {
    let mailbox = inbox::mailbox(cx, agent)?;
    let (mut written_to, mut unanswered) = (BTreeSet::new(), Vec::new());
    for message in history::back_from(cx, agent, mailbox.latest).take(MAX_VISITED) {
        let message = message?;
        if message.stamp <= mailbox.nudges.settled {
            break;
        }
        if message.from.is(agent) {
            // Models often leave out `in_reply_to`, so any later word to the asker counts.
            written_to.insert(addresses::display(cx, &message.to)?);
        } else if is_open(
            cx,
            &message,
            written_to.contains(&addresses::display(cx, &message.from)?),
        )? {
            unanswered.push((message.from.place, message.id.id()));
        }
    }
    for (place, request) in unanswered.into_iter().rev() {
        tell(cx, agent, place, request, Stall::Idle)?;
    }
    let settled = cx.get(STAMP, &())?.unwrap_or(0);
    inbox::update_mailbox(cx, agent, |mailbox| mailbox.nudges.settled = settled)
}

/// Tells the sender of `request`, who is at `place`, why `agent` is not answering it.
pub fn tell(cx: &mut Cx, agent: &Name, place: Place, request: Id, why: Stall) -> Result<()> {
    let Place::There(key) = place else {
        return take(cx, cx.expect(MESSAGES, &MessageId::Sent(request))?, why);
    };
    if addresses::paired(cx, &key)?.is_none_or(|workspace| !grants::is_shared(&workspace, agent)) {
        return Ok(());
    }
    outbox::push(cx, key, &Op::Stalled { request, why })
}

pub fn hear(cx: &mut Cx, workspace: WorkspaceKey, request: Id, why: Stall) -> Result<()> {
    stages::sent_to(cx, workspace, request)?.map_or(Ok(()), |request| take(cx, request, why))
}

/// What a request that has stalled waits on.
pub fn waiting_on(cx: &Cx, request: &Message) -> Result<Option<String>> {
    let Some(why) = request.stalled else { return Ok(None) };
    Ok(Some(format!("{}, which {}", addresses::display(cx, &request.to)?, why.explained())))
}

/// The notice answers nothing, so that no wait takes it for the reply or for a review's outcome.
fn take(cx: &mut Cx, mut request: Message, why: Stall) -> Result<()> {
    if request.stalled.replace(why).is_some() {
        return Ok(());
    }
    cx.put(MESSAGES, &request.id, &request)?;
    let asked = addresses::display(cx, &request.to)?;
    let text = format!("Your request {} waits on {asked}, which {}.", request.id, why.explained());
    let notice = messages::notice(cx, request.to, request.from, None)?;
    messages::notify(cx, Message { ack_requested: false, ..notice }, &text)
}

fn is_open(cx: &Cx, message: &Message, was_answered: bool) -> Result<bool> {
    Ok(match (message.id, &message.topic) {
        (MessageId::Offer(_), Some(Topic::Review(key))) => reviews::load(cx, *key)?.state.is_open(),
        _ if was_answered || message.is_notice || !message.ack_requested => false,
        (MessageId::Sent(_), None) => message.in_reply_to.is_none(),
        (MessageId::Sent(_), Some(Topic::Task(task))) => {
            let task = cx.expect(TASKS, task)?;
            task.assignee == message.to
                && matches!(task.status, TaskStatus::Submitted | TaskStatus::Working)
        }
        _ => false,
    })
}
