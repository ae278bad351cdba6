//! Sending messages, taking in those of other workspaces, and the node's own notices.

use super::{
    Cx, Member, Rule, addresses,
    approvals::{self, Suspects},
    inbox, outbox,
    retries::RetryKey,
    stages::{self, Advances},
};
use crate::{
    model::{
        Code, Endpoint, Error, Id, MessageId, Name, Place, Result, WorkspaceKey, excerpt,
        frame::{Origin, Stage},
        limits::check_size,
        ops::{SendMessage, Sent},
        wire::Letter,
    },
    store::{
        records::{Message, Subject, Workspace},
        tables::{APPROVALS, MESSAGES, TEXTS},
    },
};

impl Rule for SendMessage {
    type By = Member;
    type Reply = Sent;

    fn apply(self, cx: &mut Cx, Member(sender): Member) -> Result<Sent> {
        let retry = RetryKey::new(&sender, self.key.as_deref(), &self)?;
        if let Some(id) = retry.first_result(cx)? {
            return sent(cx, &cx.expect(MESSAGES, &MessageId::Sent(id))?);
        }
        check_text(cx, &self.text)?;
        let parent = self.in_reply_to.as_deref().filter(|id| !id.is_empty());
        let parent = parent.map(|id| find_parent(cx, &sender, id)).transpose()?;
        let to = recipient(cx, &sender, &self, parent.as_ref())?;
        spend_allowance(cx, &sender)?;

        let id = cx.mint()?;
        let mut message = Message {
            ack_requested: self.ack_requested.unwrap_or(true),
            in_reply_to: parent.as_ref().map(|parent| parent.id),
            ..draft(cx, MessageId::Sent(id), Endpoint::here(sender), to, &self.text)
        };
        match message.to.place {
            Place::Here => {
                inbox::check_room(cx, &message)?;
                message.stage = Stage::Delivered;
                inbox::deliver(cx, &mut message)?;
            }
            Place::There(workspace) => {
                let own_parent = parent.filter(|parent| parent.from == message.from);
                let behind = own_parent.and_then(|parent| parent.held_by);
                message.held_by = hold(cx, workspace, id, &self.text, behind)?;
                match message.held_by {
                    Some(_) => message.stage = Stage::Held,
                    None => outbox::push_message(cx, workspace, id, &message.from.name)?,
                }
            }
        }
        record(cx, &mut message, &self.text, Histories::Both)?;
        retry.remember(cx, id)?;
        sent(cx, &message)
    }
}

/// Whose history a message is in. A review's request and the node's notices have one owner.
#[derive(Clone, Copy, PartialEq)]
pub enum Histories {
    Both,
    Sender,
    Recipient,
}

/// Takes in a message from `workspace`. One that is here already is only confirmed again.
pub fn arrive(
    cx: &mut Cx,
    workspace: &Workspace,
    id: Id,
    letter: Letter,
    advances: &mut Advances,
) -> Result<()> {
    if let Some(known) = cx.get(MESSAGES, &MessageId::Sent(id))? {
        advances.add(workspace.key, id, known.stage);
        return Ok(());
    }
    let to = Endpoint::here(addresses::admit(cx, workspace, &letter.to)?);
    check_text(cx, &letter.text)?;
    let place = Place::There(workspace.key);
    // Another's message must count as an unknown one, and neither is worth losing the text for.
    let parent = letter.in_reply_to.map(|id| cx.get(MESSAGES, &MessageId::Sent(id))).transpose()?;
    let parent = parent.flatten().filter(|parent| is_with(parent, place));
    let from = Endpoint { name: letter.from, place };
    let mut message = Message {
        ack_requested: letter.ack_requested,
        in_reply_to: parent.map(|parent| parent.id),
        sent_at: letter.sent_at,
        stage: Stage::Delivered,
        ..draft(cx, MessageId::Sent(id), from, to, &letter.text)
    };
    inbox::check_room(cx, &message)?;
    inbox::deliver(cx, &mut message)?;
    record(cx, &mut message, &letter.text, Histories::Both)?;
    advances.add(workspace.key, id, Stage::Delivered);
    Ok(())
}

/// Delivers a notice in the node's own words. No limit applies, since it must not be lost.
pub fn notify(cx: &mut Cx, mut notice: Message, text: &str) -> Result<()> {
    notice.stage = Stage::Delivered;
    inbox::deliver(cx, &mut notice)?;
    record(cx, &mut notice, text, Histories::Recipient)
}

/// Tells the operator of something that `workspace` caused.
pub fn notify_operator(cx: &mut Cx, workspace: WorkspaceKey, text: &str) -> Result<MessageId> {
    let id = MessageId::Sent(cx.mint()?);
    let from = Endpoint { name: Name::operator(), place: Place::There(workspace) };
    notify(cx, draft(cx, id, from, Endpoint::here(Name::operator()), text), text).map(|()| id)
}

/// Lets a held message go.
pub fn release(cx: &mut Cx, workspace: WorkspaceKey, id: Id) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    if message.held_by.take().is_none() {
        return Ok(());
    }
    message.stage = Stage::Accepted;
    stages::leave_receipt(cx, &message, None)?;
    outbox::push_message(cx, workspace, id, &message.from.name)?;
    cx.put(MESSAGES, &message.id, &message)
}

/// Gives the sender of a message that has not been delivered an error frame, once.
pub fn refuse(cx: &mut Cx, id: Id, origin: Origin, error: Error) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    if message.refusal.is_some() || message.stage >= Stage::Delivered {
        return Ok(());
    }
    message.refusal = Some((origin, error));
    message.held_by = None;
    inbox::deliver_refusal(cx, &message)?;
    cx.put(MESSAGES, &message.id, &message)
}

