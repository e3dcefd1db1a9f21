//! What an attempt leaves behind: a receipt for its output, or an error.

use serde::{Deserialize, Serialize};

use crate::{AttemptId, SkippedItem, StageId, Usage};

/// Proof that a task finished. TaskManagers keep receipts, so that a new JobManager can go on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub stage: StageId,
    pub task: u32,
    pub attempt: AttemptId,
    /// How many attempts of this task came before.
    pub number: u32,
    /// A checksum of the bytes that the task wrote, in order.
    pub checksum: u64,
    /// A digest of the checksums that the task's input had.
    pub lineage: u64,
    /// The few largest parts of the output. Listing all would cost one item for each pair of tasks in an exchange.
    pub shares: Vec<Share>,
    /// What it added to each of the program's counters.
    pub counters: Vec<i64>,
    pub usage: Usage,
    /// What it read of files that can change under the job.
    pub reads: Vec<RangeRead>,
    /// A digest of the names and lengths of the files that it left in the staging folder.
    pub staged: u64,
    /// How many items it printed, if a stage takes its lines as items.
    pub items: u64,
    /// How much it has divided among the tasks of its readers, after any `combine`.
    pub bytes: u64,
    /// The items that the output lacks.
    pub skipped: Vec<SkippedItem>,
    /// With checkpoints, this tells the task from the others of its stage, whatever number it has in another run.
    pub identity: u64,
}

/// The bytes that a task read from one input file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RangeRead {
    /// Its index in the stage's files.
    pub file: usize,
    pub start: u64,
    pub end: u64,
    pub digest: u64,
    /// Whether the file's stamp differed from the listed one, as it does after an append.
    pub saw_change: bool,
}

/// How much of an output goes to one task of a later stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub stage: StageId,
    pub task: u32,
    pub bytes: u64,
}

/// Why an attempt failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskError {
    /// This follows the task's name in a sentence: "exited with code 7".
    pub cause: String,
    pub exit_code: Option<i32>,
    pub stderr: String,
    /// The end of what it printed as its output.
    pub stdout: String,
    /// What it worked on, if the plan does not say that.
    pub input: Option<String>,
    pub inputs: Option<crate::Inputs>,
    pub kind: FailureKind,
    /// A program's own description of the error, which only its client can decode.
    pub detail: Vec<u8>,
}

/// What decides whether a failed task runs again, and whether it can be skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailureKind {
    /// The task's own work failed.
    #[default]
    Work,
    /// Its work failed, in a way that its author has said is not worth a retry.
    Permanent,
    OutOfMemory,
    /// Its TaskManager was killed and nothing says why, which is most often for its memory.
    LikelyOutOfMemory,
    /// The task could not be started, or its output not be stored. No item is to blame, so none is skipped for it.
    Environment,
}

impl FailureKind {
    pub fn is_about_memory(self) -> bool {
        matches!(self, Self::OutOfMemory | Self::LikelyOutOfMemory)
    }
}

impl TaskError {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    pub fn of_kind(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, ..Self::new(cause) }
    }
}
