//! What a container's exit and a long wait mean for a job, in words that its user can act on.

use std::time::Duration;

use jiff::Timestamp;
use launcher_hadoop::proto::ContainerStatus;
use launcher_hadoop::yarn::tidy_diagnostics;
use launcher_model::{Record, Settings, between, limits, text};
use launcher_platform::{Exhausted, InstanceState};

/// Why a job that has never had a JobManager is not to get one any more.
///
/// The wait is the shorter one by the client's clock and by YARN's, since either may be off from this machine's.
pub fn overdue(record: &Record, settings: &Settings, queued_ms: Option<i64>) -> Option<String> {
    let queued_at = queued_ms.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let waited = since(record.status.submitted_at.max(queued_at.unwrap_or(Timestamp::MIN)));
    let limits =
        [("job.timeout", settings.job_timeout), ("slot.request.timeout", Some(settings.start_timeout))];
    let (key, limit) =
        limits.into_iter().find_map(|(key, limit)| Some((key, limit.filter(|&limit| waited > limit)?)))?;
    (record.epoch == 0)
        .then(|| format!("the JobManager did not start within `{key}` ({})", text::duration(limit)))
}

pub fn since(time: Timestamp) -> Duration {
    between(time, Timestamp::now())
}

pub fn container_end(status: &ContainerStatus) -> InstanceState {
    let account = text::tail(&tidy_diagnostics(&status.diagnostics), limits::REASON_BYTES / 2);
    let cause = match status.exit_status {
        -100 => format!("YARN took its container back, or lost its node: {account}"),
        -101 => "the disks of its node failed".to_owned(),
        -102 => "YARN preempted it for another application".to_owned(),
        -103 | -104 => format!("YARN killed it: {account}"),
        -108 => "its NodeManager evicted it".to_owned(),
        137 => "it was killed by signal 9, as by a node that is short of memory".to_owned(),
        code @ 0.. => format!("it exited with code {code}: {account}"),
        _ => account,
    };
    let exhausted = match status.exit_status {
        -103 => Some(Exhausted::AddressSpace),
        -104 => Some(Exhausted::Memory),
        _ => None,
    };
    InstanceState::Ended { cause: cause.trim_end_matches([':', ' ']).to_owned(), exhausted }
}
