//! Every object of one job, built without a look at the cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::{ByteString, DeepMerge};
use launcher_config::value::{OptionType, Pairs};
use launcher_config::{Config, options};
use launcher_deployer::DryRun;
use launcher_model::{JobSpec, Problem, Record};
use launcher_planner::{Submission, cannot_package};
use launcher_rpc::Credentials;
use launcher_storage::bundle;
use serde_json::json;

use crate::delivery::{Delivery, Source};
use crate::fit::Fit;
use crate::json::typed;
use crate::names::{BINARY_LABEL, DIGEST_ANNOTATION, Names, RUN_ANNOTATION, SPEC_FILE, TASK_MANAGERS_FILE};
use crate::pods::{Pods, named, queue_label};
use crate::rbac::Rbac;
use crate::store::RECORD_KEY;
use crate::timeouts::{TIMEOUTS_ANNOTATION, Timeouts};
use crate::{bundle_parts, custom, sizing};

const SECRET_BYTES: u64 = 1 << 20;
/// The largest bundle that travels in the job's Secret.
const INLINE_BUNDLE_BYTES: u64 = 768 << 10;
/// A Job counts evictions and sidecars' restarts like crashes, so the JobManager counts those itself. The Job's own
/// limit lies this far above, and only ends what would never end.
pub const SPARE_RESTARTS: u32 = 100;

pub struct Objects {
    pub job: Job,
    /// This is `None` if the user names a service account for the JobManager.
    pub rbac: Option<Rbac>,
    pub secret: Secret,
    /// Only a dry run has these.
    pub bundle_parts: Vec<Secret>,
    pub record: ConfigMap,
    pub task_managers: Vec<Pod>,
    /// Whether the job's files are in these objects.
    holds_files: bool,
}

/// Returns the objects for `kubectl apply`. They cannot name an owner that has no UID yet, so the JobManager adopts
/// them once it runs.
pub fn describe(submission: &Submission) -> Result<DryRun, Problem> {
    let delivery = Delivery::choose(&submission.config)?;
    let objects = Objects::new(submission, &submission.record.run, &delivery, &Fit::default(), true)?;
    let mut values = Vec::new();
    if let Some(rbac) = &objects.rbac {
        values.extend([json!(rbac.account), json!(rbac.role), json!(rbac.binding)]);
    }
    values.extend(objects.bundle_parts.iter().map(|secret| json!(secret)));
    values.extend([json!(objects.secret), json!(objects.record), json!(objects.job)]);
    values.extend(objects.task_managers.iter().map(|pod| json!(pod)));
    if let Some(namespace) = submission.config.find(&options::KUBE_NAMESPACE) {
        for value in &mut values {
            value["metadata"]["namespace"] = namespace.clone().into();
        }
    }
    let attach =
        format!("once these are applied, attach one with `launcher run --id {}`", submission.spec.id);
    let note = if delivery.upload.is_some() {
        let option = options::LAUNCHER_IMAGE.key;
        Some(format!(
            "these pods need the launcher that only `run` uploads; for objects to apply, set `{option}`"
        ))
    } else if !objects.holds_files {
        Some(format!("the job's files are too large for these objects, so a client must send them; {attach}"))
    } else if submission.client_folders().next().is_some() {
        Some(format!("the output comes back to a client; {attach}"))
    } else {
        None
    };
    Ok(DryRun { objects: values, note })
}

