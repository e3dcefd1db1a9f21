//! A job that Apache Flink runs. The launcher's TaskManagers then each hold one of Flink's processes.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::StageId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlinkJob {
    /// Its file name if it is shipped, and otherwise its absolute path in the image.
    pub jar: String,
    pub class: Option<String>,
    pub arguments: Vec<String>,
    /// In Flink's spelling, on top of the installation's own.
    pub config: IndexMap<String, String>,
    /// On the client's own machine, the directory from which relative paths start.
    pub working_directory: Option<String>,
}

/// Each has a stage in the plan, whose attempts are its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FlinkRole {
    TaskManager,
    JobManager,
}

impl FlinkRole {
    pub const ALL: [Self; 2] = [Self::TaskManager, Self::JobManager];

    /// Also the number of its pool.
    pub fn stage(self) -> StageId {
        self as usize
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
    /// The TaskManager that holds Flink's JobManager, and the port of Flink's web page there.
    pub web_interface: Option<String>,
    /// The last that was asked for.
    pub savepoint: Option<Savepoint>,
}

/// Its `path` or its `error` is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Savepoint {
    pub trigger: String,
    pub path: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavepointRequest {
    /// 32 hex digits. Flink takes one savepoint for it, however often it is asked.
    pub trigger: String,
    pub folder: Option<String>,
    pub format: Option<String>,
    pub stop: bool,
    pub drain: bool,
}

/// What a JobManager must know of its predecessor's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlinkProgress {
    pub job_manager_starts: u32,
    /// The time of the last exception that is among the failures, in milliseconds.
    pub exceptions_until: i64,
}

pub fn is_flink_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
