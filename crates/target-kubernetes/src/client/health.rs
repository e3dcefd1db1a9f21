//! How a job's JobManager is doing, as its pod, its Job and their events show.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_deployer::Health;
use launcher_model::{Record, Wait};
use launcher_platform::InstanceState;

use crate::diagnosis::{failure, instance_state};
use crate::room::ASIDE_ANNOTATION;
use crate::{ApiError, Cluster, is_half_made};

/// A start that is no slower is not worth a search of the events, which reads all that the namespace has.
const ORDINARY_START: Duration = Duration::from_secs(3);

pub async fn health(
    cluster: &Cluster,
    record: &Record,
    job_manager: Option<Pod>,
) -> Result<Health, ApiError> {
    let obstacle = match job_manager.as_ref().map(instance_state) {
        Some(InstanceState::Running) => return Ok(Health::Running),
        Some(InstanceState::Starting { obstacle }) => obstacle,
        Some(InstanceState::Ended { cause, .. }) => Some(cause),
        None => None,
    };
    let Some(job) = cluster.get::<Job>(record.status.id.as_str()).await? else {
        return Ok(Health::Held("its Job does not exist".to_owned()));
    };
    let Some(failure) = failure(&job) else {
        if let Some(earlier) = job.annotations().get(ASIDE_ANNOTATION) {
            return Ok(Health::Held(format!(
                "room is short, so it has stepped aside for the earlier job {earlier}"
            )));
        }
        let obstacle = match obstacle {
            None if is_half_made(&job) => {
                Some("its submission is not complete; run the same command with this `--id`".to_owned())
            }
            None if Timestamp::now() < record.status.submitted_at + ORDINARY_START => None,
            None => last_warning(cluster, &job, job_manager.as_ref()).await,
            known => known,
        };
        let pause = (job_manager.is_none() && record.epoch > 0)
            .then(|| "Kubernetes replaces a lost pod after a pause".to_owned());
        return Ok(obstacle.or(pause).map_or(Health::Running, Health::Held));
    };
    let summary = match failure.reason.as_deref() {
        Some("BackoffLimitExceeded") => {
            "the JobManager was lost more often than `jobmanager.max-restarts` allows"
        }
        _ if record.epoch == 0 => "the JobManager did not start within `slot.request.timeout`",
        _ => "no JobManager took over within `taskmanager.registration.timeout`",
    };
    Ok(Health::Gone(match last_cause(cluster, record, &job).await {
        Some(cause) => format!("{summary}: {cause}"),
        None => summary.to_owned(),
    }))
}

/// The JobManager's pod is gone by now. What a client saw and the events are what is left.
async fn last_cause(cluster: &Cluster, record: &Record, job: &Job) -> Option<String> {
    if let Some(Wait::JobManagerHeld { obstacle }) = &record.wait {
        return Some(obstacle.clone());
    }
    last_warning(cluster, job, None).await
}

/// About the Job or its own pods, since `pod` was made. A user who may not list events does without.
async fn last_warning(cluster: &Cluster, job: &Job, pod: Option<&Pod>) -> Option<String> {
    let events =
        cluster.list::<Event>(&ListParams::default().fields("type=Warning").limit(500)).await.ok()?;
    let (name, created) =
        (job.name_any(), pod.map_or_else(|| job.creation_timestamp(), Pod::creation_timestamp));
    let is_ours = |event: &Event| {
        let suffix = event.involved_object.name.as_deref().and_then(|subject| subject.strip_prefix(&name));
        let is_verdict = matches!(event.reason.as_deref(), Some("DeadlineExceeded" | "BackoffLimitExceeded"));
        // These only repeat, as a code, the cause that another event spells out.
        let is_echo = event.message.as_deref().is_some_and(|message| message.starts_with("Error: "));
        let is_own_pod = |suffix: &str| suffix.strip_prefix("-0-").is_some_and(|random| random.len() == 5);
        suffix.is_some_and(|suffix| suffix.is_empty() || is_own_pod(suffix))
            && event.creation_timestamp() >= created
            && !is_verdict
            && !is_echo
    };
    events.into_iter().filter(is_ours).max_by_key(ResourceExt::creation_timestamp)?.message
}
