//! Rates: so many in each period, all of which may come in one burst.

use std::{num::NonZeroU32, time::Duration};

use crate::model::Timestamp;

pub struct Allowance(pub NonZeroU32, pub Duration);

impl Allowance {
    /// Spends `count`, and gives the share that is now used: above 1, the caller refuses.
    /// `rested_at` is when, in microseconds, all of it is back.
    pub fn spend(&self, rested_at: &mut i64, now: Timestamp, count: usize) -> f64 {
        let (limit, period) = (i64::from(self.0.get()), self.1.as_micros() as i64);
        let now = now.as_microsecond();
        // Nothing that was accepted leaves it further ahead, so there the clock was set back.
        let debt = Some(*rested_at - now).filter(|debt| (0..=period).contains(debt)).unwrap_or(0);
        let debt = debt + period * count as i64 / limit;
        *rested_at = now + debt;
        debt as f64 / period as f64
    }
}
