//! Describes a job that is written with an SDK.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::serde_helpers::is_default;

/// The user's program whose workers run a job's tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub file_name: String,
    pub arguments: Vec<String>,
    pub entry: Option<String>,
    /// Which of the program's requests this job is.
    pub request: u32,
    /// A description of the request. A worker must arrive at the same one when it runs the program again.
    pub outline: Vec<String>,
    pub counters: Vec<String>,
    /// Whether what the job prints is for the program, and means nothing to people.
    pub collects: bool,
    /// The command that starts a worker. If it is empty, workers run the program's own file up to this job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worker: Vec<String>,
    /// What each stage computes, by its name. With these, the bytes of the program's values identify nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprints: BTreeMap<String, String>,
    /// Whether the output of a `broadcast` parent reaches a task as a file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub broadcast_files: bool,
}
