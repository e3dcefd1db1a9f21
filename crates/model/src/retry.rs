//! What becomes of a task that fails: when it is tried again, and whether the job can do without it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits;

/// The pause before a retry, which doubles with each failure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub first: Duration,
    pub max: Duration,
}

/// Three retries then span about 3.5 s: enough for a hiccup, and little to wait for a plain bug.
impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(500), max: Duration::from_secs(60) }
    }
}

impl Backoff {
    pub const NONE: Self = Self { first: Duration::ZERO, max: Duration::ZERO };

    /// `random` moves the pause by up to a quarter either way, so that tasks which failed together do not return together.
    pub fn pause_after(self, failures: u32, random: u64) -> Duration {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        let jitter = 0.75 + 0.5 * (random as f64 / u64::MAX as f64);
        doubled.min(self.max).mul_f64(jitter)
    }
}

/// How many of a stage's items the job can do without.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tolerance {
    Items(u32),
    /// Parts per million, so that a share such as 0.1% is exact.
    Share(u32),
}

impl Tolerance {
    pub fn of(self, items: u64) -> u32 {
        let tolerated = match self {
            Self::Items(count) => u64::from(count),
            Self::Share(per_million) => items * u64::from(per_million) / 1_000_000,
        };
        tolerated.min(limits::SKIPPED_ITEMS as u64) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_their_maximum_and_vary_by_a_quarter() {
        let range = |failures| {
            [0, u64::MAX].map(|random| Backoff::default().pause_after(failures, random).as_millis())
        };
        assert_eq!([1, 2, 3, 1_000].map(range), [[375, 625], [750, 1_250], [1_500, 2_500], [45_000, 75_000]]);
    }

    #[test]
    fn a_share_is_rounded_down() {
        assert_eq!([999, 1_000, 2_999].map(|items| Tolerance::Share(1_000).of(items)), [0, 1, 2]);
    }
}
