//! Sending. A plain message, one that opens a task and one inside a task all take this path.

use std::path::PathBuf;

use serde::Serialize;

use super::{
    attachments::{self, Staged},
    broadcast, inbox,
    messages::{self, Histories},
    stages, threads,
};
use crate::{
    broker::{
        Cx, Effect, Member, Query, Rule, addresses, approvals::Suspects, credentials, decisions,
        retries::RetryKey, tasks,
    },
    model::{
        Code, Endpoint, Error, MessageId, Name, Place, Result, WorkspaceKey,
        code::Finding,
        frame::Stage,
        ops::{CreateTask, SendInTask, SendMessage, Sent},
    },
    store::{
        records::{Message, Topic},
        tables::{MESSAGES, TASKS, TEXTS, WORKSPACES},
    },
};

#[derive(Clone, Serialize)]
pub enum Composed {
    Message(SendMessage),
    Task(CreateTask),
    InTask(SendInTask),
}

/// Authorises a message before its attachments are copied.
pub struct Route<'a>(pub &'a Composed);

pub enum Routed {
    /// The retry key has been used, and this is the message that it made.
    Again(Box<Sent>),
    Here,
    /// With the paths that stay home from that workspace.
    Away(Vec<String>),
}

pub struct Post {
    composed: Composed,
    staged: Option<Staged>,
    /// The credentials in its words, if they have been looked for.
    findings: Option<Vec<Finding>>,
}

/// Where a message goes, and what it belongs to.
struct Plan {
    to: Endpoint,
    is_to_all: bool,
    parent: Option<Message>,
    topic: Option<Topic>,
    room: Option<Name>,
}

/// Its scan holds up the node's own thread for a tenth of a millisecond.
const SHORT_TEXT_BYTES: usize = 8 << 10;

impl Composed {
    pub fn attachments(&self) -> &[PathBuf] {
        self.parts().2.as_deref().unwrap_or_default()
    }

    fn text(&self) -> &str {
        match self {
            Self::Task(task) if task.description.is_empty() => &task.title,
            _ => self.parts().0,
        }
    }

    fn title(&self) -> &str {
        if let Self::Task(task) = self { &task.title } else { "" }
    }

    fn scan(&self) -> Vec<Finding> {
        credentials::scan_texts([("title", self.title()), ("message", self.text())])
    }

    fn parts(&self) -> (&str, &Option<String>, &Option<Vec<PathBuf>>) {
        let (Self::Message(SendMessage { text, key, attachments, .. })
        | Self::Task(CreateTask { description: text, key, attachments, .. })
        | Self::InTask(SendInTask { text, key, attachments, .. })) = self;
        (text, key, attachments)
    }

    fn retry_key(&self, sender: &Name) -> Result<RetryKey> {
        RetryKey::new(sender, self.parts().1.as_deref(), self)
    }

    fn plan(&self, cx: &Cx, sender: &Name) -> Result<Plan> {
        messages::check_text(cx, self.text())?;
        attachments::check_count(self.attachments().len())?;
        let simple = |to, topic| Plan { to, is_to_all: false, parent: None, topic, room: None };
        match self {
            Self::Message(send) => plan_message(cx, sender, send),
            Self::Task(task) => Ok(simple(tasks::assignee(cx, sender, task)?, None)),
            Self::InTask(send) => {
                let (task, to) = tasks::other_party(cx, sender, &send.task_id)?;
                Ok(simple(addresses::authorise(cx, sender, to)?, Some(Topic::Task(task))))
            }
        }
    }
}

impl Post {
    /// Where it is plain that a short message will leave, this spares the writer the scan.
    pub fn new(composed: Composed, staged: Option<Staged>) -> Self {
        let is_plain = matches!(&composed, Composed::Message(send)
            if send.to.contains('@') && send.text.len() <= SHORT_TEXT_BYTES);
        Self {
            findings: (is_plain && credentials::are_loaded()).then(|| composed.scan()),
            composed,
            staged,
        }
    }
}

