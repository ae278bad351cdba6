//! Keeping what the screen shows as the node has it.

use std::{rc::Rc, time::Duration};

use super::{
    app::{App, Tab},
    board::{Item, TIME_TO_SEE},
    details,
};
use crate::{
    client::Client,
    model::{
        Code, Result,
        ops::{
            Acknowledge, Approvals, AwaitChange, Circle, Conversations, ListReviews, ListRuns,
            ListTasks, NodeStatus, Status,
        },
    },
};

/// At most one of each is under way.
#[derive(Default)]
pub struct Loading {
    overview: bool,
    overview_again: bool,
    older: bool,
    detail: bool,
    detail_is_old: bool,
    reading: bool,
}

/// A busy node changes thousands of times a second.
const BETWEEN_REFRESHES: Duration = Duration::from_millis(80);

impl App {
    pub fn refresh(&mut self) {
        if std::mem::replace(&mut self.loading.overview, true) {
            self.loading.overview_again = true;
            return;
        }
        let (client, tab, pages) = (Rc::clone(&self.onlooker), self.tab, self.board.further_pages);
        let read = self.transcript.request(None);
        let fetch = async move {
            let (status, list) =
                (client.call(Status {}).await?, client.call(Conversations {}).await?);
            let runs = client.call(ListRuns { cursor: None, escalated: true }).await?.runs;
            let escalated: Vec<_> = runs.into_iter().map(|run| Item::Run(Box::new(run))).collect();
            let page = if tab == Tab::Chat { Some(client.call(read.clone()).await?) } else { None };
            let (items, has_more) = items(&client, tab, pages, &status, &escalated).await?;
            Ok(move |app: &mut Self| {
                (app.status, app.conversations, app.escalated) =
                    (status, list.conversations, escalated.len());
                if let Some(page) = page.filter(|_| app.is_showing(&read.with, &read.query)) {
                    app.transcript.take_newest(page);
                }
                if app.tab == tab {
                    app.board.take(items, has_more);
                    // A task's messages change without the task.
                    app.loading.detail_is_old |= tab == Tab::Tasks;
                }
            })
        };
        self.after(fetch, |app, outcome| {
            app.loading.overview = false;
            if let Some(update) = app.quietly(outcome) {
                update(app);
            }
            if std::mem::take(&mut app.loading.overview_again) {
                app.refresh();
            }
        });
    }

    /// Starts what the last drawing calls for.
    pub fn follow_up(&mut self) {
        if self.is_node_away || self.overlay.is_some() {
            return;
        }
        if self.tab == Tab::Chat {
            self.load_older();
            return self.acknowledge_visible();
        }
        if let Some(detail) = self.board.detail.as_mut().filter(|detail| detail.shown_at.is_none())
        {
            detail.shown_at = Some(std::time::Instant::now());
            // The footer then offers the keys that decide.
            self.after(tokio::time::sleep(TIME_TO_SEE), |_, ()| {});
        }
        if self.board.place().is_some_and(|at| at + 5 > self.board.items.len())
            && std::mem::take(&mut self.board.has_more)
        {
            self.board.further_pages += 1;
            self.refresh();
        }
        self.load_detail();
    }

    fn is_showing(&self, with: &Circle, query: &Option<String>) -> bool {
        self.transcript.with == *with && self.transcript.query == *query
    }

