//! The way in to the broker, bound to one caller.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use tokio::sync::{oneshot, watch};

use super::commit::{Call, Order, Wait, now};
use crate::{
    broker::{self, Caller, Member, Occasion, Query, Role, Rule, Setting},
    model::{Code, Error, Result, limits::CLI_PAGE_BYTES},
    store::Store,
};

#[derive(Clone)]
pub struct Access {
    pub caller: Caller,
    pub page_bytes: usize,
    pub setting: Arc<Setting>,
    /// Moves on whenever something that the operator can see may have changed.
    pub revision: watch::Sender<u64>,
    store: Arc<Store>,
    orders: mpsc::Sender<Order>,
}

impl Access {
    /// The node's own access, from which every other is made.
    pub fn new(
        store: Arc<Store>,
        setting: Arc<Setting>,
        orders: mpsc::Sender<Order>,
        revision: watch::Sender<u64>,
    ) -> Self {
        Self { caller: Caller::Node, page_bytes: CLI_PAGE_BYTES, setting, revision, store, orders }
    }

    /// For a change that no commit records.
    pub fn note_change(&self) {
        self.revision.send_modify(|revision| *revision += 1);
    }

    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    /// Reads the last commit.
    pub fn ask<Q: Query>(&self, query: Q) -> Result<Q::Reply> {
        let Self { caller, page_bytes, setting, .. } = self;
        let occasion = Occasion { setting, now: now(), caller, page_bytes: *page_bytes };
        self.store.read(|txn| broker::ask(txn, occasion, query))
    }

    /// Queues `operation` at once, in the order of the calls; the future is its committed reply.
    pub fn submit<R>(&self, operation: R) -> impl Future<Output = Result<R::Reply>> + use<R>
    where
        R: Rule<Reply: Send> + Send + 'static,
    {
        self.queue(operation, None)
    }

    /// Submits `operation`, and again with each new mail while its reply `is_empty`.
    pub async fn wait<R>(
        &self,
        operation: R,
        at_most: Duration,
        is_empty: fn(&R::Reply) -> bool,
    ) -> Result<R::Reply>
    where
        R: Rule<Reply: Send> + Clone + Send + 'static,
    {
        let Member(inbox) = Member::admit(&self.caller)?;
        let wait = Wait { inbox, until: Instant::now() + at_most, copy: R::clone, is_empty };
        self.queue(operation, Some(wait)).await
    }

    pub fn copy_store(&self, to: &std::path::Path) -> Result<()> {
        self.store.copy_to(to)
    }

    /// Lets the writer finish what is queued, close the store and end.
    pub fn stop_writer(&self) {
        self.orders.send(Order::Stop).ok();
    }

    fn queue<R>(
        &self,
        operation: R,
        wait: Option<Wait<R>>,
    ) -> impl Future<Output = Result<R::Reply>> + use<R>
    where
        R: Rule<Reply: Send> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let (caller, page_bytes) = (self.caller.clone(), self.page_bytes);
        let call =
            Call { operation: Some(operation), caller, page_bytes, wait, result: None, reply };
        self.orders.send(Order::Run(Box::new(call))).ok();
        async {
            answer.await.unwrap_or_else(|_| {
                Err(Error::new(Code::NodeUnavailable, "the node is stopping", "try again"))
            })
        }
    }
}
