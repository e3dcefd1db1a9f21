//! Gives an owner to the objects that were made before theirs existed.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::api::Cluster;
use crate::names::Names;
use crate::run::Run;

fn ownership(owner: &OwnerReference) -> Value {
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// Until now the JobManager's pod has owned the first TaskManagers, so that they would go with it if it never started.
pub async fn adopt_task_managers(cluster: Cluster, names: Vec<String>, owner: OwnerReference) {
    let ownership = ownership(&owner);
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

/// The objects of a dry run were applied with no owner.
pub async fn adopt_objects(
    Run { cluster, id, name: run }: Run<'_>,
    bundle_parts: usize,
    job: &OwnerReference,
) {
    let names = Names(id);
    let ownership = &ownership(job);
    let mut results = vec![
        cluster.patch::<ConfigMap>(&names.record(), ownership).await.map(drop),
        cluster.patch::<Secret>(&names.secret(run), ownership).await.map(drop),
        cluster.patch::<ServiceAccount>(&names.account(), ownership).await.map(drop),
        cluster.patch::<Role>(&names.account(), ownership).await.map(drop),
        cluster.patch::<RoleBinding>(&names.account(), ownership).await.map(drop),
    ];
    for number in 0..bundle_parts {
        results.push(cluster.patch::<Secret>(&names.bundle_part(run, number), ownership).await.map(drop));
    }
    for error in results.into_iter().filter_map(Result::err) {
        tracing::warn!("an object will outlive the job: {}", error.problem);
    }
}
