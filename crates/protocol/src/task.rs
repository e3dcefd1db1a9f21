//! A task that a worker is given, and what can go wrong with it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One attempt at one partition of a stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// The stage's name.
    pub stage: String,
    /// The task's number in the stage, from 0.
    pub index: u32,
    /// How many tasks the stage has.
    pub count: u32,
    /// How many attempts came before.
    pub attempt: u32,
    /// How many bytes the task should buffer at most.
    pub memory: u64,
    /// The path or URL of the file that the task reads, if that is only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_file: Option<String>,
    /// The folder in which the task leaves its files, if its stage's output takes only those, or a child takes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_folder: Option<PathBuf>,
    /// How many tasks that child has. Each has a numbered folder in `output_folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
    /// The folder with the inputs that come as files, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_folder: Option<PathBuf>,
    /// The task's share of the stage's files, if it fetches their bytes itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<FileRange>,
}

/// The bytes `start..end` of a file, which is named by its place among those of its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRange {
    pub file: usize,
    pub start: u64,
    pub end: u64,
}

/// How a worker's task has failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failed {
    /// This completes "task 3 of stage a …".
    pub cause: String,
    /// Whether a retry would be of no use.
    pub permanent: bool,
    /// Whether no other task could succeed either, so that the job fails at once.
    pub fatal: bool,
    /// Whether the worker is fit for further tasks.
    pub continues: bool,
    /// Text such as a stack trace. It ends the failure's stderr, and is no part of the log.
    pub trace: String,
    /// Forms of the error that the program's client can decode, in base64. The first that is small enough and holds
    /// no secret is kept.
    pub details: Vec<String>,
}

/// An item that a stage with `tolerate` has left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// The stage's name.
    pub stage: String,
    /// The number of the item's task.
    pub task: u32,
    /// The item's place among those of its task, from 0.
    pub index: u32,
    /// The item's name. A task that has no items is skipped whole.
    pub item: Option<String>,
    /// How it failed the last time.
    pub cause: String,
    /// The end of what it logged then.
    pub stderr: String,
    /// What the launcher has kept of the worker's own description of that failure, in base64.
    #[serde(default)]
    pub detail: String,
}
