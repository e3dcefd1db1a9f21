use std::collections::VecDeque;
use std::io::Write;

use launcher_model::{LogLine, Plan, limits, text};
use launcher_rpc::proto;

/// What tasks write to stderr. It goes to our stdout as JSON Lines, where the target keeps it.
#[derive(Default)]
pub struct TaskLog {
    written: usize,
    /// With each line's size as JSON.
    tail: VecDeque<(LogLine, usize)>,
    tail_bytes: usize,
}

impl TaskLog {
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
        _ = std::io::stdout().write_all(output.as_bytes());
    }

    fn keep(&mut self, line: LogLine) {
        let size = line.to_json().len();
        self.tail.push_back((line, size));
        self.tail_bytes += size;
        while self.tail_bytes > limits::KEPT_LOG_BYTES {
            self.tail_bytes -= self.tail.pop_front().map_or(0, |(_, size)| size);
        }
    }

    pub fn into_tail(self) -> impl Iterator<Item = LogLine> {
        self.tail.into_iter().map(|(line, _)| line)
    }
}
