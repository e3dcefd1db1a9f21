//! What every reconciliation shares.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use launcher_config::Config;
use launcher_model::text;
use launcher_planner::Engines;
use launcher_storage::Stores;
use launcher_target_kubernetes::{ApiError, Cluster, Object};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::conditions::Notice;
use crate::grants::Grants;
use crate::monitor::Monitor;
use crate::submission::Rules;
use crate::turns::Turns;

pub const RECONCILIATIONS_AT_ONCE: u16 = 16;
/// The API server refuses an event with a note of over 1 KiB.
const NOTE_BYTES: usize = 1_000;

pub struct Context {
    pub cluster: Cluster,
    pub config: Config,
    pub engines: Engines,
    pub stores: Stores,
    pub grants: Grants,
    pub monitor: Arc<Monitor>,
    /// Reconciliations that move files can be slow, so they need a permit, which leaves room for the others.
    pub transfers: Semaphore,
    pub turns: tokio::sync::Mutex<Turns>,
    recorder: Recorder,
}

impl Context {
    pub fn new(
        cluster: Cluster,
        config: Config,
        engines: Engines,
        grants: Grants,
        monitor: Arc<Monitor>,
        identity: &str,
    ) -> Self {
        let reporter =
            Reporter { controller: "launcher.dev/operator".to_owned(), instance: Some(identity.to_owned()) };
        let recorder = Recorder::new(cluster.client(), reporter);
        Self {
            cluster,
            config,
            engines,
            stores: Stores::from_environment(),
            grants,
            monitor,
            transfers: Semaphore::new(RECONCILIATIONS_AT_ONCE as usize / 2),
            turns: Default::default(),
            recorder,
        }
    }

    pub fn rules(&self, namespace: &str) -> Rules<'_> {
        Rules { defaults: &self.config, allowance: self.grants.of(namespace), engines: self.engines }
    }

    pub fn cluster_of(&self, resource: &impl ResourceExt) -> Cluster {
        self.cluster.in_namespace(&resource.namespace().unwrap_or_default())
    }

    /// Fails with a conflict if the resource has changed since it was read.
    pub async fn write_status<K: Object>(
        &self,
        resource: &K,
        status: &impl Serialize,
    ) -> Result<K, ApiError> {
        let cluster = self.cluster_of(resource);
        let name = resource.name_any();
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": resource.resource_version()}, "status": status}),
        );
        let api = cluster.api::<K>();
        let subresource = format!("{}/status", K::plural(&()));
        cluster.call("patch", &subresource, api.patch_status(&name, &PatchParams::default(), &patch)).await
    }

    /// Nothing depends on an event, so one that cannot be stored is only logged.
    pub async fn publish_event<K: Object>(&self, resource: &K, notice: Notice) {
        let cluster = self.cluster_of(resource);
        let Notice { is_warning, reason, message } = notice;
        tracing::info!(
            "{} {}/{}: {reason}: {message}",
            K::kind(&()),
            cluster.namespace(),
            resource.name_any()
        );
        let event = Event {
            type_: if is_warning { EventType::Warning } else { EventType::Normal },
            // Events that differ only in their note would be counted as one.
            action: format!("Reconcile-{:x}", xxhash_rust::xxh3::xxh3_64(message.as_bytes())),
            reason,
            note: Some(text::head(&message, NOTE_BYTES)),
            secondary: None,
        };
        let subject = resource.object_ref(&());
        if let Err(error) =
            cluster.call("create and patch", "events", self.recorder.publish(&event, &subject)).await
        {
            tracing::warn!("{}", error.problem.to_reason());
        }
    }
}
