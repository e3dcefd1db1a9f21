//! Runs the JobManager in a pod. It keeps moving the Job's deadline while it runs, and leaves no pod behind.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::DeleteParams;
use launcher_model::{JobSpec, JobState, Problem};
use launcher_platform::{JobManagerExit, JobManagerHost, Servers};
use launcher_rpc::{Credentials, Listener, Network};
use launcher_runtime::process::termination;
use launcher_runtime::{Backoff, LogPipe};
use launcher_storage::{Stores, bundle};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::Instant;

use crate::api::{ApiError, Cluster};
use crate::bundle_parts;
use crate::custom::JOB_MANAGER;
use crate::in_cluster::adoption::{adopt_objects, adopt_task_managers};
use crate::in_cluster::deadline::{self, Leave};
use crate::in_cluster::inquiry::Inquirer;
use crate::in_cluster::platform::PodPlatform;
use crate::in_cluster::{binary_server, crashes, log_readers, probe};
use crate::json::{controller_reference, owner_reference};
use crate::names::{
    BINARY_LABEL, Names, OWN_ADDRESS_VARIABLE, OWN_NAME_VARIABLE, RUN_LABEL, SPEC_FILE, TASK_MANAGERS_FILE,
};
use crate::pods::{JOB_FOLDER, WORK_FOLDER};
use crate::printed::PieceStore;
use crate::room::{self, Shortage};
use crate::run::{Run, delete_exactly, patch_job};
use crate::store::{self, ConfigMapStore};
use crate::timeouts::Timeouts;

/// The objects of a dry run are applied one by one, so the record may come after the Job.
const MISSING_RECORD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the process waits for Kubernetes to delete its pod, once it has asked for that.
const POD_DELETION_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(adopt: bool, servers: &dyn Servers) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let stop = termination()?.shared();
    let own_ip: IpAddr =
        std::env::var(OWN_ADDRESS_VARIABLE).unwrap_or_default().parse().context("the pod has no IP")?;
    probe::start(own_ip).await;
    let folder = Path::new(JOB_FOLDER);
    let spec: JobSpec = read_json(&folder.join(SPEC_FILE))?;
    let id = spec.id.clone();
    let lease = spec.settings.orphan_timeout;
    let cluster = Cluster::new(kube::Config::incluster()?, lease).await?;
    let timeouts = Timeouts::new(&spec.settings);
    let mut templates: Vec<Pod> = read_json(&folder.join(TASK_MANAGERS_FILE))?;
    let run_name = templates[0].labels().get(RUN_LABEL).context("the pods name no run")?.clone();
    let run = Run { cluster: &cluster, id: &id, name: &run_name };
    let records = Arc::new(ConfigMapStore { cluster: cluster.clone(), name: Names(&id).record() });
    let (job, record) =
        tokio::try_join!(cluster.retry(|| run.job()), find_record(&records)).map_err(Problem::from)?;
    let job = job.context("the Job is gone")?;
    let record = record.context("the job has no record")?;
    crashes::count(records.as_ref(), &job, spec.settings.max_job_manager_restarts).await?;
    let has_worked = store::read(&record)?
        .record
        .status
        .stages
        .iter()
        .any(|stage| stage.tasks.finished + stage.tasks.running > 0);
    let parts = bundle_parts::mounted();
    if adopt {
        adopt_objects(run, parts.len(), &owner_reference(&job)).await;
    }
    let first_pods = Names(&id).first_task_managers(&spec);
    tokio::spawn(adopt_task_managers(cluster.clone(), first_pods.clone(), controller_reference(&record)));
    for pod in &mut templates {
        pod.metadata.owner_references = Some(vec![controller_reference(&record)]);
    }
    if job.labels().contains_key(BINARY_LABEL) {
        binary_server::start(own_ip, &mut templates).await.context("cannot offer the launcher to pods")?;
    }
    let shortage = Arc::new(Shortage::default());
    let credentials = Credentials::read(folder).context("cannot read the job's credentials")?;
    let inquirer = Inquirer { cluster: cluster.clone(), credentials: credentials.clone(), pods: first_pods };
    let host = JobManagerHost {
        stores: Stores::from_environment(),
        spec,
        network: Network::tcp(credentials),
        records: records.clone(),
        platform: Arc::new(PodPlatform::new(
            cluster.clone(),
            id.clone(),
            templates,
            shortage.clone(),
            inquirer,
        )),
        log: Arc::new(LogPipe::new(std::io::stdout())),
        printed: Arc::new(PieceStore {
            cluster: cluster.clone(),
            job: job.clone(),
            metadata: record.metadata,
        }),
        engine_page: Default::default(),
        metrics_host: own_ip.to_string(),
        bundle: find_bundle(&parts).context("cannot put the job's files together")?,
        work_folder: WORK_FOLDER.into(),
    };
    // Clients come through the API server's port forwarding, which ends on the pod's loopback.
    let listener = Listener::tcp(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
    // The renewal gets a task of its own, since a long commit blocks this one.
    let renewal = tokio::spawn(deadline::renew(cluster.clone(), job.clone(), lease));
    let mut earlier_job = None;
    let leave = async {
        tokio::select! {
            () = stop.clone() => {}
            earlier = room::await_turn_to_leave(&cluster, &id, &job, shortage) => earlier_job = Some(earlier),
        }
    };
    let exit = servers.job_manager(host, listener, leave.boxed()).await?;
    if matches!(exit, JobManagerExit::Ended(_)) {
        let pod = own_pod();
        // Whatever comes of this, the pods must be removed.
        tokio::select! {
            _ = log_readers::wait(run, records.as_ref(), &pod, started) => {}
            () = stop.clone() => {}
        }
    }
    renewal.abort();
    match exit {
        JobManagerExit::Ended(JobState::Finished) => {
            cluster.retry(|| complete_job(run, &job)).await.map_err(Problem::from)?;
            return Ok(ExitCode::SUCCESS);
        }
        JobManagerExit::Ended(_) => {
            cluster.retry(|| run.fail()).await.map_err(Problem::from)?;
        }
        JobManagerExit::Stopped => {
            let Some(earlier) = &earlier_job else {
                // This fails if the whole job is being deleted, which is as it should be.
                _ = deadline::queue(&cluster, &job, timeouts, &Leave::Evicted).await;
                return Ok(ExitCode::FAILURE);
            };
            tracing::info!("stepping aside for the earlier job {earlier}");
            let leave = Leave::Aside { earlier, has_worked };
            cluster
                .retry(|| deadline::queue(&cluster, &job, timeouts, &leave))
                .await
                .map_err(Problem::from)?;
            cluster.retry(|| step_aside(run)).await.map_err(Problem::from)?;
        }
    }
    // Leaving before Kubernetes deletes the pod would only restart the container.
    _ = tokio::time::timeout(POD_DELETION_TIMEOUT, stop).await;
    Ok(ExitCode::FAILURE)
}

