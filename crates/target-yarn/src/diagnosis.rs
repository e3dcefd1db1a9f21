//! Explains why a container ended or a JobManager never started, in words that the user can act on.

use std::time::Duration;

use jiff::Timestamp;
use launcher_hadoop::proto::ContainerStatus;
use launcher_hadoop::yarn::tidy_diagnostics;
use launcher_model::{Record, Settings, between, limits, text};
use launcher_platform::{Exhausted, InstanceState};

// These are the values of YARN's `ContainerExitStatus`.
const ABORTED: i32 = -100;
const DISKS_FAILED: i32 = -101;
const PREEMPTED: i32 = -102;
const KILLED_EXCEEDED_VMEM: i32 = -103;
const KILLED_EXCEEDED_PMEM: i32 = -104;
const KILLED_BY_CONTAINER_SCHEDULER: i32 = -108;

/// A shell reports a signal as 128 plus its number.
const KILLED_BY_SIGKILL: i32 = 137;

/// Returns the reason to fail a job that has waited too long for its first JobManager.
///
/// The client's clock and YARN's may both differ from this machine's, so the wait counts from the later of the two
/// submission times.
pub fn overdue(record: &Record, settings: &Settings, queued_ms: Option<i64>) -> Option<String> {
    if record.epoch > 0 {
        return None;
    }
    let is_queued = queued_ms.is_some();
    let queued_at = queued_ms.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let waited = since(record.status.submitted_at.max(queued_at.unwrap_or(Timestamp::MIN)));
    let (key, timeout) = match settings.job_timeout {
        Some(timeout) if waited > timeout => ("job.timeout", timeout),
        _ if waited > settings.queue_timeout && is_queued => ("slot.request.timeout", settings.queue_timeout),
        _ if waited > settings.start_timeout && !is_queued => {
            ("slot.request.timeout", settings.start_timeout)
        }
        _ => return None,
    };
    Some(format!("the JobManager did not start within `{key}` ({})", text::duration(timeout)))
}

pub fn since(time: Timestamp) -> Duration {
    between(time, Timestamp::now())
}

pub fn container_end(status: &ContainerStatus) -> InstanceState {
    let diagnostics = text::tail(&tidy_diagnostics(&status.diagnostics), limits::REASON_BYTES / 2);
    let cause = match status.exit_status {
        ABORTED => format!("YARN took its container back, or lost its node: {diagnostics}"),
        DISKS_FAILED => "the disks of its node failed".to_owned(),
        PREEMPTED => "YARN preempted it for another application".to_owned(),
        KILLED_EXCEEDED_VMEM | KILLED_EXCEEDED_PMEM => format!("YARN killed it: {diagnostics}"),
        KILLED_BY_CONTAINER_SCHEDULER => "its NodeManager evicted it".to_owned(),
        KILLED_BY_SIGKILL => "it was killed by signal 9, as by a node that is short of memory".to_owned(),
        code @ 0.. => format!("it exited with code {code}: {diagnostics}"),
        _ => diagnostics,
    };
    let exhausted = match status.exit_status {
        KILLED_EXCEEDED_VMEM => Some(Exhausted::AddressSpace),
        KILLED_EXCEEDED_PMEM => Some(Exhausted::Memory),
        KILLED_BY_SIGKILL => Some(Exhausted::LikelyMemory),
        _ => None,
    };
    let cause = cause.trim_end_matches([':', ' ']).to_owned();
    match status.exit_status {
        PREEMPTED | KILLED_BY_CONTAINER_SCHEDULER => InstanceState::Evicted { cause },
        _ => InstanceState::Ended { cause, exhausted },
    }
}
