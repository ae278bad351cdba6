//! The messages that someone took part in, newest first.

use super::{frames::history_frame, inbox, messages, search};
use crate::{
    broker::{Cx, Member, Operator, Query, addresses},
    model::{
        Endpoint, MessageId, Name, Place, Result,
        frame::{Frame, MessageFrame},
        ops::{AllMessages, History, MessagePage, Messages},
        page::{Space, bad_cursor, parse_cursor},
    },
    store::{
        records::Message,
        tables::{MESSAGES, ROOMS, TEXTS},
    },
};

/// Bounds the time of one call; a search that gets no further returns a cursor.
const MAX_VISITED: usize = 20_000;
const MAX_LISTED: usize = 200;

impl Query for History {
    type By = Member;
    type Reply = Messages;

    fn answer(self, cx: &Cx, Member(owner): Member) -> Result<Messages> {
        if let Some(id) = self.message_id.filter(|id| !id.is_empty()) {
            let offset = parse_cursor(self.cursor.as_deref())?.unwrap_or(0);
            let frame = history_frame(cx, &messages::find(cx, &owner, &id)?, offset)?;
            let next_cursor = frame.next_cursor.clone();
            return Ok(Messages { messages: vec![Frame::Msg(Box::new(frame))], next_cursor });
        }
        let filter = Filter::new(cx, self.with.filter(|with| !with.is_empty()), self.query)?;
        let start = match self.cursor.filter(|cursor| !cursor.is_empty()) {
            Some(id) => Some(messages::find(cx, &owner, &id).map_err(|_| bad_cursor())?.id),
            None => inbox::mailbox(cx, &owner)?.latest,
        };
        let view = |message: &Message| Ok(Frame::Msg(Box::new(history_frame(cx, message, 0)?)));
        let (messages, next) =
            page(cx, filter.candidates(cx, &owner, start), &filter, MAX_LISTED, view)?;
        Ok(Messages { messages, next_cursor: next.map(|id| id.public().to_string()) })
    }
}

impl Query for AllMessages {
    type By = Operator;
    type Reply = MessagePage;

    fn answer(self, cx: &Cx, _: Operator) -> Result<MessagePage> {
        let stored = cx.list(MESSAGES, &(), &self.cursor, MAX_LISTED + 1)?.into_iter();
        // Copies sort last, and say nothing that their message does not.
        let stored = stored.take_while(|message| message.id == message.id.public()).map(Ok);
        let whole = |message: &Message| {
            Ok(MessageFrame {
                text: cx.expect(TEXTS, &message.id)?,
                next_cursor: None,
                ..history_frame(cx, message, 0)?
            })
        };
        let (messages, next_cursor) =
            page(cx, stored, &Filter::new(cx, None, None)?, MAX_LISTED, whole)?;
        Ok(MessagePage { messages, next_cursor })
    }
}

/// What `view` makes of the first of `messages` that pass, and the message to go on from.
pub(super) fn page<V: serde::Serialize>(
    cx: &Cx,
    messages: impl Iterator<Item = Result<Message>>,
    filter: &Filter,
    most: usize,
    view: impl Fn(&Message) -> Result<V>,
) -> Result<(Vec<V>, Option<MessageId>)> {
    let (mut space, mut listed) = (Space::new(cx.page_bytes), Vec::new());
    for (visited, message) in messages.enumerate() {
        let message = message?;
        let view = filter.keeps(cx, &message)?.then(|| view(&message)).transpose()?;
        if visited == MAX_VISITED
            || listed.len() == most
            || view.as_ref().is_some_and(|view| !space.take(view))
        {
            return Ok((listed, Some(message.id)));
        }
        listed.extend(view);
    }
    Ok((listed, None))
}

/// The messages of `owner` from `start` on, going back in time.
pub fn back_from<'a>(
    cx: &'a Cx,
    owner: &'a Name,
    start: Option<MessageId>,
) -> impl Iterator<Item = Result<Message>> + 'a {
    let load = |id: MessageId| cx.expect(MESSAGES, &id);
    std::iter::successors(start.map(load), move |message| {
        let Message { from, to, before: [for_sender, for_recipient], .. } =
            message.as_ref().ok()?;
        for_sender.filter(|_| from.is(owner)).or(for_recipient.filter(|_| to.is(owner))).map(load)
    })
}

/// Whether [`back_from`] passes `message`.
fn is_in(message: &Message, owner: &Name) -> bool {
    let is_recipients_alone = message.is_notice || matches!(message.id, MessageId::Copy(..));
    (message.from.is(owner) && !is_recipients_alone)
        || (message.to.is(owner) && (is_recipients_alone || message.review().is_none()))
}

pub(super) struct Filter {
    with: Option<Endpoint>,
    query: Option<String>,
    /// Whether `with` names a room as well.
    is_room: bool,
}

impl Filter {
    pub(super) fn new(cx: &Cx, with: Option<String>, query: Option<String>) -> Result<Self> {
        let with = with.map(|with| addresses::resolve(cx, &with, None, Place::Here)).transpose()?;
        let room = with
            .as_ref()
            .filter(|with| with.place == Place::Here)
            .map(|with| cx.get(ROOMS, &with.name));
        Ok(Self {
            is_room: room.transpose()?.flatten().is_some(),
            with,
            query: query.map(|q| q.to_lowercase()),
        })
    }

    /// The messages of `owner` from `start` on, less most of those that cannot pass.
    pub(super) fn candidates<'a>(
        &'a self,
        cx: &'a Cx,
        owner: &'a Name,
        start: Option<MessageId>,
    ) -> impl Iterator<Item = Result<Message>> + 'a {
        search::narrow(
            cx,
            self.query(),
            start,
            |from| back_from(cx, owner, from),
            |it| is_in(it, owner),
        )
    }

    pub(super) fn query(&self) -> &str {
        self.query.as_deref().unwrap_or_default()
    }

    fn keeps(&self, cx: &Cx, message: &Message) -> Result<bool> {
        let is_with = |with: &Endpoint| {
            let mut audience = message.audience.iter().flat_map(|audience| &audience.members);
            [&message.from, &message.to].contains(&with)
                || audience.any(|member| with.is(member))
                || (self.is_room && message.room.as_ref() == Some(&with.name))
        };
        if !self.with.as_ref().is_none_or(is_with) {
            return Ok(false);
        }
        let Some(query) = &self.query else { return Ok(true) };
        Ok(cx.expect(TEXTS, &message.id.public())?.to_lowercase().contains(query))
    }
}
