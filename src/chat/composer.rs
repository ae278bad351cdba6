//! The message being written, and who will get it.

use ratatui::style::Style;
use ratatui_textarea::{TextArea, WrapMode};

use crate::model::{
    MessageId,
    frame::Origin,
    harmless,
    ops::{Circle, ConversationView, NodeStatus, Said, SendMessage},
};

pub struct Composer {
    pub input: TextArea<'static>,
    pub reply: Option<Reply>,
}

pub struct Reply {
    to: String,
    /// None where the operator only looked on, and so cannot answer that very message.
    answers: Option<MessageId>,
}

pub fn text_area() -> TextArea<'static> {
    let mut input = TextArea::default();
    input.set_cursor_line_style(Style::new());
    input.set_wrap_mode(WrapMode::WordOrGlyph);
    input
}

/// Terminals paste a line's end as a carriage return.
pub fn pasted(text: &str) -> String {
    harmless(&text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl Composer {
    pub fn new() -> Self {
        Self { input: text_area(), reply: None }
    }

    pub fn text(&self) -> String {
        self.input.lines().join("\n")
    }

    pub fn reply_to(&mut self, Said { frame, is_notice, .. }: &Said) {
        let is_own = frame.origin == Origin::Operator;
        let took_part = is_own || ["operator", "*"].contains(&&*frame.to);
        self.reply = Some(Reply {
            to: if is_own { frame.to.clone() } else { frame.from.clone() },
            answers: (took_part && !is_notice).then_some(frame.message_id),
        });
    }

    /// What Enter would send. The line above the input is made from the same value.
    pub fn message(&self, conversation: &ConversationView) -> SendMessage {
        let whole = self.text();
        let named = whole
            .strip_prefix('@')
            .map(|rest| rest.split_once(char::is_whitespace).unwrap_or((rest, "")));
        let to = match (named, &self.reply, &conversation.with) {
            (Some((address, _)), ..) => address.trim_end_matches([':', ',']).to_owned(),
            (_, Some(reply), _) => reply.to.clone(),
            (.., Circle::Everyone | Circle::Room(_)) => "*".to_owned(),
            (.., Circle::Agent(agent)) => agent.to_string(),
            (.., Circle::Workspace(_)) => format!("operator@{}", conversation.name),
        };
        let is_in_room = matches!(conversation.with, Circle::Room(_)) && !to.contains('@');
        let answers =
            self.reply.as_ref().filter(|reply| reply.to == to).and_then(|reply| reply.answers);
        SendMessage {
            to,
            text: named.map_or(&*whole, |(_, text)| text).to_owned(),
            in_reply_to: answers.map(|id| id.to_string()),
            room: is_in_room.then(|| conversation.name.clone()),
            ..SendMessage::default()
        }
    }

    /// The addresses that start as the `@` word before the cursor does.
    pub fn candidates(&self, status: &NodeStatus) -> Vec<String> {
        let Some(typed) = self.mention() else { return Vec::new() };
        let here = status.agents.iter().map(|agent| agent.id.to_string());
        let there = status.workspaces.iter().flat_map(|workspace| {
            let agents = workspace.agents.iter().map(|agent| agent.id.as_str()).chain(["operator"]);
            agents.map(|agent| format!("{agent}@{}", workspace.local_name))
        });
        here.chain(there)
            .filter(|address| address.to_lowercase().starts_with(&typed.to_lowercase()))
            .collect()
    }

    pub fn complete(&mut self, status: &NodeStatus) {
        let (Some(typed), Some(address)) =
            (self.mention(), self.candidates(status).into_iter().next())
        else {
            return;
        };
        for _ in typed.chars() {
            self.input.delete_char();
        }
        self.input.insert_str(address + " ");
    }

    fn mention(&self) -> Option<String> {
        let cursor = self.input.cursor();
        let before: String = self.input.lines().get(cursor.0)?.chars().take(cursor.1).collect();
        Some(before.rsplit(char::is_whitespace).next()?.strip_prefix('@')?.to_owned())
    }
}
