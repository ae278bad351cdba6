//! What the screen shows. No call holds up a key: each runs beside the loop, and ends in an update.

use std::rc::Rc;

use futures::{FutureExt, future::LocalBoxFuture, stream::FuturesUnordered};
use ratatui::widgets::ListState;
use ratatui_textarea::TextArea;

use super::{
    actions::Question, board::Board, composer::Composer, loading::Loading, transcript::Transcript,
};
use crate::{
    client::Client,
    model::{
        Error,
        invitation::Slot,
        ops::{Circle, ConversationView, NodeStatus, Operation},
    },
    render::paint::Tone,
};

pub struct App {
    pub status: NodeStatus,
    pub conversations: Vec<ConversationView>,
    pub conversation_list: ListState,
    pub escalated: usize,
    pub tab: Tab,
    pub focus: Focus,
    pub transcript: Transcript,
    pub composer: Composer,
    /// Those of other conversations, since a draft must not change its recipient unasked.
    pub drafts: Vec<(Circle, Composer)>,
    /// The prompt whose answer is on its way, to come back if that fails.
    pub answered: Option<Overlay>,
    /// Of the tab that is open.
    pub board: Board,
    pub overlay: Option<Overlay>,
    /// Stands in the footer until the next key.
    pub notice: Option<(Tone, String)>,
    pub is_node_away: bool,
    /// Whether the terminal's window has the keyboard, as far as it says.
    pub is_watched: bool,
    /// The height of the pane at the last drawing.
    pub page: isize,
    pub pending: FuturesUnordered<LocalBoxFuture<'static, Update>>,
    pub client: Rc<Client>,
    /// For what the operator did not ask for, since it starts no node.
    pub onlooker: Rc<Client>,
    pub loading: Loading,
}

pub type Update = Box<dyn FnOnce(&mut App)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Chat,
    Waiting,
    Reviews,
    Tasks,
    Runs,
    People,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    List,
    Pane,
    Input,
}

pub enum Overlay {
    Help,
    /// Text to copy, with the invitation that Esc withdraws.
    Note(String, Option<Slot>),
    Prompt(Question, Box<TextArea<'static>>),
}

impl Tab {
    pub const ALL: [Self; 6] =
        [Self::Chat, Self::Waiting, Self::Reviews, Self::Tasks, Self::Runs, Self::People];
}

impl App {
    pub fn new(client: Client, status: NodeStatus) -> Self {
        let mut app = Self {
            status,
            conversations: Vec::new(),
            conversation_list: ListState::default(),
            escalated: 0,
            tab: Tab::Chat,
            focus: Focus::List,
            transcript: Transcript::new(Circle::Everyone, None),
            composer: Composer::new(),
            drafts: Vec::new(),
            answered: None,
            board: Board::default(),
            overlay: None,
            notice: None,
            is_node_away: false,
            is_watched: true,
            page: 1,
            pending: FuturesUnordered::new(),
            onlooker: Rc::new(client.onlooker()),
            client: Rc::new(client),
            loading: Loading::default(),
        };
        app.watch(None);
        app
    }

    pub fn conversation(&self) -> Option<&ConversationView> {
        self.conversations.iter().find(|it| it.with == self.transcript.with)
    }

    pub fn waiting(&self) -> usize {
        self.status.approvals + self.status.decisions.len() + self.escalated
    }

    pub fn open_tab(&mut self, tab: Tab) {
        (self.tab, self.focus, self.board) = (tab, Focus::List, Board::default());
        self.refresh();
    }

    pub fn open_conversation(&mut self, with: Circle, query: Option<String>) {
        let draft = self.take_draft(&with);
        self.drafts
            .push((self.transcript.with.clone(), std::mem::replace(&mut self.composer, draft)));
        if with == self.transcript.with {
            self.composer = self.drafts.pop().map_or_else(Composer::new, |(_, draft)| draft);
        }
        self.drafts.retain(|(_, draft)| !draft.input.is_empty());
        self.transcript = Transcript::new(with, query);
        self.refresh();
    }

    pub fn take_draft(&mut self, with: &Circle) -> Composer {
        self.drafts
            .extract_if(.., |(circle, _)| circle == with)
            .next()
            .map_or_else(Composer::new, |(_, draft)| draft)
    }

    /// Runs `work` beside the loop, and hands its outcome to `then`.
    pub fn after<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.pending.push(
            work.map(|outcome| Box::new(|app: &mut Self| then(app, outcome)) as Update)
                .boxed_local(),
        );
    }

    /// Makes a call that the operator asked for, and shows its failure.
    pub fn call<O: Operation + 'static>(
        &self,
        operation: O,
        then: impl FnOnce(&mut Self, O::Reply) + 'static,
    ) {
        let client = Rc::clone(&self.client);
        self.after(async move { client.call(operation).await }, |app, outcome| match outcome {
            Ok(reply) => {
                app.answered = None;
                then(app, reply)
            }
            Err(error) => app.fail(&error),
        });
    }

    pub fn fail(&mut self, error: &Error) {
        self.overlay = self.overlay.take().or(self.answered.take());
        self.notice = Some((Tone::Bad, format!("{}; {}", error.message, error.hint)));
    }
}
