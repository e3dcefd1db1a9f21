//! Creating and deleting a job's objects, in an order that is safe to interrupt anywhere.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::DeleteParams;
use launcher_deployer::Error;
use launcher_model::{JobId, Problem, text};
use launcher_planner::Submission;
use launcher_runtime::Backoff;
use serde_json::json;

use super::admission::{Admission, Verdict};
use super::unadopted::delete_unadopted;
use super::upload::upload;
use crate::api::{ApiError, Cluster, Object};
use crate::custom::{JOB_MANAGER, TASK_MANAGER};
use crate::delivery::Delivery;
use crate::fit::Fit;
use crate::json::{controller_reference, owner_reference};
use crate::names::{BINARY_LABEL, DIGEST_ANNOTATION, Names, RUN_ANNOTATION, RUN_LABEL};
use crate::objects::{Objects, is_partly_submitted};
use crate::rbac::Rbac;
use crate::run::{Run, delete_exactly, patch_job};
use crate::timeouts::Timeouts;
use crate::{diagnosis, room, store};

/// If the JobManager's pod has no node after this long, the client leaves it to create its own TaskManagers.
const JOB_MANAGER_POD_TIMEOUT: Duration = Duration::from_millis(300);

pub async fn deploy(cluster: &Cluster, submission: &Submission) -> Result<(), Error> {
    let id = &submission.spec.id;
    let delivery = Delivery::choose(&submission.config).map_err(Error::Usage)?;
    let build =
        |run: &str, fit: &Fit| Objects::new(submission, run, &delivery, fit, false).map_err(Error::Usage);
    let mut objects = build(&submission.record.run, &Fit::default())?;
    let admission = Admission { cluster, submission, delivery: &delivery };
    let Verdict { fit, refusal } = admission.fit(&objects.job).await.map_err(Error::Usage)?;
    if let Some(problem) = refusal {
        return Err(Error::Cluster(problem));
    }
    if fit != Fit::default() {
        objects = build(&submission.record.run, &fit)?;
    }
    // The Job owns the other objects, so it comes first, but it must start no pod before they exist.
    // If this client dies before that, the Job expires.
    let timeouts = Timeouts::new(&submission.spec.settings);
    let held_back = objects.job.spec.get_or_insert_default();
    held_back.parallelism = Some(0);
    held_back.active_deadline_seconds = Some(timeouts.start as i64);
    let job = claim_id(cluster, id, &objects.job).await?;
    let run = job.annotations().get(RUN_ANNOTATION).unwrap_or(&submission.record.run);
    if *run != submission.record.run {
        objects = build(run, &fit)?;
    }
    let owner = owner_reference(&job);
    let was_started = !is_partly_submitted(&job);

    let upload = async {
        match &delivery.upload {
            // A Job that has started with another build keeps that one.
            Some(binary) if job.labels().get(BINARY_LABEL).is_some_and(|label| label == binary.label()) => {
                upload(cluster, binary, &owner).await
            }
            _ => Ok(()),
        }
    };
    let (rbac, secret, record, uploaded) = tokio::join!(
        create_rbac(cluster, objects.rbac.as_ref(), &owner),
        create(cluster, &objects.secret, &owner),
        create(cluster, &objects.record, &owner),
        upload
    );
    let mut start = json!({"spec": {"parallelism": 1, "activeDeadlineSeconds": timeouts.queue_deadline()}});
    if fit.is_queued {
        // The queue may have admitted the Job while it had no pod, and must now judge it again.
        start["spec"]["suspend"] = true.into();
    }
    let started = match rbac.and(secret).and(record).and(uploaded) {
        Ok(()) if was_started => Ok(()),
        Ok(()) => cluster.retry(|| patch_job(cluster, &job, start.clone())).await,
        refused => refused,
    };
    match started {
        Ok(()) => {}
        Err(error) if error.is_transient() || was_started => {
            let problem =
                Problem::new(format!("job {id} may or may not have started: {}", error.problem.message));
            return Err(Error::UnknownOutcome(
                problem.hint(format!("run the same command with `--id {id}`, which completes or joins it")),
            ));
        }
        Err(error) => {
            _ = delete_exactly(cluster, &job, DeleteParams::background()).await;
            return Err(Error::Cluster(error.problem));
        }
    }
    if !was_started && !fit.is_queued {
        start_task_managers(Run { cluster, id, name: run }, &objects.task_managers).await;
    }
    Ok(())
}

async fn create_rbac(cluster: &Cluster, rbac: Option<&Rbac>, owner: &OwnerReference) -> Result<(), ApiError> {
    let Some(rbac) = rbac else { return Ok(()) };
    let create_role = async {
        let mut created = create(cluster, &rbac.role, owner).await;
        for role in rbac.lesser_roles() {
            if created.as_ref().is_err_and(|error| error.code == Some(403)) {
                created = create(cluster, &role, owner).await;
            }
        }
        created
    };
    tokio::try_join!(create(cluster, &rbac.account, owner), create_role)?;
    create(cluster, &rbac.binding, owner).await
}

