//! What only events tell about a start. A user who may not list them learns nothing here.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_platform::InstanceState;

use crate::api::Cluster;

/// Returns the matching events, with the latest last.
async fn select(cluster: &Cluster, fields: &str) -> Vec<Event> {
    let mut events = cluster.list::<Event>(&ListParams::default().fields(fields)).await.unwrap_or_default();
    // Their times are in whole seconds. Each repetition rewrites an event, so its version gives the order.
    events
        .sort_by_cached_key(|event| event.resource_version().and_then(|version| version.parse::<u64>().ok()));
    events
}

async fn about(cluster: &Cluster, uid: Option<String>) -> Vec<Event> {
    select(cluster, &format!("involvedObject.uid={}", uid.unwrap_or_default())).await
}

/// Says why a pod that has a node is still starting. Its status is the same for a slow pull and for a missing volume.
pub async fn explain_start(cluster: &Cluster, pod: &Pod) -> Option<InstanceState> {
    let events = about(cluster, pod.uid()).await;
    let last =
        events.iter().rfind(|event| gives_cause(event) && event.reason.as_deref() != Some("Scheduled"))?;
    let message = last.message.clone().unwrap_or_default();
    if last.reason.as_deref() == Some("Pulling") {
        let image = message.split('"').nth(1).unwrap_or_default();
        return Some(InstanceState::Queued { reason: format!("the image {image} is still being pulled") });
    }
    let is_obstacle = last.type_.as_deref() == Some("Warning")
        && last.reason.as_deref() != Some("FailedScheduling")
        && !is_slow_cache(last);
    Some(InstanceState::Starting { obstacle: if is_obstacle { Some(message) } else { None } })
}

/// A busy kubelet often needs a second try to read new ConfigMaps and Secrets, and soon makes it.
fn is_slow_cache(event: &Event) -> bool {
    const HARMLESS_TRIES: i32 = 3;
    let has_timed_out =
        event.message.as_deref().is_some_and(|message| message.contains("cache: timed out waiting"));
    has_timed_out && event.count.unwrap_or(1) <= HARMLESS_TRIES
}

/// Says why the Job has no pod.
pub async fn explain_absence(cluster: &Cluster, job: &Job) -> Option<InstanceState> {
    let events = about(cluster, job.uid()).await;
    let last = events
        .iter()
        .rfind(|event| matches!(event.reason.as_deref(), Some("FailedCreate" | "SuccessfulCreate")));
    let message = last.filter(|event| event.reason.as_deref() == Some("FailedCreate"))?.message.clone()?;
    Some(match message.split_once("exceeded quota") {
        Some((_, figures)) => InstanceState::Queued { reason: quota_is_full(figures) },
        None => InstanceState::Starting { obstacle: Some(message) },
    })
}

/// `figures` follows the words "exceeded quota". Without the pod's name, the reason is the same from one pod to the next.
pub fn quota_is_full(figures: &str) -> String {
    format!("the namespace's quota is full{figures}")
}

/// Whether the cluster autoscaler or Karpenter has asked for a node for the pod.
pub async fn has_node_coming(cluster: &Cluster, pod: &Pod) -> bool {
    let events = about(cluster, pod.uid()).await;
    let mut reasons = events.iter().rev().filter_map(|event| event.reason.as_deref());
    let verdict =
        reasons.find(|&reason| matches!(reason, "TriggeredScaleUp" | "Nominated" | "NotTriggerScaleUp"));
    matches!(verdict, Some("TriggeredScaleUp" | "Nominated"))
}

/// Returns the last warning about a Job, or about a pod that it has had.
pub async fn last_warning(cluster: &Cluster, job: &Job) -> Option<String> {
    let name = job.name_any();
    let is_wanted = |event: &Event| {
        is_about_job(event, &name)
            && event.creation_timestamp() >= job.creation_timestamp()
            && gives_cause(event)
    };
    select(cluster, "type=Warning").await.into_iter().rfind(is_wanted)?.message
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_slow_reads_of_a_kubelet_s_cache_are_harmless() {
        let event = |message: &str, count| Event { message: Some(message.into()), count, ..Event::default() };
        let slow = "failed to sync configmap cache: timed out waiting for the condition";
        assert!(is_slow_cache(&event(slow, None)));
        assert!(is_slow_cache(&event(slow, Some(3))));
        assert!(!is_slow_cache(&event(slow, Some(4))));
        assert!(!is_slow_cache(&event("configmap \"job\" not found", Some(1))));
    }
}
