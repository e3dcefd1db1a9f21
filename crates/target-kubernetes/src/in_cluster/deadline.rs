//! The Job's deadline. A JobManager keeps moving it, so that Kubernetes fails a Job that has none.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use launcher_model::between;
use serde_json::json;

use crate::api::{ApiError, Cluster};
use crate::room::{self, ASIDE_ANNOTATION};
use crate::run::patch_job;
use crate::timeouts::{QUEUED_ANNOTATION, Timeouts};

/// Returns the `activeDeadlineSeconds` that lets the Job run for `time` from now.
fn seconds_after(job: &Job, time: Duration) -> u64 {
    let began = job.status.as_ref().and_then(|status| status.start_time.clone()).or(job.creation_timestamp());
    let age = began.map_or(0, |began| between(began.0, Timestamp::now()).as_secs());
    age + time.as_secs() + 2
}

/// Keeps the deadline one lease ahead.
pub async fn renew(cluster: Cluster, job: Job, lease: Duration) {
    loop {
        let patch = json!({
            "metadata": {"annotations": {ASIDE_ANNOTATION: null, QUEUED_ANNOTATION: null}},
            "spec": {"activeDeadlineSeconds": seconds_after(&job, lease + room::replacement_delay(&job))},
        });
        if let Err(error) = cluster.retry(|| patch_job(&cluster, &job, patch.clone())).await {
            tracing::warn!("cannot move the Job's deadline: {}", error.problem);
        }
        tokio::time::sleep(lease / 10).await;
    }
}

/// Why a JobManager leaves a job that has not ended.
pub enum Leave<'a> {
    Evicted,
    /// It makes room for the job `earlier`.
    Aside {
        earlier: &'a str,
        has_worked: bool,
    },
}

/// Lets the job count as queued until a JobManager is back.
pub async fn queue(
    cluster: &Cluster,
    job: &Job,
    timeouts: Timeouts,
    leave: &Leave<'_>,
) -> Result<(), ApiError> {
    let wait = Duration::from_secs(timeouts.queue) + room::replacement_delay(job);
    let afresh = seconds_after(job, wait).min(timeouts.job.unwrap_or(u64::MAX));
    let (earlier, deadline) = match *leave {
        Leave::Evicted => (None, afresh),
        Leave::Aside { earlier, has_worked: true } => (Some(earlier), afresh),
        // Such a job has been queued ever since its submission.
        Leave::Aside { earlier, has_worked: false } => (Some(earlier), timeouts.queue_deadline()),
    };
    let patch = json!({
        "metadata": {"annotations": {ASIDE_ANNOTATION: earlier, QUEUED_ANNOTATION: Timestamp::now()}},
        "spec": {"activeDeadlineSeconds": deadline},
    });
    patch_job(cluster, job, patch).await
}