/// A message that `member` took part in. Anyone else's answers as an unknown one does.
pub fn find(cx: &Cx, member: &Name, id: &str) -> Result<Message> {
    let message = id.parse().ok().map(|id| cx.get(MESSAGES, &id)).transpose()?.flatten();
    // A review's request is the requester's record; the reviewer has its notice instead.
    let is_request =
        |message: &Message| message.review.is_some_and(|r| message.id == MessageId::Sent(r.id.0));
    let took_part = |message: &Message| {
        message.from.is(member) || (message.to.is(member) && !is_request(message))
    };
    message.filter(took_part).ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("you have no message `{}`", excerpt(id)),
            "use a `message_id` that you sent or received; `history` lists them",
        )
    })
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
        review: None,
        inbox: None,
        held_by: None,
        refusal: None,
        before: [None, None],
    }
}

/// Stores a new message at the head of its local parties' histories.
pub fn record(cx: &mut Cx, message: &mut Message, text: &str, owners: Histories) -> Result<()> {
    let parties = [(&message.from, Histories::Sender), (&message.to, Histories::Recipient)];
    for ((party, alone), before) in parties.into_iter().zip(&mut message.before) {
        if party.place == Place::Here && (owners == Histories::Both || owners == alone) {
            let latest = inbox::update_mailbox(cx, &party.name, |m| m.latest.replace(message.id))?;
            *before = latest.filter(|latest| *latest != message.id);
        }
    }
    cx.put(TEXTS, &message.id, &text.to_owned())?;
    cx.put(MESSAGES, &message.id, message)
}

/// Refuses a sender that is past `messages_per_minute`, which it may use in one burst.
pub fn spend_allowance(cx: &mut Cx, sender: &Name) -> Result<()> {
    const MINUTE: i64 = 60_000_000;
    let (now, limit) = (cx.now.as_microsecond(), cx.limits.messages_per_minute);
    let debt = inbox::update_mailbox(cx, sender, |mailbox| {
        // The upper bound keeps a clock that was set back from locking the sender out.
        let rested_at = mailbox.rested_at.clamp(now, now + MINUTE);
        mailbox.rested_at = rested_at + MINUTE / i64::from(limit.get());
        mailbox.rested_at - now
    })?;
    if debt <= MINUTE {
        return Ok(());
    }
    Err(Error::new(
        Code::RateLimited,
        format!("you have sent more than {limit} messages in a minute (`messages_per_minute`)"),
        "wait a moment and send again, or put more into one message",
    ))
}

fn sent(cx: &Cx, message: &Message) -> Result<Sent> {
    Ok(Sent {
        message_id: message.id,
        stage: message.stage,
        delivery_confirmed: message.stage >= Stage::AdapterReceived,
        refused: message.refusal.as_ref().map(|(_, error)| error.code),
        waiting_on: stages::waiting_on(cx, message)?,
    })
}

fn check_text(cx: &Cx, text: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::new(Code::InvalidArgument, "the text is empty", "write something"));
    }
    check_size("the text (`text_bytes`)", text.len(), cx.limits.text_bytes)
}

fn find_parent(cx: &Cx, sender: &Name, id: &str) -> Result<Message> {
    let parent = find(cx, sender, id).map_err(|error| match error.code {
        Code::NotFound => Error { code: Code::InvalidReply, ..error },
        _ => error,
    })?;
    match parent.id {
        MessageId::Sent(_) => Ok(parent),
        MessageId::Offer(_) => Err(Error::new(
            Code::InvalidReply,
            "a review's notice takes no reply",
            "answer it with `accept_review` or `decline_review`, and `acknowledge` it",
        )),
    }
}

fn recipient(
    cx: &Cx,
    sender: &Name,
    send: &SendMessage,
    parent: Option<&Message>,
) -> Result<Endpoint> {
    // In a reply, the other party's bare name means that party, not a namesake here.
    let other = parent.map(|parent| if parent.to.is(sender) { &parent.from } else { &parent.to });
    let is_named = |other: &&Endpoint| send.to.trim().eq_ignore_ascii_case(other.name.as_str());
    let default = other.filter(is_named).map_or(Place::Here, |other| other.place);
    let to = addresses::resolve(cx, &send.to, send.workspace.as_deref(), default)?;
    if to.place != Place::Here && parent.is_some_and(|parent| !is_with(parent, to.place)) {
        return Err(Error::new(
            Code::InvalidReply,
            "that workspace took no part in the message that you are answering",
            "reply to the message's `from`, or leave out `in_reply_to`",
        ));
    }
    addresses::authorise(cx, sender, to)
}

fn is_with(message: &Message, place: Place) -> bool {
    message.from.place == place || message.to.place == place
}

/// The approval that the message must wait for: its own, or that of the message it follows.
fn hold(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    id: Id,
    text: &str,
    behind: Option<Id>,
) -> Result<Option<Id>> {
    let suspects = Suspects::scan(cx, workspace, [("message", text)])?;
    if let Some(approval) = approvals::hold(cx, workspace, Subject::Messages(vec![id]), suspects)? {
        return Ok(Some(approval));
    }
    let Some(behind) = behind else { return Ok(None) };
    let mut approval = cx.expect(APPROVALS, &behind)?;
    if let Subject::Messages(thread) = &mut approval.subject {
        thread.push(id);
    }
    cx.put(APPROVALS, &behind, &approval)?;
    Ok(Some(behind))
}
