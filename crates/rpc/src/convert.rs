//! Conversions between the messages on the wire and the model's types.

use launcher_model::{
    AttemptId, Inventory, Outcome, RangeRead, Receipt, RunningAttempt, Share, TaskError, Usage,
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
    fn from(Usage { records_in, bytes_in, records_out, bytes_out, bytes_spilled }: Usage) -> Self {
        Self { records_in, bytes_in, records_out, bytes_out, bytes_spilled }
    }
}

impl From<proto::Usage> for Usage {
    fn from(
        proto::Usage { records_in, bytes_in, records_out, bytes_out, bytes_spilled }: proto::Usage,
    ) -> Self {
        Self { records_in, bytes_in, records_out, bytes_out, bytes_spilled }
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
        let Receipt {
            stage,
            task,
            attempt,
            number,
            checksum,
            lineage,
            shares,
            counters,
            usage,
            reads,
            staged,
        } = receipt;
        let share = |Share { stage, task, bytes }| proto::Share { stage: stage as u32, task, bytes };
        let attempt = Some(RunningAttempt { attempt, stage, task, number, lineage }.into());
        Self {
            attempt,
            checksum,
            shares: shares.into_iter().map(share).collect(),
            counters,
            usage: Some(usage.into()),
            reads: reads.into_iter().map(Into::into).collect(),
            staged,
        }
    }
}

impl From<proto::Receipt> for Receipt {
    fn from(
        proto::Receipt { attempt, checksum, shares, counters, usage, reads, staged }: proto::Receipt,
    ) -> Self {
        let share = |proto::Share { stage, task, bytes }| Share { stage: stage as usize, task, bytes };
        let RunningAttempt { attempt, stage, task, number, lineage } = attempt.unwrap_or_default().into();
        Self {
            stage,
            task,
            attempt,
            number,
            checksum,
            lineage,
            shares: shares.into_iter().map(share).collect(),
            counters,
            usage: usage.unwrap_or_default().into(),
            reads: reads.into_iter().map(Into::into).collect(),
            staged,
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
        let error = |TaskError { cause, exit_code, stderr, stdout }| proto::TaskError {
            cause,
            exit_code,
            stderr,
            stdout,
        };
        let outcome = match outcome {
            Outcome::Succeeded(receipt) => Some(ended::Outcome::Succeeded((*receipt).into())),
            Outcome::Failed(failure) => Some(ended::Outcome::Failed(error(failure))),
            Outcome::Fatal(failure) => Some(ended::Outcome::Fatal(error(failure))),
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
        let error = |proto::TaskError { cause, exit_code, stderr, stdout }| TaskError {
            cause,
            exit_code,
            stderr,
            stdout,
        };
        let outcome = match self.outcome {
            Some(ended::Outcome::Succeeded(receipt)) => Outcome::Succeeded(Box::new(receipt.into())),
            Some(ended::Outcome::Failed(failure)) => Outcome::Failed(error(failure)),
            Some(ended::Outcome::Fatal(failure)) => Outcome::Fatal(error(failure)),
            Some(ended::Outcome::FetchFailed(proto::FetchFailure { stage, output, cause })) => {
                Outcome::FetchFailed { stage: stage as usize, output: AttemptId(output), cause }
            }
            Some(ended::Outcome::Declined(_)) => Outcome::Declined,
            None => Outcome::Aborted,
        };
        (AttemptId(self.attempt), outcome)
    }
}
