//! Resolves the deadlock of jobs that compete for room in a quota or a cluster.
//!
//! JobManagers that arrive together can fill a quota or a cluster, and leave no room for any TaskManager.
//! So one that has nothing to lose steps aside for an earlier job, and Kubernetes brings it back after a pause.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_model::JobId;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::Cluster;
use crate::custom::{JOB_MANAGER, TASK_MANAGER, our_container};
use crate::names::{COMPONENT_LABEL, JOB_ID_LABEL, SUBMITTED_ANNOTATION};
use crate::{diagnosis, events};

/// While a JobManager is away, this annotation on its Job names the job that it made room for.
pub const ASIDE_ANNOTATION: &str = "launcher.dev/made-room-for";

/// The scheduler says this of a node that runs as many pods as it may.
const NO_SEAT: &str = "Too many pods";

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// A pod without a node is what makes an autoscaler add one. If none has said so in this time, none is expected.
const NODE_TIMEOUT: Duration = Duration::from_secs(90);
/// Kubernetes waits this long before it replaces a Job's pod, and twice as long each further time.
const SHORTEST_ABSENCE: Duration = Duration::from_secs(10);
const LONGEST_ABSENCE: Duration = Duration::from_secs(600);

/// Tracks whether a JobManager's own TaskManagers find room.
#[derive(Default)]
pub struct Shortage(Mutex<Room>);

#[derive(Clone, Default)]
enum Room {
    #[default]
    Unknown,
    QuotaIsFull,
    /// No node has room for this TaskManager.
    NodesAreFull(Box<Pod>),
    /// The job has had a TaskManager, so it could lose work by stepping aside.
    Found,
}

impl Shortage {
    pub fn note_full_quota(&self) {
        self.note(Room::QuotaIsFull);
    }

    pub fn note_task_manager(&self, pod: &Pod) {
        if is_placed(pod) {
            self.note(Room::Found);
        } else if diagnosis::why_unscheduled(pod)
            .is_some_and(|why| why.contains("Insufficient") || why.contains(NO_SEAT))
        {
            self.note(Room::NodesAreFull(Box::new(pod.clone())));
        } else {
            self.note(Room::Unknown);
        }
    }

    fn note(&self, news: Room) {
        let mut room = self.0.lock();
        if !matches!(*room, Room::Found) {
            *room = news;
        }
    }

    fn is_pressing(&self) -> bool {
        matches!(*self.0.lock(), Room::QuotaIsFull | Room::NodesAreFull(_))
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
pub async fn await_turn_to_leave(
    cluster: &Cluster,
    id: &JobId,
    job: &Job,
    shortage: Arc<Shortage>,
) -> String {
    let started = Instant::now();
    let has_been_replaced =
        job.status.as_ref().and_then(|status| status.failed).is_some_and(|losses| losses > 0);
    let all_jobs = ListParams::default().labels(JOB_ID_LABEL).match_any();
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let room = shortage.0.lock().clone();
        let is_stuck = match room {
            Room::Unknown | Room::Found => false,
            Room::QuotaIsFull => true,
            Room::NodesAreFull(pod) => {
                (has_been_replaced || started.elapsed() >= NODE_TIMEOUT)
                    && !events::has_node_coming(cluster, &pod).await
            }
        };
        if !is_stuck {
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
        let placed = jobs.entry(job_of(pod)).or_default();
        if placed.submitted_at.is_none() {
            placed.submitted_at =
                pod.annotations().get(SUBMITTED_ANNOTATION).and_then(|time| time.parse().ok());
        }
        placed.has_job_manager |= label(COMPONENT_LABEL) == JOB_MANAGER.name;
        placed.has_task_manager |= label(COMPONENT_LABEL) == TASK_MANAGER.name;
    }
    let others_work = jobs.values().any(|placed| placed.has_job_manager && placed.has_task_manager);
    let out_of_reach = jobs_out_of_reach(pods, own);
    let incomplete = jobs.iter().filter(|(job, placed)| {
        placed.has_job_manager != placed.has_task_manager && !out_of_reach.contains(job)
    });
    let (_, earliest) = incomplete.filter_map(|(&job, placed)| Some((placed.submitted_at?, job))).min()?;
    if earliest == own.as_str() {
        return None;
    }
    Some(Claim { job: earliest.to_owned(), others_work })
}

/// Returns the other jobs that lack nothing which this job's JobManager holds, such as those that wait for a GPU.
fn jobs_out_of_reach<'a>(pods: &'a [Pod], own: &JobId) -> Vec<&'a str> {
    let own_pods = pods.iter().filter(|pod| job_of(pod) == own.as_str() && is_placed(pod));
    let requests = own_pods.filter_map(|pod| our_container(pod)?.resources.as_ref()?.requests.as_ref());
    let held: Vec<_> = requests.flatten().map(|(resource, _)| format!("Insufficient {resource}")).collect();
    let is_out_of_reach = |why: &str| !why.contains(NO_SEAT) && !held.iter().any(|lack| why.contains(lack));
    let unplaced = pods.iter().filter(|pod| diagnosis::why_unscheduled(pod).is_some_and(is_out_of_reach));
    unplaced.map(job_of).filter(|&job| job != own.as_str()).collect()
}

fn job_of(pod: &Pod) -> &str {
    pod.labels().get(JOB_ID_LABEL).map_or("", String::as_str)
}

/// How much longer than at first Kubernetes will wait before it replaces the Job's next lost pod.
pub fn replacement_delay(job: &Job) -> Duration {
    let losses = job.status.as_ref().and_then(|status| status.failed).unwrap_or_default().clamp(0, 16);
    (SHORTEST_ABSENCE * (1 << losses)).min(LONGEST_ABSENCE) - SHORTEST_ABSENCE
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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

    #[test]
    fn nobody_gives_way_to_a_job_that_waits_for_something_else() {
        let claim_on_a = |lack: &str| {
            let mut own = pod("a", 2, "jobmanager", Some("node"));
            own.spec.as_mut().unwrap().containers =
                vec![typed(json!({"name": "launcher", "resources": {"requests": {"cpu": "1"}}}))];
            let mut waiting = pod("z", 1, "taskmanager", None);
            waiting.status = Some(typed(
                json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": lack}]}),
            ));
            earlier_claim(&[own, waiting, pod("z", 1, "jobmanager", Some("node"))], &"a".parse().unwrap())
        };
        assert!(claim_on_a("2 Insufficient cpu.").is_some());
        assert_eq!(claim_on_a("2 Insufficient nvidia.com/gpu."), None);
    }
}
