//! The one writer. It takes every waiting operation, applies them in one transaction, commits with
//! fsync, and only then replies and lets effects out.
//!
//! A wait for mail is parked here and tried again in the very transaction that brings the mail.
//! So no wake-up can be missed, and handing the mail out costs no commit of its own.

use std::{
    collections::BTreeSet,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use tokio::sync::{mpsc::UnboundedSender, oneshot, watch};

use crate::{
    broker::{
        self, Caller, Effect, Occasion, Rule, Setting,
        timers::{NextDeadline, Tick},
    },
    model::{Name, Result, Timestamp},
    store::{Store, Txn},
};

pub enum Order {
    Run(Box<dyn Job>),
    Stop,
}

/// An operation on its way through the loop, whatever its type.
pub trait Job: Send {
    fn run(&mut self, txn: &mut Txn, setting: &Setting, now: Timestamp) -> Vec<Effect>;
    /// The inbox that it still waits on, and until when.
    fn parked(&self) -> Option<(&Name, Instant)>;
    fn is_abandoned(&self) -> bool;
    fn finish(self: Box<Self>, commit: &Result<()>);
}

pub struct Call<R: Rule> {
    pub operation: Option<R>,
    pub caller: Caller,
    pub page_bytes: usize,
    pub wait: Option<Wait<R>>,
    pub result: Option<Result<R::Reply>>,
    pub reply: oneshot::Sender<Result<R::Reply>>,
}

pub struct Wait<R: Rule> {
    pub inbox: Name,
    pub until: Instant,
    pub copy: fn(&R) -> R,
    pub is_empty: fn(&R::Reply) -> bool,
}

pub struct Writer {
    store: Arc<Store>,
    setting: Arc<Setting>,
    parked: Vec<Box<dyn Job>>,
    deadline: Option<Timestamp>,
    revision: watch::Sender<u64>,
}

/// Bounds how long the first operation of a batch waits for the last.
const MAX_BATCH: usize = 512;
/// After a commit this slow, the next waits at most as long for its callers to come back.
const SLOW_COMMIT: Duration = Duration::from_millis(2);
/// The steady clock stops while a laptop sleeps, so a far deadline is looked at again this often.
const MAX_SLEEP: Duration = Duration::from_secs(60);
/// Keeps a deadline that cannot be written from spinning the loop.
const RETRY_DEADLINE_AFTER: Duration = Duration::from_secs(1);

/// Milliseconds are all that anyone reads, and stamps count up within one.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

impl Writer {
    pub fn new(store: Arc<Store>, setting: Arc<Setting>, revision: watch::Sender<u64>) -> Self {
        Self { store, setting, parked: Vec::new(), deadline: Some(now()), revision }
    }

    pub fn run(
        mut self,
        orders: &mpsc::Receiver<Order>,
        effects: &UnboundedSender<BTreeSet<Effect>>,
    ) {
        let (mut is_stopping, mut returning) = (false, 0);
        while !is_stopping {
            let mut batch = Vec::new();
            for order in self.gather(orders, returning) {
                match order {
                    Order::Run(job) => batch.push(job),
                    Order::Stop => is_stopping = true,
                }
            }
            let started = Instant::now();
            let answered = self.commit(batch, effects);
            // Otherwise busy callers split into two halves that take turns, and each waits for two syncs.
            returning = if answered > 1 && started.elapsed() > SLOW_COMMIT { answered } else { 0 };
        }
        self.store.close();
    }

    /// What waits, with as many of the `returning` callers as are back in time. If that is nothing,
    /// it sleeps until an order comes or a deadline is due.
    fn gather(&self, orders: &mpsc::Receiver<Order>, returning: usize) -> Vec<Order> {
        let until = Instant::now() + SLOW_COMMIT;
        let in_time = || orders.recv_timeout(until.saturating_duration_since(Instant::now())).ok();
        let mut gathered: Vec<_> = orders.try_iter().take(MAX_BATCH).collect();
        gathered
            .extend(std::iter::from_fn(in_time).take(returning.min(MAX_BATCH - gathered.len())));
        if gathered.is_empty() {
            gathered.extend(match orders.recv_timeout(self.sleep()) {
                Err(mpsc::RecvTimeoutError::Disconnected) => Some(Order::Stop),
                first => first.ok(),
            });
        }
        gathered.extend(orders.try_iter().take(MAX_BATCH - gathered.len()));
        gathered
    }

    fn sleep(&self) -> Duration {
        let until =
            |deadline| Duration::try_from(now().duration_until(deadline)).unwrap_or_default();
        let deadline = self.deadline.map(|deadline| until(deadline).min(MAX_SLEEP));
        let waits = self.parked.iter().filter_map(|job| job.parked());
        let waits = waits.map(|(_, until)| until.saturating_duration_since(Instant::now()));
        waits.chain(deadline).min().unwrap_or(Duration::MAX)
    }

    /// Gives the number of callers that it answered.
    fn commit(
        &mut self,
        mut batch: Vec<Box<dyn Job>>,
        outlet: &UnboundedSender<BTreeSet<Effect>>,
    ) -> usize {
        let (store, now) = (Arc::clone(&self.store), now());
        let (mut effects, mut has_changes) = (BTreeSet::new(), false);
        let outcome = store
            .write(|txn| {
                self.apply(txn, now, &mut batch, &mut effects)
                    .inspect(|_| has_changes = txn.has_changes())
            })
            .flatten();
        if has_changes {
            self.revision.send_modify(|revision| *revision += 1);
        }
        match &outcome {
            Ok(deadline) => self.deadline = *deadline,
            Err(error) => {
                tracing::error!(%error, "a commit failed");
                self.deadline = now.checked_add(RETRY_DEADLINE_AFTER).ok();
                effects.clear();
            }
        }
        effects.retain(|effect| !matches!(effect, Effect::Mail(_)));
        if !effects.is_empty() {
            outlet.send(effects).ok();
        }
        let (outcome, answered) = (outcome.map(drop), batch.len());
        batch.into_iter().for_each(|job| job.finish(&outcome));
        answered
    }

    /// Leaves in `batch` the jobs that have a reply, and gives the next deadline.
    fn apply(
        &mut self,
        txn: &mut Txn,
        now: Timestamp,
        batch: &mut Vec<Box<dyn Job>>,
        effects: &mut BTreeSet<Effect>,
    ) -> Result<Option<Timestamp>> {
        let setting = &*self.setting;
        let occasion = Occasion { setting, now, caller: &Caller::Node, page_bytes: 0 };
        // Deadlines come first, so that nothing is done to a review that should have ended.
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            effects.extend(broker::apply(txn, occasion, Tick)?.1);
        }
        for job in batch.iter_mut() {
            effects.extend(job.run(txn, setting, now));
        }
        self.parked.extend(batch.extract_if(.., |job| job.parked().is_some()));
        self.parked.retain(|job| !job.is_abandoned());
        for job in &mut self.parked {
            let Some((inbox, until)) = job.parked() else { continue };
            if until <= Instant::now() || effects.contains(&Effect::Mail(inbox.clone())) {
                effects.extend(job.run(txn, setting, now));
            }
        }
        batch.extend(self.parked.extract_if(.., |job| job.parked().is_none()));
        // The batch is about to be written, so a failure here must not be reported as its own.
        Ok(broker::ask(txn, occasion, NextDeadline).unwrap_or(None))
    }
}

