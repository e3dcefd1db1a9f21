//! Every object of one job, built without a look at the cluster.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use launcher_config::value::{OptionType, Pairs};
use launcher_config::{Config, options};
use launcher_model::{Problem, Record, Sink};
use launcher_planner::{Submission, cannot_package};
use launcher_rpc::Credentials;
use launcher_storage::bundle;
use serde_json::{Value, json};

use crate::RUN_ANNOTATION;
use crate::custom::{self};
use crate::json::typed;
use crate::names::{DIGEST_ANNOTATION, Names, PORT_FORWARD, SPEC_FILE, TASK_MANAGERS_FILE};
use crate::pods::{self, Pods};
use crate::store::RECORD_KEY;

const SECRET_BYTES: u64 = 1 << 20;
/// The largest bundle that travels in the job's Secret.
const INLINE_BUNDLE_BYTES: u64 = 768 << 10;

pub struct Objects {
    pub job: Job,
    /// Absent if the user names an account.
    pub rights: Option<(ServiceAccount, Role, RoleBinding)>,
    pub secret: Secret,
    pub record: ConfigMap,
    pub task_managers: Vec<Pod>,
}

/// For `kubectl apply`. They cannot name an owner that has no UID yet, so the JobManager adopts them.
pub fn describe(submission: &Submission) -> Result<Vec<Value>, Problem> {
    let objects = Objects::new(submission, &submission.record.run, true)?;
    let rights = objects
        .rights
        .iter()
        .flat_map(|(account, role, binding)| [json!(account), json!(role), json!(binding)]);
    let mut values: Vec<_> =
        rights.chain([json!(objects.secret), json!(objects.record), json!(objects.job)]).collect();
    values.extend(objects.task_managers.iter().map(|pod| json!(pod)));
    if let Some(namespace) = submission.config.find(&options::KUBE_NAMESPACE) {
        values.iter_mut().for_each(|value| value["metadata"]["namespace"] = namespace.clone().into());
    }
    Ok(values)
}

impl Objects {
    pub fn new(submission: &Submission, run: &str, adopt: bool) -> Result<Self, Problem> {
        let spec = &submission.spec;
        let names = Names(&spec.id);
        let metadata = |name: String| json!({"name": name, "labels": names.labels()});
        let pods = Pods::new(submission, run)?;
        let job_manager = pods.job_manager(adopt)?;
        let pools = (0..spec.settings.pools.len())
            .map(|pool| pods.task_manager(pool))
            .collect::<Result<Vec<_>, _>>()?;

        let credentials = Credentials::generate().map_err(cannot_package)?;
        let mut files: BTreeMap<_, _> =
            credentials.files().map(|(name, content)| (name, ByteString(content.into()))).collect();
        files.insert(SPEC_FILE, ByteString(json!(spec).to_string().into()));
        files.insert(TASK_MANAGERS_FILE, ByteString(json!(pools).to_string().into()));
        let room = SECRET_BYTES.saturating_sub(files.values().map(|file| file.0.len() as u64).sum());
        let holds_files = submission
            .bundle
            .path()
            .metadata()
            .is_ok_and(|bundle| bundle.len() <= INLINE_BUNDLE_BYTES.min(room));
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
        // Whoever applies a dry run has no second try with fewer rights.
        let inquires = !adopt && pods::may_work_unreported(&pools[0]);
        let rights = submission.config.find(&options::JOB_MANAGER_ACCOUNT).is_none().then(|| {
            let binding = json!({
                "metadata": metadata(names.account()),
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": names.account()},
                "subjects": [{"kind": "ServiceAccount", "name": names.account()}],
            });
            let mut rules = rules(names, run, &first_names, inquires, adopt);
            rules.extend(printing_rule(submission));
            let role = json!({"metadata": metadata(names.account()), "rules": rules});
            (typed(json!({"metadata": metadata(names.account())})), typed(role), typed(binding))
        });
        Ok(Self {
            job,
            rights,
            secret: typed(json!({"metadata": metadata(names.secret(run)), "immutable": true, "data": files})),
            record: typed(
                json!({"metadata": metadata(names.record()), "data": {RECORD_KEY: record.to_json()}}),
            ),
            task_managers: first_names.into_iter().map(|name| named(&pools[0], name)).collect(),
        })
    }
}

fn owners(config: &Config) -> Result<Option<Vec<OwnerReference>>, Problem> {
    let (required, flags) = (["apiVersion", "kind", "name", "uid"], ["controller", "blockOwnerDeletion"]);
    let owner = |mut pairs: Pairs| {
        let [controller, block_owner_deletion] = flags.map(|flag| bool::parse(&pairs.swap_remove(flag)?));
        OwnerReference { controller, block_owner_deletion, ..typed(json!(pairs)) }
    };
    let owners = custom::maps(config, &options::OWNERS, &required, &flags)?;
    Ok((!owners.is_empty()).then(|| owners.into_iter().map(owner).collect()))
}

/// Whether the Job has yet to be started by its submission.
pub fn is_half_made(job: &Job) -> bool {
    job.spec.as_ref().is_some_and(|spec| (spec.parallelism, spec.completions) == (Some(0), Some(1)))
}

pub fn named(template: &Pod, name: String) -> Pod {
    let mut pod = template.clone();
    pod.metadata.name = Some(name);
    pod
}

/// For a submitter who may not forward ports, and so cannot grant that.
pub fn without_port_forward(role: &Role) -> Role {
    let mut role = role.clone();
    let rules = role.rules.get_or_insert_default();
    rules.retain(|rule| rule.resources.iter().flatten().all(|resource| resource != PORT_FORWARD));
    role
}

/// To keep a printed result that is not in the record. RBAC cannot narrow a creation by name.
fn printing_rule(submission: &Submission) -> Option<Value> {
    let stages = &submission.plan().stages;
    let prints = stages.iter().any(|stage| stage.sink == Sink::Print);
    prints.then(|| json!({"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["create"]}))
}

/// What every JobManager may do.
fn rules(names: Names<'_>, run: &str, first_pods: &[String], inquires: bool, adopt: bool) -> Vec<Value> {
    let rule = |group: &str, resource: &str, verbs: &[&str], only: &[String]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs, "resourceNames": (!only.is_empty()).then_some(only)});
    let mut rules = vec![
        // To start, find and remove TaskManagers. RBAC cannot narrow this by label.
        rule("", "pods", &["create", "list", "watch", "delete"], &[]),
        // To hand the first ones over to the Job.
        rule("", "pods", &["patch"], first_pods),
        // To keep the record, and to hear of a cancellation or a successor.
        rule("", "configmaps", &["get", "list", "watch", "patch"], &[names.record()]),
        // To move the deadline, and to end the Job.
        rule("batch", "jobs", &["get", "patch"], &[names.0.to_string()]),
    ];
    if inquires {
        // To learn their IPs sooner. The job runs without it too.
        rules.push(rule("", PORT_FORWARD, &["get", "create"], first_pods));
    }
    if adopt {
        // Setting an object's owner takes the right to delete it.
        let adopt = |group, resource, name| rule(group, resource, &["patch", "delete"], &[name]);
        rules.extend([
            adopt("", "configmaps", names.record()),
            adopt("", "secrets", names.secret(run)),
            adopt("", "serviceaccounts", names.account()),
            adopt("rbac.authorization.k8s.io", "roles", names.account()),
            adopt("rbac.authorization.k8s.io", "rolebindings", names.account()),
        ]);
    }
    rules
}
