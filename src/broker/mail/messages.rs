//! Message records: making, finding and refusing them, and the node's own notices.

use std::time::Duration;

use super::{attachments, conversations, history, inbox, search};
use crate::{
    broker::{Cx, allowance::Allowance, prefixes, runs, tasks},
    model::{
        Code, Endpoint, Error, Id, MessageId, Name, Place, Result, WorkspaceKey, excerpt,
        frame::{Origin, Stage},
        limits::check_size,
        task::TaskStatus,
    },
    store::{
        records::{Message, Topic},
        tables::{MESSAGES, TASK_MESSAGES, TASKS, TEXTS},
    },
};

/// Whose history a message is in. A review's request and the node's notices have one owner.
#[derive(Clone, Copy, PartialEq)]
pub enum Histories {
    Both,
    Sender,
    Recipient,
}

pub fn draft(cx: &Cx, id: MessageId, from: Endpoint, to: Endpoint, text: &str) -> Message {
    Message {
        id,
        from,
        to,
        ack_requested: true,
        sent_at: cx.now,
        stage: Stage::Accepted,
        text_bytes: text.len() as u64,
        in_reply_to: None,
        stamp: 0,
        topic: None,
        is_notice: false,
        room: None,
        audience: None,
        files: None,
        inbox: None,
        waits_in: None,
        refusal: None,
        stalled: None,
        before: [None, None],
        before_in_common: None,
        is_pruned: false,
    }
}

/// Stores a new message with its text.
pub fn record(cx: &mut Cx, message: &mut Message, text: &str, owners: Histories) -> Result<()> {
    cx.put(TEXTS, &message.id, &text.to_owned())?;
    enter_history(cx, message, owners)
}

/// Stores `message` at the head of its local parties' histories, and of its task's.
pub fn enter_history(cx: &mut Cx, message: &mut Message, owners: Histories) -> Result<()> {
    message.stamp = message.inbox.map_or_else(|| cx.stamp(), Ok)?;
    let parties = [(&message.from, Histories::Sender), (&message.to, Histories::Recipient)];
    for ((party, alone), before) in parties.into_iter().zip(&mut message.before) {
        if party.place == Place::Here && (owners == Histories::Both || owners == alone) {
            let latest = inbox::update_mailbox(cx, &party.name, |m| m.latest.replace(message.id))?;
            *before = latest.filter(|latest| *latest != message.id);
        }
    }
    conversations::link(cx, message)?;
    if let Some(task) = message.task().filter(|task| *task != message.id.id() && !message.is_notice)
    {
        cx.put(TASK_MESSAGES, &(task, message.stamp), &(message.stamp, message.id))?;
    }
    cx.put(MESSAGES, &message.id, message)?;
    search::add(cx, message)
}

/// Puts a message whose text is stored in its recipient's inbox and in the histories.
pub fn deliver(cx: &mut Cx, message: &mut Message, owners: Histories) -> Result<()> {
    message.stage = Stage::Delivered;
    inbox::deliver(cx, message)?;
    enter_history(cx, message, owners)
}

/// A notice with a new ID, for [`notify`].
pub fn notice(cx: &mut Cx, cause: Endpoint, to: Endpoint, topic: Option<Topic>) -> Result<Message> {
    let id = MessageId::Sent(cx.mint()?);
    Ok(Message { topic, ..draft(cx, id, cause, to, "") })
}

/// Delivers a notice in the node's own words. No limit applies, since it must not be lost.
pub fn notify(cx: &mut Cx, mut notice: Message, text: &str) -> Result<()> {
    (notice.is_notice, notice.text_bytes) = (true, text.len() as u64);
    cx.put(TEXTS, &notice.id, &text.to_owned())?;
    deliver(cx, &mut notice, Histories::Recipient)
}

/// Tells the operator of something that `workspace` caused.
pub fn notify_operator(cx: &mut Cx, workspace: WorkspaceKey, text: &str) -> Result<MessageId> {
    let notice = notice(
        cx,
        Endpoint::operator(Place::There(workspace)),
        Endpoint::operator(Place::Here),
        None,
    )?;
    let id = notice.id;
    notify(cx, notice, text).map(|()| id)
}

/// Gives the sender of a message that has not been delivered an error frame, once.
pub fn refuse(cx: &mut Cx, id: Id, origin: Origin, error: Error) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    // The other node can still drop what waits there; this one cannot call it back.
    let too_late = if origin == Origin::Remote { Stage::AdapterReceived } else { Stage::Delivered };
    if message.refusal.is_some() || message.stage >= too_late {
        return Ok(());
    }
    message.refusal = Some((origin, error.clone()));
    message.waits_in = None;
    // Whoever has a cancelled task already knows that it came to nothing.
    if cx.get(TASKS, &id)?.is_none_or(|task| task.status != TaskStatus::Cancelled) {
        inbox::deliver_refusal(cx, &message)?;
    }
    attachments::discard(cx, &message)?;
    cx.put(MESSAGES, &message.id, &message)?;
    match message.topic {
        Some(Topic::Task(task)) if task == id => tasks::never_opened(cx, task, origin, &error),
        Some(Topic::Run(run)) if run == id => runs::never_opened(cx, run),
        _ => Ok(()),
    }
}

/// A message that `member` took part in. Anyone else's answers as an unknown one does.
pub fn find(cx: &Cx, member: &Name, id: &str) -> Result<Message> {
    let stored = |id: Option<MessageId>| {
        Ok::<_, Error>(id.map(|id| cx.get(MESSAGES, &id)).transpose()?.flatten())
    };
    let recent = || {
        let latest = inbox::mailbox(cx, member)?.latest;
        history::back_from(cx, member, latest)
            .take(prefixes::RECENT)
            .map(|message| Ok(message?.id.public()))
            .collect()
    };
    let mut message = stored(prefixes::complete(id, recent)?.map(MessageId::public))?;
    if let Some(to_all) = message.take_if(|m| m.audience.is_some() && !m.from.is(member)) {
        let number =
            to_all.audience.and_then(|audience| audience.members.iter().position(|m| m == member));
        message = stored(number.map(|number| MessageId::Copy(to_all.id.id(), number)))?;
    }
    // Its recipient has no part in a message until it is delivered, nor ever in a review's request.
    let took_part = |message: &Message| {
        message.from.is(member)
            || (message.to.is(member)
                && message.stamp != 0
                && (message.is_notice || message.review().is_none()))
    };
    message.filter(took_part).ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("you have no message `{}`", excerpt(id)),
            "use a `message_id` that you sent or received; `history` lists them",
        )
    })
}

pub fn check_text(cx: &Cx, text: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::new(Code::InvalidArgument, "the text is empty", "write something"));
    }
    check_size("the text (`text_bytes`)", text.len(), cx.limits.text_bytes)
}

/// Refuses a sender that is past `messages_per_minute`, which it may use in one burst.
pub fn spend_allowance(cx: &mut Cx, sender: &Name) -> Result<()> {
    let (now, limit) = (cx.now, cx.limits.messages_per_minute);
    let allowance = Allowance(limit, Duration::from_mins(1));
    if inbox::update_mailbox(cx, sender, |m| allowance.spend(&mut m.rested_at, now, 1))? <= 1.0 {
        return Ok(());
    }
    Err(Error::new(
        Code::RateLimited,
        format!("you have sent more than {limit} messages in a minute (`messages_per_minute`)"),
        "wait a moment and send again, or put more into one message",
    ))
}
