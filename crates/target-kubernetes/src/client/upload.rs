//! Puts the launcher in a namespace, if it is not there yet, and keeps it there for a Job.
//!
//! Any client completes what another has left undone, so clients may upload at once or die halfway.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::stream::{self, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use launcher_config::options;
use launcher_model::Problem;
use launcher_runtime::blocking::on_thread;
use serde_json::json;

use crate::api::{ApiError, Cluster, Refusal, unless_gone};
use crate::binary::Binary;
use crate::json::owner_reference;
use crate::names::BINARY_LABEL;
use crate::run::delete_exactly;

/// More at once would not be faster, and on a slow link each part would come near its timeout.
const PARTS_AT_ONCE: usize = 4;
const ROUNDS: usize = 4;
const REPORT_EVERY: Duration = Duration::from_secs(10);

pub async fn upload(cluster: &Cluster, binary: &Binary, job: &OwnerReference) -> Result<(), ApiError> {
    upload_until_whole(cluster, binary, job).await.map_err(|error| explain(binary, error))
}

/// It looks again after each round, since a part that another client was first to create may have a dead owner.
async fn upload_until_whole(
    cluster: &Cluster,
    binary: &Binary,
    job: &OwnerReference,
) -> Result<(), ApiError> {
    for _ in 0..ROUNDS {
        let holder = cluster.retry(|| hold(cluster, binary, job)).await?;
        let stored = cluster.retry(|| stored_parts(cluster, binary)).await?;
        let is_missing = |&number: &usize| {
            !stored.get(&binary.part_name(number)).is_some_and(|part| is_kept_by(&holder, part))
        };
        let missing: Vec<_> = (0..binary.part_count()).filter(is_missing).collect();
        if missing.is_empty() {
            return Ok(());
        }
        upload_parts(cluster, binary, &holder, &missing, &stored).await?;
    }
    let problem =
        Problem::new("its ConfigMaps keep disappearing").hint("check what deletes them or the job's Job");
    Err(ApiError::with_code(410, problem))
}

/// Makes the Job an owner of the parts' holder, and returns a reference to that.
async fn hold(cluster: &Cluster, binary: &Binary, job: &OwnerReference) -> Result<OwnerReference, ApiError> {
    let mut holder = add_owner(cluster, binary, job).await?;
    if holder.is_none() {
        holder = cluster.create(&binary.holder(job.clone())).await?;
    }
    if holder.is_none() {
        // Another client has just created it.
        holder = add_owner(cluster, binary, job).await?;
    }
    match holder {
        Some(holder) if holder.metadata.deletion_timestamp.is_none() => Ok(owner_reference(&holder)),
        _ => Err(ApiError::with_code(409, Problem::new("an earlier upload is still being removed"))),
    }
}

async fn add_owner(
    cluster: &Cluster,
    binary: &Binary,
    job: &OwnerReference,
) -> Result<Option<ConfigMap>, ApiError> {
    // A strategic patch adds to the list, whatever other clients add meanwhile.
    let patch = Patch::Strategic(json!({"metadata": {"ownerReferences": [job]}}));
    let api = cluster.api::<ConfigMap>();
    unless_gone(
        cluster
            .call("patch", "configmaps", api.patch(&binary.holder_name(), &PatchParams::default(), &patch))
            .await,
    )
}

pub async fn stored_parts(
    cluster: &Cluster,
    binary: &Binary,
) -> Result<HashMap<String, ObjectMeta>, ApiError> {
    let selector = ListParams::default().labels(&format!("{BINARY_LABEL}={}", binary.label()));
    let parts = cluster.list_metadata::<ConfigMap>(&selector).await?;
    Ok(parts.into_iter().map(|part| (part.name.clone().unwrap_or_default(), part)).collect())
}

async fn upload_parts(
    cluster: &Cluster,
    binary: &Binary,
    holder: &OwnerReference,
    missing: &[usize],
    stored: &HashMap<String, ObjectMeta>,
) -> Result<(), ApiError> {
    let done = AtomicUsize::new(0);
    let upload_part = async |number: usize| {
        replace_part(cluster, binary, number, holder, stored.get(&binary.part_name(number))).await?;
        done.fetch_add(1, Ordering::Relaxed);
        Ok(())
    };
    let numbers = stream::iter(missing.to_vec()).map(Ok);
    let mut parts = Box::pin(numbers.try_for_each_concurrent(PARTS_AT_ONCE, upload_part));
    loop {
        if let Ok(completed) = tokio::time::timeout(REPORT_EVERY, &mut parts).await {
            return completed;
        }
        let done = done.load(Ordering::Relaxed);
        tracing::warn!(
            "still uploading the launcher, once for this namespace: {done} of {} parts",
            missing.len()
        );
    }
}

fn is_kept_by(holder: &OwnerReference, part: &ObjectMeta) -> bool {
    part.deletion_timestamp.is_none()
        && part.owner_references.iter().flatten().any(|owner| owner.uid == holder.uid)
}

/// A `stale` part is one of an earlier holder. The garbage collector may have decided on it already, so it cannot be
/// adopted. A new object is safe, since the collector deletes by UID.
async fn replace_part(
    cluster: &Cluster,
    binary: &Binary,
    number: usize,
    holder: &OwnerReference,
    stale: Option<&ObjectMeta>,
) -> Result<(), ApiError> {
    if let Some(stale) = stale {
        let stale = ConfigMap { metadata: stale.clone(), ..ConfigMap::default() };
        cluster.retry(|| delete_exactly(cluster, &stale, DeleteParams::background())).await?;
    }
    let pack = {
        let binary = binary.clone();
        let holder = holder.clone();
        move || binary.part(number, holder)
    };
    let part = on_thread(pack).await;
    cluster.retry(|| cluster.create_large(&part)).await
}

fn explain(binary: &Binary, mut error: ApiError) -> ApiError {
    error.problem.message = format!("cannot upload the launcher: {}", error.problem.message);
    let image = options::LAUNCHER_IMAGE.key;
    if matches!(error.refusal, Some(Refusal::QuotaExceeded { .. })) {
        let needed = binary.part_count() + 1;
        error.problem.hint =
            Some(format!("ask for room for {needed} ConfigMaps, or name an image in `{image}`"));
    } else if error.refusal == Some(Refusal::Policy) {
        error.problem.hint = Some(format!("name an image in `{image}`; `launcher image push` makes one"));
    }
    error
}
