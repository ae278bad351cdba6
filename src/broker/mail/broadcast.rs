//! Messages to everyone, and rooms. Both stay inside a workspace.

use super::{
    inbox,
    messages::{self, Histories},
    stages::Advances,
};
use crate::{
    broker::{Cx, Operator, Rule, agents},
    model::{
        Code, Endpoint, Error, Id, MessageId, Name, Result,
        frame::Stage,
        ops::{RoomView, SetRoom},
    },
    store::{
        records::{Audience, Message, Room},
        tables::{AGENTS, MESSAGES, ROOMS},
    },
};

/// So that their names fit the first page of `workspaces`.
const MAX_ROOMS: usize = 50;

impl Rule for SetRoom {
    type By = Operator;
    type Reply = RoomView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<RoomView> {
        if let Some(members) = self.members {
            let members = members
                .into_iter()
                .map(|id| Ok(if id.is_operator() { id } else { agents::register(cx, &id)?.id }));
            let members = members.collect::<Result<_>>()?;
            put_room(cx, Room { name: self.name.clone(), members })?;
        }
        let Room { name, members } =
            cx.get(ROOMS, &self.name)?.ok_or_else(|| no_room(&self.name))?;
        if self.remove {
            cx.delete(ROOMS, &name);
        }
        Ok(RoomView { name, members })
    }
}

/// Checks that both parties may speak in the room, and spells it as it was first spelt.
pub fn check_room(cx: &Cx, name: Name, from: &Name, to: &Name) -> Result<Name> {
    let Some(room) = cx.get(ROOMS, &name)? else {
        // A slip in a closed room's name must not open a new one, and tell everybody.
        let is_any_closed = cx.all(ROOMS, &())?.iter().any(|room| !room.members.is_empty());
        return if is_any_closed { Err(no_room(&name)) } else { Ok(name) };
    };
    let Some(outsider) = [from, to].into_iter().find(|party| !is_in(&room, party)) else {
        return Ok(room.name);
    };
    Err(Error::new(
        Code::Forbidden,
        format!("`{outsider}` is not in the room `{name}`"),
        "the operator says who is, with `pairtask room`",
    ))
}

/// The first message in a room creates it, open to all.
pub fn open_room(cx: &mut Cx, message: &Message) -> Result<()> {
    match &message.room {
        Some(name) if cx.get(ROOMS, name)?.is_none() => {
            put_room(cx, Room { name: name.clone(), members: Vec::new() })
        }
        _ => Ok(()),
    }
}

/// The rooms that `member` is in.
pub fn rooms_of(cx: &Cx, member: &Name) -> Result<Vec<Name>> {
    Ok(cx
        .all(ROOMS, &())?
        .into_iter()
        .filter(|room| is_in(room, member))
        .map(|room| room.name)
        .collect())
}

/// Gives everyone else a copy. One full inbox keeps the message from nobody but its owner.
pub fn deliver(cx: &mut Cx, message: &mut Message) -> Result<()> {
    let room = message.room.as_ref().map(|room| cx.expect(ROOMS, room)).transpose()?;
    let everyone = cx.all(AGENTS, &())?.into_iter().map(|agent| agent.id).chain([Name::operator()]);
    let mut audience = Audience::default();
    for member in
        everyone.filter(|m| !message.from.is(m) && room.as_ref().is_none_or(|room| is_in(room, m)))
    {
        let id = MessageId::Copy(message.id.id(), audience.members.len());
        let mut copy = Message { id, to: Endpoint::here(member.clone()), ..message.clone() };
        if inbox::check_space(cx, &copy).is_err() {
            audience.skipped.push(member);
            continue;
        }
        messages::deliver(cx, &mut copy, Histories::Recipient)?;
        audience.members.push(member);
    }
    if audience.members.is_empty() {
        let code =
            if audience.skipped.is_empty() { Code::UnknownRecipient } else { Code::InboxFull };
        return Err(Error::new(
            code,
            "there is nobody here who can take the message",
            "`workspaces` lists who is here",
        ));
    }
    (message.stage, message.audience) = (Stage::Delivered, Some(Box::new(audience)));
    messages::enter_history(cx, message, Histories::Sender)
}

/// A copy went from one stage to another. The message reaches a stage when every copy has.
pub fn count(cx: &mut Cx, id: Id, from: Stage, to: Stage) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    let Some(audience) = &mut message.audience else { return Ok(()) };
    audience.received += usize::from(from < Stage::AdapterReceived);
    audience.acknowledged += usize::from(to == Stage::AgentAcknowledged);
    let stage = match audience.members.len() {
        all if audience.acknowledged == all => Stage::AgentAcknowledged,
        all if audience.received == all => Stage::AdapterReceived,
        _ => Stage::Delivered,
    };
    Advances::default().advance(cx, &mut message, stage)?;
    cx.put(MESSAGES, &message.id, &message)
}

fn is_in(room: &Room, member: &Name) -> bool {
    room.members.is_empty() || member.is_operator() || room.members.contains(member)
}

fn put_room(cx: &mut Cx, room: Room) -> Result<()> {
    cx.put(ROOMS, &room.name, &room)?;
    if cx.all(ROOMS, &())?.len() <= MAX_ROOMS {
        return Ok(());
    }
    let hint = "use one of them; the operator removes one with `pairtask room NAME --remove`";
    Err(Error::new(
        Code::TooLarge,
        format!("there are {MAX_ROOMS} rooms already, which is the limit"),
        hint,
    ))
}

fn no_room(name: &Name) -> Error {
    let hint =
        "`workspaces` lists the rooms; the operator makes one with `pairtask room NAME --open`";
    Error::new(Code::NotFound, format!("there is no room `{name}`"), hint)
}