impl<R> Job for Call<R>
where
    R: Rule<Reply: Send> + Send,
{
    fn run(&mut self, txn: &mut Txn, setting: &Setting, now: Timestamp) -> Vec<Effect> {
        // Mail that is handed to a caller who has gone would not be offered again in this round.
        let Some(operation) = self.operation.take().filter(|_| !self.is_abandoned()) else {
            return Vec::new();
        };
        let wait = self.wait.as_ref().filter(|wait| Instant::now() < wait.until);
        let spare = wait.map(|wait| (wait.copy)(&operation));
        let mark = txn.mark();
        let occasion = Occasion { setting, now, caller: &self.caller, page_bytes: self.page_bytes };
        let (result, effects) = match broker::apply(txn, occasion, operation) {
            Ok((reply, _)) if wait.is_some_and(|wait| (wait.is_empty)(&reply)) => {
                txn.roll_back(mark);
                self.operation = spare;
                return Vec::new();
            }
            Ok((reply, effects)) => (Ok(reply), effects),
            Err(error) => (Err(error), Vec::new()),
        };
        self.result = Some(result);
        effects
    }

    fn parked(&self) -> Option<(&Name, Instant)> {
        self.operation.as_ref().and(self.wait.as_ref()).map(|wait| (&wait.inbox, wait.until))
    }

    fn is_abandoned(&self) -> bool {
        self.wait.is_some() && self.reply.is_closed()
    }

    fn finish(self: Box<Self>, commit: &Result<()>) {
        let Self { result, reply, .. } = *self;
        if let Some(result) = commit.clone().map(|()| result).transpose() {
            reply.send(result.flatten()).ok();
        }
    }
}
