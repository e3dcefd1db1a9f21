//! Turning what a worker says of a failure into the attempt's outcome.

use base64::prelude::{BASE64_STANDARD, Engine};
use launcher_model::{FailureKind, Outcome, TaskError, limits, text};
use launcher_protocol::Failed;

use super::supervision::WorkerError;
use crate::Attempt;

pub fn to_worker_error(attempt: &Attempt, failed: Failed) -> WorkerError {
    let kind = if failed.permanent { FailureKind::Permanent } else { FailureKind::Work };
    let detail = choose_detail(attempt, &failed.details).unwrap_or_default();
    let error = TaskError { stderr: failed.trace, detail, ..TaskError::of_kind(kind, failed.cause) };
    if failed.fatal {
        WorkerError::Task(Outcome::Fatal(error))
    } else if failed.continues {
        WorkerError::Survived(error)
    } else {
        WorkerError::Task(Outcome::Failed(error))
    }
}

/// A detail goes into the job's record. It cannot be masked or shortened, since only the program knows its encoding.
fn choose_detail(attempt: &Attempt, details: &[String]) -> Option<Vec<u8>> {
    let share = limits::SKIPPED_DETAIL_BYTES / attempt.terms.tolerated.max(1) as usize;
    let may_be_kept = |detail: &Vec<u8>| {
        let as_text = String::from_utf8_lossy(detail);
        detail.len() <= limits::DETAIL_BYTES.min(share)
            && !attempt.secrets().are_in(detail)
            && text::without_credentials(&as_text) == as_text
    };
    details.iter().filter_map(|detail| BASE64_STANDARD.decode(detail).ok()).find(may_be_kept)
}
