//! Numbered messages in both directions, with a record of when each was sent and when it came.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    cast::{Cast, GLANCE, until},
    support::{Adapter, items, text},
};

/// Half of what the default `messages_per_minute` allows.
const SEND_EVERY: Duration = Duration::from_millis(200);

/// It moves only while one of its methods runs.
#[derive(Default)]
pub struct Traffic {
    /// From Ana, and from Bob.
    flows: [Flow; 2],
    /// Bob's agent does nothing while this is set.
    pub bob_sleeps: bool,
}

#[derive(Default)]
struct Flow {
    sent: Vec<Instant>,
    came: Vec<Instant>,
}

impl Traffic {
    /// Traffic that has been seen to flow.
    pub fn start(cast: &mut Cast) -> Self {
        let mut traffic = Self::default();
        traffic.flows_again(cast, Instant::now());
        traffic
    }

    #[track_caller]
    pub fn until(
        &mut self,
        cast: &mut Cast,
        what: &str,
        mut holds: impl FnMut(&Cast) -> bool,
    ) -> Duration {
        until(what, || {
            self.step(cast);
            holds(cast)
        })
    }

    pub fn keep_up(&mut self, cast: &mut Cast, time: Duration) {
        let started = Instant::now();
        while started.elapsed() < time {
            self.step(cast);
            std::thread::sleep(2 * GLANCE);
        }
    }

    /// The time from `moment` until each side has the whole backlog and a message sent after it.
    pub fn flows_again(&mut self, cast: &mut Cast, moment: Instant) -> Duration {
        until("messages flow both ways", || {
            self.step(cast);
            self.flows.iter().all(|flow| flow.trips().any(|(sent, _)| sent >= moment))
        });
        moment.elapsed()
    }

    /// How long each message took that was sent between those moments and has come, shortest first.
    pub fn latencies(&self, from: Instant, to: Instant) -> Vec<Duration> {
        let trips = self.flows.iter().flat_map(Flow::trips);
        let within = trips.filter(|(sent, _)| (from..to).contains(sent));
        let mut latencies: Vec<_> = within.map(|(sent, came)| came - sent).collect();
        latencies.sort();
        latencies
    }

    /// Waits for the rest, and checks that nothing follows it. Gives the number of messages.
    pub fn finish(mut self, cast: &mut Cast) -> usize {
        until("every message has come and is confirmed", || {
            let is_confirmed = cast.links().iter().all(|link| link["queued"].is_null());
            self.flows[0].receive(&mut cast.scene.codex);
            self.flows[1].receive(&mut cast.scene.claude);
            is_confirmed && self.flows.iter().all(|flow| flow.came.len() == flow.sent.len())
        });
        self.flows.iter().map(|flow| flow.came.len()).sum()
    }

    fn step(&mut self, cast: &mut Cast) {
        self.flows[0].send(&mut cast.scene.claude, "codex@bob");
        if !self.bob_sleeps {
            self.flows[1].send(&mut cast.scene.codex, "claude@ana");
            self.flows[0].receive(&mut cast.scene.codex);
        }
        self.flows[1].receive(&mut cast.scene.claude);
    }
}

impl Flow {
    fn send(&mut self, agent: &mut Adapter, to: &str) {
        if self.sent.last().is_none_or(|last| last.elapsed() >= SEND_EVERY) {
            let number = self.sent.len().to_string();
            self.sent.push(Instant::now());
            agent.call("send", json!({ "to": to, "text": number, "ack_requested": false }));
        }
    }

    fn receive(&mut self, agent: &mut Adapter) {
        loop {
            let page = agent.call("receive", json!({}));
            if items(&page["messages"]).is_empty() {
                return;
            }
            for frame in items(&page["messages"]).iter().filter(|frame| frame["review"].is_null()) {
                let due = self.came.len().to_string();
                assert_eq!(text(&frame["text"]), due, "lost, doubled or out of order: {frame}");
                self.came.push(Instant::now());
            }
        }
    }

    fn trips(&self) -> impl Iterator<Item = (Instant, Instant)> {
        self.sent.iter().copied().zip(self.came.iter().copied())
    }
}