impl Query for Route<'_> {
    type By = Member;
    type Reply = Routed;

    fn answer(self, cx: &Cx, Member(sender): Member) -> Result<Routed> {
        if let Some(first) = first_result(cx, &self.0.retry_key(&sender)?)? {
            return Ok(Routed::Again(Box::new(first)));
        }
        Ok(match self.0.plan(cx, &sender)?.to.place {
            Place::Here => Routed::Here,
            Place::There(workspace) => {
                Routed::Away(cx.expect(WORKSPACES, &workspace)?.grants.exclude)
            }
        })
    }
}

impl Rule for Post {
    type By = Member;
    type Reply = Sent;

    fn apply(self, cx: &mut Cx, Member(sender): Member) -> Result<Sent> {
        let Self { composed, staged, findings } = self;
        let retry = composed.retry_key(&sender)?;
        if let Some(first) = first_result(cx, &retry)? {
            staged.into_iter().for_each(|staged| cx.effect(Effect::DiscardFiles(staged.folder)));
            return Ok(first);
        }
        let Plan { to, is_to_all, parent, topic, room } = composed.plan(cx, &sender)?;
        messages::spend_allowance(cx, &sender)?;
        let (id, text) = (cx.mint()?, composed.text());
        let mut message = Message {
            ack_requested: !matches!(&composed, Composed::Message(send) if send.ack_requested == Some(false)),
            in_reply_to: parent.as_ref().map(|parent| parent.id.public()),
            topic,
            room,
            ..messages::draft(cx, MessageId::Sent(id), Endpoint::here(sender), to, text)
        };
        if let Composed::Task(task) = &composed {
            message.topic = Some(Topic::Task(id));
            tasks::open(cx, &message, task.title.clone())?;
        }
        if let Some(staged) = &staged {
            attachments::adopt(cx, &mut message, staged)?;
        }
        broadcast::open_room(cx, &message)?;
        cx.put(TEXTS, &message.id, &text.to_owned())?;
        match message.to.place {
            _ if is_to_all => broadcast::deliver(cx, &mut message)?,
            Place::Here => {
                inbox::check_space(cx, &message)?;
                messages::deliver(cx, &mut message, Histories::Both)?;
            }
            Place::There(workspace) => {
                let findings = findings.unwrap_or_else(|| composed.scan());
                let mut suspects = Suspects::unreleased(cx, workspace, findings)?;
                if let Some(staged) = staged {
                    suspects.add(attachments::suspects(cx, workspace, staged)?);
                }
                send_away(cx, workspace, &mut message, parent.as_ref(), suspects)?;
            }
        }
        if message.waits_in.is_none() {
            tasks::note_message(cx, &message)?;
        }
        parent.map_or(Ok(()), |parent| decisions::note_reply(cx, &parent, &message))?;
        retry.remember(cx, id)?;
        sent(cx, &message)
    }
}

/// Stores a message for `workspace` and lets it leave, or holds it: for its own sake, or behind
/// something of the same task, run or thread.
pub(in crate::broker) fn send_away(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    message: &mut Message,
    parent: Option<&Message>,
    suspects: Suspects,
) -> Result<()> {
    let thread = threads::of(message, parent);
    threads::send_message(cx, workspace, thread, message, suspects)?;
    messages::enter_history(cx, message, Histories::Both)
}

fn first_result(cx: &Cx, retry: &RetryKey) -> Result<Option<Sent>> {
    let Some(id) = retry.first_result(cx)? else { return Ok(None) };
    let first = cx.get(MESSAGES, &MessageId::Sent(id))?.ok_or_else(|| {
        let why =
            format!("the key was used for {id}, which was delivered and has since been pruned");
        Error::new(Code::KeyConflict, why, "use a new key for a new message")
    })?;
    sent(cx, &first).map(Some)
}

