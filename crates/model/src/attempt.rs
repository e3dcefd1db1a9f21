//! What a TaskManager reports about its attempts.

use crate::{AttemptId, Receipt, StageId, TaskError};

/// What a TaskManager says that it has.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// Finished attempts whose data it holds.
    pub outputs: Vec<Receipt>,
    /// Receipts that it keeps for TaskManagers that are gone.
    pub entrusted: Vec<Receipt>,
    pub running: Vec<RunningAttempt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningAttempt {
    pub attempt: AttemptId,
    pub stage: StageId,
    pub task: u32,
    pub number: u32,
    pub lineage: u64,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Succeeded(Box<Receipt>),
    Failed(TaskError),
    /// The attempt failed in a way that no retry can mend.
    Fatal(TaskError),
    /// The `output` of a task of `stage` could not be read.
    FetchFailed {
        stage: StageId,
        output: AttemptId,
        cause: String,
    },
    /// The attempt was stopped, through no fault of its own.
    Aborted,
    /// The attempt waited too long in the TaskManager's queue, and was given back without being started.
    Declined,
}
