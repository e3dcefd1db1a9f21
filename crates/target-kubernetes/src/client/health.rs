//! How a job's JobManager is doing, as its pod, its Job and their events show.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use launcher_deployer::Health;
use launcher_model::{Record, Wait, between, text};
use launcher_platform::InstanceState;

use crate::api::{ApiError, Cluster};
use crate::diagnosis::{find_condition, instance_state, terminal_condition, version_mismatch};
use crate::events;
use crate::names::QUEUE_LABEL;
use crate::objects::{SPARE_RESTARTS, is_partly_submitted, is_suspended};
use crate::room::ASIDE_ANNOTATION;
use crate::timeouts::{Timeouts, queued_since};

/// Events are read only once a start has taken this long.
const ORDINARY_START: Duration = Duration::from_secs(3);
const NOT_STARTED: &str = "the JobManager did not start within `slot.request.timeout`";

/// Why a job has no running JobManager.
enum Delay {
    /// It waits for something that comes by itself.
    Queue(String),
    /// Something is wrong, and will most likely stay so.
    Obstacle(String),
    /// The Job's own deadline bounds this.
    Passing(String),
}

pub async fn health(
    cluster: &Cluster,
    record: &Record,
    job_manager: Option<Pod>,
) -> Result<Health, ApiError> {
    let job_manager = job_manager.as_ref();
    if let Some(reason) = job_manager.and_then(version_mismatch) {
        return Ok(Health::Gone(reason));
    }
    if job_manager.map(instance_state) == Some(InstanceState::Running) {
        return Ok(Health::Running);
    }
    let Some(job) = cluster.get::<Job>(record.status.id.as_str()).await? else {
        return Ok(Health::Pending("its Job does not exist".to_owned()));
    };
    if let Some(condition) = terminal_condition(&job) {
        return Ok(Health::Gone(why_gone(cluster, record, &job, condition).await));
    }
    let Some(delay) = find_delay(cluster, record, &job, job_manager).await else {
        return Ok(Health::Running);
    };
    let overdue = overdue(record, &job, job_manager, &delay);
    let (Delay::Queue(cause) | Delay::Obstacle(cause) | Delay::Passing(cause)) = delay;
    Ok(match overdue {
        Some(summary) => Health::Gone(format!("{summary}: {cause}")),
        None => Health::Pending(cause),
    })
}

/// Returns `None` for a start that takes its ordinary course.
async fn find_delay(
    cluster: &Cluster,
    record: &Record,
    job: &Job,
    job_manager: Option<&Pod>,
) -> Option<Delay> {
    if is_partly_submitted(job) {
        let cause = "its submission is not complete; run the same command with this `--id`";
        return Some(Delay::Passing(cause.to_owned()));
    }
    if is_suspended(job) {
        return Some(Delay::Queue(match job.labels().get(QUEUE_LABEL) {
            Some(queue) => format!("its Job waits in the queue `{queue}`"),
            None => "its Job is suspended".to_owned(),
        }));
    }
    if let Some(earlier) = job.annotations().get(ASIDE_ANNOTATION) {
        return Some(Delay::Queue(format!(
            "room is short, so it has stepped aside for the earlier job {earlier}"
        )));
    }
    let is_slow = Timestamp::now() >= record.status.submitted_at + ORDINARY_START;
    let state = match job_manager.map(|pod| (pod, instance_state(pod))) {
        Some((pod, InstanceState::Starting { obstacle: None })) if is_slow => {
            events::explain_start(cluster, pod).await
        }
        Some((_, state)) => Some(state),
        None if is_slow => events::explain_absence(cluster, job).await,
        None => None,
    };
    match state {
        Some(InstanceState::Queued { reason }) => Some(Delay::Queue(reason)),
        Some(InstanceState::Starting { obstacle }) => obstacle.map(Delay::Obstacle),
        Some(InstanceState::Ended { cause, .. }) => Some(Delay::Obstacle(cause)),
        Some(InstanceState::Leaving { cause } | InstanceState::Evicted { cause }) => {
            Some(Delay::Passing(cause))
        }
        None if job_manager.is_none() && record.epoch > 0 => {
            Some(Delay::Passing("Kubernetes replaces a lost pod after a pause".to_owned()))
        }
        Some(InstanceState::Running) | None => None,
    }
}

