//! What a program's `main` asks for on the client.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A job, as a program describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: u32,
    /// The job's name, options and stages, in much the same form as in a job file.
    pub job: Value,
    /// Whether what the job prints goes to the program, and not to the user.
    #[serde(default)]
    pub collect: bool,
    #[serde(default)]
    pub counters: Vec<String>,
    /// Whether the program wants to be told of each skipped item.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub list_skipped: bool,
    /// Further facts that must be the same on the client and on a worker. They are text, so that an error can quote them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// A digest that must match too, but only if the client and the worker run the same build of the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_digest: Option<String>,

    /// The command that starts a worker. Without one, workers run the program's `main` again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worker: Vec<String>,
    /// For each stage, a text that changes with what it computes. It stands for values whose bytes differ between runs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fingerprints: BTreeMap<String, String>,
    /// Whether a `broadcast` parent's output is a file of its own, and no part of a task's data.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub broadcast_files: bool,
    /// Whether the program shows the job's progress and log. The job is then cancelled if the program leaves.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub follow: bool,

    /// These three are the flags `--id`, `--rerun` and `--resume`, for this job alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rerun: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
}

/// What a job would run on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Configured {
    pub target: String,
    /// Whether tasks run on the client's machine.
    pub local: bool,
    /// Whether tasks run in an image, and the configuration names none.
    pub needs_image: bool,
    /// How many tasks can run at once.
    pub slots: u32,
    /// `parallelism.default`, if the user has set it.
    pub parallelism: Option<u32>,
    /// Whether tasks leave checkpoints.
    pub checkpoints: bool,
    /// Whether the command line gives the program's jobs their ids.
    pub named: bool,
}
