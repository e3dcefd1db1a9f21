//! What the state of pods and Jobs means, in words that a job's user can act on.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Event, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_jobmanager::{Exhausted, InstanceState};
use launcher_model::{Record, Wait, limits, text};

use super::api::{ApiError, Cluster};
use super::objects::is_half_made;
use super::pods::CONTAINER;
use super::room::ASIDE_ANNOTATION;
use crate::Health;

/// A start that is no slower is not worth a search of the events, which reads all that the namespace has.
const ORDINARY_START: Duration = Duration::from_secs(3);

/// The most that a kubelet keeps of a container's log as its termination message.
const TERMINATION_MESSAGE_BYTES: usize = 2048;

/// By name, since a sidecar may have been put before it.
pub fn main_container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == CONTAINER)
}

pub fn instance_state(pod: &Pod) -> InstanceState {
    let ended = |cause: String, exhausted| InstanceState::Ended { cause, exhausted };
    let status = pod.status.clone().unwrap_or_default();
    let message = status.message.as_deref().unwrap_or_default().trim().trim_end_matches('.');
    let disruption =
        status.conditions.iter().flatten().find(|it| it.type_ == "DisruptionTarget" && it.status == "True");
    let state = main_container(pod).and_then(|container| container.state.clone()).unwrap_or_default();
    let mut failed_inits = status
        .init_container_statuses
        .iter()
        .flatten()
        .filter_map(|init| init.state.as_ref()?.terminated.as_ref());
    let exit = state.terminated.as_ref().or_else(|| failed_inits.find(|exit| exit.exit_code != 0));

    if status.reason.as_deref() == Some("Evicted") {
        let is_own_disk =
            message.contains("local ephemeral storage limit") || message.contains("ephemeral local storage");
        ended(format!("it was evicted: {message}"), is_own_disk.then(|| Exhausted::Disk(message.to_owned())))
    } else if let Some(disruption) =
        disruption.filter(|_| exit.is_some() || pod.metadata.deletion_timestamp.is_some())
    {
        let cause = disruption.message.clone().unwrap_or_default();
        let is_own_disk = cause.contains("ephemeral");
        ended(format!("it was evicted: {cause}"), is_own_disk.then_some(Exhausted::Disk(cause)))
    } else if pod.metadata.deletion_timestamp.is_some() {
        ended("its pod was deleted".to_owned(), None)
    } else if let Some(exit) = exit {
        ended(
            describe_exit(exit),
            (exit.reason.as_deref() == Some("OOMKilled") && exit.exit_code == 137)
                .then_some(Exhausted::Memory),
        )
    } else if status.phase.as_deref() == Some("Failed") {
        ended(format!("its pod failed: {message}"), None)
    } else if state.running.is_some() {
        InstanceState::Running
    } else {
        InstanceState::Starting { obstacle: obstacle(pod) }
    }
}

fn describe_exit(exit: &ContainerStateTerminated) -> String {
    let log = exit.message.as_deref().unwrap_or_default();
    let mut lines: Vec<_> = log.lines().collect();
    if log.len() >= TERMINATION_MESSAGE_BYTES && lines.len() > 1 {
        // The kubelet has cut the first line short.
        lines.remove(0);
    }
    // A JobManager's log has the job's trace in it too.
    let own: Vec<_> =
        lines.into_iter().filter(|line| launcher_history::Entry::parse(line).is_none()).collect();
    let output = text::tail(own.join("\n").trim(), limits::REASON_BYTES / 2);
    let reason =
        exit.reason.as_deref().filter(|&reason| reason != "Error").map(|reason| format!(" ({reason})"));
    let summary = format!("it exited with code {}{}", exit.exit_code, reason.unwrap_or_default());
    if output.is_empty() { summary } else { format!("{summary}: {output}") }
}

pub fn why_unscheduled(pod: &Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let unscheduled = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")?;
    // The part on preemption only repeats the first.
    unscheduled.message.as_deref()?.split(" preemption:").next()?.split(" no new claims").next()
}

/// What keeps a pod from starting, beyond the time that it always takes.
fn obstacle(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    if let Some(why) = why_unscheduled(pod) {
        return Some(format!("no node fits the pod: {why}"));
    }
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten().find_map(|container| {
        let state = container.state.as_ref()?;
        if let Some(crash) = container
            .last_state
            .as_ref()
            .and_then(|last| last.terminated.as_ref())
            .filter(|_| state.running.is_none())
        {
            return Some(format!("the container {} keeps failing: {}", container.name, describe_exit(crash)));
        }
        let waiting = state.waiting.as_ref()?;
        let (reason, message) = (waiting.reason.as_deref()?, waiting.message.as_deref().unwrap_or_default());
        match reason {
            "ContainerCreating" | "PodInitializing" => None,
            _ if reason.contains("Image") => {
                // Kubernetes alternates between two reasons for one cause, and adds the cause to the second.
                let cause = message.rsplit("ErrImagePull: ").next().unwrap_or(message);
                Some(format!("the image {} cannot be pulled: {cause}", container.image))
            }
            _ => Some(format!("{reason}: {message}")),
        }
    })
}

pub fn failure(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| {
        it.status == "True" && matches!(it.type_.as_str(), "Failed" | "FailureTarget" | "Complete")
    })
}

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
