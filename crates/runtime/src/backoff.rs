//! The pauses of a loop that polls or retries.

use std::time::Duration;

use tokio::time::Instant;

/// Pauses that grow with the time already waited, so the delay that they add stays a small share of the wait.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    started: Instant,
    shortest: Duration,
    longest: Duration,
    /// A pause is the time waited so far, divided by this.
    divisor: u32,
}

impl Backoff {
    /// This suits a check that is cheap, or whose delay a user would notice.
    pub fn eager(shortest: Duration, longest: Duration) -> Self {
        Self { started: Instant::now(), shortest, longest, divisor: 20 }
    }

    /// This suits a call that adds to a server's load.
    pub fn gentle(shortest: Duration, longest: Duration) -> Self {
        Self { started: Instant::now(), shortest, longest, divisor: 3 }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Returns the next pause to a caller that measures the wait itself.
    pub fn pause_after(&self, waited: Duration) -> Duration {
        (waited / self.divisor).clamp(self.shortest, self.longest)
    }

    pub async fn sleep(&self) {
        tokio::time::sleep(self.pause_after(self.elapsed())).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_from_the_shortest_to_the_longest() {
        let backoff = Backoff::gentle(Duration::from_millis(300), Duration::from_millis(600));
        let mut wakeups = Vec::new();
        for _ in 0..7 {
            backoff.sleep().await;
            wakeups.push(backoff.elapsed().as_millis());
        }
        assert_eq!(wakeups, [300, 600, 900, 1200, 1600, 2134, 2734]);
    }
}
