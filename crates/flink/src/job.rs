//! What a Flink job keeps in its plan, its status and its record.

use std::time::Duration;

use indexmap::IndexMap;
use launcher_model::{Command, EngineData, JobStatus, Location, Plan, PoolId, Record, StageId};
use serde::{Deserialize, Serialize};

use crate::NAME;

/// This spelling is part of a job's digest.
const COMMAND_KEY: &str = "Flink";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlinkJob {
    /// This is the jar's file name if it is shipped, and otherwise its URL or its absolute path in the image.
    pub jar: String,
    pub class: Option<String>,
    pub arguments: Vec<String>,
    /// These options are in Flink's spelling, and override the installation's own.
    pub config: IndexMap<String, String>,
    /// Relative paths start from this directory. It is set only for a job on the client's own machine.
    pub working_directory: Option<String>,
    /// Whether `config` comes from a configuration directory of Flink's, and so takes the place of the installation's.
    pub has_whole_config: bool,
    /// Each process fetches these files and folders, and treats them as shipped.
    pub remote_files: Vec<Location>,
    pub user_jars: UserJars,
    pub rest_access: RestAccess,
    /// Flink's JobManager listens for its TaskManagers on one of these ports, if one is free.
    pub rpc_ports: Option<String>,
    /// Whether `main` may execute several jobs. Flink then chooses their ids.
    pub allows_several_jobs: bool,
    /// Whether the processes run in an image, whose entry point the launcher stands in for.
    pub is_in_image: bool,
    /// Earlier losses of Flink's JobManager no longer count once it has run for this long.
    pub failure_window: Option<Duration>,
}

/// Where the job's jars are on the system class path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum UserJars {
    /// They are not on it, and Flink loads them with a class loader of their own.
    #[default]
    Disabled,
    First,
    /// They are among Flink's own, in order of their names.
    Order,
    Last,
}

/// Who can call Flink's REST endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestAccess {
    /// Only those can who have the job's credentials.
    #[default]
    Private,
    /// Anyone can who reaches its address.
    Plain,
    /// Anyone can who reaches its address, and it has the user's certificate.
    UsersTls,
}

impl FlinkJob {
    pub fn is_highly_available(&self) -> bool {
        let kind = self.config.get("high-availability.type").or(self.config.get("high-availability"));
        kind.is_some_and(|kind| !kind.eq_ignore_ascii_case("none"))
    }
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

    pub fn title(self) -> &'static str {
        match self {
            Self::TaskManager => "TaskManager",
            Self::JobManager => "JobManager",
        }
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlinkProgress {
    pub job_manager_starts: u32,
    /// Exceptions up to this time, in milliseconds, are among the record's failures already.
    pub exceptions_until: i64,
    /// For each stage, this has the start of the id of the job that it belongs to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stage_jobs: Vec<String>,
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
