//! Reading the log of a job's JobManager pod.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::LogParams;
use launcher_deployer::{Deployer, Log};
use launcher_model::{JobId, Problem};
use launcher_platform::InstanceState;
use tokio::time::Instant;

use super::KubernetesDeployer;
use crate::api::Cluster;
use crate::diagnosis::instance_state;
use crate::names::CONTAINER;
use crate::timeouts::KUBELET_DELAY;

const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Waits for the kubelet if the JobManager already runs. Otherwise a reader would go on from the end that the
/// record has, and miss the log's start.
pub async fn open(deployer: &KubernetesDeployer, id: &JobId, follow: bool) -> Result<Option<Log>, Problem> {
    let deadline = Instant::now() + KUBELET_DELAY;
    loop {
        let Some(pod) = deployer.job_manager_pod(id).await? else { return Ok(None) };
        if let Some(log) = try_open(&deployer.cluster, &pod, follow).await? {
            return Ok(Some(log));
        }
        let seems_to_start = instance_state(&pod) == InstanceState::Starting { obstacle: None };
        if !seems_to_start || Instant::now() >= deadline || !is_claimed(deployer, id).await? {
            return Ok(None);
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn is_claimed(deployer: &KubernetesDeployer, id: &JobId) -> Result<bool, Problem> {
    let stored = deployer.records(id).load().await?;
    Ok(stored.is_some_and(|stored| stored.record.epoch > 0))
}

async fn try_open(cluster: &Cluster, pod: &Pod, follow: bool) -> Result<Option<Log>, Problem> {
    let params = LogParams { container: Some(CONTAINER.to_owned()), follow, ..LogParams::default() };
    let api = cluster.api::<Pod>();
    let name = pod.name_any();
    let reader = match cluster.call("get", "pods/log", api.log_stream(&name, &params)).await {
        // The container has not started, or has just gone.
        Err(error) if matches!(error.code, Some(400 | 404)) => return Ok(None),
        reader => reader?,
    };
    // The log ends at the first error.
    Ok(Some(reader.lines().scan((), |(), line| std::future::ready(line.ok())).boxed()))
}
