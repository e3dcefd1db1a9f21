//! Every object of one job, built without a look at the cluster.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use launcher_config::value::{OptionType, Pairs};
use launcher_config::{Config, options};
use launcher_model::{Problem, Record};
use launcher_planner::{Submission, cannot_package};
use launcher_rpc::Credentials;
use launcher_storage::bundle;
use serde_json::{Value, json};

use crate::custom;
use crate::delivery::{Delivery, Source};
use crate::json::typed;
use crate::names::{BINARY_LABEL, DIGEST_ANNOTATION, Names, RUN_ANNOTATION, SPEC_FILE, TASK_MANAGERS_FILE};
use crate::pods::Pods;
use crate::rbac::Rbac;
use crate::store::RECORD_KEY;

const SECRET_BYTES: u64 = 1 << 20;
/// The largest bundle that travels in the job's Secret.
const INLINE_BUNDLE_BYTES: u64 = 768 << 10;

pub struct Objects {
    pub job: Job,
    /// This is `None` if the user names a service account for the JobManager.
    pub rbac: Option<Rbac>,
    pub secret: Secret,
    pub record: ConfigMap,
    pub task_managers: Vec<Pod>,
}

/// Returns the objects for `kubectl apply`. They cannot name an owner that has no UID yet, so the JobManager adopts
/// them once it runs.
pub fn describe(submission: &Submission) -> Result<Vec<Value>, Problem> {
    let delivery = Delivery::choose(&submission.config)?;
    let objects = Objects::new(submission, &submission.record.run, &delivery, true)?;
    let mut values = Vec::new();
    if let Some(rbac) = &objects.rbac {
        values.extend([json!(rbac.account), json!(rbac.role), json!(rbac.binding)]);
    }
    values.extend([json!(objects.secret), json!(objects.record), json!(objects.job)]);
    values.extend(objects.task_managers.iter().map(|pod| json!(pod)));
    if let Some(namespace) = submission.config.find(&options::KUBE_NAMESPACE) {
        for value in &mut values {
            value["metadata"]["namespace"] = namespace.clone().into();
        }
    }
    Ok(values)
}

impl Objects {
    /// With `adopt`, the objects are for a dry run, and the JobManager will make the Job their owner.
    pub fn new(
        submission: &Submission,
        run: &str,
        delivery: &Delivery,
        adopt: bool,
    ) -> Result<Self, Problem> {
        let spec = &submission.spec;
        let names = Names(&spec.id);
        let metadata = |name: String| json!({"name": name, "labels": names.labels()});
        let pods = Pods::new(submission, run, delivery)?;
        let job_manager = pods.job_manager(adopt)?;
        let pools = (0..spec.settings.pools.len())
            .map(|pool| pods.task_manager(pool, Source::JobManager))
            .collect::<Result<Vec<_>, _>>()?;
        // These start before the JobManager has an address.
        let first_pod = pods.task_manager(0, Source::ConfigMaps)?;

        let credentials = Credentials::generate().map_err(cannot_package)?;
        let mut files: BTreeMap<_, _> =
            credentials.files().map(|(name, content)| (name, ByteString(content.into()))).collect();
        files.insert(SPEC_FILE, ByteString(json!(spec).to_string().into()));
        files.insert(TASK_MANAGERS_FILE, ByteString(json!(pools).to_string().into()));
        let free_bytes = SECRET_BYTES.saturating_sub(files.values().map(|file| file.0.len() as u64).sum());
        let inline_limit = INLINE_BUNDLE_BYTES.min(free_bytes);
        let holds_files =
            submission.bundle.path().metadata().is_ok_and(|bundle| bundle.len() <= inline_limit);
        if holds_files {
            files.insert(
                bundle::FILE_NAME,
                ByteString(std::fs::read(submission.bundle.path()).map_err(cannot_package)?),
            );
        }
        let mut record = Record { run: run.to_owned(), holds_files, ..submission.record.clone() };
        if adopt {
            // The objects of a dry run are applied later, with no client to wait for them.
            record.client.attached = false;
        }

        let mut job_metadata = metadata(spec.id.to_string());
        job_metadata["annotations"] = json!({DIGEST_ANNOTATION: record.digest, RUN_ANNOTATION: run});
        job_metadata["ownerReferences"] = json!(owners(&submission.config)?);
        if let Some(binary) = &delivery.upload {
            job_metadata["labels"][BINARY_LABEL] = binary.label().into();
        }
        let job = typed(json!({"metadata": job_metadata, "spec": {
            // Only an indexed Job can be completed by scaling it to nothing, which a sidecar calls for.
            "completionMode": "Indexed",
            "completions": 1,
            "parallelism": 1,
            "backoffLimit": spec.settings.max_job_manager_restarts,
            // A running JobManager keeps moving this deadline, so a job without one expires by itself.
            "activeDeadlineSeconds": spec.settings.start_timeout.as_secs().max(1),
            "ttlSecondsAfterFinished": record.retention_seconds,
            "template": {"metadata": job_manager.metadata, "spec": job_manager.spec},
        }}));
        let first_names = names.first_task_managers(spec);
        let rbac = match submission.config.find(&options::JOB_MANAGER_ACCOUNT) {
            Some(_) => None,
            None => Some(Rbac::new(submission, run, &first_pod, adopt)),
        };
        Ok(Self {
            job,
            rbac,
            secret: typed(json!({"metadata": metadata(names.secret(run)), "immutable": true, "data": files})),
            record: typed(
                json!({"metadata": metadata(names.record()), "data": {RECORD_KEY: record.to_json()}}),
            ),
            task_managers: first_names.into_iter().map(|name| named(&first_pod, name)).collect(),
        })
    }
}

fn owners(config: &Config) -> Result<Option<Vec<OwnerReference>>, Problem> {
    let required = ["apiVersion", "kind", "name", "uid"];
    let flags = ["controller", "blockOwnerDeletion"];
    let owner = |mut pairs: Pairs| {
        let [controller, block_owner_deletion] = flags.map(|flag| bool::parse(&pairs.swap_remove(flag)?));
        OwnerReference { controller, block_owner_deletion, ..typed(json!(pairs)) }
    };
    let owners = custom::maps(config, &options::OWNERS, &required, &flags)?;
    if owners.is_empty() {
        return Ok(None);
    }
    Ok(Some(owners.into_iter().map(owner).collect()))
}

/// A submission creates the Job with a parallelism of 0, and raises that once the other objects exist.
pub fn is_partly_submitted(job: &Job) -> bool {
    job.spec.as_ref().is_some_and(|spec| spec.parallelism == Some(0) && spec.completions == Some(1))
}

pub fn named(template: &Pod, name: String) -> Pod {
    let mut pod = template.clone();
    pod.metadata.name = Some(name);
    pod
}
