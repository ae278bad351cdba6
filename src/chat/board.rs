//! A list beside the detail of what is selected in it, as every tab but the first has.

use std::time::{Duration, Instant};

use ratatui::{text::Line, widgets::ListState};
use serde::Serialize;

use super::rows::{Row, wrap_all};
use crate::{
    model::{
        excerpt,
        frame::Origin,
        label,
        ops::{AgentView, ApprovalKind, ApprovalView, OpenDecision, WorkspaceView},
        review::ReviewView,
        run::RunView,
        task::TaskView,
    },
    render::{self, ago},
};

#[derive(Default)]
pub struct Board {
    pub items: Vec<Item>,
    /// By key, so that nothing can come or move under the cursor.
    pub selected: Option<String>,
    pub detail: Option<Detail>,
    pub list: ListState,
    /// How many pages beyond the first have been asked for, and whether there is another.
    pub further_pages: usize,
    pub has_more: bool,
    pub is_loaded: bool,
}

#[derive(Clone, Serialize)]
pub enum Item {
    Approval(Box<ApprovalView>),
    Decision(OpenDecision),
    Review(Box<ReviewView>),
    Task(TaskView),
    Run(Box<RunView>),
    Agent(AgentView),
    Workspace(Box<WorkspaceView>),
}

pub struct Detail {
    /// All of the item that it was made from.
    pub version: String,
    pub top: usize,
    /// When it was first drawn.
    pub shown_at: Option<Instant>,
    rows: Vec<Row>,
    wrapped: Option<(u16, Vec<Line<'static>>)>,
}

/// A key that comes sooner than this after a drawing was meant for what was there before.
pub const TIME_TO_SEE: Duration = Duration::from_millis(400);

impl Board {
    pub fn place(&self) -> Option<usize> {
        self.items.iter().position(|item| Some(item.key()) == self.selected)
    }

    pub fn current(&self) -> Option<&Item> {
        self.items.get(self.place()?)
    }

    /// The selected item, once the operator has had time to see it as it now is.
    pub fn seen(&self) -> Option<&Item> {
        let detail = self
            .detail
            .as_ref()
            .filter(|it| it.shown_at.is_some_and(|at| at.elapsed() >= TIME_TO_SEE))?;
        self.current().filter(|item| item.version() == detail.version)
    }

    pub fn select_on(&mut self, steps: isize) {
        let moved = self.place().map_or(0, |at| at.saturating_add_signed(steps));
        let key = self.items.get(moved).or(self.items.last()).map(Item::key);
        if key != self.selected {
            (self.selected, self.detail) = (key, None);
        }
    }

    /// Only on opening the tab is anything selected unasked.
    pub fn take(&mut self, items: Vec<Item>, has_more: bool) {
        (self.items, self.has_more) = (items, has_more);
        if self.place().is_none() {
            (self.selected, self.detail) = (None, None);
        }
        if !std::mem::replace(&mut self.is_loaded, true) {
            self.select_on(0);
        }
    }

    pub fn show(&mut self, item: &Item, rows: Vec<Row>) {
        if self.selected == Some(item.key()) {
            let (version, before) = (item.version(), self.detail.take());
            let top = before.as_ref().map_or(0, |before| before.top);
            let shown_at = before
                .filter(|before| before.version == version)
                .and_then(|before| before.shown_at);
            self.detail = Some(Detail { version, top, shown_at, rows, wrapped: None });
        }
    }
}

impl Detail {
    /// Those on the screen, and how many there are in all.
    pub fn lines(&mut self, width: u16, height: usize) -> (Vec<Line<'static>>, usize) {
        self.wrapped.take_if(|(wrapped_for, _)| *wrapped_for != width);
        let (_, all) = self.wrapped.get_or_insert_with(|| (width, wrap_all(&self.rows, width)));
        self.top = self.top.min(all.len().saturating_sub(height));
        (all[self.top..].iter().take(height).cloned().collect(), all.len())
    }
}

impl Item {
    pub fn key(&self) -> String {
        match self {
            Self::Approval(approval) => approval.id.to_string(),
            Self::Decision(decision) => decision.message_id.to_string(),
            Self::Review(review) => review.id().map(|id| id.to_string()).unwrap_or_default(),
            Self::Task(task) => task.task_id.to_string(),
            Self::Run(run) => run.run_id.to_string(),
            Self::Agent(agent) => format!("@{}", agent.id),
            Self::Workspace(workspace) => workspace.key.to_string(),
        }
    }

    pub fn version(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Its two lines in the list: what it is, and how it stands.
    pub fn summary(&self) -> [String; 2] {
        let mark = |origin| if origin == Origin::Remote { "[remote] " } else { "" };
        match self {
            Self::Approval(approval) => {
                let with = approval.workspace.as_ref().map(ToString::to_string).unwrap_or_default();
                let what = match approval.kind {
                    ApprovalKind::InboundReview => "Review from",
                    ApprovalKind::InboundTask => "Task from",
                    ApprovalKind::Pairing => "Pairing",
                    ApprovalKind::OutboundCode => "Code to",
                    ApprovalKind::OutboundContext => "More code to",
                    ApprovalKind::OutboundMessage => "Message to",
                    ApprovalKind::OutboundVerdict => "Verdict to",
                };
                let is_inbound = matches!(
                    approval.kind,
                    ApprovalKind::InboundReview | ApprovalKind::InboundTask
                );
                let worry = if approval.findings.is_empty() { "" } else { "credential? " };
                [
                    format!("{what} {with}"),
                    format!(
                        "{}{worry}{}",
                        if is_inbound { "[remote] " } else { "" },
                        ago(approval.created_at)
                    ),
                ]
            }
            Self::Decision(decision) => {
                [format!("{} asks", decision.agent), decision.summary.clone()]
            }
            Self::Review(review) => [
                format!("{} → {}", review.from, review.to),
                format!("{} {}", render::reviews::state(review), mark(review.origin)),
            ],
            Self::Task(task) => {
                [task.title.clone(), format!("{}{}", mark(task.origin), task.status)]
            }
            Self::Run(run) => [
                excerpt(run.task.as_deref().unwrap_or_default()).to_owned(),
                format!("{}{}, round {}", mark(run.origin), run.phase, run.iteration),
            ],
            Self::Agent(agent) => {
                let said = agent
                    .status
                    .as_ref()
                    .map(|it| format!("{}, {}", label(&it.declared.state), ago(it.at)));
                [agent.id.to_string(), said.unwrap_or_else(|| agent.wake.briefly().to_owned())]
            }
            Self::Workspace(workspace) => {
                [format!("@{}", workspace.local_name), render::workspaces::link_state(workspace)]
            }
        }
    }
}
