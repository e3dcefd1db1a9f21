//! TaskManagers as pods: creating and deleting them.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use kube::api::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use launcher_model::{JobId, PoolId};
use launcher_platform::{Listing, Platform, StartError};
use tokio::sync::Semaphore;

use crate::api::{CALLS_AT_ONCE, Cluster, Refusal};
use crate::events::quota_is_full;
use crate::in_cluster::inquiry::Inquirer;
use crate::in_cluster::pod_watch;
use crate::names::Names;
use crate::pods::named;
use crate::room::Shortage;

pub struct PodPlatform {
    cluster: Cluster,
    id: JobId,
    /// Each pool has one template.
    templates: Vec<Pod>,
    calls: Semaphore,
    shortage: Arc<Shortage>,
    inquirer: Arc<Inquirer>,
}

impl PodPlatform {
    pub fn new(
        cluster: Cluster,
        id: JobId,
        templates: Vec<Pod>,
        shortage: Arc<Shortage>,
        inquirer: Inquirer,
    ) -> Self {
        Self {
            cluster,
            id,
            templates,
            calls: Semaphore::new(CALLS_AT_ONCE),
            shortage,
            inquirer: Arc::new(inquirer),
        }
    }
}

#[async_trait]
impl Platform for PodPlatform {
    fn watch(&self) -> BoxStream<'static, Result<Listing, String>> {
        pod_watch::start(&self.id, self.shortage.clone(), self.inquirer.clone())
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        let _permit = self.calls.acquire().await;
        let Err(error) = self.cluster.create(&named(&self.templates[pool], name.to_owned())).await else {
            return Ok(());
        };
        if let Some(Refusal::QuotaExceeded { figures }) = &error.refusal {
            self.shortage.note_full_quota();
            return Err(StartError::Queued(quota_is_full(figures)));
        }
        if error.is_transient() || error.code == Some(409) {
            return Err(StartError::Delayed(error.problem.message));
        }
        Err(StartError::Refused(error.problem.to_reason()))
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        let _permit = self.calls.acquire().await;
        self.cluster.delete::<Pod>(name).await.map_err(|error| error.problem.to_reason())
    }

    /// The job's account goes with the job, so no new call could tell. A watch that is open already can.
    fn deletion(&self) -> Option<BoxFuture<'static, ()>> {
        let records =
            Api::<PartialObjectMeta<ConfigMap>>::namespaced(self.cluster.client(), self.cluster.namespace());
        let selection =
            watcher::Config::default().fields(&format!("metadata.name={}", Names(&self.id).record()));
        let mut events = watcher(records, selection).default_backoff().boxed();
        let deleted =
            async move { while !matches!(events.next().await, Some(Ok(watcher::Event::Delete(_)))) {} };
        Some(deleted.boxed())
    }
}
