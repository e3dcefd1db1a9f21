//! What tasks write to stderr, on its way to the target's log, the history and the record.

use std::sync::Arc;

use jiff::Timestamp;
use launcher_history::Stream;
use launcher_model::{LogLine, LogPosition, Plan, Record, limits, text};
use launcher_platform::LogStore;
use launcher_rpc::proto;

use crate::Journal;
use crate::archiver::Archiver;

/// Writes tasks' lines as JSON Lines, and keeps the last of them in the record, where they outlast this JobManager.
pub struct TaskLog {
    store: Arc<dyn LogStore>,
    archiver: Arc<Archiver>,
    journal: Arc<Journal>,
    /// Whether a full log drops its oldest lines, in place of the newest.
    rolls: bool,
    /// The bytes since the start, or since the last roll.
    written: usize,
    last: LogPosition,
    /// The size of the record's tail, as JSON.
    tail_bytes: usize,
}

impl TaskLog {
    pub(crate) fn new(store: Arc<dyn LogStore>, archiver: Arc<Archiver>, journal: Arc<Journal>) -> Self {
        let last = LogPosition { epoch: journal.read(|record| record.epoch), line: 0 };
        let tail_bytes = journal.read(|record| record.log_tail.iter().map(size).sum());
        Self { store, archiver, journal, rolls: false, written: 0, last, tail_bytes }
    }

    /// This suits a job that may run for months, whose latest lines matter most.
    pub fn keep_newest(&mut self) {
        self.rolls = true;
    }

    pub fn append(&mut self, plan: &Plan, log: proto::Log) {
        let attempt = log.attempt.unwrap_or_default();
        let Some(stage) = plan.stages.get(attempt.stage as usize) else { return };
        let millis = Timestamp::now().as_millisecond();
        let mut last = self.last;
        let mut line = |text| {
            last.line += 1;
            LogLine {
                stage: stage.name.clone(),
                task: attempt.task,
                attempt: attempt.number,
                text,
                millis: Some(millis),
                position: Some(last),
            }
        };
        let mut lines: Vec<_> = log.lines.into_iter().map(&mut line).collect();
        if self.rolls && self.written >= limits::LOG_BYTES_PER_JOB / 2 {
            self.written = 0;
            self.store.roll();
            self.archiver.roll_task_log();
        }
        if self.written <= limits::LOG_BYTES_PER_JOB {
            let mut output: String = lines.iter().map(LogLine::to_json).collect();
            self.written += output.len();
            if self.written > limits::LOG_BYTES_PER_JOB {
                let limit = text::size(limits::LOG_BYTES_PER_JOB as u64);
                let notice = line(format!("[launcher: the job's log stops here, at {limit}]"));
                output += &notice.to_json();
                lines.push(notice);
            }
            self.store.append(&output);
            self.archiver.append(Stream::Tasks, &output);
        }
        self.last = last;
        self.journal.clone().note_progress(|record| self.keep(lines, record));
    }

    fn keep(&mut self, lines: Vec<LogLine>, record: &mut Record) {
        record.log_lines += lines.len() as u64;
        for line in lines {
            let line = LogLine { text: text::head(&line.text, limits::REASON_BYTES), ..line };
            self.tail_bytes += size(&line);
            record.log_tail.push_back(line);
        }
        while self.tail_bytes > limits::KEPT_LOG_BYTES
            && let Some(oldest) = record.log_tail.pop_front()
        {
            self.tail_bytes -= size(&oldest);
        }
    }
}

fn size(line: &LogLine) -> usize {
    line.to_json().len()
}