/// The Job's deadline allows for a queue, and does not run at all while the Job is suspended. So clients apply the rest.
fn overdue(record: &Record, job: &Job, job_manager: Option<&Pod>, delay: &Delay) -> Option<String> {
    let timeouts = Timeouts::of(job)?;
    let has_passed = |since: Timestamp, seconds: u64| between(since, Timestamp::now()).as_secs() >= seconds;
    // The submitter's clock and the cluster's may both differ from this machine's, so the later of their times counts.
    let submitted_at = record.status.submitted_at.max(job.creation_timestamp()?.0);
    if let Some(seconds) = timeouts.job
        && has_passed(submitted_at, seconds)
        && !record.commit.is_decided()
    {
        return Some(past_job_timeout(seconds));
    }
    let (since, seconds) = match delay {
        Delay::Queue(_) if record.epoch == 0 => (submitted_at, timeouts.queue),
        Delay::Queue(_) if is_suspended(job) => (suspended_at(job)?, timeouts.queue),
        Delay::Obstacle(_) if record.epoch == 0 => {
            (admitted_at(job, job_manager)?.max(submitted_at), timeouts.start)
        }
        Delay::Obstacle(_) => (admitted_at(job, job_manager)?.max(queued_since(job)?), timeouts.start),
        _ => return None,
    };
    has_passed(since, seconds).then(|| NOT_STARTED.to_owned())
}

fn past_job_timeout(seconds: u64) -> String {
    let limit = text::duration(Duration::from_secs(seconds));
    format!("the job ran past its `job.timeout` of {limit} while it had no JobManager")
}

fn suspended_at(job: &Job) -> Option<Timestamp> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    let suspension =
        conditions.find(|condition| condition.type_ == "Suspended" && condition.status == "True")?;
    Some(suspension.last_transition_time.as_ref()?.0)
}

/// When the pod got its node, or else when the Job left its queue.
fn admitted_at(job: &Job, job_manager: Option<&Pod>) -> Option<Timestamp> {
    let placement = job_manager.and_then(|pod| find_condition(pod.status.as_ref()?, "PodScheduled", "True"));
    match placement {
        Some(condition) => Some(condition.last_transition_time.as_ref()?.0),
        None => Some(job.status.as_ref()?.start_time.as_ref()?.0),
    }
}

async fn why_gone(cluster: &Cluster, record: &Record, job: &Job, condition: &JobCondition) -> String {
    let was_queued = record.epoch == 0 || queued_since(job).is_some();
    let job_timeout =
        Timeouts::of(job).and_then(|timeouts| timeouts.job.filter(|&job| job <= timeouts.queue));
    let summary = match (condition.reason.as_deref(), job_timeout) {
        // With its pod gone, this is all that shows of another version.
        (Some("BackoffLimitExceeded"), _) if record.epoch == 0 => {
            "the JobManager failed at each start, as it does in an image of another version than the client's"
                .to_owned()
        }
        (Some("BackoffLimitExceeded"), _) => {
            format!(
                "the JobManager's pod was replaced, or a sidecar of it restarted, over {SPARE_RESTARTS} times"
            )
        }
        (_, Some(seconds)) if was_queued => past_job_timeout(seconds),
        _ if was_queued => NOT_STARTED.to_owned(),
        _ => "no JobManager took over within `taskmanager.registration.timeout`".to_owned(),
    };
    match last_cause(cluster, record, job).await {
        Some(cause) => format!("{summary}: {cause}"),
        None => summary,
    }
}

/// The JobManager's pod is gone by now. Only the events are left, and what the record has noted.
async fn last_cause(cluster: &Cluster, record: &Record, job: &Job) -> Option<String> {
    if let Some(Wait::JobManagerHeld { obstacle } | Wait::TaskManagersHeld { obstacle, .. }) = &record.wait {
        return Some(obstacle.clone());
    }
    events::last_warning(cluster, job).await
}
