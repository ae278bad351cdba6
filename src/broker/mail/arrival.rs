//! Taking in another workspace's message.

use super::{attachments, inbox, messages, stages::Advances, threads};
use crate::{
    broker::{Cx, addresses, runs, tasks},
    model::{
        Endpoint, Id, MessageId, Place, Result,
        frame::Stage,
        wire::{Letter, Purpose},
    },
    store::{
        records::{Message, Topic, Workspace},
        tables::{MESSAGES, PRUNED, TEXTS},
    },
};

/// A message that is here already is only confirmed again, with how its task stands if it opened one.
pub fn arrive(
    cx: &mut Cx,
    workspace: &Workspace,
    id: Id,
    letter: Letter,
    advances: &mut Advances,
) -> Result<()> {
    if let Some(known) = cx.get(MESSAGES, &MessageId::Sent(id))? {
        advances.add(workspace.key, id, known.stage);
        let opens_task = known.task() == Some(id);
        return if opens_task { tasks::step_again(cx, workspace.key, id) } else { Ok(()) };
    }
    if cx.get(PRUNED, &id)?.is_some() {
        advances.add(workspace.key, id, Stage::Delivered);
        return Ok(());
    }
    let to = Endpoint::here(addresses::admit(cx, workspace, &letter.to)?);
    messages::check_text(cx, &letter.text)?;
    let from = Endpoint { name: letter.from, place: Place::There(workspace.key) };
    // Another's message must count as an unknown one, and neither is worth losing the text for.
    let parent = letter.in_reply_to.map(|id| cx.get(MESSAGES, &MessageId::Sent(id))).transpose()?;
    let parent = parent.flatten().filter(|parent| parent.place() == from.place);
    let mut message = Message {
        ack_requested: letter.ack_requested,
        in_reply_to: parent.as_ref().map(|parent| parent.id),
        sent_at: letter.sent_at,
        ..messages::draft(cx, MessageId::Sent(id), from, to, &letter.text)
    };
    inbox::check_space(cx, &message)?;
    cx.put(TEXTS, &message.id, &letter.text)?;
    message.topic = match letter.purpose {
        None => None,
        Some(Purpose::OpensTask { title }) => {
            tasks::arrive(cx, workspace, &message, title).map(Topic::Task).map(Some)?
        }
        Some(Purpose::InTask(task)) => {
            tasks::check_parties(cx, task, &message).map(|()| Some(Topic::Task(task)))?
        }
        Some(Purpose::OpensRun { writer }) => {
            runs::arrive(cx, workspace, &message, writer).map(Topic::Run).map(Some)?
        }
    };
    let is_whole = letter.attachments.is_empty();
    if !is_whole {
        attachments::expect(cx, &mut message, letter.attachments)?;
    }
    threads::take_message(cx, workspace.key, threads::of(&message, parent.as_ref()), message)?;
    if is_whole {
        advances.add(workspace.key, id, Stage::Delivered);
    }
    Ok(())
}
