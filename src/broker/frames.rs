//! Stored messages as the frames that their owners read.

use super::{Cx, addresses, reviews};
use crate::{
    model::{
        Code, Error, Result,
        frame::{ErrorFrame, Frame, MessageFrame, Origin, WorkspaceRef},
        room::{bad_cursor, fitting},
    },
    store::{
        records::{InboxEntry, Message},
        tables::TEXTS,
    },
};

/// What a frame weighs without its text, at the most.
const ENVELOPE_BYTES: usize = 600;

pub fn inbox_frame(cx: &Cx, entry: &InboxEntry, message: &Message) -> Result<Frame> {
    if entry.is_refusal {
        return Ok(refusal(message).unwrap_or_else(|| {
            let late = "it was withdrawn, but had already been delivered";
            error_frame(
                message,
                Origin::Operator,
                Error::new(Code::NotShared, late, "do not resend"),
            )
        }));
    }
    let frame = message_frame(cx, message, 0)?;
    Ok(Frame::Msg(MessageFrame { replayed: entry.shown_in.is_some(), ..frame }))
}

pub fn refusal(message: &Message) -> Option<Frame> {
    message.refusal.clone().map(|(origin, error)| error_frame(message, origin, error))
}

/// The message with as much of its text, from byte `offset` on, as fits a page.
pub fn message_frame(cx: &Cx, message: &Message, offset: usize) -> Result<MessageFrame> {
    let whole = cx.expect(TEXTS, &message.id)?;
    let rest = whole.get(offset..).ok_or_else(bad_cursor)?;
    let text = fitting(rest, cx.page_bytes - ENVELOPE_BYTES);
    let workspace = message.from.place.workspace().or(message.to.place.workspace());
    let workspace = workspace.map(|key| {
        addresses::local_name_of(cx, &key).map(|local_name| WorkspaceRef { key, local_name })
    });
    let review = message.review.map(|key| reviews::view(cx, &reviews::load(cx, key)?));
    let (origin, mut review) = (Origin::of(&message.from), review.transpose()?);
    // A notice that the operator caused must not lend its origin to the requester's words.
    if let Some(review) = review.as_mut().filter(|r| r.review_id.is_some() && r.origin != origin) {
        (review.scope, review.branch, review.reason) = (None, None, None);
        review.withheld.clear();
    }
    Ok(MessageFrame {
        message_id: message.id,
        origin,
        from: addresses::display(cx, &message.from)?,
        to: addresses::display(cx, &message.to)?,
        workspace: workspace.transpose()?,
        in_reply_to: message.in_reply_to,
        next_cursor: (text.len() < rest.len()).then(|| (offset + text.len()).to_string()),
        text: text.to_owned(),
        ack_requested: message.ack_requested,
        replayed: false,
        sent_at: message.sent_at,
        stage: None,
        refused: None,
        review: review.map(Box::new),
    })
}

fn error_frame(message: &Message, origin: Origin, error: Error) -> Frame {
    let Error { code, message: text, hint } = error;
    Frame::Error(ErrorFrame { message_id: message.id, origin, code, message: text, hint })
}
