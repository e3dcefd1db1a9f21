//! What a Flink job keeps in its plan, its status and its record.

use indexmap::IndexMap;
use launcher_model::{Command, EngineData, JobStatus, Plan, PoolId, Record, StageId};
use serde::{Deserialize, Serialize};

use crate::NAME;

/// This spelling is part of a job's digest.
const COMMAND_KEY: &str = "Flink";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlinkJob {
    /// This is the jar's file name if it is shipped, and otherwise its absolute path in the image.
    pub jar: String,
    pub class: Option<String>,
    pub arguments: Vec<String>,
    /// These options are in Flink's spelling, and override the installation's own.
    pub config: IndexMap<String, String>,
    /// Relative paths start from this directory. It is set only for a job on the client's own machine.
    pub working_directory: Option<String>,
}

impl FlinkJob {
    pub fn of<Tasks>(plan: &Plan<Tasks>) -> Self {
        plan.engine.get(NAME).expect("only a Flink job's plan comes to this engine")
    }
}

/// The two kinds of Flink's processes. Each has a stage and a pool in the plan, and its attempts are the processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FlinkRole {
    TaskManager,
    JobManager,
}

impl FlinkRole {
    pub const ALL: [Self; 2] = [Self::TaskManager, Self::JobManager];

    pub fn of_command(command: &Command) -> Option<Self> {
        let Command::Engine(data) = command else { return None };
        data.get(COMMAND_KEY)
    }

    pub fn command(self) -> Command {
        Command::Engine(EngineData::new(COMMAND_KEY, &self))
    }

    pub fn stage(self) -> StageId {
        match self {
            Self::TaskManager => 0,
            Self::JobManager => 1,
        }
    }

    /// Pool 0 lasts as long as the job and can grow, so it is for Flink's TaskManagers.
    pub fn pool(self) -> PoolId {
        match self {
            Self::TaskManager => 0,
            Self::JobManager => 1,
        }
    }

    pub fn of_pool(pool: PoolId) -> Self {
        if pool == Self::JobManager.pool() { Self::JobManager } else { Self::TaskManager }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TaskManager => "taskmanager",
            Self::JobManager => "jobmanager",
        }
    }
}

/// The part of the status that only a Flink job has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlinkStatus {
    pub job_id: String,
    /// This names the TaskManager that runs Flink's JobManager, and the port of Flink's web page there.
    pub web_interface: Option<String>,
    /// This is the answer to the latest request for a savepoint.
    pub savepoint: Option<Savepoint>,
}

impl FlinkStatus {
    /// Returns `None` for another engine's job.
    pub fn of(status: &JobStatus) -> Option<Self> {
        status.engine.get(NAME)
    }

    pub fn store_in(&self, status: &mut JobStatus) {
        status.engine = EngineData::new(NAME, self);
    }
}

/// The answer to a request for a savepoint. Either its `path` or its `error` is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Savepoint {
    pub trigger: String,
    pub path: Option<String>,
    pub error: Option<String>,
}

/// What a JobManager must know of its predecessor's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlinkProgress {
    pub job_manager_starts: u32,
    /// Exceptions up to this time, in milliseconds, are among the record's failures already.
    pub exceptions_until: i64,
}

impl FlinkProgress {
    pub fn of(record: &Record) -> Self {
        record.engine.get(NAME).unwrap_or_default()
    }

    pub fn update(record: &mut Record, change: impl FnOnce(&mut Self)) {
        let mut progress = Self::of(record);
        change(&mut progress);
        record.engine = EngineData::new(NAME, &progress);
    }
}

pub fn random_flink_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub fn is_flink_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
