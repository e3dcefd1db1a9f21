//! What tasks write to stderr, on its way to the target's log, the history and the record.

use std::collections::VecDeque;
use std::sync::Arc;

use launcher_history::Stream;
use launcher_model::{LogLine, Plan, limits, text};
use launcher_platform::LogStore;
use launcher_rpc::proto;

use crate::archiver::Archiver;

/// Writes tasks' lines as JSON Lines, and keeps the last of them for the record.
pub struct TaskLog {
    store: Arc<dyn LogStore>,
    archiver: Arc<Archiver>,
    written: usize,
    /// Each line comes with its size as JSON.
    tail: VecDeque<(LogLine, usize)>,
    tail_bytes: usize,
}

impl TaskLog {
    pub(crate) fn new(store: Arc<dyn LogStore>, archiver: Arc<Archiver>) -> Self {
        Self { store, archiver, written: 0, tail: VecDeque::new(), tail_bytes: 0 }
    }

    pub fn append(&mut self, plan: &Plan, log: proto::Log) {
        let attempt = log.attempt.unwrap_or_default();
        let Some(stage) = plan.stages.get(attempt.stage as usize) else { return };
        let line =
            |text| LogLine { stage: stage.name.clone(), task: attempt.task, attempt: attempt.number, text };
        let mut output = String::new();
        for line in log.lines.into_iter().map(line) {
            output += &line.to_json();
            self.keep(LogLine { text: text::head(&line.text, limits::REASON_BYTES), ..line });
        }
        if self.written > limits::LOG_BYTES_PER_JOB {
            return;
        }
        self.written += output.len();
        if self.written > limits::LOG_BYTES_PER_JOB {
            let limit = text::size(limits::LOG_BYTES_PER_JOB as u64);
            output += &line(format!("[launcher: the job's log stops here, at {limit}]")).to_json();
        }
        self.store.append(&output);
        self.archiver.append(Stream::Tasks, &output);
    }

    fn keep(&mut self, line: LogLine) {
        let size = line.to_json().len();
        self.tail.push_back((line, size));
        self.tail_bytes += size;
        while self.tail_bytes > limits::KEPT_LOG_BYTES
            && let Some((_, size)) = self.tail.pop_front()
        {
            self.tail_bytes -= size;
        }
    }

    pub(crate) fn into_tail(self) -> impl Iterator<Item = LogLine> {
        self.tail.into_iter().map(|(line, _)| line)
    }
}
