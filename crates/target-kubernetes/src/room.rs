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

/// On the Job while its JobManager is away: the job that it made room for.
pub const ASIDE_ANNOTATION: &str = "launcher.dev/made-room-for";

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// Kubernetes waits this long before it replaces a Job's pod, and twice as long each further time.
const SHORTEST_ABSENCE: Duration = Duration::from_secs(10);
const LONGEST_ABSENCE: Duration = Duration::from_secs(600);

/// What a JobManager has seen of its own TaskManagers.
#[derive(Default)]
pub struct Need {
    lacks_room: AtomicBool,
    has_had_one: AtomicBool,
}

impl Need {
    pub fn note_refusal(&self) {
        self.lacks_room.store(true, Relaxed);
    }

    pub fn note_task_manager(&self, pod: &Pod) {
        let is_room = |why: &str| why.contains("Insufficient") || why.contains("Too many pods");
        self.lacks_room.store(diagnosis::why_unscheduled(pod).is_some_and(is_room), Relaxed);
        self.has_had_one.fetch_or(is_placed(pod), Relaxed);
    }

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
pub async fn await_turn_to_leave(cluster: &Cluster, id: &JobId, need: Arc<Need>) -> String {
    let (mut pause, everyone) = (FIRST_PAUSE, ListParams::default().labels(JOB_ID_LABEL).match_any());
    loop {
        tokio::time::sleep(pause).await;
        if need.is_pressing() {
            let pods = cluster.list::<Pod>(&everyone).await.unwrap_or_default();
            // While others are at work, room is likely to come free by itself.
            let earlier =
                earlier_claim(&pods, id).filter(|claim| !claim.others_work || pause == LONGEST_PAUSE);
            if let Some(claim) = earlier.filter(|_| need.is_pressing()) {
                return claim.job;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

#[derive(Debug, PartialEq)]
struct Claim {
    job: String,
    others_work: bool,
}

/// The earliest job that has room for only one of its two kinds of pod, unless that is `own`.
fn earlier_claim(pods: &[Pod], own: &JobId) -> Option<Claim> {
    let mut jobs: BTreeMap<&str, (Option<Timestamp>, bool, bool)> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| is_placed(pod)) {
        let label = |key| pod.labels().get(key).map_or("", String::as_str);
        let (submitted, has_job_manager, has_task_manager) = jobs.entry(label(JOB_ID_LABEL)).or_default();
        *submitted =
            submitted.or(pod.annotations().get(SUBMITTED_ANNOTATION).and_then(|time| time.parse().ok()));
        *has_job_manager |= label(COMPONENT_LABEL) == JOB_MANAGER.name;
        *has_task_manager |= label(COMPONENT_LABEL) == TASK_MANAGER.name;
    }
    let others_work = jobs.values().any(|&(_, manager, worker)| manager && worker);
    let halves = jobs.iter().filter(|(_, (_, manager, worker))| manager != worker);
    let (_, first) = halves.filter_map(|(&job, &(submitted, ..))| Some((submitted?, job))).min()?;
    (first != own.as_str()).then(|| Claim { job: first.to_owned(), others_work })
}

/// How much longer than at first Kubernetes will wait before it replaces the Job's next lost pod.
pub fn replacement_delay(job: &Job) -> Duration {
    let losses = job.status.as_ref().and_then(|status| status.failed).unwrap_or_default().clamp(0, 16);
    (SHORTEST_ABSENCE * (1 << losses)).min(LONGEST_ABSENCE) - SHORTEST_ABSENCE
}

/// The absence counts neither as a restart nor against the Job's deadline.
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
            earlier_claim(pods, &own.parse().unwrap()).map(|it| (it.job, it.others_work))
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
