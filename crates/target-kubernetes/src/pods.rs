//! Builds the JobManager's and the TaskManagers' pods.
//!
//! A pod has three layers: our defaults, the user's choices on top, and last what the job cannot do without.

mod defaults;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::Pod;
use launcher_config::{Config, options};
use launcher_model::{PoolId, Problem};
use launcher_planner::Submission;
use launcher_platform::{NAME_VARIABLE, liveness, version};
use launcher_rpc::Credentials;
use serde_json::{Value, json};

use crate::custom::{JOB_MANAGER, TASK_MANAGER, env_from_secrets, our_container};
use crate::delivery::{Delivery, MainContainer, Source, survives_shell};
use crate::fit::Fit;
use crate::json::typed;
use crate::names::{
    COMPONENT_LABEL, CONTAINER, Names, OWN_ADDRESS_VARIABLE, OWN_NAME_VARIABLE, POOL_LABEL, PROBE_PORT,
    QUEUE_LABEL, RUN_LABEL, SUBMITTED_ANNOTATION, TASK_MANAGER_PORT,
};
use crate::sizing;

pub const JOB_FOLDER: &str = "/launcher/job";
pub const WORK_FOLDER: &str = "/launcher/work";
pub const SECRETS_FOLDER: &str = "/launcher/secrets";
/// A TaskManager that is told to stop has this long to hand off its output. That covers a JobManager's replacement too.
const HAND_OFF_GRACE: Duration = Duration::from_secs(60);
/// A process needs this long to leave in order, once its work has ended.
const EXIT_GRACE: Duration = Duration::from_secs(5);
/// How long a pod stays on a node that is down. Kubernetes' default of five minutes would outlast the job's timeouts.
const LOST_NODE_TOLERATION: Duration = Duration::from_secs(20);

pub struct Pods<'a> {
    submission: &'a Submission,
    config: &'a Config,
    run: &'a str,
    secret: String,
    delivery: &'a Delivery,
    fit: &'a Fit,
    pull_policy: &'static str,
}

impl<'a> Pods<'a> {
    pub fn new(
        submission: &'a Submission,
        run: &'a str,
        delivery: &'a Delivery,
        fit: &'a Fit,
    ) -> Result<Self, Problem> {
        let secret = Names(&submission.spec.id).secret(run);
        let config = &submission.config;
        let pull_policy = pull_policy(config)?;
        Ok(Self { submission, config, run, secret, delivery, fit, pull_policy })
    }

    /// Returns a pod for the JobManager, and one for each pool that is sure to be used. They can be tried before
    /// the job's other objects exist.
    pub fn samples(&self) -> Result<Vec<Pod>, Problem> {
        let spec = &self.submission.spec;
        let mut job_manager = self.job_manager(false)?;
        job_manager.spec.get_or_insert_default().service_account_name =
            self.config.find(&options::JOB_MANAGER_ACCOUNT);
        let mut samples = vec![named(&job_manager, format!("{}-jobmanager", spec.id))];
        for (id, _) in spec.settings.pools.iter().enumerate().filter(|(_, pool)| !pool.is_larger) {
            samples.push(named(
                &self.task_manager(id, Source::ConfigMaps)?,
                format!("{}-taskmanager-{id}", spec.id),
            ));
        }
        Ok(samples)
    }

    pub fn job_manager(&self, adopt: bool) -> Result<Pod, Problem> {
        let names = Names(&self.submission.spec.id);
        let custom = JOB_MANAGER.custom_pod(self.config)?;
        self.delivery.check_nodes(&custom)?;
        let mut arguments = vec!["internal".to_owned(), "pod-jobmanager".to_owned(), version::flag()];
        if adopt {
            arguments.push("--adopt".to_owned());
        }
        let has_own_probe = our_container(&custom).is_some_and(|ours| ours.liveness_probe.is_some());
        let required = json!({
            // A crash restarts the container at once; Kubernetes replaces a pod only after a pause.
            "restartPolicy": "OnFailure",
            "serviceAccountName": self.config.find(&options::JOB_MANAGER_ACCOUNT).unwrap_or_else(|| names.account()),
            "automountServiceAccountToken": true,
            "containers": [{
                "name": CONTAINER,
                "env": identity_variables(OWN_NAME_VARIABLE),
                "resources": sizing::job_manager(self.config, self.submission.job_manager_size, &custom, self.fit),
                "volumeMounts": [mount("job", JOB_FOLDER), mount("work", WORK_FOLDER)],
            }],
            "volumes": [
                {"name": "launcher-job", "secret": {"secretName": self.secret}},
                {"name": "launcher-work", "emptyDir": {}},
            ],
        });
        // After a deletion it waits for the tasks to end, and then removes what they have staged.
        let grace = self.submission.spec.settings.kill_grace + HAND_OFF_GRACE;
        let defaults = defaults::pod(self.pull_policy, self.fit.user, grace.as_secs(), true);
        let mut pod = self.compose(JOB_MANAGER.name, defaults, custom, required);
        let main = MainContainer {
            image: &self.delivery.image,
            arguments,
            may_start_in_shell: true,
            keeps_entrypoint: false,
            init_container: Value::Null,
        };
        pod.merge_from(self.delivery.overlay(main, Source::ConfigMaps));
        if !has_own_probe {
            pod.merge_from(self.probe_overlay());
        }
        tolerate_lost_node(&mut pod, LOST_NODE_TOLERATION);
        if let Some(ports) = self.submission.spec.settings.metrics_ports.first() {
            pod.merge_from(metrics_overlay(*ports.start()));
        }
        Ok(pod)
    }

