//! What the operator can do from the screen. Each is one of the node's operations.

use std::rc::Rc;

use super::{
    app::{App, Overlay},
    board::Item,
    composer::{Composer, text_area},
};
use crate::{
    model::{
        Code, Error, Name, Result,
        limits::{INVITATION_LASTS, ROUNDS},
        ops::{
            Acknowledge, AwaitPairing, Decide, ExtendRun, Grant, Introduction, Invite, Join,
            OpenDecision, Paired, Pause, Requests, SendInTask, SendMessage, Share, StopRun,
            Unshare, WorkspaceView,
        },
        run::Phase,
    },
    render::{self, paint::Tone},
};

/// What a prompt asks for. It holds what it is about, whatever is selected by then.
#[derive(Clone)]
pub enum Question {
    Search,
    Reason(String),
    Answer(OpenDecision),
    InTask(String),
    Invitation,
    Agents(Name),
    Repository(Name),
    Requests(Name),
    TakeBack(Name),
}

impl Question {
    pub fn title(&self) -> String {
        match self {
            Self::Search => "Search this conversation".to_owned(),
            Self::Reason(_) => "Deny, with this reason for whoever asked".to_owned(),
            Self::Answer(decision) => format!("Your answer to {}", decision.agent),
            Self::InTask(_) => "To the task's other party".to_owned(),
            Self::Invitation => "The other side's invitation".to_owned(),
            Self::Agents(with) => format!("Agents that may talk with {with}"),
            Self::Repository(with) => format!("A repository whose code may go to {with} unasked"),
            Self::Requests(with) => format!("Reviews and tasks from {with}: ask, auto or off"),
            Self::TakeBack(with) => {
                format!("Agents, or paths of repositories, to take back from {with}")
            }
        }
    }
}

impl App {
    pub fn ask(&mut self, question: Question) {
        self.overlay = Some(Overlay::Prompt(question, Box::new(text_area())));
    }

    pub fn answer(&mut self, question: Question, typed: String) -> Result<()> {
        let words = || typed.split([',', ' ']).filter(|word| !word.is_empty());
        match question {
            Question::Search => {
                self.answered = None;
                self.open_conversation(self.transcript.with.clone(), Some(typed));
            }
            Question::Reason(id) => self.decide_approval(id, false, Some(typed)),
            Question::Answer(decision) => self.answer_decision(&decision, typed),
            Question::InTask(task_id) => {
                self.call(
                    SendInTask { task_id, text: typed, attachments: None, key: retry_key() },
                    |app, _| app.say("Sent."),
                );
            }
            Question::Invitation => {
                let invitation = typed.trim().trim_start_matches("pairtask pair").parse()?;
                self.say("Pairing…");
                self.call(
                    Join {
                        invitation,
                        introduction: Introduction::default(),
                        grant: Grant::default(),
                    },
                    paired,
                );
            }
            Question::Agents(with) => {
                let agents = words().map(Name::from_display).collect::<Result<_>>()?;
                self.share(with, Grant { agents, ..Grant::default() });
            }
            Question::Repository(with) => {
                self.share(with, Grant { repos: vec![folder(typed.trim())?], ..Grant::default() })
            }
            Question::Requests(with) => {
                let requests =
                    serde_json::from_value::<Requests>(typed.trim().to_lowercase().into());
                let refuse = |_| {
                    Error::new(Code::InvalidArgument, "that is no policy", "type ask, auto or off")
                };
                self.share(
                    with,
                    Grant { requests: Some(requests.map_err(refuse)?), ..Grant::default() },
                );
            }
            Question::TakeBack(workspace) => {
                let (repos, agents): (Vec<_>, Vec<_>) =
                    words().partition(|word| word.contains('/') || *word == ".");
                let repos = repos.into_iter().map(folder).collect::<Result<_>>()?;
                let agents = agents.into_iter().map(Name::from_display).collect::<Result<_>>()?;
                self.call(Unshare { workspace, agents, repos, exclude: Vec::new() }, |app, _| {
                    app.say("Taken back.")
                });
            }
        }
        Ok(())
    }

    pub fn send(&mut self) {
        let message = self.conversation().map(|conversation| self.composer.message(conversation));
        let Some(message) = message.filter(|message| !message.text.trim().is_empty()) else {
            return;
        };
        let (client, draft) =
            (Rc::clone(&self.client), std::mem::replace(&mut self.composer, Composer::new()));
        self.transcript.go_to_end();
        let with = self.transcript.with.clone();
        let sending = async move { client.call(SendMessage { key: retry_key(), ..message }).await };
        self.after(sending, |app, outcome| match outcome {
            Ok(sent) if sent.waiting_on.is_none() && sent.skipped.is_empty() => {}
            Ok(sent) => {
                app.notice =
                    Some((Tone::Wary, render::messages::sent(&sent).lines().skip(1).collect()))
            }
            Err(error) => {
                app.open_conversation(with, None);
                let typed_since = std::mem::replace(&mut app.composer, draft).text();
                app.composer.input.insert_str(typed_since);
                app.fail(&error);
            }
        });
    }

