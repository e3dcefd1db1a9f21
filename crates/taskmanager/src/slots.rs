//! The slots in which attempts run, and the queue in which brief attempts wait for one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use launcher_model::Outcome;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::attempt::Attempt;
use crate::task_manager::TaskManager;

/// If an attempt has been queued for this long, a task ahead of it was not brief after all. The whole queue is then
/// declined, so that the scheduler can place it on other TaskManagers.
const QUEUE_TIMEOUT: Duration = Duration::from_millis(200);
/// While attempts are queued, reports are held back for up to this long, so that they travel together.
const REPORT_PAUSE: Duration = Duration::from_millis(20);
/// The pause ends early once this many attempts have left the queue.
const REPORTS_AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Slots {
    taken: u32,
    queue: VecDeque<Attempt>,
    /// Whether `decline_overdue` is running.
    is_watched: bool,
    /// When the queue shrinks to this length, reports must go out, so that more work arrives before it is empty.
    low_watermark: usize,
    ran_low: Arc<Notify>,
}

impl Slots {
    /// Starts the attempt, or queues it if it may wait and all slots are taken.
    pub fn admit(&mut self, attempt: Attempt, may_wait: bool) {
        let tasks = attempt.task_manager.attempts.clone();
        if !may_wait || self.taken < attempt.slots() {
            self.taken += 1;
            tasks.spawn(run_slot(attempt));
            return;
        }
        if !self.is_watched {
            self.is_watched = true;
            tokio::spawn(decline_overdue(attempt.task_manager.clone()));
        }
        self.queue.push_back(attempt);
    }

    /// Returns the next attempt for a slot whose attempt has ended, or else frees the slot.
    fn next_or_release(&mut self, slots: u32) -> Option<Attempt> {
        // Attempts that may not wait can take more slots than there are. Such an extra slot is not used again.
        let next = if self.taken <= slots { self.queue.pop_front() } else { None };
        if next.is_none() {
            self.taken -= 1;
        }
        if self.queue.len() <= self.low_watermark {
            self.ran_low.notify_waiters();
        }
        next
    }

    /// Returns a future that completes when reports should be sent.
    pub fn report_pause(&mut self) -> impl Future<Output = ()> + use<> {
        self.low_watermark = self.queue.len().saturating_sub(REPORTS_AT_ONCE).max(self.queue.len() / 2);
        let ran_low = if self.queue.is_empty() { None } else { Some(self.ran_low.clone().notified_owned()) };
        async move {
            if let Some(ran_low) = ran_low {
                _ = tokio::time::timeout(REPORT_PAUSE, ran_low).await;
            }
        }
    }
}

/// Runs `attempt`, and then queued attempts one after another.
async fn run_slot(mut attempt: Attempt) {
    loop {
        attempt.since = Instant::now();
        let has_succeeded = attempt.run().await;
        let mut next = attempt.task_manager.state().slots.next_or_release(attempt.slots());
        attempt.release_folder(has_succeeded, next.as_mut());
        let Some(next) = next else { return };
        attempt = next;
    }
}

/// Enforces `QUEUE_TIMEOUT`, and returns once the queue is empty.
async fn decline_overdue(task_manager: Arc<TaskManager>) {
    loop {
        let mut declined = VecDeque::new();
        let deadline = {
            let slots = &mut task_manager.state().slots;
            let Some(first) = slots.queue.front() else {
                slots.is_watched = false;
                return;
            };
            let deadline = first.since + QUEUE_TIMEOUT;
            if deadline <= Instant::now() {
                declined = std::mem::take(&mut slots.queue);
            }
            deadline
        };
        // The scheduler puts each at the front of its own queue, so the reverse order keeps them in sequence.
        for attempt in declined.into_iter().rev() {
            task_manager
                .finish(attempt.meter.progress(attempt.running.attempt), Outcome::Declined, None)
                .await;
        }
        tokio::time::sleep_until(deadline).await;
    }
}