fn sent(cx: &Cx, message: &Message) -> Result<Sent> {
    let task = message.task().map(|task| cx.expect(TASKS, &task)).transpose()?;
    Ok(Sent {
        task_id: task.as_ref().map(|task| task.id),
        status: task.map(|task| task.status),
        message_id: message.id,
        stage: message.stage,
        delivery_confirmed: message.stage >= Stage::AdapterReceived,
        recipients: message.audience.as_ref().map(|audience| audience.members.len()),
        skipped: message
            .audience
            .iter()
            .flat_map(|audience| &audience.skipped)
            .take(50)
            .cloned()
            .collect(),
        refused: message.refusal.as_ref().map(|(_, error)| error.code),
        link: message.to.place.workspace().filter(|_| message.stage == Stage::Accepted),
        waiting_on: stages::waiting_on(cx, message)?,
        beyond_link: stages::unattended(cx, message)?,
    })
}

fn plan_message(cx: &Cx, sender: &Name, send: &SendMessage) -> Result<Plan> {
    let parent = send.in_reply_to.as_deref().filter(|id| !id.is_empty());
    let parent = parent.map(|id| find_parent(cx, sender, id)).transpose()?;
    let is_to_all = send.to.trim().split('@').next() == Some("*");
    let to = if is_to_all {
        addresses::resolve(
            cx,
            &send.to.replacen('*', sender.as_str(), 1),
            send.workspace.as_deref(),
            Place::Here,
        )?
    } else {
        recipient(cx, sender, send, parent.as_ref())?
    };
    let named =
        send.room.as_deref().filter(|room| !room.is_empty()).map(Name::from_display).transpose()?;
    if to.place != Place::Here && (is_to_all || named.is_some()) {
        let why = "`*` and rooms stay inside this workspace";
        return Err(Error::new(
            Code::InvalidArgument,
            why,
            "write to one agent there, with no `room`",
        ));
    }
    // A reply stays where its question was: in that room, or in that task.
    let room = named.or(parent.as_ref().and_then(|parent| parent.room.clone()));
    let room = room.map(|room| broadcast::check_room(cx, room, sender, &to.name)).transpose()?;
    let task = parent.as_ref().and_then(Message::task).filter(|_| !is_to_all);
    let is_to_party = |task: &_| {
        tasks::other_party(cx, sender, &ToString::to_string(task))
            .is_ok_and(|(_, other)| other == to)
    };
    Ok(Plan { topic: task.filter(is_to_party).map(Topic::Task), to, is_to_all, parent, room })
}

fn find_parent(cx: &Cx, sender: &Name, id: &str) -> Result<Message> {
    let parent = messages::find(cx, sender, id).map_err(|error| match error.code {
        Code::NotFound => Error { code: Code::InvalidReply, ..error },
        _ => error,
    })?;
    if let MessageId::Offer(_) = parent.id {
        let hint = match sender.is_operator() {
            true => "answer it with `pairtask review accept` or `pairtask review decline`",
            false => "answer it with `accept_review` or `decline_review`, and `acknowledge` it",
        };
        return Err(Error::new(Code::InvalidReply, "a review's notice takes no reply", hint));
    }
    Ok(parent)
}

fn recipient(
    cx: &Cx,
    sender: &Name,
    send: &SendMessage,
    parent: Option<&Message>,
) -> Result<Endpoint> {
    // In a reply, the other party's bare name means that party, not a namesake here.
    let other = parent.map(|parent| if parent.to.is(sender) { &parent.from } else { &parent.to });
    let is_named = |other: &&Endpoint| send.to.trim().eq_ignore_ascii_case(other.name.as_str());
    let default = other.filter(is_named).map_or(Place::Here, |other| other.place);
    let to = addresses::resolve(cx, &send.to, send.workspace.as_deref(), default)?;
    if to.place != Place::Here && parent.is_some_and(|parent| parent.place() != to.place) {
        return Err(Error::new(
            Code::InvalidReply,
            "that workspace took no part in the message that you are answering",
            "reply to the message's `from`, or leave out `in_reply_to`",
        ));
    }
    addresses::authorise(cx, sender, to)
}
