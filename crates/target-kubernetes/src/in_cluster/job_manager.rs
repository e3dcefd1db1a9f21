//! Runs the JobManager in a pod. It keeps moving the Job's deadline while it runs, and leaves no pod behind.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::ResourceExt;
use kube::api::DeleteParams;
use launcher_model::{JobId, JobSpec, JobState, Problem, between};
use launcher_platform::{JobManagerExit, JobManagerHost, Servers, liveness};
use launcher_rpc::{Credentials, Listener, Network};
use launcher_runtime::LogPipe;
use launcher_runtime::process::termination;
use launcher_storage::{Stores, bundle};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::{ApiError, Cluster};
use crate::custom::JOB_MANAGER;
use crate::in_cluster::binary_server;
use crate::in_cluster::inquiry::Inquirer;
use crate::in_cluster::platform::PodPlatform;
use crate::json::owner_reference;
use crate::names::{
    BINARY_LABEL, Names, OWN_ADDRESS_VARIABLE, OWN_NAME_VARIABLE, RUN_LABEL, SPEC_FILE, TASK_MANAGERS_FILE,
};
use crate::pods::{JOB_FOLDER, WORK_FOLDER};
use crate::printed::PieceStore;
use crate::room::{self, ASIDE_ANNOTATION, Shortage};
use crate::run::{Run, delete_exactly, patch_job};
use crate::store::ConfigMapStore;

/// How long the process waits for Kubernetes to delete its pod, once it has asked for that.
const POD_DELETION_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(adopt: bool, servers: &dyn Servers) -> anyhow::Result<ExitCode> {
    let stop = termination()?.shared();
    liveness::start_beating(&Path::new(WORK_FOLDER).join(liveness::FILE))
        .context("cannot write in the work folder")?;
    let folder = Path::new(JOB_FOLDER);
    let spec: JobSpec = read_json(&folder.join(SPEC_FILE))?;
    let id = spec.id.clone();
    let lease = spec.settings.orphan_timeout;
    let cluster = Cluster::new(kube::Config::incluster()?, lease)?;
    let mut templates: Vec<Pod> = read_json(&folder.join(TASK_MANAGERS_FILE))?;
    let run_name = templates[0].labels().get(RUN_LABEL).context("the pods name no run")?.clone();
    let run = Run { cluster: &cluster, id: &id, name: &run_name };
    let job = cluster.retry(|| run.job()).await.map_err(Problem::from)?.context("the Job is gone")?;
    let ownership = json!({"metadata": {"ownerReferences": [owner_reference(&job)]}});
    if adopt {
        adopt_objects(&cluster, &id, run.name, &ownership).await;
    }
    let first_pods = Names(&id).first_task_managers(&spec);
    tokio::spawn(adopt_task_managers(cluster.clone(), first_pods.clone(), ownership));
    for pod in &mut templates {
        pod.metadata.owner_references = Some(vec![owner_reference(&job)]);
    }
    let own_ip = std::env::var(OWN_ADDRESS_VARIABLE).unwrap_or_default();
    if job.labels().contains_key(BINARY_LABEL) {
        let own_ip = own_ip.parse().context("the pod has no IP")?;
        binary_server::start(own_ip, &mut templates).await.context("cannot offer the launcher to pods")?;
    }
    let shortage = Arc::new(Shortage::default());
    let credentials = Credentials::read(folder).context("cannot read the job's credentials")?;
    let inquirer = Inquirer { cluster: cluster.clone(), credentials: credentials.clone(), pods: first_pods };
    let host = JobManagerHost {
        stores: Stores::from_environment(),
        spec,
        network: Network::tcp(credentials),
        records: Arc::new(ConfigMapStore { cluster: cluster.clone(), name: Names(&id).record() }),
        platform: Arc::new(PodPlatform::new(
            cluster.clone(),
            id.clone(),
            templates,
            shortage.clone(),
            inquirer,
        )),
        log: Arc::new(LogPipe::new(std::io::stdout())),
        printed: Arc::new(PieceStore { cluster: cluster.clone(), job: job.clone() }),
        metrics_host: own_ip,
        bundle: Some(folder.join(bundle::FILE_NAME)).filter(|bundle| bundle.exists()),
        work_folder: WORK_FOLDER.into(),
    };
    // Clients come through the API server's port forwarding, which ends on the pod's loopback.
    let listener = Listener::tcp(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
    // The renewal gets a task of its own, since a long commit blocks this one.
    let renewal = tokio::spawn(renew_lease(cluster.clone(), job.clone(), lease));
    let mut earlier_job = None;
    let leave = async {
        tokio::select! {
            () = stop.clone() => {}
            earlier = room::await_turn_to_leave(&cluster, &id, shortage) => earlier_job = Some(earlier),
        }
    };
    let exit = servers.job_manager(host, listener, leave.boxed()).await?;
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
            let Some(earlier) = earlier_job else { return Ok(ExitCode::FAILURE) };
            tracing::info!("stepping aside for the earlier job {earlier}");
            cluster.retry(|| step_aside(run, &job, &earlier)).await.map_err(Problem::from)?;
        }
    }
    // Leaving before Kubernetes deletes the pod would only restart the container.
    _ = tokio::time::timeout(POD_DELETION_TIMEOUT, stop).await;
    Ok(ExitCode::FAILURE)
}

