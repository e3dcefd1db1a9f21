//! The events that make up a job's trace.

use std::time::Duration;

use jiff::Timestamp;
use launcher_model::{AttemptId, Exchange, Failure, Usage, between};
use serde::{Deserialize, Serialize};

/// One line of a job's trace. This is a stored format: add to it, and change nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum TraceEvent {
    /// A JobManager has claimed the job. Attempts that were running have an unknown outcome until a later event.
    JobManager {
        epoch: u32,
        time: Timestamp,
    },
    /// A later event with the same name replaces this one.
    TaskManager(TaskManager),
    /// A later event with the same id replaces this one.
    Attempt(Attempt),
    Failure(Failure),
    Edge(Edge),
    /// Of the stage's tasks, only one in `2^halvings` is sure to have its attempts here.
    Sample {
        stage: String,
        halvings: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskManager {
    pub name: String,
    pub host: Option<String>,
    pub requested: Timestamp,
    pub ready: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// Why the TaskManager was lost. It is `None` for one that was released.
    pub lost: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub id: AttemptId,
    pub stage: String,
    /// Whether it is the launcher's own work for the stage, such as finishing a `combine`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub helper: bool,
    pub task: u32,
    pub attempt: u32,
    pub task_manager: String,
    /// What the attempt read. In a large stage, most attempts lack this, but one that was the slowest so far has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    pub outcome: Outcome,
    pub preparing_ms: u64,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Outcome {
    Running,
    Succeeded,
    Failed,
    /// It lost its TaskManager or its input.
    Lost,
    /// It was no longer needed.
    Stopped,
    /// It ended while the job had no JobManager.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub exchange: Exchange,
}

impl TraceEvent {
    /// Returns `None` for the other lines of a log, and for events that a later release added.
    pub fn parse(line: &str) -> Option<Self> {
        if !line.starts_with(r#"{"event":"#) {
            return None;
        }
        serde_json::from_str(line).ok()
    }

    /// Returns one line of JSON, with its line end.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("text, times and numbers are valid JSON") + "\n"
    }
}

impl Attempt {
    /// An attempt that has not ended is measured up to `now`.
    pub fn duration(&self, now: Timestamp) -> Duration {
        between(self.start, self.end.unwrap_or(now))
    }
}
