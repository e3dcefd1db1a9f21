//! Changes the objects of one run. A rerun's objects have the same names, so each change also gives the UID.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use launcher_model::JobId;
use serde_json::{Value, json};

use crate::api::{ApiError, CALLS_AT_ONCE, Cluster, Object};
use crate::custom::{Component, TASK_MANAGER};
use crate::names::{Names, RUN_ANNOTATION, RUN_LABEL};
use crate::objects::is_suspended;

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub id: &'a JobId,
    pub name: &'a str,
}

impl Run<'_> {
    /// Returns `None` if the Job is gone, or another run has the id by now.
    pub async fn job(self) -> Result<Option<Job>, ApiError> {
        let job = self.cluster.get::<Job>(self.id.as_str()).await?;
        Ok(job.filter(|job| job.annotations().get(RUN_ANNOTATION).is_some_and(|run| run == self.name)))
    }

    /// Leaves out the pods whose label names another run.
    pub async fn pods(self, component: &Component) -> Result<Vec<Pod>, ApiError> {
        let mut pods = self.cluster.list::<Pod>(&Names(self.id).selector(component.name)).await?;
        pods.retain(|pod| pod.labels().get(RUN_LABEL).is_none_or(|run| run == self.name));
        Ok(pods)
    }

    /// A deadline in the past is how a Job is failed from outside: Kubernetes removes its pod and starts its TTL.
    pub async fn fail(self) -> Result<(), ApiError> {
        if let Some(job) = self.job().await? {
            let mut spec = json!({"activeDeadlineSeconds": 1});
            if is_suspended(&job) {
                // Its deadline does not run. With no pod to admit, it takes no place in its queue even if that suspends it again.
                spec["parallelism"] = 0.into();
                spec["suspend"] = false.into();
            }
            patch_job(self.cluster, &job, json!({"spec": spec})).await?;
        }
        self.delete_task_managers().await
    }

    pub async fn delete_task_managers(self) -> Result<(), ApiError> {
        for batch in self.pods(&TASK_MANAGER).await?.chunks(CALLS_AT_ONCE) {
            let deletions =
                batch.iter().map(|pod| delete_exactly(self.cluster, pod, DeleteParams::background()));
            futures::future::try_join_all(deletions).await?;
        }
        Ok(())
    }
}

/// Does nothing if that Job is gone, even if another has its name.
pub async fn patch_job(cluster: &Cluster, job: &Job, mut patch: Value) -> Result<(), ApiError> {
    patch["metadata"]["uid"] = job.uid().into();
    let error = match cluster.patch::<Job>(&job.name_any(), &patch).await {
        Err(error) if matches!(error.code, Some(409 | 422)) => error,
        patched => return patched.map(drop),
    };
    let current = cluster.get::<Job>(&job.name_any()).await?;
    if current.is_some_and(|current| current.uid() == job.uid()) { Err(error) } else { Ok(()) }
}

/// Does nothing if that object is gone, even if another has its name.
pub async fn delete_exactly<K: Object>(
    cluster: &Cluster,
    object: &K,
    params: DeleteParams,
) -> Result<(), ApiError> {
    let params = params.preconditions(Preconditions { uid: object.uid(), resource_version: None });
    match cluster.delete_with::<K>(&object.name_any(), &params).await {
        Err(error) if error.code == Some(409) => Ok(()),
        deleted => deleted,
    }
}