fn read_json<T: DeserializeOwned>(file: &Path) -> anyhow::Result<T> {
    let json = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    serde_json::from_slice(&json)
        .context("cannot read the job: the launcher's image must match the client's version")
}

/// Returns the `activeDeadlineSeconds` that lets the Job run for one `lease` from now.
fn deadline_seconds(job: &Job, lease: Duration) -> u64 {
    let began = job.status.as_ref().and_then(|status| status.start_time.clone()).or(job.creation_timestamp());
    let age = began.map_or(0, |began| between(began.0, Timestamp::now()).as_secs());
    age + lease.as_secs() + 2
}

/// Keeps the Job's deadline one lease ahead. If no JobManager does, Kubernetes fails the Job.
async fn renew_lease(cluster: Cluster, job: Job, lease: Duration) {
    loop {
        let patch = json!({
            "metadata": {"annotations": {ASIDE_ANNOTATION: null}},
            "spec": {"activeDeadlineSeconds": deadline_seconds(&job, lease + room::replacement_delay(&job))},
        });
        if let Err(error) = cluster.retry(|| patch_job(&cluster, &job, patch.clone())).await {
            tracing::warn!("cannot move the Job's deadline: {}", error.problem);
        }
        tokio::time::sleep(lease / 10).await;
    }
}

fn own_pod() -> String {
    std::env::var(OWN_NAME_VARIABLE).unwrap_or_default()
}

async fn step_aside(run: Run<'_>, job: &Job, earlier: &str) -> Result<(), ApiError> {
    let cluster = run.cluster;
    room::announce_absence(cluster, job, earlier, deadline_seconds(job, cluster.timeout)).await?;
    run.delete_task_managers().await?;
    cluster.delete::<Pod>(&own_pod()).await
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

/// Makes the Job the owner of the first TaskManagers. Until now the JobManager's pod has owned them, so that they
/// would be deleted with it if it never started.
async fn adopt_task_managers(cluster: Cluster, names: Vec<String>, ownership: Value) {
    for name in names {
        let adopt = || cluster.retry(|| cluster.patch::<Pod>(&name, &ownership));
        let mut adopted = adopt().await;
        if matches!(adopted, Ok(None)) {
            // A pod that is missing may be about to come from a slow client.
            tokio::time::sleep(Duration::from_secs(1)).await;
            adopted = adopt().await;
        }
        if let Err(error) = adopted {
            tracing::warn!("{name} will not outlive this pod: {}", error.problem);
        }
    }
}

async fn adopt_objects(cluster: &Cluster, id: &JobId, run: &str, ownership: &Value) {
    let names = Names(id);
    let results = [
        cluster.patch::<ConfigMap>(&names.record(), ownership).await.map(drop),
        cluster.patch::<Secret>(&names.secret(run), ownership).await.map(drop),
        cluster.patch::<ServiceAccount>(&names.account(), ownership).await.map(drop),
        cluster.patch::<Role>(&names.account(), ownership).await.map(drop),
        cluster.patch::<RoleBinding>(&names.account(), ownership).await.map(drop),
    ];
    for error in results.into_iter().filter_map(Result::err) {
        tracing::warn!("an object will outlive the job: {}", error.problem);
    }
}