    /// The probe has the kubelet restart a JobManager that hangs.
    fn probe_overlay(&self) -> Pod {
        let period = liveness::SHORTEST_TIMEOUT.as_secs();
        let timeout = liveness::timeout(&self.submission.spec.settings).as_secs();
        typed(json!({"spec": {"containers": [{
            "name": CONTAINER,
            "ports": [{"name": "liveness", "containerPort": PROBE_PORT}],
            "livenessProbe": {
                "httpGet": {"port": PROBE_PORT},
                "initialDelaySeconds": period,
                "periodSeconds": period,
                "timeoutSeconds": period,
                "failureThreshold": (timeout / period).clamp(2, 1_000_000),
            },
        }]}}))
    }

    /// Returns the template for a pool's pods, which has no name yet.
    pub fn task_manager(&self, pool_id: PoolId, source: Source) -> Result<Pod, Problem> {
        let pool = &self.submission.spec.settings.pools[pool_id];
        let custom = TASK_MANAGER.custom_pod(self.config)?;
        let image = pool.needs.image.as_ref().or(our_container(&custom).and_then(|ours| ours.image.as_ref()));
        let image = image.unwrap_or(&self.delivery.image).clone();
        self.delivery.check_nodes(&custom)?;
        let custom_spec = custom.spec.clone().unwrap_or_default();
        let gets_token =
            custom_spec.automount_service_account_token.unwrap_or(custom_spec.service_account_name.is_some());

        let credentials: Vec<_> =
            Credentials::FILES.iter().map(|file| json!({"key": file, "path": file})).collect();
        let mut mounts = vec![mount("job", JOB_FOLDER), mount("work", WORK_FOLDER)];
        let mut volumes = vec![
            json!({"name": "launcher-job", "secret": {"secretName": self.secret, "items": credentials}}),
            json!({"name": "launcher-work", "emptyDir": {}}),
        ];
        if let Some(secrets) = self.secrets_volume() {
            mounts.push(mount("secrets", SECRETS_FOLDER));
            volumes.push(secrets);
        }
        for (number, (secret, path)) in env_from_secrets(&custom).into_iter().enumerate() {
            mounts.push(mount(&format!("env-from-{number}"), &path));
            volumes.push(json!({"name": format!("launcher-env-from-{number}"), "secret": {"secretName": secret, "optional": true}}));
        }
        let resources = sizing::task_manager(self.config, &custom, pool, self.fit);
        let mut init_container = defaults::container(self.pull_policy);
        init_container["resources"] = json!(sizing::without_devices(&resources));
        let settings = &self.submission.spec.settings;
        let grace = match custom_spec.termination_grace_period_seconds {
            Some(seconds) => Duration::from_secs(seconds.unsigned_abs()),
            None => HAND_OFF_GRACE.max(settings.kill_grace) + EXIT_GRACE,
        };
        let arguments = vec![
            "internal".to_owned(),
            "pod-taskmanager".to_owned(),
            format!("--hand-off-timeout-ms={}", grace.saturating_sub(EXIT_GRACE).max(grace / 2).as_millis()),
            format!("--heartbeat-timeout-ms={}", settings.heartbeat_timeout.as_millis()),
            format!("--orphan-timeout-ms={}", settings.orphan_timeout.as_millis()),
        ];
        let required = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": gets_token,
            "containers": [{
                "name": CONTAINER,
                "env": identity_variables(NAME_VARIABLE),
                "ports": [{"name": "rpc", "containerPort": TASK_MANAGER_PORT}],
                "resources": resources,
                "volumeMounts": mounts,
            }],
            "volumes": volumes,
        });
        let shared_memory = defaults::shared_memory(&custom);
        let defaults =
            defaults::pod(self.pull_policy, self.fit.user, grace.as_secs(), pool.engine_master.is_some());
        let mut pod = self.compose(TASK_MANAGER.name, defaults, custom, required);
        pod.merge_from(shared_memory);
        let keeps_entrypoint = self.config.get(&options::KEEP_ENTRYPOINT);
        let may_start_in_shell = our_container(&pod).is_none_or(survives_shell);
        let main =
            MainContainer { image: &image, arguments, may_start_in_shell, keeps_entrypoint, init_container };
        pod.merge_from(self.delivery.overlay(main, source));
        let labels = pod.metadata.labels.get_or_insert_default();
        labels.insert(POOL_LABEL.to_owned(), pool_id.to_string());
        labels.extend(queue_label(self.config)?);
        // Heartbeats find a lost node sooner, but a pod that was still starting there gives none.
        tolerate_lost_node(
            &mut pod,
            LOST_NODE_TOLERATION.max(self.submission.spec.settings.heartbeat_timeout),
        );
        Ok(pod)
    }

    /// The Secrets are optional, so that a missing one fails the job with its name and does not leave the pod pending.
    fn secrets_volume(&self) -> Option<Value> {
        let mut keys: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for (name, key) in self.submission.plan().secrets() {
            keys.entry(name).or_default().insert(key);
        }
        if keys.is_empty() {
            return None;
        }
        let mut sources = Vec::new();
        for (name, keys) in keys {
            let items: Vec<_> =
                keys.iter().map(|key| json!({"key": key, "path": format!("{name}/{key}")})).collect();
            sources.push(json!({"secret": {"name": name, "items": items, "optional": true}}));
        }
        Some(json!({"name": "launcher-secrets", "projected": {"sources": sources}}))
    }

    fn compose(&self, component: &str, mut pod: Pod, custom: Pod, required: Value) -> Pod {
        let spec = &self.submission.spec;
        pod.merge_from(custom);
        defaults::bypass_mesh(&mut pod);
        let mut labels = Names(&spec.id).labels();
        labels.insert(COMPONENT_LABEL.to_owned(), component.to_owned());
        labels.insert(RUN_LABEL.to_owned(), self.run.to_owned());
        let annotations = json!({SUBMITTED_ANNOTATION: self.submission.record.status.submitted_at});
        pod.merge_from(typed(
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": required}),
        ));
        pod.metadata.name = None;
        pod.metadata.namespace = None;
        pod.status = None;
        self.delivery.select_nodes(&mut pod);

        let pod_spec = pod.spec.get_or_insert_default();
        let mut users = pod_spec
            .containers
            .iter()
            .filter_map(|container| container.security_context.as_ref()?.run_as_user);
        let wants_root = users.any(|user| user == 0);
        let security = pod_spec.security_context.get_or_insert_default();
        security.run_as_non_root.get_or_insert(!wants_root && security.run_as_user != Some(0));
        pod
    }
}

