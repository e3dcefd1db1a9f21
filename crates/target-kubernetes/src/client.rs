//! The client's side: submitting jobs, and looking after them.

mod admission;
mod checks;
mod health;
mod log;
mod resources;
mod submit;
mod unadopted;
mod upload;

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, ResourceExt};
use launcher_config::{Config, options};
use launcher_deployer::{Check, Deployer, Error, Health, Log, Requests, Site};
use launcher_model::{JobId, PrintedCopy, Problem, Record};
use launcher_planner::Submission;
use launcher_platform::RecordStore;
use launcher_rpc::Credentials;
use tonic::transport::Channel;

use self::resources::Resources;
use crate::api::{ApiError, Cluster};
use crate::custom::JOB_MANAGER;
use crate::forwarding::forward;
use crate::names::{COMPONENT_LABEL, JOB_ID_LABEL, Names};
use crate::run::Run;
use crate::store::ConfigMapStore;
use crate::{printed, store};

pub struct KubernetesDeployer {
    cluster: Cluster,
    site: Vec<(&'static str, String)>,
    /// The operator itself has none, since it must see only what it has submitted.
    resources: Option<Resources>,
}

impl KubernetesDeployer {
    pub async fn connect(config: &Config) -> Result<Self, Problem> {
        let (cluster, mut site) = Cluster::from_config(config).await?;
        site.insert(0, (options::TARGET.key, crate::NAME.to_owned()));
        Ok(Self { resources: Some(Resources(cluster.clone())), cluster, site })
    }

    pub fn at(cluster: Cluster) -> Self {
        Self {
            site: vec![(options::KUBE_NAMESPACE.key, cluster.namespace().to_owned())],
            cluster,
            resources: None,
        }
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

    fn place(&self) -> Option<String> {
        let namespace = self.cluster.namespace();
        Some(match self.site().get(options::KUBE_CONTEXT.key) {
            Some(context) => format!("{context}/{namespace}"),
            None => namespace.to_owned(),
        })
    }

    async fn sites_with_jobs(&self) -> Result<Vec<Site>, Problem> {
        let records = Api::<PartialObjectMeta<ConfigMap>>::all(self.cluster.client());
        let of_jobs = ListParams::default().labels(JOB_ID_LABEL);
        let listed = self.cluster.list_through(&records, "configmaps", &of_jobs, |map| map.namespace()).await;
        let mut namespaces = BTreeSet::from_iter(listed.map_err(|error| match error.code {
            Some(403) => error.problem.hint("ask for the right to list configmaps in all namespaces"),
            _ => error.problem,
        })?);
        if let Some(resources) = &self.resources {
            namespaces.extend(resources.namespaces().await?);
        }
        let site_of = |namespace| {
            let mut site = self.site();
            site.insert(options::KUBE_NAMESPACE.key.to_owned(), namespace);
            site
        };
        Ok(namespaces.into_iter().map(site_of).collect())
    }

    fn requests(&self) -> Option<&dyn Requests> {
        Some(self.resources.as_ref()?)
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
        self.list_labelled("").await
    }

    async fn list_labelled(&self, selector: &str) -> Result<Vec<Record>, Problem> {
        // These are listed first, so that one that is submitted meanwhile has its record by then.
        let mut placeholders = match &self.resources {
            Some(resources) => resources.placeholders(&ListParams::default().labels(selector)).await?,
            None => Vec::new(),
        };
        let selector = format!("{JOB_ID_LABEL},{COMPONENT_LABEL}!={},{selector}", printed::COMPONENT);
        let params = ListParams::default().labels(selector.trim_end_matches(','));
        let mut records =
            self.cluster.list_through(&self.cluster.api(), "configmaps", &params, summary).await?;
        let submitted: HashSet<_> = records.iter().map(|record| record.status.id.to_string()).collect();
        placeholders.retain(|record| !submitted.contains(record.status.id.as_str()));
        records.append(&mut placeholders);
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
        log::open(self, id, follow).await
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

/// Reads a record without its large parts, since a namespace may have thousands.
fn summary(map: ConfigMap) -> Option<Record> {
    let record = store::read(&map).inspect_err(|problem| tracing::warn!("{problem}")).ok()?.record;
    Some(Record { log_tail: Default::default(), profile: Vec::new(), printed: Default::default(), ..record })
}
