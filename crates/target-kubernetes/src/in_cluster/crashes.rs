//! Counts a job's crashed JobManagers. A crash restarts the container within its pod, and an eviction makes a new pod.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use launcher_model::Problem;
use launcher_platform::update;
use serde_json::json;

use crate::pods::WORK_FOLDER;
use crate::run::patch_job;
use crate::store::ConfigMapStore;

const CRASHES_ANNOTATION: &str = "launcher.dev/crashes";

/// Counts a crash if this is not the pod's first process, and ends the job's record if that was one too many.
pub async fn count(records: &ConfigMapStore, job: &Job, max_restarts: u32) -> Result<(), Problem> {
    let marked = File::create_new(Path::new(WORK_FOLDER).join("started"));
    if !marked.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        return Ok(());
    }
    let earlier: u32 =
        job.annotations().get(CRASHES_ANNOTATION).and_then(|count| count.parse().ok()).unwrap_or(0);
    let crashes = earlier + 1;
    let patch = json!({"metadata": {"annotations": {CRASHES_ANNOTATION: crashes.to_string()}}});
    records.cluster.retry(|| patch_job(&records.cluster, job, patch.clone())).await?;
    if crashes > max_restarts {
        let reason = "the JobManager was lost more often than `jobmanager.max-restarts` allows";
        update(records, |record| record.abandon(reason, Timestamp::now())).await?;
    }
    Ok(())
}
