//! Delivery stages, and the receipts that tell a sender of them.

use std::collections::BTreeMap;

use super::{attachments, broadcast, receipts, threads};
use crate::broker::{Cx, link, outbox, reviews, tasks, wakes};
use crate::{
    model::{
        Id, MessageId, Place, Result, WorkspaceKey,
        frame::{Origin, Stage},
        wire::Op,
    },
    store::{
        records::{Message, Topic},
        tables::{MESSAGES, TASKS},
    },
};

/// Keeps a receipts operation far below the limit of the link.
const MAX_RECEIPTS_AT_ONCE: usize = 10_000;

/// Stages reached by one operation, gathered so that each workspace is told once.
#[derive(Default)]
pub struct Advances(BTreeMap<(WorkspaceKey, Stage), Vec<Id>>);

impl Advances {
    /// Moves `message` on to `stage` if that is further, and says whether it was. The caller
    /// stores the message.
    pub fn advance(&mut self, cx: &mut Cx, message: &mut Message, stage: Stage) -> Result<bool> {
        if stage <= message.stage {
            return Ok(false);
        }
        let before = std::mem::replace(&mut message.stage, stage);
        if let MessageId::Copy(original, _) = message.id {
            return broadcast::count(cx, original, before, stage).map(|()| true);
        }
        attachments::follow_stage(cx, message)?;
        match (message.id, message.from.place) {
            _ if message.is_notice => {}
            (MessageId::Sent(id), Place::There(from)) => self.add(from, id, stage),
            _ => receipts::leave(cx, message, None)?,
        }
        Ok(true)
    }

    pub fn add(&mut self, workspace: WorkspaceKey, id: Id, stage: Stage) {
        self.0.entry((workspace, stage)).or_default().push(id);
    }

    pub fn announce(self, cx: &mut Cx) -> Result<()> {
        for ((workspace, stage), ids) in self.0 {
            for ids in ids.chunks(MAX_RECEIPTS_AT_ONCE) {
                outbox::push(cx, workspace, &Op::Receipts { ids: ids.to_vec(), stage })?;
            }
        }
        Ok(())
    }
}

/// Takes in what `workspace` says of messages that were sent to it. Other IDs are ignored.
pub fn hear_receipts(cx: &mut Cx, workspace: WorkspaceKey, ids: &[Id], stage: Stage) -> Result<()> {
    let mut advances = Advances::default();
    for id in ids {
        let Some(mut message) = sent_to(cx, workspace, *id)? else { continue };
        if message.review().is_none() && advances.advance(cx, &mut message, stage)? {
            // It was on its way when its grant was revoked.
            message.refusal.take_if(|(by, _)| *by == Origin::Operator && stage >= Stage::Delivered);
            cx.put(MESSAGES, &message.id, &message)?;
        }
    }
    Ok(())
}

/// The message `id`, if it has left for `workspace`.
pub fn sent_to(cx: &Cx, workspace: WorkspaceKey, id: Id) -> Result<Option<Message>> {
    let message = cx.get(MESSAGES, &MessageId::Sent(id))?;
    Ok(message.filter(|sent| sent.to.place == Place::There(workspace) && sent.stage > Stage::Held))
}

/// Who must act before `message` goes further.
pub fn waiting_on(cx: &Cx, message: &Message) -> Result<Option<String>> {
    let on_its_way = match message.topic {
        Some(Topic::Review(review)) => return reviews::waiting_on(cx, &reviews::load(cx, review)?),
        Some(Topic::Task(task)) if task == message.id.id() => {
            tasks::waiting_on(cx, &cx.expect(TASKS, &task)?)?
        }
        _ => in_transit(cx, message)?,
    };
    on_its_way.map_or_else(|| unattended(cx, message), |waiting_on| Ok(Some(waiting_on)))
}

/// Why nothing is to be expected of the recipient for now, even once it has `message`.
pub fn unattended(cx: &Cx, message: &Message) -> Result<Option<String>> {
    let is_unread = message.stage < Stage::AdapterReceived && message.refusal.is_none();
    if message.stalled.is_some() || !is_unread || message.audience.is_some() {
        return wakes::stalls::waiting_on(cx, message);
    }
    wakes::asleep(cx, &message.to, message.review().is_some())
}

/// What a message for another workspace waits on, until it has been delivered there.
pub fn in_transit(cx: &Cx, message: &Message) -> Result<Option<String>> {
    let Place::There(workspace) = message.to.place else { return Ok(None) };
    if message.refusal.is_some() || message.stage >= Stage::Delivered {
        return Ok(None);
    }
    let held =
        message.waits_in.map(|thread| threads::approval(cx, threads::outbound(workspace, thread)));
    if let Some(approval) = held.transpose()?.flatten() {
        return Ok(Some(format!("your operator: `pairtask approve {approval}`")));
    }
    link::waiting_on(cx, workspace).map(Some)
}
