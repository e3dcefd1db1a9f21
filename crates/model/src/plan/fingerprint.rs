//! What a stage contributes to the names of its tasks' checkpoints.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// A digest of all that decides a task's output, except for the task's own input.
    pub definition: String,
    /// Whether the command may look at its task's number, so that one task's output cannot stand in for another's.
    pub reads_task_number: bool,
    pub reads_task_count: bool,
    /// Whether the stage prints another's items from no input that the launcher can see, as `ls` does. Its checkpoints
    /// then last for one run, since a stale list would leave new items out.
    pub is_listing: bool,
    /// The digest of the whole stage by which format 1 names checkpoints. A job keeps it only if it resumes that format.
    pub format_1: Option<String>,
}
