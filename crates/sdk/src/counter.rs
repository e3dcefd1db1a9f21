//! Counters, which tasks add to and the client reads.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use crate::Error;
use crate::shared::note_handle;

/// A number that tasks add to. Each task counts once, however often it is run.
#[derive(Debug)]
pub struct Counter(Arc<Inner>);

impl Clone for Counter {
    fn clone(&self) -> Self {
        note_handle(self, self.name());
        Self(self.0.clone())
    }
}

#[derive(Debug)]
struct Inner {
    name: String,
    /// What the running task has added so far.
    added: AtomicI64,
    /// The sum over all finished jobs. It is `None` after a detached job, whose sum the client never learns.
    total: Mutex<Option<i64>>,
}

impl Counter {
    pub(crate) fn new(name: &str) -> Self {
        Self(Arc::new(Inner { name: name.to_owned(), added: AtomicI64::new(0), total: Mutex::new(Some(0)) }))
    }

    /// Adds to the counter. Outside a task this has no effect.
    pub fn add(&self, amount: i64) {
        self.0.added.fetch_add(amount, Relaxed);
    }

    /// The sum over the jobs that have finished.
    pub fn value(&self) -> Result<i64, Error> {
        self.0.total.lock().unwrap_or_else(PoisonError::into_inner).ok_or_else(|| {
            Error::new(format!(
                "the counter `{}` has no value yet, since the job is detached; run it attached, or see `launcher status`",
                self.name()
            ))
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    /// Forgets what was added outside a task, or by one that failed.
    pub(crate) fn reset_added(counters: &[Self]) {
        for counter in counters {
            counter.0.added.store(0, Relaxed);
        }
    }

    pub(crate) fn take_added(counters: &[Self]) -> Vec<i64> {
        counters.iter().map(|counter| counter.0.added.swap(0, Relaxed)).collect()
    }

    /// Adds what [`take_added`](Self::take_added) returned back in.
    pub(crate) fn restore_added(counters: &[Self], earlier: &[i64]) {
        for (counter, &added) in counters.iter().zip(earlier) {
            counter.0.added.fetch_add(added, Relaxed);
        }
    }

    /// Adds a job's sum to the total. The sum of a detached job is `None`.
    pub(crate) fn add_job(&self, sum: Option<i64>) {
        let mut total = self.0.total.lock().unwrap_or_else(PoisonError::into_inner);
        *total = match (*total, sum) {
            (Some(total), Some(sum)) => Some(total.wrapping_add(sum)),
            _ => None,
        };
    }
}
