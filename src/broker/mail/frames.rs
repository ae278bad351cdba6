//! Stored messages as the frames that their owners read.

use super::attachments;
use crate::{
    broker::{Cx, addresses, introductions, reviews, runs, tasks},
    model::{
        Code, Error, MessageId, Result,
        frame::{ErrorFrame, Frame, MessageFrame, Origin, WorkspaceRef},
        page::{Space, bad_cursor, fitting},
    },
    store::{
        records::{InboxEntry, Message, Topic},
        tables::TEXTS,
    },
};

/// What a frame weighs without its text, its topic and its attachments, at the most.
const ENVELOPE_BYTES: usize = 600;
/// Even beside the heaviest topic, this much of a text is shown.
const MIN_TEXT_BYTES: usize = 500;

pub fn inbox_frame(cx: &Cx, entry: &InboxEntry, message: &Message) -> Result<Frame> {
    if entry.is_refusal {
        let late = || {
            Error::new(
                Code::NotShared,
                "it was withdrawn, but had already been delivered",
                "do not resend",
            )
        };
        return Ok(
            refusal(message).unwrap_or_else(|| error_frame(message, Origin::Operator, late()))
        );
    }
    let frame = message_frame(cx, message, 0)?;
    Ok(Frame::Msg(Box::new(MessageFrame { replayed: entry.shown_in.is_some(), ..frame })))
}

/// The message as history shows it, with how far it has come.
pub fn history_frame(cx: &Cx, message: &Message, offset: usize) -> Result<MessageFrame> {
    let refused = message.refusal.as_ref().map(|(_, error)| error.code);
    Ok(MessageFrame { stage: Some(message.stage), refused, ..message_frame(cx, message, offset)? })
}

pub fn refusal(message: &Message) -> Option<Frame> {
    message.refusal.clone().map(|(origin, error)| error_frame(message, origin, error))
}

/// The message with as much of its text, from byte `offset` on, as fits a page.
fn message_frame(cx: &Cx, message: &Message, offset: usize) -> Result<MessageFrame> {
    let workspace = message.place().workspace();
    let workspace = workspace.map(|key| {
        addresses::local_name_of(cx, &key).map(|local_name| WorkspaceRef { key, local_name })
    });
    let is_to_all = message.audience.is_some() || matches!(message.id, MessageId::Copy(..));
    let mut frame = MessageFrame {
        message_id: message.id.public(),
        origin: Origin::of(&message.from),
        from: addresses::display(cx, &message.from)?,
        to: if is_to_all { "*".to_owned() } else { addresses::display(cx, &message.to)? },
        workspace: workspace.transpose()?,
        in_reply_to: message.in_reply_to,
        text: String::new(),
        next_cursor: None,
        ack_requested: message.ack_requested,
        replayed: false,
        sent_at: message.sent_at,
        stage: None,
        refused: None,
        review: None,
        task: None,
        pair_program: None,
        connection: None,
        decision: None,
        room: message.room.clone(),
        attachments: attachments::listed(cx, message)?,
    };
    let mut space = Space::new(cx.page_bytes - ENVELOPE_BYTES);
    if message.topic.is_some() || message.files.is_some() {
        add_topic(cx, message, &mut frame)?;
        space.take(&frame);
    }
    let whole = cx.expect(TEXTS, &frame.message_id)?;
    let rest = whole.get(offset..).ok_or_else(bad_cursor)?;
    frame.text = fitting(rest, space.left().max(MIN_TEXT_BYTES)).to_owned();
    frame.next_cursor =
        (frame.text.len() < rest.len()).then(|| (offset + frame.text.len()).to_string());
    Ok(frame)
}

/// A frame from the operator must not lend its origin to anyone else's words, so those stay out.
fn add_topic(cx: &Cx, message: &Message, frame: &mut MessageFrame) -> Result<()> {
    let reader = &message.to;
    match &message.topic {
        None => {}
        Some(Topic::Review(key)) => {
            let record = reviews::load(cx, *key)?;
            let mut review = reviews::view(cx, &record)?;
            if review.review_id.is_some() && review.origin != frame.origin {
                (review.scope, review.branch, review.reason) = (None, None, None);
                review.withheld.clear();
            }
            frame.review = Some(Box::new(review));
            frame.pair_program = runs::of_review(cx, &record)?
                .map(|run| runs::brief(cx, &run, reader))
                .transpose()?
                .map(Box::new);
        }
        Some(Topic::Task(task)) => frame.task = Some(tasks::reference(cx, *task, frame.origin)?),
        Some(Topic::Run(run)) => {
            frame.pair_program = Some(Box::new(runs::in_notice(cx, *run, message)?))
        }
        Some(Topic::Connection(key)) => {
            frame.connection = Some(Box::new(introductions::paired_view(cx, key)?))
        }
        Some(Topic::Decision(key)) => frame.decision = Some(key.clone()),
    }
    Ok(())
}

fn error_frame(message: &Message, origin: Origin, error: Error) -> Frame {
    let Error { code, message: text, hint } = error;
    Frame::Error(ErrorFrame { message_id: message.id, origin, code, message: text, hint })
}
