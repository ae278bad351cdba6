//! Inboxes: putting mail in, handing it out, and removing it once it is acknowledged.

use crate::broker::{
    Cx, Effect, Member, Rule, addresses,
    alerts::Cause,
    mail::{
        conversations, frames, messages, receipts,
        stages::{self, Advances},
    },
    wakes::nudges,
};
use crate::{
    model::{
        Code, Endpoint, Error, MessageId, Name, Place, Result,
        frame::{Frame, Stage},
        ops::{Acknowledge, Acknowledged, Answer, Inbox, Messages, Receive, Received, WaitReply},
        page::{Space, parse_cursor},
        review::Side,
    },
    store::{
        records::{InboxEntry, Mailbox, Message, ReviewKey, Topic},
        tables::{INBOXES, LINKS, MAILBOXES, MESSAGES, REPLIES},
    },
};

/// What a message costs beyond its text, so that empty ones are not free.
const MESSAGE_OVERHEAD_BYTES: u64 = 1024;
/// The round of everything that a command, rather than an adapter, hands out.
const COMMAND_ROUND: u64 = 0;

impl Rule for Receive {
    type By = Member;
    type Reply = Received;

    fn apply(self, cx: &mut Cx, Member(owner): Member) -> Result<Received> {
        if self.replay == Some(true) {
            start_round(cx, &owner)?;
        }
        let Mailbox { round, next, .. } = mailbox(cx, &owner)?;
        let mut space = Space::new(cx.page_bytes);
        let limit = self.limit.unwrap_or(usize::MAX).max(1);
        let page = hand_out_page(cx, &owner, next, round, limit, &mut space)?;
        if page.next != next {
            update_mailbox(cx, &owner, |mailbox| mailbox.next = page.next)?;
        }
        Ok(Received {
            receipts: receipts::take(cx, &owner, space.left())?,
            unacknowledged: mailbox(cx, &owner)?.unacknowledged,
            timed_out: page.frames.is_empty(),
            messages: page.frames,
            more: page.more,
        })
    }
}

impl Rule for Inbox {
    type By = Member;
    type Reply = Messages;

    fn apply(self, cx: &mut Cx, Member(owner): Member) -> Result<Messages> {
        let from = parse_cursor(self.cursor.as_deref())?.unwrap_or(0);
        let mut space = Space::new(cx.page_bytes);
        // A page is one commit, which other callers wait behind.
        let page = hand_out_page(cx, &owner, from, COMMAND_ROUND, 500, &mut space)?;
        Ok(Messages {
            next_cursor: page.more.then(|| page.next.to_string()),
            messages: page.frames,
        })
    }
}

impl Rule for WaitReply {
    type By = Member;
    type Reply = Answer;

    fn apply(self, cx: &mut Cx, Member(owner): Member) -> Result<Answer> {
        let request = messages::find(cx, &owner, &self.message_id)?;
        let id = match request.id {
            MessageId::Sent(id) if request.from.is(&owner) => id,
            _ => return Err(not_yours_to_wait_for(&request)),
        };
        let from = self.from.filter(|from| !from.is_empty());
        let from = from.map(|from| addresses::resolve(cx, &from, None, request.to.place));
        let from = from.transpose()?;

        let mut message = frames::refusal(&request);
        for stamp in cx.all(REPLIES, &id)? {
            let Some(entry) = cx.get(INBOXES, &(owner.clone(), stamp))? else { continue };
            let reply = cx.expect(MESSAGES, &entry.message)?;
            // A review's outcome ends the wait, whoever caused it.
            let ends_wait = entry.is_refusal || reply.review().is_some();
            if ends_wait || from.as_ref().is_none_or(|from| *from == reply.from) {
                message = Some(frames::inbox_frame(cx, &entry, &reply)?);
                let (round, mut advances) = (mailbox(cx, &owner)?.round, Advances::default());
                mark_handed_out(cx, &owner, entry, reply, round, &mut advances)?;
                advances.announce(cx)?;
                break;
            }
        }
        let waiting_on = if message.is_none() { stages::waiting_on(cx, &request)? } else { None };
        Ok(Answer { timed_out: message.is_none(), message, stage: request.stage, waiting_on })
    }
}

impl Rule for Acknowledge {
    type By = Member;
    type Reply = Acknowledged;

