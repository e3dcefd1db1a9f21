//! What the state of pods and Jobs means, in words that a job's user can act on.

#[cfg(test)]
mod tests;

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodStatus};
use kube::ResourceExt;
use launcher_config::options;
use launcher_model::{limits, text};
use launcher_platform::{Exhausted, InstanceState, version};

use crate::names::{CONTAINER, QUEUE_LABEL};

/// The most that a kubelet keeps of a container's log as its termination message.
const TERMINATION_MESSAGE_BYTES: usize = 2048;

/// The exit code of a process that SIGKILL has ended.
const KILLED_EXIT_CODE: i32 = 137;

/// Finds the container by name, since a sidecar may have been put before it.
pub fn main_container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == CONTAINER)
}

pub fn instance_state(pod: &Pod) -> InstanceState {
    let status = pod.status.clone().unwrap_or_default();
    let message = status.message.as_deref().unwrap_or_default().trim().trim_end_matches('.');
    let state = main_container(pod).and_then(|container| container.state.clone()).unwrap_or_default();
    let exit = state.terminated.as_ref().or_else(|| failed_init_container(pod));
    let is_deleted = pod.metadata.deletion_timestamp.is_some();

    if status.reason.as_deref() == Some("Evicted") {
        return evicted(message);
    }
    // The condition comes before the pod is stopped, and Kubernetes may still withdraw it.
    let disruption = find_condition(&status, "DisruptionTarget", "True");
    if is_deleted || (disruption.is_some() && (exit.is_some() || status.phase.as_deref() == Some("Failed"))) {
        let cause = match disruption {
            Some(disruption) => {
                format!("it was evicted: {}", disruption.message.as_deref().unwrap_or_default())
            }
            None => "its pod was deleted".to_owned(),
        };
        // A kubelet reports a container's start late, so one that has not exited may be running.
        let may_run = exit.is_none() && status.phase.as_deref() != Some("Failed");
        return if may_run { InstanceState::Leaving { cause } } else { InstanceState::Evicted { cause } };
    }
    if let Some(exit) = exit {
        // Under cgroup v2, containerd at times gives the reason `Error` for a container that ran out of memory.
        let exhausted = match (exit.exit_code, exit.reason.as_deref()) {
            (KILLED_EXIT_CODE, Some("OOMKilled")) => Some(Exhausted::Memory),
            (KILLED_EXIT_CODE, Some("Error") | None) => Some(Exhausted::LikelyMemory),
            _ => None,
        };
        return InstanceState::Ended { cause: describe_exit(exit), exhausted };
    }
    if status.phase.as_deref() == Some("Failed") {
        return InstanceState::Ended { cause: format!("its pod failed: {message}"), exhausted: None };
    }
    if state.running.is_some() {
        return InstanceState::Running;
    }
    match why_queued(pod) {
        Some(reason) => InstanceState::Queued { reason },
        None => InstanceState::Starting { obstacle: obstacle(pod) },
    }
}

/// Says what to do if a JobManager has left because its image is not of the client's version.
pub fn version_mismatch(job_manager: &Pod) -> Option<String> {
    let status = main_container(job_manager)?;
    let mut exits =
        [&status.state, &status.last_state].into_iter().flatten().flat_map(|state| &state.terminated);
    let exit = exits.find(|exit| exit.exit_code == i32::from(version::MISMATCH_EXIT_CODE))?;
    let container =
        job_manager.spec.as_ref()?.containers.iter().find(|container| container.name == CONTAINER)?;
    // An uploaded launcher is the client's own, and the shell that unpacks it has this code for its own errors.
    if container.command.as_ref()?.first()? != "launcher" {
        return None;
    }
    let output = exit.message.as_deref().unwrap_or_default().lines().next().unwrap_or_default();
    Some(format!(
        "the image {} has another version of the launcher than the job's client ({output}); \
         unset `{}`, or make an image with `launcher image push`",
        container.image.as_deref()?,
        options::LAUNCHER_IMAGE.key,
    ))
}

fn evicted(message: &str) -> InstanceState {
    // A node that is itself short of disk says "ephemeral-storage", and that is not the tasks' fault.
    let exceeded_own_disk =
        message.contains("local ephemeral storage limit") || message.contains("ephemeral local storage");
    let cause = format!("it was evicted: {message}");
    if exceeded_own_disk {
        return InstanceState::Ended { cause, exhausted: Some(Exhausted::Disk(message.to_owned())) };
    }
    InstanceState::Evicted { cause }
}

