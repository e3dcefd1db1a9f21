//! Describes a job that is written with an SDK.

use serde::{Deserialize, Serialize};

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
}