    /// Says yes or no to the selected item, if the operator has seen it.
    pub fn decide(&mut self, yes: bool) {
        match self.board.seen().cloned() {
            Some(Item::Approval(approval)) => {
                self.decide_approval(approval.id.to_string(), yes, None)
            }
            Some(Item::Decision(decision)) => {
                self.answer_decision(&decision, if yes { "Yes." } else { "No." }.to_owned())
            }
            Some(Item::Run(run)) if run.phase == Phase::Escalated => {
                let run_id = run.run_id.to_string();
                if yes {
                    self.call(ExtendRun { run_id, rounds: ROUNDS }, |app, _| {
                        app.say("The run goes on.")
                    });
                } else {
                    self.call(StopRun { run_id }, |app, _| app.say("The run is stopped."));
                }
            }
            _ => return,
        }
        // A key that is held down decides one thing, once.
        (self.board.selected, self.board.detail) = (None, None);
    }

    pub fn invite(&mut self) {
        let (introduction, grant) = (Introduction::default(), Grant::default());
        self.call(
            Invite { introduction, expires_in: INVITATION_LASTS, address: None, grant },
            |app, invited| {
                let slot = invited.invitation.code.slot;
                app.overlay =
                    Some(Overlay::Note(render::workspaces::invitation(&invited), Some(slot)));
                app.call(AwaitPairing { slot }, paired);
            },
        );
    }

    pub fn toggle_pause(&mut self, workspace: &WorkspaceView) {
        let paused = !workspace.paused;
        self.call(
            Pause { workspace: Some(workspace.local_name.clone()), paused },
            move |app, _| {
                app.say(if paused { "Paused." } else { "Resumed." });
            },
        );
    }

    pub fn mark_all_read(&mut self) {
        let (client, mut left) =
            (Rc::clone(&self.client), self.conversation().map_or(0, |it| it.unread as usize));
        let mut read = self.transcript.request(None);
        self.transcript.messages.iter_mut().for_each(|said| said.is_unread = false);
        let marking = async move {
            loop {
                let page = client.call(read.clone()).await?;
                let unread = page.messages.iter().filter(|said| said.is_unread);
                let ids: Vec<_> = unread.map(|said| said.frame.message_id.to_string()).collect();
                left = left.saturating_sub(ids.len());
                if !ids.is_empty() {
                    client.call(Acknowledge { message_id: None, message_ids: Some(ids) }).await?;
                }
                read.cursor = page.next_cursor;
                if left == 0 || read.cursor.is_none() {
                    return Ok(());
                }
            }
        };
        self.after(marking, |app, outcome: Result<()>| {
            outcome.err().iter().for_each(|error| app.fail(error))
        });
    }

    fn say(&mut self, text: impl Into<String>) {
        self.notice = Some((Tone::Good, text.into()));
    }

    fn share(&self, workspace: Name, grant: Grant) {
        self.call(Share { workspace, grant }, |app, _| app.say("Shared."));
    }

    fn decide_approval(&self, id: String, approve: bool, reason: Option<String>) {
        self.call(Decide { id, approve, reason }, |app, decided| {
            let text = render::approvals::decided(&decided);
            if decided.connection.is_some() {
                app.overlay = Some(Overlay::Note(text, None))
            } else {
                app.say(text)
            }
        });
    }

    fn answer_decision(&self, decision: &OpenDecision, text: String) {
        let (to, id) = (decision.agent.to_string(), Some(decision.message_id.to_string()));
        let said = format!("Answered {to}: {text}");
        let answer = SendMessage {
            to,
            text,
            in_reply_to: id.clone(),
            key: retry_key(),
            ..SendMessage::default()
        };
        self.call(answer, |app, _| {
            app.call(Acknowledge { message_id: id, message_ids: None }, |app, _| app.say(said));
        });
    }
}

fn paired(app: &mut App, Paired { paired }: Paired) {
    app.overlay.take_if(|overlay| matches!(overlay, Overlay::Note(_, Some(_))));
    app.say(format!(
        "Paired with {}. Nothing is shared yet: select it under People, and press s.",
        paired.local_name
    ));
}

/// With one, a call survives a restart of the node and is made once.
fn retry_key() -> Option<String> {
    Some(format!("chat-{:032x}", rand::random::<u128>()))
}

/// No shell has expanded it.
fn folder(typed: &str) -> Result<std::path::PathBuf> {
    let in_home =
        typed.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    std::path::absolute(in_home.unwrap_or_else(|| typed.into()))
        .map_err(|e| Error::io("finding the folder", e))
}
