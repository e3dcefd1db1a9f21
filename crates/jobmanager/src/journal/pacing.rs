//! How often the record is written. A brief job is never held up, and a long one costs a scarce store little.

use std::time::Duration;

/// Progress changes all the time, so it is stored only once in this many of the store's write intervals.
const INTERVALS_PER_PROGRESS: u32 = 10;
/// On a scarce store, progress may lag by this part of the JobManager's age, up to `LONGEST_LAG`.
const AGE_PER_LAG: u32 = 5;
const LONGEST_LAG: Duration = Duration::from_secs(20);
/// A scarce store takes so many writes in quick succession, and earns one more in each `SUSTAINED_INTERVAL`.
const BURST: u32 = 40;
const SUSTAINED_INTERVAL: Duration = Duration::from_secs(3);

/// All times count from the JobManager's claim.
#[derive(Clone, Copy)]
pub struct Pacing {
    write_interval: Duration,
    is_scarce: bool,
    /// When all writes so far would have been made, at the sustained rate.
    paid_at: Duration,
}

impl Pacing {
    pub fn new(write_interval: Duration, is_scarce: bool) -> Self {
        Self { write_interval, is_scarce, paid_at: Duration::ZERO }
    }

    pub fn progress_interval(self) -> Duration {
        self.write_interval * INTERVALS_PER_PROGRESS
    }

    /// How long after a write mere progress is worth another.
    pub fn lag(self, now: Duration) -> Duration {
        if self.is_scarce {
            (now / AGE_PER_LAG).min(LONGEST_LAG).max(self.progress_interval())
        } else {
            self.progress_interval()
        }
    }

    /// Counts a write, and returns the pause before the next.
    pub fn pause_after_write(&mut self, now: Duration) -> Duration {
        if !self.is_scarce {
            return self.write_interval;
        }
        let credit = SUSTAINED_INTERVAL * BURST;
        self.paid_at = (self.paid_at.max(now) + SUSTAINED_INTERVAL).min(now + credit + SUSTAINED_INTERVAL);
        self.paid_at.saturating_sub(now + credit).max(self.write_interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_millis(100);
    const HOUR: Duration = Duration::from_secs(3600);

    fn writes_in_an_hour(mut pause: impl FnMut(Duration) -> Duration) -> u32 {
        let (mut now, mut writes) = (Duration::ZERO, 0);
        while now < HOUR {
            now += pause(now);
            writes += 1;
        }
        writes
    }

    #[test]
    fn a_scarce_store_takes_a_burst_at_once_and_then_few_writes() {
        let mut pacing = Pacing::new(INTERVAL, true);
        assert!((0..BURST).all(|write| pacing.pause_after_write(INTERVAL * write) == INTERVAL));
        assert!(writes_in_an_hour(|now| pacing.pause_after_write(now)) < 1_250);
        assert_eq!(pacing.pause_after_write(2 * HOUR), INTERVAL);
        assert!(writes_in_an_hour(|now| pacing.lag(now)) < 200);
    }
}