    fn apply(self, cx: &mut Cx, Member(owner): Member) -> Result<Acknowledged> {
        let mut ids = self.message_ids.unwrap_or_default();
        ids.extend(self.message_id.filter(|id| !id.is_empty()));
        if ids.is_empty() {
            return Err(Error::new(
                Code::InvalidArgument,
                "there is nothing to acknowledge",
                "give `message_id` or `message_ids`",
            ));
        }
        let mut advances = Advances::default();
        for id in ids {
            let message = messages::find(cx, &owner, &id)?;
            if !message.to.is(&owner) || message.audience.is_some() {
                return Err(Error::new(
                    Code::InvalidArgument,
                    format!("you sent {}, so it is not yours to acknowledge", message.id),
                    "acknowledge the messages that you receive; errors and receipts need nothing",
                ));
            }
            acknowledge(cx, message, &mut advances)?;
        }
        advances.announce(cx)?;
        Ok(Acknowledged { stage: Stage::AgentAcknowledged })
    }
}

/// Puts `message` in its recipient's inbox. The caller stores the message.
pub fn deliver(cx: &mut Cx, message: &mut Message) -> Result<()> {
    let stamp = add_entry(cx, &message.to.name, message.id, false, message.in_reply_to)?;
    message.inbox = Some(stamp);
    if message.to.name.is_operator() {
        conversations::count_unread(cx, message, u64::saturating_add)?;
        cx.effect(Effect::Alert(Cause::Message(message.id)));
    }
    if message.from.is(&Name::operator()) && !message.is_notice {
        nudges::hear_person(cx, &message.to.name)?;
    }
    account(cx, message, u64::saturating_add)
}

/// Tells the sender of `message` that it was refused.
pub fn deliver_refusal(cx: &mut Cx, message: &Message) -> Result<()> {
    add_entry(cx, &message.from.name, message.id, true, Some(message.id)).map(drop)
}

/// Refuses `message` if its inbox, or its workspace's share of the disk, is full. Each workspace
/// has a share of its own, so a burst from one takes no room from anyone else.
pub fn check_space(cx: &Cx, message: &Message) -> Result<()> {
    let (is_full, limit) = match message.from.place {
        Place::Here => {
            (mailbox(cx, &message.to.name)?.from_here >= cx.limits.inbox_messages, "inbox_messages")
        }
        Place::There(workspace) => {
            let waiting = cx.expect(LINKS, &workspace)?.mail_bytes;
            (waiting + weight(message) > cx.limits.workspace_bytes, "workspace_bytes")
        }
    };
    if !is_full {
        return Ok(());
    }
    Err(Error::new(
        Code::InboxFull,
        format!("the inbox of `{}` is full (`{limit}`)", message.to.name),
        "send again once it has acknowledged some of its mail",
    ))
}

/// Whether `sender`'s workspace has any of its share left.
pub fn has_space_for(cx: &Cx, sender: &Endpoint) -> Result<bool> {
    let link =
        sender.place.workspace().map(|workspace| cx.expect(LINKS, &workspace)).transpose()?;
    Ok(link.is_none_or(|link| link.mail_bytes < cx.limits.workspace_bytes))
}

/// A worker goes by the reviews themselves, so their notices would only pile up. Other mail stays.
pub fn clear_review_notices(cx: &mut Cx, worker: &Name) -> Result<()> {
    let (entries, mut advances) =
        (cx.list(INBOXES, worker, &mailbox(cx, worker)?.next, usize::MAX)?, Advances::default());
    let Some(next) = entries.last().map(|entry| entry.stamp + 1) else { return Ok(()) };
    for entry in entries.into_iter().filter(|entry| !entry.is_refusal) {
        let message = cx.expect(MESSAGES, &entry.message)?;
        if matches!(
            message.topic,
            Some(Topic::Review(ReviewKey { side: Side::Reviewer, .. }) | Topic::Run(_))
        ) {
            acknowledge(cx, message, &mut advances)?;
        }
    }
    update_mailbox(cx, worker, |mailbox| mailbox.next = next)?;
    advances.announce(cx)
}

/// Makes `receive` hand out everything unacknowledged again.
pub fn start_round(cx: &mut Cx, owner: &Name) -> Result<()> {
    update_mailbox(cx, owner, |mailbox| {
        mailbox.round += 1;
        mailbox.next = 0;
    })
}

pub fn mailbox(cx: &Cx, owner: &Name) -> Result<Mailbox> {
    Ok(cx.get(MAILBOXES, owner)?.unwrap_or_default())
}

pub fn update_mailbox<T>(
    cx: &mut Cx,
    owner: &Name,
    change: impl FnOnce(&mut Mailbox) -> T,
) -> Result<T> {
    let mut mailbox = mailbox(cx, owner)?;
    let value = change(&mut mailbox);
    cx.put(MAILBOXES, owner, &mailbox)?;
    Ok(value)
}

struct Page {
    frames: Vec<Frame>,
    /// The stamp to go on from.
    next: u64,
    more: bool,
}

