//! How a job's JobManager is doing, as its pod, its Job and their events show.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_deployer::Health;
use launcher_model::{Record, Wait};
use launcher_platform::InstanceState;

use crate::api::{ApiError, Cluster};
use crate::diagnosis::{instance_state, terminal_condition, version_mismatch};
use crate::objects::is_partly_submitted;
use crate::room::ASIDE_ANNOTATION;

/// Events are searched only once a start has taken this long, because the search reads all of the namespace's.
const ORDINARY_START: Duration = Duration::from_secs(3);

pub async fn health(
    cluster: &Cluster,
    record: &Record,
    job_manager: Option<Pod>,
) -> Result<Health, ApiError> {
    if let Some(reason) = job_manager.as_ref().and_then(version_mismatch) {
        return Ok(Health::Gone(reason));
    }
    let obstacle = match job_manager.as_ref().map(instance_state) {
        Some(InstanceState::Running) => return Ok(Health::Running),
        Some(InstanceState::Starting { obstacle }) => obstacle,
        Some(InstanceState::Ended { cause, .. }) => Some(cause),
        None => None,
    };
    let Some(job) = cluster.get::<Job>(record.status.id.as_str()).await? else {
        return Ok(Health::Pending("its Job does not exist".to_owned()));
    };
    if let Some(condition) = terminal_condition(&job) {
        return Ok(Health::Gone(why_gone(cluster, record, &job, condition).await));
    }
    if let Some(earlier) = job.annotations().get(ASIDE_ANNOTATION) {
        return Ok(Health::Pending(format!(
            "room is short, so it has stepped aside for the earlier job {earlier}"
        )));
    }
    if let Some(obstacle) = obstacle {
        return Ok(Health::Pending(obstacle));
    }
    if is_partly_submitted(&job) {
        return Ok(Health::Pending(
            "its submission is not complete; run the same command with this `--id`".to_owned(),
        ));
    }
    let is_slow = Timestamp::now() >= record.status.submitted_at + ORDINARY_START;
    if is_slow && let Some(warning) = last_warning(cluster, &job, job_manager.as_ref()).await {
        return Ok(Health::Pending(warning));
    }
    if job_manager.is_none() && record.epoch > 0 {
        return Ok(Health::Pending("Kubernetes replaces a lost pod after a pause".to_owned()));
    }
    Ok(Health::Running)
}

async fn why_gone(cluster: &Cluster, record: &Record, job: &Job, condition: &JobCondition) -> String {
    let summary = match condition.reason.as_deref() {
        // With its pod gone, this is all that shows of another version.
        Some("BackoffLimitExceeded") if record.epoch == 0 => {
            "the JobManager failed at each start, as it does in an image of another version than the client's"
        }
        Some("BackoffLimitExceeded") => {
            "the JobManager was lost more often than `jobmanager.max-restarts` allows"
        }
        _ if record.epoch == 0 => "the JobManager did not start within `slot.request.timeout`",
        _ => "no JobManager took over within `taskmanager.registration.timeout`",
    };
    match last_cause(cluster, record, job).await {
        Some(cause) => format!("{summary}: {cause}"),
        None => summary.to_owned(),
    }
}

/// The JobManager's pod is gone by now. Only the events are left, and what a client has noted in the record.
async fn last_cause(cluster: &Cluster, record: &Record, job: &Job) -> Option<String> {
    if let Some(Wait::JobManagerHeld { obstacle }) = &record.wait {
        return Some(obstacle.clone());
    }
    last_warning(cluster, job, None).await
}

/// Returns the last warning about the Job or its pods since `pod`, or else the Job, was created.
/// A user who may not list events gets none.
async fn last_warning(cluster: &Cluster, job: &Job, pod: Option<&Pod>) -> Option<String> {
    let events =
        cluster.list::<Event>(&ListParams::default().fields("type=Warning").limit(500)).await.ok()?;
    let name = job.name_any();
    let since = match pod {
        Some(pod) => pod.creation_timestamp(),
        None => job.creation_timestamp(),
    };
    let warnings = events.into_iter().filter(|event| {
        is_about_job(event, &name) && event.creation_timestamp() >= since && gives_cause(event)
    });
    warnings.max_by_key(ResourceExt::creation_timestamp)?.message
}

/// Kubernetes names an indexed Job's pod with the Job's name, the index and five random characters.
fn is_about_job(event: &Event, job_name: &str) -> bool {
    let Some(subject) = &event.involved_object.name else { return false };
    let Some(suffix) = subject.strip_prefix(job_name) else { return false };
    suffix.is_empty() || suffix.strip_prefix("-0-").is_some_and(|random| random.len() == 5)
}

fn gives_cause(event: &Event) -> bool {
    let reports_job_failure =
        matches!(event.reason.as_deref(), Some("DeadlineExceeded" | "BackoffLimitExceeded"));
    // Such an event only repeats, as a code, the cause that another event spells out.
    let is_error_code = event.message.as_deref().is_some_and(|message| message.starts_with("Error: "));
    !reports_job_failure && !is_error_code
}
