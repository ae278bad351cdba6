//! Messages.

use super::{ago, line, listed, quoted, reviews};
use crate::model::{
    attachment::Attachment,
    frame::{Frame, Origin},
    label,
    ops::Sent,
};

pub fn sent(sent: &Sent) -> String {
    let skipped =
        listed(&sent.skipped).map(|names| format!("\nNot to {names}, whose inbox is full."));
    let waiting = sent.waiting_on.as_ref().map(|who| format!("\nWaiting on {who}."));
    format!("{} {}{}", sent.message_id, label(&sent.stage), skipped.or(waiting).unwrap_or_default())
}

pub fn attachments(attachments: &[Attachment]) -> String {
    let render = |file: &Attachment| {
        let shown =
            file.path.as_ref().map_or(file.name.as_str().into(), |path| path.to_string_lossy());
        format!("  Attached: {} ({} bytes)\n", line(&shown), file.bytes)
    };
    attachments.iter().map(render).collect()
}

pub fn frame(frame: &Frame) -> String {
    let mark = |origin| if origin == Origin::Remote { " [remote]" } else { "" };
    let message = match frame {
        Frame::Msg(message) => message,
        Frame::Error(error) => {
            let text = quoted(&format!("{}\n{}", line(&error.message), line(&error.hint)));
            return format!(
                "{} was refused{}: {}\n{text}",
                error.message_id,
                mark(error.origin),
                label(&error.code)
            );
        }
    };
    let reply = message.in_reply_to.map(|id| format!(", answering {id}")).unwrap_or_default();
    let refused = message.refused.map(|code| format!(", refused: {}", label(&code)));
    let stage =
        refused.or(message.stage.map(|stage| format!(", {}", label(&stage)))).unwrap_or_default();
    let room = message.room.as_ref().map(|room| format!(" in {room}"));
    let task = message.task.as_ref().map(|task| format!(" in task {}", task.task_id));
    let place = room.or(task).unwrap_or_default();
    let opened = message.task.as_ref().filter(|task| task.task_id == message.message_id.id());
    let title =
        opened.and_then(|task| task.title.as_deref()).filter(|title| *title != message.text);
    let title = title.map(quoted).unwrap_or_default();
    let files = attachments(&message.attachments);
    let decision = message.decision.as_ref().filter(|_| message.stage.is_none()).map(|_| {
        format!(
            "  Yours to decide: pairtask send {} ANSWER --reply-to {}\n",
            message.from, message.message_id
        )
    });
    let decision = decision.unwrap_or_default();
    let review = message.review.as_deref().map(reviews::words).unwrap_or_default();
    format!(
        "{}  {}{} to {}{place}, {}{reply}{stage}\n{title}{}{files}{decision}{review}",
        message.message_id,
        message.from,
        mark(message.origin),
        message.to,
        ago(message.sent_at),
        quoted(&message.text),
    )
}
