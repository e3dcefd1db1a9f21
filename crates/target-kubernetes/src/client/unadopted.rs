//! The objects of a dry run have no owner until its JobManager has run, so Kubernetes does not remove them.

use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::ResourceExt;
use kube::api::DeleteParams;

use crate::api::{ApiError, Cluster, Object};
use crate::names::Names;
use crate::run::{Run, delete_exactly};
use crate::store;

/// Does nothing if the run's record has an owner. The record goes last, so that this can be repeated if it is cut short.
pub async fn delete_unadopted(run: Run<'_>) -> Result<(), ApiError> {
    let (cluster, names) = (run.cluster, Names(run.id));
    let Some(record) = cluster.get::<ConfigMap>(&names.record()).await? else { return Ok(()) };
    let is_of_run = store::read(&record).is_ok_and(|stored| stored.record.run == run.name);
    if !is_of_run || !record.owner_references().is_empty() {
        return Ok(());
    }
    let mut parts = 0;
    while cluster.get::<Secret>(&names.bundle_part(run.name, parts)).await?.is_some() {
        parts += 1;
    }
    for number in (0..parts).rev() {
        cluster.delete::<Secret>(&names.bundle_part(run.name, number)).await?;
    }
    cluster.delete::<Secret>(&names.secret(run.name)).await?;
    delete_if_allowed::<RoleBinding>(cluster, &names.account()).await?;
    delete_if_allowed::<Role>(cluster, &names.account()).await?;
    delete_if_allowed::<ServiceAccount>(cluster, &names.account()).await?;
    delete_exactly(cluster, &record, DeleteParams::background()).await
}

/// Users of `kubernetes.jobmanager.service-account` need no right to accounts, and their jobs have none of their own.
async fn delete_if_allowed<K: Object>(cluster: &Cluster, name: &str) -> Result<(), ApiError> {
    match cluster.delete::<K>(name).await {
        Err(error) if error.code == Some(403) => Ok(()),
        deleted => deleted,
    }
}