impl Objects {
    /// With `adopt`, the objects are for a dry run, and the JobManager will make the Job their owner.
    pub fn new(
        submission: &Submission,
        run: &str,
        delivery: &Delivery,
        fit: &Fit,
        adopt: bool,
    ) -> Result<Self, Problem> {
        let Submission { spec, config, .. } = submission;
        let names = Names(&spec.id);
        let pods = Pods::new(submission, run, delivery, fit)?;
        let mut job_manager = pods.job_manager(adopt)?;
        let pools = (0..spec.settings.pools.len())
            .map(|pool| pods.task_manager(pool, Source::JobManager))
            .collect::<Result<Vec<_>, _>>()?;
        // These start before the JobManager has an address.
        let first_pod = pods.task_manager(0, Source::ConfigMaps)?;

        let credentials = Credentials::generate().map_err(cannot_package)?;
        let mut files: BTreeMap<_, _> =
            credentials.files().map(|(name, content)| (name, ByteString(content.into()))).collect();
        files.insert(SPEC_FILE, ByteString(json!(with_memory_of(&pools, spec)?).to_string().into()));
        files.insert(TASK_MANAGERS_FILE, ByteString(json!(pools).to_string().into()));
        let secret_bytes = if adopt { bundle_parts::APPLIED_SECRET_BYTES } else { SECRET_BYTES };
        let free_bytes = secret_bytes.saturating_sub(files.values().map(|file| file.0.len() as u64).sum());
        let bundle_bytes = submission.bundle.path().metadata().map_err(cannot_package)?.len();
        let read_bundle = || std::fs::read(submission.bundle.path()).map_err(cannot_package);
        let mut bundle_parts = Vec::new();
        if bundle_bytes <= INLINE_BUNDLE_BYTES.min(free_bytes) {
            files.insert(bundle::FILE_NAME, ByteString(read_bundle()?));
        } else if adopt && bundle_bytes <= bundle_parts::MOST_BYTES {
            bundle_parts = bundle_parts::secrets(submission, run, &read_bundle()?);
            job_manager.merge_from(bundle_parts::overlay(&bundle_parts));
        }
        let holds_files = files.contains_key(bundle::FILE_NAME) || !bundle_parts.is_empty();

        let mut record = Record { run: run.to_owned(), holds_files, ..submission.record.clone() };
        if adopt {
            // The objects of a dry run are applied later, with no client to wait for them.
            record.client.attached = false;
        }
        let rbac = match config.find(&options::JOB_MANAGER_ACCOUNT) {
            Some(_) => None,
            None => Some(Rbac::new(submission, run, &first_pod, adopt.then_some(bundle_parts.len()))),
        };
        let first_names = names.first_task_managers(spec);
        Ok(Self {
            job: job(submission, &record, delivery, job_manager)?,
            rbac,
            secret: typed(
                json!({"metadata": names.metadata(names.secret(run), config), "immutable": true, "data": files}),
            ),
            bundle_parts,
            record: typed(
                json!({"metadata": names.metadata(names.record(), config), "data": {RECORD_KEY: record.to_json()}}),
            ),
            task_managers: first_names.into_iter().map(|name| named(&first_pod, name)).collect(),
            holds_files,
        })
    }
}

fn job(
    submission: &Submission,
    record: &Record,
    delivery: &Delivery,
    job_manager: Pod,
) -> Result<Job, Problem> {
    let Submission { spec, config, .. } = submission;
    let timeouts = Timeouts::new(&spec.settings);
    let mut metadata = Names(&spec.id).metadata(spec.id.to_string(), config);
    metadata.owner_references = owners(config)?;
    metadata.annotations.get_or_insert_default().extend([
        (DIGEST_ANNOTATION.to_owned(), record.digest.clone()),
        (RUN_ANNOTATION.to_owned(), record.run.clone()),
        (TIMEOUTS_ANNOTATION.to_owned(), json!(timeouts).to_string()),
    ]);
    let labels = metadata.labels.get_or_insert_default();
    labels.extend(queue_label(config)?);
    if let Some(binary) = &delivery.upload {
        labels.insert(BINARY_LABEL.to_owned(), binary.label().to_owned());
    }
    Ok(typed(json!({"metadata": metadata, "spec": {
        // Only an indexed Job can be completed by scaling it to nothing, which a sidecar calls for.
        "completionMode": "Indexed",
        "completions": 1,
        "parallelism": 1,
        "backoffLimit": spec.settings.max_job_manager_restarts.saturating_add(SPARE_RESTARTS).min(i32::MAX as u32),
        // A running JobManager keeps moving this deadline, so a job without one expires by itself.
        "activeDeadlineSeconds": timeouts.queue_deadline(),
        "ttlSecondsAfterFinished": record.retention_seconds,
        "template": {"metadata": job_manager.metadata, "spec": job_manager.spec},
    }})))
}

/// A LimitRange may have lowered a pool's default memory, and the TaskManagers size their buffers by it.
fn with_memory_of(pods: &[Pod], spec: &JobSpec) -> Result<JobSpec, Problem> {
    let mut spec = spec.clone();
    for (pool, pod) in spec.settings.pools.iter_mut().zip(pods) {
        let Some(limit) = sizing::limit_of(pod, "memory").filter(|&limit| limit < pool.memory as f64) else {
            continue;
        };
        // Another engine's processes have been sized already.
        if spec.engine.is_some() {
            let message =
                format!("the namespace allows a container only {}", launcher_model::text::size(limit as u64));
            return Err(Problem::new(message).hint("set both `memory.process.size` options within that"));
        }
        pool.memory = limit as u64;
    }
    Ok(spec)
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

pub fn is_suspended(job: &Job) -> bool {
    job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true))
}
