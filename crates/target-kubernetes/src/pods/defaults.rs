//! The lowest layer of a pod, which lets it fit in with what clusters commonly run. The user can override all of it.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::WORK_FOLDER;
use crate::custom::our_container;
use crate::fit::User;
use crate::json::typed;
use crate::names::{CONTAINER, TASK_MANAGER_PORT};

const OWN_USER: i64 = 9999;
const SHARED_MEMORY: &str = "/dev/shm";
/// A job's traffic has its own mutual TLS, and goes to pods that no Service names, which a strict mesh would refuse.
const MESH_EXCLUSIONS: [&str; 2] =
    ["traffic.sidecar.istio.io/excludeInboundPorts", "traffic.sidecar.istio.io/excludeOutboundPorts"];

/// These settings meet the `restricted` pod security standard.
pub fn container(pull_policy: &str) -> Value {
    json!({
        "name": CONTAINER,
        "imagePullPolicy": pull_policy,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

/// `is_master` says whether the whole job waits when this pod is replaced.
pub fn pod(pull_policy: &str, user: User, grace_seconds: u64, is_master: bool) -> Pod {
    let mut container = container(pull_policy);
    // The image knows no name for the user's id, and Python's `getpass.getuser` would raise.
    container["env"] = json!([{"name": "HOME", "value": WORK_FOLDER}, {"name": "USER", "value": "launcher"}]);
    let mut annotations = json!({
        "kubectl.kubernetes.io/default-container": CONTAINER,
        "karpenter.sh/do-not-disrupt": "true",
        "proxy.istio.io/config": "holdApplicationUntilProxyStarts: true",
    });
    if is_master {
        annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false".into();
    }
    let (user, group) = match user {
        User::Own => (Some(OWN_USER), Some(OWN_USER)),
        User::InRange(id) => (Some(id), None),
        User::Assigned => (None, None),
    };
    typed(json!({"metadata": {"annotations": annotations}, "spec": {
        "containers": [container],
        "enableServiceLinks": false,
        "securityContext": {"runAsUser": user, "runAsGroup": group, "seccompProfile": {"type": "RuntimeDefault"}},
        "terminationGracePeriodSeconds": grace_seconds,
    }}))
}

/// Adds our port to those that the user keeps out of Istio.
pub fn bypass_mesh(pod: &mut Pod) {
    let annotations = pod.metadata.annotations.get_or_insert_default();
    let own = TASK_MANAGER_PORT.to_string();
    for key in MESH_EXCLUSIONS {
        let ports = annotations.entry(key.to_owned()).or_default();
        if ports.trim().is_empty() {
            ports.clone_from(&own);
        } else if ports.split(',').all(|port| port.trim() != own) {
            *ports = format!("{ports},{own}");
        }
    }
}

/// A runtime's own `/dev/shm` holds 64 MiB, too little for a data loader. This one is bounded by the pod's memory.
pub fn shared_memory(custom: &Pod) -> Pod {
    let mut mounts = our_container(custom).into_iter().flat_map(|ours| ours.volume_mounts.iter().flatten());
    let shares_hosts = custom.spec.as_ref().is_some_and(|spec| spec.host_ipc == Some(true));
    if shares_hosts || mounts.any(|mount| mount.mount_path.trim_end_matches('/') == SHARED_MEMORY) {
        return Pod::default();
    }
    typed(json!({"spec": {
        "containers": [{"name": CONTAINER, "volumeMounts": [{"name": "launcher-shm", "mountPath": SHARED_MEMORY}]}],
        "volumes": [{"name": "launcher-shm", "emptyDir": {"medium": "Memory"}}],
    }}))
}
