//! The events in a job's record, and the lines of its log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{JobState, StageState, limits, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Job {
        state: JobState,
        reason: Option<String>,
    },
    Stage {
        stage: String,
        state: StageState,
        attempt: u32,
    },
    Waiting {
        reason: String,
    },
    Failure {
        stage: String,
        task: u32,
        attempt: u32,
        reason: String,
    },
    /// The job goes on without this item.
    Skipped {
        stage: String,
        task: u32,
        item: String,
        reason: String,
    },
    /// The task was run again and its output differs, so what was built on the old one runs again too.
    Rollback {
        stage: String,
        task: u32,
    },
    /// This many of the stage's tasks were not run, since a checkpoint had their output.
    Restored {
        stage: String,
        tasks: u32,
    },
    JobManager {
        epoch: u32,
    },
    TaskManager {
        name: String,
        state: TaskManagerState,
        host: Option<String>,
        reason: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TaskManagerState {
    Running,
    Lost,
    Released,
}

impl Event {
    fn is_transition(&self) -> bool {
        matches!(self, Self::Job { .. } | Self::Stage { .. })
    }

    fn reason_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Job { reason, .. } | Self::TaskManager { reason, .. } => reason.as_mut(),
            Self::Waiting { reason } | Self::Failure { reason, .. } | Self::Skipped { reason, .. } => {
                Some(reason)
            }
            Self::Stage { .. } | Self::Rollback { .. } | Self::Restored { .. } | Self::JobManager { .. } => {
                None
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimedEvent {
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
    /// Events are numbered from 0. A gap means that events were dropped.
    pub seq: u64,
}

/// A job's latest events. Transitions have a limit of their own, so no flood of failures evicts them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventLog(Vec<TimedEvent>);

impl EventLog {
    pub fn push(&mut self, time: Timestamp, mut event: Event) {
        if let Some(reason) = event.reason_mut() {
            *reason = text::excerpt(reason);
        }
        let seq = self.next_seq();
        let limit = if event.is_transition() { limits::KEPT_STAGE_EVENTS } else { limits::KEPT_OTHER_EVENTS };
        let alike = |kept: &TimedEvent| kept.event.is_transition() == event.is_transition();
        if self.0.iter().filter(|kept| alike(kept)).count() >= limit
            && let Some(oldest) = self.0.iter().position(alike)
        {
            self.0.remove(oldest);
        }
        self.0.push(TimedEvent { time, event, seq });
    }

    pub fn next_seq(&self) -> u64 {
        self.0.last().map_or(0, |last| last.seq + 1)
    }

    pub fn since(&self, seq: u64) -> &[TimedEvent] {
        &self.0[self.0.partition_point(|kept| kept.seq < seq)..]
    }
}

/// One line that a task wrote to stderr.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub stage: String,
    pub task: u32,
    pub attempt: u32,
    pub text: String,
    /// When the JobManager got the line, in milliseconds since 1970. The first release stored neither this nor `position`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub millis: Option<i64>,
    #[serde(rename = "at", default, skip_serializing_if = "Option::is_none")]
    pub position: Option<LogPosition>,
}

/// Each JobManager counts its lines from 1, so that a reader can join parts of a log, and see what is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(u32, u64)", into = "(u32, u64)")]
pub struct LogPosition {
    pub epoch: u32,
    pub line: u64,
}

impl From<(u32, u64)> for LogPosition {
    fn from((epoch, line): (u32, u64)) -> Self {
        Self { epoch, line }
    }
}

impl From<LogPosition> for (u32, u64) {
    fn from(position: LogPosition) -> Self {
        (position.epoch, position.line)
    }
}

impl LogLine {
    /// Returns one line of JSON, with its line end.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("text and numbers are valid JSON") + "\n"
    }
}
