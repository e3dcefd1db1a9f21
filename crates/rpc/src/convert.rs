//! Conversions between the messages on the wire and the model's types.

use launcher_model::{
    AttemptId, FailureKind, Inputs, Inventory, Outcome, RangeRead, Receipt, RunningAttempt, Share,
    SkippedItem, TaskError, Usage,
};

use crate::proto::{self, ended, order, report};

impl From<order::Kind> for proto::Order {
    fn from(kind: order::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<report::Kind> for proto::Report {
    fn from(kind: report::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<RunningAttempt> for proto::Attempt {
    fn from(RunningAttempt { attempt, stage, task, number, lineage }: RunningAttempt) -> Self {
        Self { id: attempt.0, stage: stage as u32, task, number, lineage }
    }
}

impl From<proto::Attempt> for RunningAttempt {
    fn from(proto::Attempt { id, stage, task, number, lineage }: proto::Attempt) -> Self {
        Self { attempt: AttemptId(id), stage: stage as usize, task, number, lineage }
    }
}

impl From<Usage> for proto::Usage {
    fn from(usage: Usage) -> Self {
        let Usage { records_in, bytes_in, records_out, bytes_out, bytes_spilled, peak_memory, cpu_micros } =
            usage;
        Self { records_in, bytes_in, records_out, bytes_out, bytes_spilled, peak_memory, cpu_micros }
    }
}

impl From<proto::Usage> for Usage {
    fn from(usage: proto::Usage) -> Self {
        let proto::Usage {
            records_in,
            bytes_in,
            records_out,
            bytes_out,
            bytes_spilled,
            peak_memory,
            cpu_micros,
        } = usage;
        Self { records_in, bytes_in, records_out, bytes_out, bytes_spilled, peak_memory, cpu_micros }
    }
}

impl From<SkippedItem> for proto::SkippedItem {
    fn from(skipped: SkippedItem) -> Self {
        let SkippedItem { stage, task, index, item, exit_code, cause, stderr, detail } = skipped;
        Self { stage, task, index, item, exit_code, cause, stderr, detail: detail.into() }
    }
}

impl From<proto::SkippedItem> for SkippedItem {
    fn from(skipped: proto::SkippedItem) -> Self {
        let proto::SkippedItem { stage, task, index, item, exit_code, cause, stderr, detail } = skipped;
        Self { stage, task, index, item, exit_code, cause, stderr, detail: detail.into() }
    }
}

impl From<TaskError> for proto::TaskError {
    fn from(TaskError { cause, exit_code, stderr, stdout, input, inputs, kind, detail }: TaskError) -> Self {
        let kind = match kind {
            FailureKind::Work => proto::FailureKind::Work,
            FailureKind::Permanent => proto::FailureKind::Permanent,
            FailureKind::OutOfMemory => proto::FailureKind::OutOfMemory,
            FailureKind::LikelyOutOfMemory => proto::FailureKind::LikelyOutOfMemory,
            FailureKind::Environment => proto::FailureKind::Environment,
        };
        let inputs = inputs.map(|Inputs { count, names }| proto::Inputs { count, names });
        Self { cause, exit_code, stderr, stdout, input, inputs, kind: kind.into(), detail: detail.into() }
    }
}

impl From<proto::TaskError> for TaskError {
    fn from(error: proto::TaskError) -> Self {
        let kind = match error.kind() {
            proto::FailureKind::Work => FailureKind::Work,
            proto::FailureKind::Permanent => FailureKind::Permanent,
            proto::FailureKind::OutOfMemory => FailureKind::OutOfMemory,
            proto::FailureKind::LikelyOutOfMemory => FailureKind::LikelyOutOfMemory,
            proto::FailureKind::Environment => FailureKind::Environment,
        };
        let proto::TaskError { cause, exit_code, stderr, stdout, input, inputs, detail, .. } = error;
        let inputs = inputs.map(|proto::Inputs { count, names }| Inputs { count, names });
        Self { cause, exit_code, stderr, stdout, input, inputs, kind, detail: detail.into() }
    }
}

impl From<RangeRead> for proto::RangeRead {
    fn from(RangeRead { file, start, end, digest, saw_change }: RangeRead) -> Self {
        Self { file: file as u32, start, end, digest, saw_change }
    }
}

impl From<proto::RangeRead> for RangeRead {
    fn from(proto::RangeRead { file, start, end, digest, saw_change }: proto::RangeRead) -> Self {
        Self { file: file as usize, start, end, digest, saw_change }
    }
}

impl From<Receipt> for proto::Receipt {
    fn from(receipt: Receipt) -> Self {
        let Receipt { stage, task, attempt, number, lineage, .. } = receipt;
        let share = |Share { stage, task, bytes }| proto::Share { stage: stage as u32, task, bytes };
        Self {
            attempt: Some(RunningAttempt { attempt, stage, task, number, lineage }.into()),
            checksum: receipt.checksum,
            shares: receipt.shares.into_iter().map(share).collect(),
            counters: receipt.counters,
            usage: Some(receipt.usage.into()),
            reads: receipt.reads.into_iter().map(Into::into).collect(),
            staged: receipt.staged,
            items: receipt.items,
            bytes: receipt.bytes,
            skipped: receipt.skipped.into_iter().map(Into::into).collect(),
            identity: receipt.identity,
        }
    }
}

impl From<proto::Receipt> for Receipt {
    fn from(receipt: proto::Receipt) -> Self {
        let share = |proto::Share { stage, task, bytes }| Share { stage: stage as usize, task, bytes };
        let RunningAttempt { attempt, stage, task, number, lineage } =
            receipt.attempt.unwrap_or_default().into();
        Self {
            stage,
            task,
            attempt,
            number,
            lineage,
            checksum: receipt.checksum,
            shares: receipt.shares.into_iter().map(share).collect(),
            counters: receipt.counters,
            usage: receipt.usage.unwrap_or_default().into(),
            reads: receipt.reads.into_iter().map(Into::into).collect(),
            staged: receipt.staged,
            items: receipt.items,
            bytes: receipt.bytes,
            skipped: receipt.skipped.into_iter().map(Into::into).collect(),
            identity: receipt.identity,
        }
    }
}

impl From<proto::Inventory> for Inventory {
    fn from(inventory: proto::Inventory) -> Self {
        Self {
            outputs: inventory.outputs.into_iter().map(Into::into).collect(),
            entrusted: inventory.entrusted.into_iter().map(Into::into).collect(),
            running: inventory.running.into_iter().map(Into::into).collect(),
        }
    }
}

impl proto::Ended {
    pub fn new(progress: proto::Progress, outcome: Outcome) -> Self {
        let outcome = match outcome {
            Outcome::Succeeded(receipt) => Some(ended::Outcome::Succeeded((*receipt).into())),
            Outcome::Failed(failure) => Some(ended::Outcome::Failed(failure.into())),
            Outcome::Fatal(failure) => Some(ended::Outcome::Fatal(failure.into())),
            Outcome::FetchFailed { stage, output, cause } => {
                Some(ended::Outcome::FetchFailed(proto::FetchFailure {
                    stage: stage as u32,
                    output: output.0,
                    cause,
                }))
            }
            Outcome::Declined => Some(ended::Outcome::Declined(proto::Empty {})),
            Outcome::Aborted => None,
        };
        Self { attempt: progress.attempt, outcome, progress: Some(progress) }
    }

    pub fn into_parts(self) -> (AttemptId, Outcome) {
        let outcome = match self.outcome {
            Some(ended::Outcome::Succeeded(receipt)) => Outcome::Succeeded(Box::new(receipt.into())),
            Some(ended::Outcome::Failed(failure)) => Outcome::Failed(failure.into()),
            Some(ended::Outcome::Fatal(failure)) => Outcome::Fatal(failure.into()),
            Some(ended::Outcome::FetchFailed(proto::FetchFailure { stage, output, cause })) => {
                Outcome::FetchFailed { stage: stage as usize, output: AttemptId(output), cause }
            }
            Some(ended::Outcome::Declined(_)) => Outcome::Declined,
            None => Outcome::Aborted,
        };
        (AttemptId(self.attempt), outcome)
    }
}

impl From<launcher_model::Split> for proto::Split {
    fn from(split: launcher_model::Split) -> Self {
        Self { file: split.file as u32, start: split.start, end: split.end }
    }
}

impl From<proto::Split> for launcher_model::Split {
    fn from(split: proto::Split) -> Self {
        Self { file: split.file as usize, start: split.start, end: split.end }
    }
}