    /// The heading already says when the node is away.
    fn quietly<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome
            .inspect_err(|error| {
                if error.code != Code::NodeUnavailable {
                    self.fail(error)
                }
            })
            .ok()
    }

    pub fn watch(&mut self, seen: Option<u64>) {
        let client = Rc::clone(&self.onlooker);
        let wait = async move {
            if seen.is_some() {
                tokio::time::sleep(BETWEEN_REFRESHES).await;
            }
            client.call(AwaitChange { seen }).await
        };
        self.after(wait, |app, outcome| {
            app.is_node_away = outcome.is_err();
            let client = Rc::clone(&app.onlooker);
            match app.quietly(outcome) {
                Some(now) => {
                    app.refresh();
                    app.watch(Some(now.revision));
                }
                None => app.after(async move { client.outlast_connection().await }, |app, ()| {
                    app.watch(Some(0))
                }),
            }
        });
    }

    fn load_older(&mut self) {
        let Some(cursor) = self.transcript.wants_older().filter(|_| !self.loading.older) else {
            return;
        };
        self.loading.older = true;
        let (client, read) = (Rc::clone(&self.onlooker), self.transcript.request(Some(cursor)));
        self.after(async move { (client.call(read.clone()).await, read) }, |app, (page, read)| {
            app.loading.older = false;
            let page = app.quietly(page);
            if app.is_showing(&read.with, &read.query) && app.transcript.older == read.cursor {
                match page {
                    Some(page) => app.transcript.take_older(page),
                    None => app.transcript.older = None,
                }
            }
        });
    }

    fn load_detail(&mut self) {
        let shown = self
            .board
            .detail
            .as_ref()
            .filter(|_| !self.loading.detail_is_old)
            .map(|detail| &detail.version);
        let is_due = |item: &&Item| !self.loading.detail && shown != Some(&item.version());
        let Some(item) = self.board.current().filter(is_due).cloned() else { return };
        (self.loading.detail, self.loading.detail_is_old) = (true, false);
        let client = Rc::clone(&self.onlooker);
        self.after(
            async move { (details::of(&client, &item).await, item) },
            |app, (rows, item)| {
                app.loading.detail = false;
                match app.quietly(rows) {
                    Some(rows) => app.board.show(&item, rows),
                    // What cannot be shown must not be decided.
                    None => (app.board.selected, app.board.detail) = (None, None),
                }
            },
        );
    }

    /// Acknowledging starts the time for which attachments are kept, so those wait for `m`.
    fn acknowledge_visible(&mut self) {
        if !self.is_watched || self.loading.reading {
            return;
        }
        let visible =
            self.transcript.messages.get_mut(self.transcript.headed.clone()).unwrap_or_default();
        let read = visible.iter_mut().filter(|said| said.frame.attachments.is_empty());
        let ids: Vec<_> = read
            .filter_map(|said| {
                std::mem::take(&mut said.is_unread).then(|| said.frame.message_id.to_string())
            })
            .collect();
        if !ids.is_empty() {
            self.loading.reading = true;
            let (client, read) = (
                Rc::clone(&self.onlooker),
                Acknowledge { message_id: None, message_ids: Some(ids) },
            );
            self.after(async move { client.call(read).await }, |app, outcome| {
                app.loading.reading = false;
                app.quietly(outcome);
            });
        }
    }
}

/// A tab's items, and whether there are older ones.
async fn items(
    client: &Client,
    tab: Tab,
    further_pages: usize,
    status: &NodeStatus,
    escalated: &[Item],
) -> Result<(Vec<Item>, bool)> {
    let (mut items, mut cursor) = (Vec::new(), None);
    for _ in 0..=further_pages {
        match tab {
            Tab::Chat => {}
            Tab::Waiting => {
                items.extend(status.decisions.iter().cloned().map(Item::Decision));
                items.extend(
                    client
                        .call(Approvals {})
                        .await?
                        .approvals
                        .into_iter()
                        .map(Box::new)
                        .map(Item::Approval),
                );
                items.extend_from_slice(escalated);
            }
            Tab::People => {
                items.extend(status.agents.iter().cloned().map(Item::Agent));
                items.extend(status.workspaces.iter().cloned().map(Box::new).map(Item::Workspace));
            }
            Tab::Reviews => {
                let page = client.call(ListReviews { cursor }).await?;
                items.extend(page.reviews.into_iter().map(Box::new).map(Item::Review));
                cursor = page.next_cursor;
            }
            Tab::Tasks => {
                let page = client.call(ListTasks { status: None, cursor }).await?;
                items.extend(page.tasks.into_iter().map(Item::Task));
                cursor = page.next_cursor;
            }
            Tab::Runs => {
                let page = client.call(ListRuns { cursor, escalated: false }).await?;
                items.extend(page.runs.into_iter().map(Box::new).map(Item::Run));
                cursor = page.next_cursor;
            }
        }
        if cursor.is_none() {
            break;
        }
    }
    Ok((items, cursor.is_some()))
}
