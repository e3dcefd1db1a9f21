//! Writing the job's trace: to the target's log, to `history.dir`, and in part to the record.

use std::sync::Arc;

use launcher_history::{Profile, Stream, TraceEvent};
use launcher_model::{Record, limits};
use launcher_platform::LogStore;
use parking_lot::{Mutex, MutexGuard};

use crate::archiver::Archiver;

/// The profile leaves this much room for what is added to the record at the job's very end.
const SPARE_RECORD_BYTES: usize = 80 << 10;

pub struct Trace {
    log: Arc<dyn LogStore>,
    archiver: Arc<Archiver>,
    state: Mutex<State>,
}

struct State {
    unsent: String,
    sent_bytes: usize,
    failures: usize,
    profile: Profile,
}

impl Trace {
    pub fn new(log: Arc<dyn LogStore>, archiver: Arc<Archiver>) -> Self {
        let profile = Profile::new(limits::KEPT_ATTEMPTS);
        Self {
            log,
            archiver,
            state: Mutex::new(State { unsent: String::new(), sent_bytes: 0, failures: 0, profile }),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The event is written by the next [`send`](Self::send), so that short tasks do not cost a write each.
    pub fn add(&self, event: TraceEvent) {
        let mut state = self.state();
        let is_failure = matches!(event, TraceEvent::Failure(_));
        if is_failure {
            state.failures += 1;
        }
        let is_excess_failure = is_failure && state.failures > limits::TRACED_FAILURES;
        if state.sent_bytes < limits::LOG_BYTES_PER_JOB && !is_excess_failure {
            state.unsent += &event.to_json();
        }
        if !is_failure {
            state.profile.add(event);
        }
    }

    pub fn send(&self) {
        let mut state = self.state();
        let lines = std::mem::take(&mut state.unsent);
        if !lines.is_empty() {
            state.sent_bytes += lines.len();
            self.log.append(&lines);
            self.archiver.append(Stream::Trace, &lines);
        }
    }

    pub fn pack_into(&self, record: &mut Record) {
        let room = (limits::STORED_RECORD_BYTES - SPARE_RECORD_BYTES).saturating_sub(record.to_json().len());
        // Base64 makes four bytes of three.
        record.profile = std::mem::take(&mut self.state().profile).pack(room / 4 * 3);
    }
}