pub fn named(template: &Pod, name: String) -> Pod {
    let mut pod = template.clone();
    pod.metadata.name = Some(name);
    pod
}

/// The Job and each TaskManager get this label, since Kueue admits them one by one.
pub fn queue_label(config: &Config) -> Result<Option<(String, String)>, Problem> {
    match config.find(&options::QUEUE) {
        // Kueue would not hold the job at all.
        Some(queue) if queue.trim().is_empty() => {
            Err(config
                .blame(&options::QUEUE, Problem::new("the queue has no name").hint("name a LocalQueue")))
        }
        queue => Ok(queue.map(|queue| (QUEUE_LABEL.to_owned(), queue))),
    }
}

fn pull_policy(config: &Config) -> Result<&'static str, Problem> {
    const POLICIES: [&str; 3] = ["IfNotPresent", "Always", "Never"];
    let wanted = config.get(&options::PULL_POLICY);
    if let Some(policy) = POLICIES.into_iter().find(|policy| policy.eq_ignore_ascii_case(&wanted)) {
        return Ok(policy);
    }
    let problem = Problem::new(format!("unknown pull policy `{wanted}`")).suggest(&wanted, POLICIES);
    Err(config.blame(&options::PULL_POLICY, problem))
}

/// Whether it is safe and useful to give the pod tasks before the kubelet has reported it as running.
///
/// With an init container it is of no use, because the kubelet reports the IP along with that container. With a
/// sidecar or a start hook it is unsafe: tasks may count on those, and only the report says that they have started.
pub fn may_work_unreported(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let [only] = spec.containers.as_slice() else { return false };
    spec.init_containers.as_ref().is_none_or(Vec::is_empty)
        && only.lifecycle.as_ref().is_none_or(|hooks| hooks.post_start.is_none())
}

/// Has Kubernetes evict the pod once its node has counted as down for so long, unless the user chose otherwise.
fn tolerate_lost_node(pod: &mut Pod, after: Duration) {
    let tolerations = pod.spec.get_or_insert_default().tolerations.get_or_insert_default();
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        if tolerations.iter().all(|toleration| toleration.key.as_deref() != Some(key)) {
            tolerations.push(typed(
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": after.as_secs()}),
            ));
        }
    }
}

/// Declares the metrics port twice: a PodMonitor goes by the port's name, and a plain Prometheus by annotations.
fn metrics_overlay(port: u16) -> Pod {
    typed(json!({
        "metadata": {"annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": port.to_string()}},
        "spec": {"containers": [{
            "name": CONTAINER,
            "ports": [{"name": "metrics", "containerPort": port}],
        }]},
    }))
}

fn mount(volume: &str, path: &str) -> Value {
    json!({"name": format!("launcher-{volume}"), "mountPath": path})
}

/// Returns the variables that tell a process its pod's name and IP.
fn identity_variables(name_variable: &str) -> Value {
    let field = |variable, path| json!({"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    json!([field(name_variable, "metadata.name"), field(OWN_ADDRESS_VARIABLE, "status.podIP")])
}
