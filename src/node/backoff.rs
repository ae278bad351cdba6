//! Trying again, less and less often.

use std::time::{Duration, Instant};

/// Waits that double after each failure.
pub struct Backoff(Duration);

const FIRST_RETRY: Duration = Duration::from_millis(10);
/// A peer that comes back dials first, so this matters only where it cannot reach this node.
pub const LAST_RETRY: Duration = Duration::from_secs(15);

/// Waits that double while a peer takes each connection or stream and drops it at once.
pub struct AfterDrop {
    backoff: Backoff,
    taken_at: Option<Instant>,
}

const STEADY_AFTER: Duration = Duration::from_secs(2);

impl AfterDrop {
    pub fn new() -> Self {
        Self { backoff: Backoff::new(), taken_at: None }
    }

    pub fn note_taken(&mut self) {
        self.taken_at = Some(Instant::now());
    }

    /// Call it once what was taken has ended.
    pub async fn wait(&mut self) {
        match self.taken_at.take() {
            Some(taken_at) if taken_at.elapsed() < STEADY_AFTER => self.backoff.wait().await,
            Some(_) => self.backoff = Backoff::new(),
            None => {}
        }
    }
}

impl Backoff {
    pub fn new() -> Self {
        Self(FIRST_RETRY)
    }

    pub async fn wait(&mut self) {
        self.wait_at_most(LAST_RETRY).await;
    }

    pub fn is_at_longest(&self) -> bool {
        self.0 >= LAST_RETRY
    }

    /// Each wait is a little off, so that those who lost one relay do not all return at once.
    pub async fn wait_at_most(&mut self, longest: Duration) {
        let wait = self.0.min(longest);
        self.0 = wait * 2;
        tokio::time::sleep(wait.mul_f64(rand::random_range(0.75..=1.0))).await;
    }
}