async fn find_record(
    ConfigMapStore { cluster, name }: &ConfigMapStore,
) -> Result<Option<ConfigMap>, ApiError> {
    let backoff = Backoff::gentle(Duration::from_millis(100), Duration::from_secs(1));
    loop {
        let record = cluster.retry(|| cluster.get::<ConfigMap>(name)).await?;
        if record.is_some() || backoff.elapsed() > MISSING_RECORD_TIMEOUT {
            return Ok(record);
        }
        backoff.sleep().await;
    }
}

/// Returns `None` if the bundle is in none of the job's objects.
fn find_bundle(parts: &[PathBuf]) -> std::io::Result<Option<PathBuf>> {
    if parts.is_empty() {
        return Ok(Some(Path::new(JOB_FOLDER).join(bundle::FILE_NAME)).filter(|bundle| bundle.exists()));
    }
    let bundle = Path::new(WORK_FOLDER).join(bundle::FILE_NAME);
    bundle_parts::join(parts, &bundle)?;
    Ok(Some(bundle))
}

fn read_json<T: DeserializeOwned>(file: &Path) -> anyhow::Result<T> {
    let json = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    serde_json::from_slice(&json)
        .context("cannot read the job: the launcher's image must match the client's version")
}

fn own_pod() -> String {
    std::env::var(OWN_NAME_VARIABLE).unwrap_or_default()
}

async fn step_aside(run: Run<'_>) -> Result<(), ApiError> {
    run.delete_task_managers().await?;
    run.cluster.delete::<Pod>(&own_pod()).await
}

/// Deletes every pod, this one too, and still lets the Job count as complete.
async fn complete_job(run: Run<'_>, job: &Job) -> Result<(), ApiError> {
    let cluster = run.cluster;
    let (pods, ()) = tokio::try_join!(run.pods(&JOB_MANAGER), run.delete_task_managers())?;
    let (own, predecessors): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.name_any() == own_pod());
    for pod in predecessors {
        // A pod on a dead node would keep the Job from ending.
        delete_exactly(cluster, pod, DeleteParams::background().grace_period(0)).await?;
    }
    if own.iter().flat_map(|pod| &pod.spec).any(|spec| spec.containers.len() > 1) {
        // A sidecar that has to be killed fails its pod, so the Job must not need the pod to succeed.
        return patch_job(cluster, job, json!({"spec": {"completions": 0, "parallelism": 0}})).await;
    }
    // Under this policy a deleted pod counts by its exit code. It is set only now,
    // because until the end it would keep a pod on a dead node from being replaced.
    patch_job(cluster, job, json!({"spec": {"podReplacementPolicy": "Failed"}})).await?;
    cluster.delete::<Pod>(&own_pod()).await
}
