//! The state of a job, its stages and its tasks, as users see it.

use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EngineData, JobId, Plan, StageId, between, limits, text};

/// The document that `status -o json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    pub id: JobId,
    pub name: String,
    pub target: String,
    /// The cluster's own name for the job, if it has one, as YARN does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub application_id: Option<String>,
    pub state: JobState,
    pub reason: Option<String>,
    pub submitted_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub stages: Vec<StageStatus>,
    pub failures: Vec<Failure>,
    /// A program's job has counters once all its tasks have succeeded.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub counters: IndexMap<String, i64>,
    #[serde(flatten)]
    pub engine: EngineData,
    /// Where the JobManager serves `/metrics`, as host and port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<String>,
}

impl JobStatus {
    /// A job that has not ended is measured up to `now`.
    pub fn duration(&self, now: Timestamp) -> Duration {
        between(self.submitted_at, self.ended_at.unwrap_or(now))
    }

    pub fn skipped_items(&self) -> usize {
        self.stages.iter().map(|stage| stage.tasks.skipped as usize).sum()
    }

    pub fn finished_stages(&self) -> usize {
        self.stages.iter().filter(|stage| stage.state == StageState::Finished).count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum JobState {
    Created,
    Running,
    Finished,
    Failed,
    Canceled,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Created | Self::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageStatus {
    pub id: StageId,
    pub name: String,
    pub kind: StageKind,
    pub parents: Vec<StageId>,
    pub state: StageState,
    pub attempt: u32,
    pub tasks: TaskCounts,
}

impl StageStatus {
    /// The number of tasks, once that is known.
    pub fn size(&self) -> Option<u32> {
        if self.tasks.total == 0 && self.state != StageState::Finished {
            None
        } else {
            Some(self.tasks.total)
        }
    }

    /// The stages of a job that has not started. Another engine adds its own once it knows them.
    pub fn all_waiting<Tasks: Copy + Into<u32>>(plan: &Plan<Tasks>) -> Vec<Self> {
        let mut stages = Vec::new();
        for (id, stage) in plan.stages.iter().enumerate() {
            if stage.is_engine_process() {
                continue;
            }
            stages.push(Self {
                id,
                name: stage.name.clone(),
                kind: plan.kind(id),
                parents: stage.parents(),
                state: StageState::Waiting,
                attempt: 0,
                tasks: TaskCounts { total: stage.tasks.into(), ..TaskCounts::default() },
            });
        }
        stages
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageKind {
    ShuffleMap,
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum StageState {
    Waiting,
    Running,
    Resubmitting,
    Finished,
    Failed,
    Canceled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskCounts {
    pub total: u32,
    pub running: u32,
    pub finished: u32,
    /// Failed attempts, including those that a retry made good.
    pub failed: u32,
    /// The items that `tolerate` has left out. Their tasks count as finished.
    #[serde(default)]
    pub skipped: u32,
}

impl TaskCounts {
    /// Returns texts such as `4 running` and `1 failed attempt`. A count of zero is left out.
    pub fn activity(self) -> impl Iterator<Item = String> {
        let counts = [
            (self.running, format!("{} running", self.running)),
            (self.failed, text::count(self.failed as usize, "failed attempt")),
            (self.skipped, text::count(self.skipped as usize, "skipped item")),
        ];
        counts.into_iter().filter(|&(count, _)| count > 0).map(|(_, text)| text)
    }
}

/// The items or files of a task that has several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Inputs {
    pub count: u32,
    /// The first ones, up to 4 KiB in all.
    pub names: Vec<String>,
}

impl Inputs {
    /// Returns `None` if there are fewer than two. Only the names that are kept are asked for.
    pub fn of(count: usize, names: impl Iterator<Item = String>) -> Option<Self> {
        if count < 2 {
            return None;
        }
        let mut kept = Vec::new();
        let mut stored_bytes = 0;
        for name in names {
            let name = text::excerpt(&name);
            stored_bytes += serde_json::json!(name).to_string().len() + ",".len();
            if stored_bytes > limits::KEPT_LIST_BYTES {
                break;
            }
            kept.push(name);
        }
        Some(Self { count: count as u32, names: kept })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub stage: String,
    pub task: u32,
    pub attempt: u32,
    pub input: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
    pub exit_code: Option<i32>,
    pub cause: String,
    pub stderr: String,
    /// The end of what the attempt printed, if that was its output and not part of its log.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stdout: String,
}

impl Failure {
    /// The record and the trace may keep different amounts of the same failure.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.stage, self.task, self.attempt, &self.cause)
            == (&other.stage, other.task, other.attempt, &other.cause)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for StageState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for StageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
