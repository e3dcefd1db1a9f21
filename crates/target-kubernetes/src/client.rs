//! The client's side: submitting jobs, and looking after them.

mod checks;
mod health;
mod submit;
mod upload;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kube::api::{ListParams, LogParams};
use launcher_config::{Config, options};
use launcher_deployer::{Check, Deployer, Error, Health, Log, Site};
use launcher_model::{JobId, PrintedCopy, Problem, Record};
use launcher_planner::Submission;
use launcher_platform::RecordStore;
use launcher_rpc::Credentials;
use tonic::transport::Channel;

use crate::api::{ApiError, Cluster};
use crate::custom::JOB_MANAGER;
use crate::forwarding::forward;
use crate::names::{COMPONENT_LABEL, CONTAINER, JOB_ID_LABEL, Names};
use crate::run::Run;
use crate::store::ConfigMapStore;
use crate::{diagnosis, printed, store};

pub struct KubernetesDeployer {
    cluster: Cluster,
    site: Vec<(&'static str, String)>,
}

impl KubernetesDeployer {
    pub async fn connect(config: &Config) -> Result<Self, Problem> {
        let (cluster, mut site) = Cluster::from_config(config).await?;
        site.insert(0, (options::TARGET.key, crate::NAME.to_owned()));
        Ok(Self { cluster, site })
    }

    pub fn at(cluster: Cluster) -> Self {
        Self { site: vec![(options::KUBE_NAMESPACE.key, cluster.namespace().to_owned())], cluster }
    }

    /// Returns the newest pod, since a lost one may still be listed.
    ///
    /// The API server's cache is good enough: this is asked often, and the Job decides whether a JobManager is gone.
    async fn job_manager_pod(&self, id: &JobId) -> Result<Option<Pod>, ApiError> {
        let pods = self.cluster.list::<Pod>(&Names(id).selector(JOB_MANAGER.name).match_any()).await?;
        Ok(pods
            .into_iter()
            .max_by_key(|pod| (pod.metadata.deletion_timestamp.is_none(), pod.creation_timestamp())))
    }
}

#[async_trait]
impl Deployer for KubernetesDeployer {
    fn site(&self) -> Site {
        self.site.iter().map(|(key, value)| (key.to_string(), value.clone())).collect()
    }

    async fn deploy(&self, submission: &Submission) -> Result<(), Error> {
        submit::deploy(&self.cluster, submission).await
    }

    async fn check(&self, submission: &Submission) -> Vec<Check> {
        checks::check(&self.cluster, submission).await
    }

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore> {
        Arc::new(ConfigMapStore { cluster: self.cluster.clone(), name: Names(id).record() })
    }

    async fn list(&self) -> Result<Vec<Record>, Problem> {
        let selector = format!("{JOB_ID_LABEL},{COMPONENT_LABEL}!={}", printed::COMPONENT);
        let mut records = Vec::new();
        for map in self.cluster.list::<ConfigMap>(&ListParams::default().labels(&selector)).await? {
            match store::read(&map) {
                Ok(stored) => records.push(stored.record),
                Err(problem) => tracing::warn!("{problem}"),
            }
        }
        Ok(records)
    }

    async fn health(&self, record: &Record) -> Result<Health, Problem> {
        let pod = self.job_manager_pod(&record.status.id).await?;
        Ok(health::health(&self.cluster, record, pod).await?)
    }

    async fn connect(&self, record: &Record, timeout: Duration) -> Result<Channel, Problem> {
        let id = &record.status.id;
        let port = record.job_manager_port.unwrap_or_default();
        let name = Names(id).secret(&record.run);
        let (secret, pod) = tokio::try_join!(self.cluster.get::<Secret>(&name), self.job_manager_pod(id))?;
        let mut files = secret.and_then(|secret| secret.data).unwrap_or_default();
        let missing = |what: &str| Problem::new(format!("the job has no {what}"));
        let credentials = Credentials::from_files(|file| {
            files.remove(file).map(|bytes| bytes.0).ok_or_else(|| missing(file))
        })?;
        let pod = pod.ok_or_else(|| missing("JobManager pod"))?.name_any();
        Ok(forward(&self.cluster, &pod, port, &credentials, timeout).await?)
    }

    async fn log(&self, id: &JobId, follow: bool) -> Result<Option<Log>, Problem> {
        let Some(pod) = self.job_manager_pod(id).await? else { return Ok(None) };
        let params = LogParams { container: Some(CONTAINER.to_owned()), follow, ..LogParams::default() };
        let api = self.cluster.api::<Pod>();
        let name = pod.name_any();
        let reader = match self.cluster.call("get", "pods/log", api.log_stream(&name, &params)).await {
            // The container has not started, or has just gone.
            Err(error) if matches!(error.code, Some(400 | 404)) => return Ok(None),
            reader => reader?,
        };
        let restarts = diagnosis::main_container(&pod).map_or(0, |container| container.restart_count);
        // The log ends at the first error.
        let lines = reader.lines().scan((), |(), line| std::future::ready(line.ok())).boxed();
        Ok(Some(Log { source: format!("{name}/{restarts}"), lines }))
    }

    fn keeps_logs(&self) -> bool {
        false
    }

    async fn printed(&self, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
        printed::fetch(&self.cluster, record, copy).await
    }

    async fn release(&self, record: &Record) -> Result<(), Problem> {
        Ok(Run { cluster: &self.cluster, id: &record.status.id, name: &record.run }.fail().await?)
    }

    async fn delete(&self, id: &JobId, run: &str) -> Result<(), Problem> {
        submit::delete(Run { cluster: &self.cluster, id, name: run }).await
    }
}