/// A sidecar is an init container too, but Kubernetes restarts it and the pod goes on.
fn failed_init_container(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let is_sidecar = |name: &str| {
        let mut containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
        containers
            .any(|container| container.name == name && container.restart_policy.as_deref() == Some("Always"))
    };
    let containers = pod.status.as_ref()?.init_container_statuses.as_ref()?;
    let one_offs = containers.iter().filter(|container| !is_sidecar(&container.name));
    one_offs
        .filter_map(|container| container.state.as_ref()?.terminated.as_ref())
        .find(|exit| exit.exit_code != 0)
}

pub fn find_condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind && condition.status == value)
}

fn describe_exit(exit: &ContainerStateTerminated) -> String {
    let log = exit.message.as_deref().unwrap_or_default();
    let mut lines: Vec<_> = log.lines().collect();
    if log.len() >= TERMINATION_MESSAGE_BYTES && lines.len() > 1 {
        // The kubelet has cut the first line short.
        lines.remove(0);
    }
    // A JobManager's log has the job's trace in it too.
    lines.retain(|line| launcher_history::TraceEvent::parse(line).is_none());
    let output = text::tail(lines.join("\n").trim(), limits::REASON_BYTES / 2);
    let summary = match exit.reason.as_deref() {
        None | Some("Error") => format!("it exited with code {}", exit.exit_code),
        Some(reason) => format!("it exited with code {} ({reason})", exit.exit_code),
    };
    if output.is_empty() { summary } else { format!("{summary}: {output}") }
}

pub fn why_unscheduled(pod: &Pod) -> Option<&str> {
    let unscheduled = find_condition(pod.status.as_ref()?, "PodScheduled", "False")?;
    // The scheduler's remarks on preemption and on claims add nothing to the start of its message.
    unscheduled.message.as_deref()?.split(" preemption:").next()?.split(" no new claims").next()
}

/// Says what a pod waits for, if that comes by itself. Nothing shows whether a node ever will, so it is expected.
fn why_queued(pod: &Pod) -> Option<String> {
    let spec = pod.spec.as_ref();
    if let Some(gate) = spec.and_then(|spec| spec.scheduling_gates.as_ref()?.first()) {
        return Some(match pod.labels().get(QUEUE_LABEL) {
            Some(queue) => format!("its pod waits in the queue `{queue}`"),
            None => format!("its pod waits at the scheduling gate `{}`", gate.name),
        });
    }
    if let Some(why) = why_unscheduled(pod) {
        let lacks_claim = why.contains("persistentvolumeclaim") && why.contains("not found");
        return if lacks_claim { None } else { Some(no_node_fits(why)) };
    }
    // A gang scheduler says nothing about a pod until its turn has come.
    let scheduler = spec.filter(|spec| spec.node_name.is_none())?.scheduler_name.as_deref()?;
    if scheduler == "default-scheduler" {
        return None;
    }
    Some(format!("its pod waits for the scheduler `{scheduler}`"))
}

fn no_node_fits(why: &str) -> String {
    format!("no node fits the pod: {why}")
}

/// Says what keeps a pod from starting. Returns `None` for a start that takes its ordinary course.
fn obstacle(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    if let Some(why) = why_unscheduled(pod) {
        return Some(no_node_fits(why));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.find_map(container_obstacle)
}

fn container_obstacle(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    if state.running.is_none()
        && let Some(last_state) = &container.last_state
        && let Some(crash) = &last_state.terminated
    {
        return Some(format!("the container {} keeps failing: {}", container.name, describe_exit(crash)));
    }
    let waiting = state.waiting.as_ref()?;
    let reason = waiting.reason.as_deref()?;
    let message = waiting.message.as_deref().unwrap_or_default();
    match reason {
        "ContainerCreating" | "PodInitializing" => None,
        _ if reason.contains("Image") => {
            // Kubernetes alternates between two reasons for one cause, and adds the cause to the second.
            let cause = message.rsplit("ErrImagePull: ").next().unwrap_or(message);
            Some(format!("the image {} cannot be pulled: {cause}", container.image))
        }
        _ => Some(format!("{reason}: {message}")),
    }
}

/// Returns the condition which says that the Job has ended or is about to, so that it starts no further pod.
pub fn terminal_condition(job: &Job) -> Option<&JobCondition> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| {
        condition.status == "True"
            && matches!(condition.type_.as_str(), "Failed" | "FailureTarget" | "Complete")
    })
}
