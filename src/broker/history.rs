//! The messages that someone took part in, newest first.

use super::{Cx, Member, Query, addresses, frames, inbox, messages};
use crate::{
    model::{
        Endpoint, Name, Place, Result,
        frame::{Frame, MessageFrame},
        ops::{History, Messages},
        room::{Room, bad_cursor, parse_cursor},
    },
    store::{
        records::Message,
        tables::{MESSAGES, TEXTS},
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
            let frame = staged(cx, &messages::find(cx, &owner, &id)?, offset)?;
            let next_cursor = frame.next_cursor.clone();
            return Ok(Messages { messages: vec![Frame::Msg(frame)], next_cursor });
        }
        let with = self.with.filter(|with| !with.is_empty());
        let filter = Filter {
            with: with.map(|with| addresses::resolve(cx, &with, None, Place::Here)).transpose()?,
            query: self.query.map(|query| query.to_lowercase()),
        };
        let mut next = match self.cursor.filter(|cursor| !cursor.is_empty()) {
            Some(id) => Some(messages::find(cx, &owner, &id).map_err(|_| bad_cursor())?.id),
            None => inbox::mailbox(cx, &owner)?.latest,
        };
        let (mut room, mut listed) = (Room::new(cx.page_bytes), Vec::new());
        for _ in 0..MAX_VISITED {
            let Some(id) = next.filter(|_| listed.len() < MAX_LISTED) else { break };
            let message = cx.expect(MESSAGES, &id)?;
            if filter.keeps(cx, &message)? {
                let frame = Frame::Msg(staged(cx, &message, 0)?);
                if !room.take(&frame) {
                    break;
                }
                listed.push(frame);
            }
            next = before(&message, &owner);
        }
        Ok(Messages { messages: listed, next_cursor: next.map(|id| id.to_string()) })
    }
}

struct Filter {
    with: Option<Endpoint>,
    query: Option<String>,
}

impl Filter {
    fn keeps(&self, cx: &Cx, message: &Message) -> Result<bool> {
        if self.with.as_ref().is_some_and(|with| *with != message.from && *with != message.to) {
            return Ok(false);
        }
        let Some(query) = &self.query else { return Ok(true) };
        Ok(cx.expect(TEXTS, &message.id)?.to_lowercase().contains(query))
    }
}

fn before(message: &Message, owner: &Name) -> Option<crate::model::MessageId> {
    let [for_sender, for_recipient] = message.before;
    for_sender.filter(|_| message.from.is(owner)).or(for_recipient.filter(|_| message.to.is(owner)))
}

fn staged(cx: &Cx, message: &Message, offset: usize) -> Result<MessageFrame> {
    let refused = message.refusal.as_ref().map(|(_, error)| error.code);
    Ok(MessageFrame {
        stage: Some(message.stage),
        refused,
        ..frames::message_frame(cx, message, offset)?
    })
}
