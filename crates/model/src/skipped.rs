//! The items that a job has gone on without.

use serde::{Deserialize, Serialize};

use crate::serde_helpers::{as_base64, is_default};
use crate::{PrintedCopy, TaskError, limits, text};

/// One line of an output's `_SKIPPED.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SkippedItem {
    pub stage: String,
    pub task: u32,
    /// The item's place among those of its task, from 0.
    pub index: u32,
    /// It is `None` for a task that has no items, and was skipped whole.
    pub item: Option<String>,
    pub exit_code: Option<i32>,
    pub cause: String,
    pub stderr: String,
    /// The failure's [`detail`](TaskError::detail). Lists that people read leave it out.
    #[serde(default, skip_serializing_if = "is_default", with = "as_base64")]
    pub detail: Vec<u8>,
}

/// What a job's record holds of the list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkippedList {
    pub first: Vec<SkippedItem>,
    /// The whole list as JSON Lines, if it is longer. It is stored as a long printed result is.
    pub copy: Option<PrintedCopy>,
}

impl SkippedItem {
    pub fn new(stage: &str, task: u32, index: u32, item: Option<&str>, error: &TaskError) -> Self {
        Self {
            stage: stage.to_owned(),
            task,
            index,
            item: item.map(|item| text::head(item, limits::SKIPPED_NAME_BYTES)),
            exit_code: error.exit_code,
            cause: text::excerpt(&error.cause),
            stderr: text::tail(&text::fit_to_show(&error.stderr), limits::SKIPPED_STDERR_BYTES),
            detail: error.detail.clone(),
        }
    }

    pub fn without_detail(&self) -> Self {
        Self { detail: Vec::new(), ..self.clone() }
    }

    /// The item, or else the task, in a form that is safe for a terminal.
    pub fn name(&self) -> String {
        match &self.item {
            Some(item) => text::head(&text::printable(item), limits::EVENT_TEXT_BYTES),
            None => format!("task {}", self.task),
        }
    }

    /// The error with which the job fails if this item is one more than its stage tolerates.
    pub fn to_excess_error(&self, tolerated: u32) -> TaskError {
        let on_item = if self.item.is_some() { format!(" on {}", self.name()) } else { String::new() };
        let excess = match tolerated {
            0 => String::new(),
            _ => format!(", which makes more failed items than the {tolerated} that `tolerate` allows"),
        };
        TaskError {
            detail: self.detail.clone(),
            exit_code: self.exit_code,
            stderr: self.stderr.clone(),
            input: self.item.clone(),
            ..TaskError::new(format!("{}{on_item}{excess}", self.cause))
        }
    }
}
