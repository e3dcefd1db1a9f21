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
    /// By the running task.
    added: AtomicI64,
    /// `None` once a job was detached.
    total: Mutex<Option<i64>>,
}

impl Counter {
    pub(crate) fn new(name: &str) -> Self {
        Self(Arc::new(Inner { name: name.to_owned(), added: AtomicI64::new(0), total: Mutex::new(Some(0)) }))
    }

    /// Outside a task it has no effect.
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

    pub(crate) fn take_added(counters: &[Self]) -> Vec<i64> {
        counters.iter().map(|counter| counter.0.added.swap(0, Relaxed)).collect()
    }

    pub(crate) fn add_job(&self, sum: Option<i64>) {
        let mut total = self.0.total.lock().unwrap_or_else(PoisonError::into_inner);
        *total = total.zip(sum).map(|(total, sum)| total.wrapping_add(sum));
    }
}
