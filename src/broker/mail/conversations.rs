//! The operator's view of all mail: one conversation for everyone, and one for each room, agent and
//! paired workspace. Each is a chain of links, so a page costs the same however long it is.

use super::{
    broadcast,
    frames::history_frame,
    history::{self, Filter},
    inbox, messages, search, stages,
};
use crate::{
    broker::{Cx, Operator, Query, addresses},
    model::{
        Code, Error, MessageId, Name, Place, Result,
        frame::Stage,
        ops::{
            Circle, ConversationList, ConversationPage, ConversationView, Conversations,
            ReadConversation, Said,
        },
    },
    store::{
        records::{Conversation, Message},
        tables::{AGENTS, CONVERSATIONS, MESSAGES},
    },
};

/// Somewhat more than a tall screen shows.
const PAGE: usize = 60;

impl Query for Conversations {
    type By = Operator;
    type Reply = ConversationList;

    fn answer(self, cx: &Cx, _: Operator) -> Result<ConversationList> {
        let mut circles = vec![Circle::Everyone];
        circles.extend(broadcast::rooms_of(cx, &Name::operator())?.into_iter().map(Circle::Room));
        circles.extend(cx.all(AGENTS, &())?.into_iter().map(|agent| Circle::Agent(agent.id)));
        let mut paired = addresses::all_paired(cx)?;
        paired.sort_by_key(addresses::local_name);
        circles.extend(paired.into_iter().map(|workspace| Circle::Workspace(workspace.key)));
        // Those of removed rooms and unpaired workspaces stay for their history.
        for stored in cx.all(CONVERSATIONS, &())? {
            if !circles.contains(&stored.with) {
                circles.push(stored.with);
            }
        }
        let view = |with: Circle| {
            let name = match &with {
                Circle::Everyone => "everyone".to_owned(),
                Circle::Room(name) | Circle::Agent(name) => name.to_string(),
                Circle::Workspace(key) => addresses::local_name_of(cx, key)?.to_string(),
            };
            Ok(ConversationView { unread: load(cx, &with)?.unread, with, name })
        };
        Ok(ConversationList {
            conversations: circles.into_iter().map(view).collect::<Result<_>>()?,
        })
    }
}

impl Query for ReadConversation {
    type By = Operator;
    type Reply = ConversationPage;

    fn answer(self, cx: &Cx, _: Operator) -> Result<ConversationPage> {
        if let Some(cursor) = self.cursor
            && cx.get(MESSAGES, &cursor)?.is_none()
        {
            let why = "older messages have been pruned meanwhile";
            return Err(Error::new(Code::NotFound, why, "open the conversation again"));
        }
        let (filter, view) =
            (Filter::new(cx, None, self.query)?, |message: &Message| said(cx, message));
        let (messages, next_cursor) = if let Circle::Agent(agent) = &self.with {
            let start = self.cursor.or(inbox::mailbox(cx, agent)?.latest);
            history::page(cx, filter.candidates(cx, agent, start), &filter, PAGE, view)?
        } else {
            let (start, load) =
                (self.cursor.or(load(cx, &self.with)?.latest), |id| cx.expect(MESSAGES, &id));
            let back_from = |start: Option<MessageId>| {
                std::iter::successors(start.map(load), move |message| {
                    message.as_ref().ok()?.before_in_common.map(load)
                })
            };
            let is_in = |it: &Message| linked_in(it).as_ref() == Some(&self.with);
            let candidates = search::narrow(cx, filter.query(), start, back_from, is_in);
            history::page(cx, candidates, &filter, PAGE, view)?
        };
        Ok(ConversationPage { messages, next_cursor })
    }
}

/// Puts `message` at the head of the conversation that it has in common with others, if any. The
/// caller stores it.
pub fn link(cx: &mut Cx, message: &mut Message) -> Result<()> {
    let Some(with) = linked_in(message) else { return Ok(()) };
    let mut conversation = load(cx, &with)?;
    message.before_in_common = conversation.latest.replace(message.id);
    cx.put(CONVERSATIONS, &with, &conversation)
}

/// `message` has come to the operator's inbox, or left it.
pub fn count_unread(cx: &mut Cx, message: &Message, change: fn(u64, u64) -> u64) -> Result<()> {
    let with = common(message).unwrap_or_else(|| Circle::Agent(message.from.name.clone()));
    let mut conversation = load(cx, &with)?;
    conversation.unread = change(conversation.unread, 1);
    cx.put(CONVERSATIONS, &with, &conversation)
}

fn linked_in(message: &Message) -> Option<Circle> {
    common(message).filter(|_| !matches!(message.id, MessageId::Copy(..)))
}

fn common(message: &Message) -> Option<Circle> {
    let is_to_all = message.audience.is_some() || matches!(message.id, MessageId::Copy(..));
    let is_operators_own =
        message.to.name.is_operator() && (message.is_notice || message.from == message.to);
    match (message.place(), &message.room) {
        (Place::There(workspace), _) => Some(Circle::Workspace(workspace)),
        (_, Some(room)) => Some(Circle::Room(room.clone())),
        _ => (is_to_all || is_operators_own).then_some(Circle::Everyone),
    }
}

fn load(cx: &Cx, with: &Circle) -> Result<Conversation> {
    let empty = || Conversation { with: with.clone(), latest: None, unread: 0 };
    Ok(cx.get(CONVERSATIONS, with)?.unwrap_or_else(empty))
}

fn said(cx: &Cx, message: &Message) -> Result<Said> {
    let operator = Name::operator();
    let own_copy = message
        .audience
        .as_ref()
        .and_then(|_| messages::find(cx, &operator, &message.id.to_string()).ok());
    let own = own_copy.as_ref().unwrap_or(message);
    let hitch = match &message.refusal {
        Some((_, error)) => Some(error.message.clone()),
        None if message.stage == Stage::Held => stages::waiting_on(cx, message)?,
        None => None,
    };
    Ok(Said {
        frame: history_frame(cx, message, 0)?,
        is_unread: own.to.is(&operator) && own.inbox.is_some(),
        is_notice: message.is_notice,
        hitch,
    })
}
