//! The names, labels and annotations of a job's objects.

use std::collections::BTreeMap;

use kube::api::{ListParams, ObjectMeta};
use launcher_config::{Config, options};
use launcher_model::{JobId, JobSpec};
use launcher_platform::task_manager_name;

pub const CONTAINER: &str = "launcher";
pub const OWN_NAME_VARIABLE: &str = "LAUNCHER_POD";
pub const OWN_ADDRESS_VARIABLE: &str = "LAUNCHER_POD_IP";
pub const TASK_MANAGER_PORT: u16 = 6122;
pub const PROBE_PORT: u16 = 6121;
pub const JOB_ID_LABEL: &str = "launcher.dev/job-id";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const DIGEST_ANNOTATION: &str = "launcher.dev/digest";
pub const RUN_ANNOTATION: &str = "launcher.dev/run";
/// Pods carry their run as a label, so that they can be selected by it.
pub const RUN_LABEL: &str = RUN_ANNOTATION;
/// This label gives the number of a TaskManager's pool.
pub const POOL_LABEL: &str = "launcher.dev/pool";
/// A Job that runs an uploaded launcher has this label, and so have the ConfigMaps that hold it.
pub const BINARY_LABEL: &str = "launcher.dev/binary";
pub const SUBMITTED_ANNOTATION: &str = "launcher.dev/submitted-at";
/// This label names the Kueue queue of a Job or a pod.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// The names of a job's own service account and Secret end with this.
pub const PRIVATE_SUFFIX: &str = "-jobmanager";
pub const SPEC_FILE: &str = "spec.json";
/// This file in the job's Secret holds a pod template for each pool.
pub const TASK_MANAGERS_FILE: &str = "taskmanagers.json";
pub const PORT_FORWARD: &str = "pods/portforward";
/// The client creates at most this many TaskManagers itself.
const FIRST_PODS: u32 = 16;

/// Derives the names of a job's objects from its id. The Job itself is named by the id alone.
#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a JobId);

impl Names<'_> {
    pub fn record(self) -> String {
        format!("{}-record", self.0)
    }

    /// Each run has a Secret of its own, because a node would give a rerun the cached Secret of the same name.
    pub fn secret(self, run: &str) -> String {
        format!("{}-{run}{PRIVATE_SUFFIX}", self.0)
    }

    /// These Secrets hold the parts of a dry run's bundle.
    pub fn bundle_part(self, run: &str, number: usize) -> String {
        format!("{}-{run}-{number}{PRIVATE_SUFFIX}", self.0)
    }

    /// The service account's Role and RoleBinding have this name too.
    pub fn account(self) -> String {
        format!("{}{PRIVATE_SUFFIX}", self.0)
    }

    pub fn labels(self) -> BTreeMap<String, String> {
        [(JOB_ID_LABEL, self.0.as_str()), ("app.kubernetes.io/name", "launcher")]
            .map(|(key, value)| (key.into(), value.into()))
            .into()
    }

    /// The metadata of one of the job's objects: the user's labels and annotations, and ours on top.
    pub fn metadata(self, name: String, config: &Config) -> ObjectMeta {
        let mut metadata = ObjectMeta { name: Some(name), ..users_metadata(config) };
        metadata.labels.get_or_insert_default().extend(self.labels());
        metadata
    }

    pub fn selector(self, component: &str) -> ListParams {
        ListParams::default().labels(&format!("{JOB_ID_LABEL}={},{COMPONENT_LABEL}={}", self.0, component))
    }

    /// The client creates these TaskManagers together with the JobManager, which creates all further ones.
    pub fn first_task_managers(self, spec: &JobSpec) -> Vec<String> {
        (1..=spec.first_task_managers.min(FIRST_PODS))
            .map(|serial| task_manager_name(self.0, 1, serial, 0))
            .collect()
    }
}

/// The labels and annotations that the user wants on all objects.
pub fn users_metadata(config: &Config) -> ObjectMeta {
    let map = |option| Some(config.pairs(option)).filter(|pairs| !pairs.is_empty()).map(BTreeMap::from_iter);
    ObjectMeta {
        labels: map(&options::LABELS),
        annotations: map(&options::ANNOTATIONS),
        ..ObjectMeta::default()
    }
}