/// Creates the Job, or finds the one that an interrupted submission of the same job left.
async fn claim_id(cluster: &Cluster, id: &JobId, wanted: &Job) -> Result<Job, Error> {
    let refused = |error: ApiError| Error::Cluster(error.problem);
    for _ in 0..3 {
        if let Some(job) = cluster.retry(|| cluster.create(wanted)).await.map_err(refused)? {
            return Ok(job);
        }
        let Some(job) = cluster.retry(|| cluster.get::<Job>(id.as_str())).await.map_err(refused)? else {
            continue;
        };
        let digest = job.annotations().get(DIGEST_ANNOTATION);
        let is_deleted = job.metadata.deletion_timestamp.is_some();
        let is_abandoned = is_partly_submitted(&job) && diagnosis::terminal_condition(&job).is_some();
        let is_same_job = digest == wanted.annotations().get(DIGEST_ANNOTATION);
        // Only the client's own launcher can be uploaded, so a submission that began with another starts over.
        let needs_other_launcher = is_same_job
            && is_partly_submitted(&job)
            && job.labels().get(BINARY_LABEL) != wanted.labels().get(BINARY_LABEL);
        if let Some(run) = job.annotations().get(RUN_ANNOTATION)
            && (is_deleted || is_abandoned || needs_other_launcher)
        {
            delete(Run { cluster, id, name: run }).await.map_err(Error::Cluster)?;
        } else if is_same_job {
            return Ok(job);
        } else {
            break;
        }
    }
    Err(Error::id_is_taken(id))
}

/// An object that exists already is accepted only if this Job owns it. One that an earlier Job of the same name has
/// left is about to be garbage-collected, so it counts as a conflict, which is retried.
async fn create<K: Object>(cluster: &Cluster, object: &K, owner: &OwnerReference) -> Result<(), ApiError> {
    let mut object = object.clone();
    object.meta_mut().owner_references = Some(vec![owner.clone()]);
    let name = object.name_any();
    let create_or_find = || async {
        if cluster.create(&object).await?.is_some() {
            return Ok(());
        }
        let owners = cluster.get::<K>(&name).await?.map(|found| found.owner_references().to_vec());
        let problem = Problem::new(format!("the {} `{name}` exists and is not this job's", K::kind(&())))
            .hint("choose another `--id`");
        match owners {
            Some(owners) if owners.contains(owner) => Ok(()),
            Some(owners) if owners.iter().all(|other| other.name != owner.name) => {
                Err(ApiError::with_code(422, problem))
            }
            _ => Err(ApiError::with_code(409, problem)),
        }
    };
    cluster.retry(create_or_find).await
}

/// Starts the first TaskManagers while the JobManager is still starting. It creates any that are missing, so a
/// failure here is no error.
///
/// The JobManager's pod must have a node first, or TaskManagers could take the last of the room and wait for ever.
/// That pod owns them until it runs, so none is left if it never does.
async fn start_task_managers(Run { cluster, id, name: run }: Run<'_>, task_managers: &[Pod]) {
    let selector = Names(id).selector(JOB_MANAGER.name).match_any();
    let backoff = Backoff::gentle(Duration::from_millis(10), Duration::from_millis(100));
    let owner = loop {
        let pods = cluster.list::<Pod>(&selector).await.unwrap_or_default();
        let is_own = |pod: &Pod| pod.labels().get(RUN_LABEL).is_some_and(|label| label == run);
        if let Some(job_manager) = pods.iter().find(|pod| is_own(pod) && room::is_placed(pod)) {
            break controller_reference(job_manager);
        }
        if backoff.elapsed() > JOB_MANAGER_POD_TIMEOUT {
            return;
        }
        backoff.sleep().await;
    };
    let create = async |pod: &Pod| {
        let mut pod = pod.clone();
        pod.metadata.owner_references = Some(vec![owner.clone()]);
        cluster.create(&pod).await
    };
    join_all(task_managers.iter().map(create)).await;
}

/// Returns once nothing of the run is left that a new one with its id could mistake for its own.
pub async fn delete(run: Run<'_>) -> Result<(), Problem> {
    let Run { cluster, id, .. } = run;
    if let Some(job) = run.job().await? {
        delete_exactly(cluster, &job, DeleteParams::background()).await?;
    }
    delete_unadopted(run).await?;
    let backoff = Backoff::eager(Duration::from_millis(100), Duration::from_secs(1));
    loop {
        let mut pods = run.pods(&JOB_MANAGER).await?;
        pods.extend(run.pods(&TASK_MANAGER).await?);
        for pod in &pods {
            // Their job has ended, so one on a dead node need not be waited for.
            delete_exactly(cluster, pod, DeleteParams::background().grace_period(0)).await?;
        }
        let record = cluster.get::<ConfigMap>(&Names(id).record()).await?;
        let has_record =
            record.is_some_and(|map| store::read(&map).is_ok_and(|stored| stored.record.run == run.name));
        if pods.is_empty() && !has_record {
            return Ok(());
        }
        if backoff.elapsed() > cluster.timeout {
            let message = format!(
                "objects of the earlier job {id} are still there after {}",
                text::duration(cluster.timeout)
            );
            return Err(Problem::new(message).hint("choose another `--id`"));
        }
        backoff.sleep().await;
    }
}
