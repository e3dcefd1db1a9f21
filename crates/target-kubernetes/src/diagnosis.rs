//! What the state of pods and Jobs means, in words that a job's user can act on.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use launcher_model::{limits, text};
use launcher_platform::{Exhausted, InstanceState};

use crate::CONTAINER;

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
        lines.into_iter().filter(|line| launcher_history::TraceEvent::parse(line).is_none()).collect();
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
