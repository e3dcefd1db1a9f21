//! Resolves the deadlock of jobs that compete for room in a quota or a cluster.
//!
//! JobManagers that arrive together can fill a quota or a cluster, and leave no room for any TaskManager.
//! So one that has nothing to lose steps aside for an earlier job, and Kubernetes brings it back after a pause.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_model::JobId;
use serde_json::json;

use crate::api::{ApiError, Cluster};
use crate::custom::{JOB_MANAGER, TASK_MANAGER};
use crate::diagnosis;
use crate::names::{COMPONENT_LABEL, JOB_ID_LABEL, SUBMITTED_ANNOTATION};
use crate::run::patch_job;

/// While a JobManager is away, this annotation on its Job names the job that it made room for.
pub const ASIDE_ANNOTATION: &str = "launcher.dev/made-room-for";

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// Kubernetes waits this long before it replaces a Job's pod, and twice as long each further time.
const SHORTEST_ABSENCE: Duration = Duration::from_secs(10);
const LONGEST_ABSENCE: Duration = Duration::from_secs(600);

/// Tracks whether a JobManager's own TaskManagers find room.
#[derive(Default)]
pub struct Shortage {
    lacks_room: AtomicBool,
    has_had_one: AtomicBool,
}

impl Shortage {
    pub fn note_refusal(&self) {
        self.lacks_room.store(true, Relaxed);
    }

    pub fn note_task_manager(&self, pod: &Pod) {
        let lacks_room = diagnosis::why_unscheduled(pod)
            .is_some_and(|why| why.contains("Insufficient") || why.contains("Too many pods"));
        self.lacks_room.store(lacks_room, Relaxed);
        self.has_had_one.fetch_or(is_placed(pod), Relaxed);
    }

    /// A job that has never had a TaskManager loses no work by stepping aside.
    fn is_pressing(&self) -> bool {
        self.lacks_room.load(Relaxed) && !self.has_had_one.load(Relaxed)
    }
}

/// Whether the pod takes up room on a node, and is there to stay.
pub fn is_placed(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())
        && pod.metadata.deletion_timestamp.is_none()
        && !matches!(phase, Some("Succeeded" | "Failed"))
}

/// Resolves, with the earlier job's id, when this job should step aside.
pub async fn await_turn_to_leave(cluster: &Cluster, id: &JobId, shortage: Arc<Shortage>) -> String {
    let all_jobs = ListParams::default().labels(JOB_ID_LABEL).match_any();
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        if !shortage.is_pressing() {
            continue;
        }
        let pods = cluster.list::<Pod>(&all_jobs).await.unwrap_or_default();
        if let Some(claim) = earlier_claim(&pods, id) {
            // While others are at work, room is likely to come free by itself.
            let is_worth_waiting = claim.others_work && pause < LONGEST_PAUSE;
            // A TaskManager may have found room while the pods were listed.
            if !is_worth_waiting && shortage.is_pressing() {
                return claim.job;
            }
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// An earlier job's claim to the room.
#[derive(Debug, PartialEq)]
struct Claim {
    job: String,
    /// Whether some job has both kinds of pod, and so will end and free its room.
    others_work: bool,
}

/// Which of one job's pods have a node.
#[derive(Default)]
struct PlacedPods {
    submitted_at: Option<Timestamp>,
    has_job_manager: bool,
    has_task_manager: bool,
}

/// Finds the earliest job that has room for only one of its two kinds of pod. Returns `None` if that is `own`.
fn earlier_claim(pods: &[Pod], own: &JobId) -> Option<Claim> {
    let mut jobs: BTreeMap<&str, PlacedPods> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| is_placed(pod)) {
        let label = |key| pod.labels().get(key).map_or("", String::as_str);
        let placed = jobs.entry(label(JOB_ID_LABEL)).or_default();
        if placed.submitted_at.is_none() {
            placed.submitted_at =
                pod.annotations().get(SUBMITTED_ANNOTATION).and_then(|time| time.parse().ok());
        }
        placed.has_job_manager |= label(COMPONENT_LABEL) == JOB_MANAGER.name;
        placed.has_task_manager |= label(COMPONENT_LABEL) == TASK_MANAGER.name;
    }
    let others_work = jobs.values().any(|placed| placed.has_job_manager && placed.has_task_manager);
    let incomplete = jobs.iter().filter(|(_, placed)| placed.has_job_manager != placed.has_task_manager);
    let (_, earliest) = incomplete.filter_map(|(&job, placed)| Some((placed.submitted_at?, job))).min()?;
    if earliest == own.as_str() {
        return None;
    }
    Some(Claim { job: earliest.to_owned(), others_work })
}

/// How much longer than at first Kubernetes will wait before it replaces the Job's next lost pod.
pub fn replacement_delay(job: &Job) -> Duration {
    let losses = job.status.as_ref().and_then(|status| status.failed).unwrap_or_default().clamp(0, 16);
    (SHORTEST_ABSENCE * (1 << losses)).min(LONGEST_ABSENCE) - SHORTEST_ABSENCE
}

/// Patches the Job so that its JobManager's absence counts neither as a restart nor against the deadline.
pub async fn announce_absence(
    cluster: &Cluster,
    job: &Job,
    earlier: &str,
    deadline: u64,
) -> Result<(), ApiError> {
    let restarts = job.spec.as_ref().and_then(|spec| spec.backoff_limit).unwrap_or_default();
    let patch = json!({
        "metadata": {"annotations": {ASIDE_ANNOTATION: earlier}},
        "spec": {"backoffLimit": restarts + 1, "activeDeadlineSeconds": deadline + LONGEST_ABSENCE.as_secs()},
    });
    patch_job(cluster, job, patch).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::typed;

    fn pod(job: &str, second: u32, component: &str, node: Option<&str>) -> Pod {
        typed(json!({
            "metadata": {
                "labels": {JOB_ID_LABEL: job, COMPONENT_LABEL: component},
                "annotations": {SUBMITTED_ANNOTATION: format!("2026-01-01T00:00:0{second}Z")},
            },
            "spec": {"containers": [], "nodeName": node},
        }))
    }

    #[test]
    fn all_give_way_to_the_earliest_job_that_lacks_a_kind_of_pod() {
        let claim = |pods: &[Pod], own: &str| {
            earlier_claim(pods, &own.parse().unwrap()).map(|claim| (claim.job, claim.others_work))
        };
        let mut pods = vec![
            pod("z", 1, "jobmanager", Some("node")),
            pod("z", 1, "taskmanager", None),
            pod("a", 2, "jobmanager", Some("node")),
            pod("unplaced", 0, "jobmanager", None),
        ];
        assert_eq!((claim(&pods, "z"), claim(&pods, "a")), (None, Some(("z".into(), false))));
        pods.push(pod("z", 1, "taskmanager", Some("node")));
        assert_eq!(claim(&pods, "a"), None);
        pods.push(pod("orphaned", 0, "taskmanager", Some("node")));
        assert_eq!(claim(&pods, "a"), Some(("orphaned".into(), true)));
    }
}
