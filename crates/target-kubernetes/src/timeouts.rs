//! The bounds on a job's wait for its JobManager. They are noted on the Job, so that any client can apply them.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use launcher_model::Settings;
use serde::{Deserialize, Serialize};

/// A kubelet refuses a container's log until it has noticed the start, which can take it this long.
pub const KUBELET_DELAY: Duration = Duration::from_secs(10);

pub const TIMEOUTS_ANNOTATION: &str = "launcher.dev/timeouts";

/// This says since when a job waits for the successor of a JobManager that has left in good order.
pub const QUEUED_ANNOTATION: &str = "launcher.dev/queued-since";

pub fn queued_since(job: &Job) -> Option<jiff::Timestamp> {
    job.annotations().get(QUEUED_ANNOTATION)?.parse().ok()
}

/// Each is in seconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timeouts {
    pub start: u64,
    pub queue: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<u64>,
}

impl Timeouts {
    pub fn new(settings: &Settings) -> Self {
        let seconds = |timeout: Duration| timeout.as_secs().max(1);
        Self {
            start: seconds(settings.start_timeout),
            queue: seconds(settings.queue_timeout),
            job: settings.job_timeout.map(seconds),
        }
    }

    pub fn of(job: &Job) -> Option<Self> {
        serde_json::from_str(job.annotations().get(TIMEOUTS_ANNOTATION)?).ok()
    }

    /// The Job's deadline while it is queued, which holds even if no client looks.
    pub fn queue_deadline(self) -> u64 {
        self.queue.min(self.job.unwrap_or(u64::MAX))
    }
}
