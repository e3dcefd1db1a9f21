//! Running attempts: at once, or one after another from the line in which brief ones wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use launcher_model::Outcome;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::attempt::Attempt;
use crate::node::Node;

/// Then a task ahead was not brief after all, and the line may be better off on other TaskManagers.
const TIMEOUT: Duration = Duration::from_millis(200);
/// While the line has work, reports gather for this long, or until they are so many, and travel together.
const REPORT_PAUSE: Duration = Duration::from_millis(20);
const REPORTS_AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Slots {
    taken: u32,
    line: VecDeque<Attempt>,
    is_watched: bool,
    /// The line's length at which reports must go, for more work to come in time.
    low_mark: usize,
    ran_low: Arc<Notify>,
}

impl Slots {
    pub fn admit(&mut self, attempt: Attempt, may_wait: bool) {
        let tasks = attempt.node.attempts.clone();
        if !may_wait || self.taken < attempt.slots() {
            self.taken += 1;
            tasks.spawn(fill_slot(attempt));
            return;
        }
        if !std::mem::replace(&mut self.is_watched, true) {
            tokio::spawn(decline_overdue(attempt.node.clone()));
        }
        self.line.push_back(attempt);
    }

    /// Without a next one, the slot is free.
    fn pass_on(&mut self, slots: u32) -> Option<Attempt> {
        let next = self.line.pop_front_if(|_| self.taken <= slots);
        self.taken -= u32::from(next.is_none());
        if self.line.len() <= self.low_mark {
            self.ran_low.notify_waiters();
        }
        next
    }

    /// Ends when reports should be sent.
    pub fn report_pause(&mut self) -> impl Future<Output = ()> + use<> {
        self.low_mark = self.line.len().saturating_sub(REPORTS_AT_ONCE).max(self.line.len() / 2);
        let ran_low = (!self.line.is_empty()).then(|| self.ran_low.clone().notified_owned());
        async move {
            if let Some(ran_low) = ran_low {
                _ = tokio::time::timeout(REPORT_PAUSE, ran_low).await;
            }
        }
    }
}

async fn fill_slot(mut attempt: Attempt) {
    loop {
        attempt.since = Instant::now();
        let has_succeeded = attempt.run().await;
        let mut next = attempt.node.state().slots.pass_on(attempt.slots());
        attempt.leave_folder(next.as_mut().filter(|_| has_succeeded));
        let Some(next) = next else { return };
        attempt = next;
    }
}

/// Lasts as long as there is a line.
async fn decline_overdue(node: Arc<Node>) {
    loop {
        let (deadline, declined) = {
            let slots = &mut node.state().slots;
            let Some(deadline) = slots.line.front().map(|first| first.since + TIMEOUT) else {
                slots.is_watched = false;
                return;
            };
            (deadline, (deadline <= Instant::now()).then(|| std::mem::take(&mut slots.line)))
        };
        // The last one first, since each goes to the front of the scheduler's queue.
        for attempt in declined.into_iter().flatten().rev() {
            node.finish(attempt.meter.progress(attempt.running.attempt), Outcome::Declined, None).await;
        }
        tokio::time::sleep_until(deadline).await;
    }
}