fn hand_out_page(
    cx: &mut Cx,
    owner: &Name,
    from: u64,
    round: u64,
    limit: usize,
    space: &mut Space,
) -> Result<Page> {
    let mut page = Page { frames: Vec::new(), next: from, more: false };
    let mut advances = Advances::default();
    while let Some(entry) = cx.list(INBOXES, owner, &page.next, 1)?.pop() {
        let after = entry.stamp + 1;
        if round == COMMAND_ROUND || entry.shown_in != Some(round) {
            let message = cx.expect(MESSAGES, &entry.message)?;
            let frame = frames::inbox_frame(cx, &entry, &message)?;
            if page.frames.len() == limit || !space.take(&frame) {
                page.more = true;
                break;
            }
            page.frames.push(frame);
            mark_handed_out(cx, owner, entry, message, round, &mut advances)?;
        }
        page.next = after;
    }
    advances.announce(cx)?;
    Ok(page)
}

fn acknowledge(cx: &mut Cx, mut message: Message, advances: &mut Advances) -> Result<()> {
    if message.inbox.is_some() && message.stage < Stage::AdapterReceived {
        update_mailbox(cx, &message.to.name, nudges::count_reading)?;
    }
    remove(cx, &mut message)?;
    advances.advance(cx, &mut message, Stage::AgentAcknowledged)?;
    cx.put(MESSAGES, &message.id, &message)
}

fn mark_handed_out(
    cx: &mut Cx,
    owner: &Name,
    mut entry: InboxEntry,
    mut message: Message,
    round: u64,
    advances: &mut Advances,
) -> Result<()> {
    if entry.shown_in.is_none() {
        update_mailbox(cx, owner, nudges::count_reading)?;
    }
    if entry.is_refusal {
        return remove_entry(cx, owner, entry.stamp, Some(message.id));
    }
    if !message.ack_requested {
        remove(cx, &mut message)?;
    } else if entry.shown_in.is_none_or(|shown_in| shown_in < round) {
        entry.shown_in = Some(round);
        cx.put(INBOXES, &(owner.clone(), entry.stamp), &entry)?;
    }
    if advances.advance(cx, &mut message, Stage::AdapterReceived)? || !message.ack_requested {
        cx.put(MESSAGES, &message.id, &message)?;
    }
    Ok(())
}

fn add_entry(
    cx: &mut Cx,
    owner: &Name,
    message: MessageId,
    is_refusal: bool,
    answers: Option<MessageId>,
) -> Result<u64> {
    let is_piling_up = update_mailbox(cx, owner, |mailbox| {
        mailbox.unacknowledged += 1;
        nudges::count_arrival(mailbox)
    })?;
    if is_piling_up {
        nudges::report_unread(cx, owner)?;
    }
    // After that notice's, since histories are in the order of their stamps.
    let stamp = cx.stamp()?;
    let entry = InboxEntry { stamp, message, is_refusal, shown_in: None };
    cx.put(INBOXES, &(owner.clone(), stamp), &entry)?;
    if let Some(MessageId::Sent(request)) = answers {
        cx.put(REPLIES, &(request, stamp), &stamp)?;
    }
    cx.effect(Effect::Mail(owner.clone()));
    Ok(stamp)
}

fn remove(cx: &mut Cx, message: &mut Message) -> Result<()> {
    let Some(stamp) = message.inbox.take() else { return Ok(()) };
    remove_entry(cx, &message.to.name, stamp, message.in_reply_to)?;
    if message.to.name.is_operator() {
        conversations::count_unread(cx, message, u64::saturating_sub)?;
    }
    account(cx, message, u64::saturating_sub)
}

fn remove_entry(cx: &mut Cx, owner: &Name, stamp: u64, answers: Option<MessageId>) -> Result<()> {
    cx.delete(INBOXES, &(owner.clone(), stamp));
    if let Some(MessageId::Sent(request)) = answers {
        cx.delete(REPLIES, &(request, stamp));
    }
    update_mailbox(cx, owner, |m| m.unacknowledged = m.unacknowledged.saturating_sub(1))
}

/// Adds `message` to, or subtracts it from, what [`check_space`] measures.
pub fn account(cx: &mut Cx, message: &Message, change: fn(u64, u64) -> u64) -> Result<()> {
    let Place::There(workspace) = message.from.place else {
        return update_mailbox(cx, &message.to.name, |m| m.from_here = change(m.from_here, 1));
    };
    let mut link = cx.expect(LINKS, &workspace)?;
    link.mail_bytes = change(link.mail_bytes, weight(message));
    cx.put(LINKS, &workspace, &link)
}

fn weight(message: &Message) -> u64 {
    message.text_bytes + MESSAGE_OVERHEAD_BYTES
}

fn not_yours_to_wait_for(message: &Message) -> Error {
    Error::new(
        Code::InvalidArgument,
        format!("you received {}, so no reply to it will come to you", message.id),
        "pass the message_id that `send` or `request_review` returned",
    )
}
