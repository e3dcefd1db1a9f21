//! The cores that a TaskManager's tasks leave idle, and work that runs on one of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::thread::JoinHandle;

/// The most threads that help one task. With more, the task's own thread could not read or write fast enough.
pub(crate) const MAX_HELPERS: usize = 3;

/// Counts the idle cores. The count is negative if there are more tasks than cores. The default has none.
#[derive(Clone, Default)]
pub struct Cores(Arc<AtomicIsize>);

/// A core that counts as busy until this is dropped.
pub struct BusyCore(Cores);

/// Work that a helper is doing, or that was done at once since no core was idle.
pub(crate) enum Work<T> {
    Done(T),
    Helped(JoinHandle<T>),
}

impl Cores {
    pub fn new(cores: usize) -> Self {
        Self(Arc::new(AtomicIsize::new(cores as isize)))
    }

    /// Takes a core for a task, whether or not one is idle.
    pub fn occupy(&self) -> BusyCore {
        self.0.fetch_sub(1, Ordering::Relaxed);
        BusyCore(self.clone())
    }

    pub(crate) fn take_idle(&self) -> Option<BusyCore> {
        let was_idle = self.0.fetch_sub(1, Ordering::Relaxed) > 0;
        let core = BusyCore(self.clone());
        if was_idle { Some(core) } else { None }
    }
}

impl Drop for BusyCore {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl<T: Send + 'static> Work<T> {
    /// Starts `work` on `core`, or without one does it on this thread.
    pub fn start(core: Option<BusyCore>, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let Some(core) = core else { return Self::Done(work()) };
        Self::Helped(std::thread::spawn(move || {
            let _busy = core;
            work()
        }))
    }

    pub fn is_done(&self) -> bool {
        match self {
            Self::Done(_) => true,
            Self::Helped(helper) => helper.is_finished(),
        }
    }

    pub fn wait(self) -> T {
        match self {
            Self::Done(result) => result,
            Self::Helped(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        }
    }
}
