//! The words for an operator who is away. They leave the machine, so they carry no credential.

use super::{Cx, Node, Query, addresses, approvals, credentials};
use crate::{
    model::{
        Id, MessageId, Result,
        alert::{Alert, Event},
        frame::Origin,
        harmless,
    },
    store::{
        records::Topic,
        tables::{APPROVALS, MESSAGES, PROFILE, TEXTS},
    },
};

/// As a query, the alert, unless the operator has dealt with its cause meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Approval(Id),
    Message(MessageId),
}

const MAX_TEXT_BYTES: usize = 300;

impl Query for Cause {
    type By = Node;
    type Reply = Option<Alert>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Option<Alert>> {
        let (event, id, title, text, origin) = match self {
            Self::Approval(id) => {
                let Some(approval) = cx.get(APPROVALS, &id)? else { return Ok(None) };
                let title = format!("Approve or deny: {}", approvals::view(cx, approval)?.summary);
                let next = "`pairtask chat` shows it.".to_owned();
                (Event::Approval, id.to_string(), title, next, Origin::Operator)
            }
            Self::Message(id) => {
                let message = cx.expect(MESSAGES, &id)?;
                let (from, origin) =
                    (addresses::display(cx, &message.from)?, Origin::of(&message.from));
                let mark = if origin == Origin::Remote { " [remote]" } else { "" };
                let (event, title) = match message.topic {
                    Some(Topic::Decision(_)) => {
                        (Event::Decision, format!("{from} needs your decision"))
                    }
                    _ if message.inbox.is_none() => return Ok(None),
                    _ if message.is_notice => (Event::Notice, format!("News of {from}{mark}")),
                    _ => (Event::Message, format!("{from}{mark} writes")),
                };
                (event, id.public().to_string(), title, cx.expect(TEXTS, &id.public())?, origin)
            }
        };
        let workspace = cx.expect(PROFILE, &())?.name;
        Ok(Some(Alert {
            event,
            workspace,
            id,
            title: shareable(&title),
            text: shareable(&text),
            origin,
            more: 0,
        }))
    }
}

fn shareable(text: &str) -> String {
    if !credentials::scan("message", 1, text.as_bytes()).is_empty() {
        return "(left out: it has something that looks like a credential)".to_owned();
    }
    let start = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    let words: Vec<_> = start.split_whitespace().collect();
    harmless(&words.join(" ")) + if start.len() < text.len() { "…" } else { "" }
}
