//! What users choose about a job's pods: a template, and options on top of it.

use std::path::PathBuf;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Container, Pod, Toleration};
use launcher_config::Config;
use launcher_config::options::{self, Defaulted, Optional};
use launcher_config::value::Pairs;
use launcher_model::{OptionSecrets, Problem};
use launcher_storage::STORE_VARIABLES;
use serde_json::{Value, json};

use crate::json::typed;
use crate::names::{CONTAINER, users_metadata};
use crate::{quantity, template};

/// The options of one kind of pod.
pub struct Component {
    pub name: &'static str,
    pub template: &'static Optional<PathBuf>,
    labels: &'static Defaulted<Pairs>,
    annotations: &'static Defaulted<Pairs>,
    nodes: &'static Defaulted<Pairs>,
    tolerations: &'static Defaulted<Vec<Pairs>>,
    env: fn(&Config) -> Pairs,
    runs_tasks: bool,
}

pub static JOB_MANAGER: Component = Component {
    name: "jobmanager",
    template: &options::JOB_MANAGER_TEMPLATE,
    labels: &options::JOB_MANAGER_LABELS,
    annotations: &options::JOB_MANAGER_ANNOTATIONS,
    nodes: &options::JOB_MANAGER_NODES,
    tolerations: &options::JOB_MANAGER_TOLERATIONS,
    env: launcher_planner::job_manager_variables,
    runs_tasks: false,
};

pub static TASK_MANAGER: Component = Component {
    name: "taskmanager",
    template: &options::TASK_MANAGER_TEMPLATE,
    labels: &options::TASK_MANAGER_LABELS,
    annotations: &options::TASK_MANAGER_ANNOTATIONS,
    nodes: &options::TASK_MANAGER_NODES,
    tolerations: &options::TASK_MANAGER_TOLERATIONS,
    env: launcher_planner::task_manager_variables,
    runs_tasks: true,
};

impl Component {
    /// Returns the template with the options on top. Options for CPU and memory are left to `sizing`.
    pub fn custom_pod(&self, config: &Config) -> Result<Pod, Problem> {
        self.customize(template::load(config, self.template)?, config)
    }

    /// Puts the options on top of `pod`.
    pub fn customize(&self, mut pod: Pod, config: &Config) -> Result<Pod, Problem> {
        let mut env: Vec<_> = (self.env)(config).iter().map(literal_variable).collect();
        let mut volumes = Vec::new();
        let mut mounts = Vec::new();
        let mut mount = |kind: &str, source: Value, path: &str| {
            let name = format!("launcher-mount-{}", volumes.len());
            mounts.push(json!({"name": name, "mountPath": path}));
            volumes.push(json!({"name": name, kind: source}));
        };
        for (claim, path) in mount_paths(config, &options::VOLUME_CLAIMS)? {
            mount("persistentVolumeClaim", json!({"claimName": claim}), &path);
        }
        if self.runs_tasks {
            for (secret, path) in mount_paths(config, &options::SECRET_MOUNTS)? {
                mount("secret", json!({"secretName": secret}), &path);
            }
        }
        let job_manager_env = config.pairs(&options::JOB_MANAGER_ENV);
        for variable in maps(config, &options::SECRET_VARIABLES, &["env", "secret", "key"], &[])? {
            let name = &variable["env"];
            // The JobManager gets only the credentials for stores, unless it has a value of its own.
            let job_manager_needs_it =
                STORE_VARIABLES.contains(&name.as_str()) && !job_manager_env.contains_key(name);
            if self.runs_tasks || job_manager_needs_it {
                let source = json!({"secretKeyRef": {"name": variable["secret"], "key": variable["key"]}});
                env.push(json!({"name": name, "valueFrom": source}));
            }
        }
        let pull_secrets = config.get(&options::PULL_SECRETS).into_iter().map(|name| json!({"name": name}));
        let image =
            if self.runs_tasks { config.find(&options::TASK_IMAGE).map(|image| image.0) } else { None };
        let account = if self.runs_tasks { config.find(&options::TASK_MANAGER_ACCOUNT) } else { None };
        pod.metadata.merge_from(users_metadata(config));
        pod.merge_from(typed(json!({
            "metadata": {"labels": config.pairs(self.labels), "annotations": config.pairs(self.annotations)},
            "spec": {
                "containers": [{"name": CONTAINER, "image": image, "env": env, "volumeMounts": mounts}],
                "imagePullSecrets": pull_secrets.collect::<Vec<_>>(),
                "priorityClassName": config.find(&options::PRIORITY_CLASS),
                "schedulerName": config.find(&options::SCHEDULER),
                "serviceAccountName": account,
                "volumes": volumes,
            },
        })));
        // These are added by hand, because a merge would replace the template's node selector and tolerations.
        let spec = pod.spec.get_or_insert_default();
        spec.node_selector.get_or_insert_default().extend(config.pairs(self.nodes));
        spec.tolerations.get_or_insert_default().extend(self.tolerations(config)?);
        Ok(pod)
    }

    fn tolerations(&self, config: &Config) -> Result<Vec<Toleration>, Problem> {
        let keys = ["key", "operator", "value", "effect", "tolerationSeconds"];
        let mut tolerations = Vec::new();
        for mut pairs in maps(config, self.tolerations, &[], &keys)? {
            let seconds = pairs.swap_remove("tolerationSeconds");
            let Ok(toleration_seconds) = seconds.map(|seconds| seconds.parse()).transpose() else {
                let problem =
                    Problem::new("`tolerationSeconds` is not a whole number").hint("give one, with no unit");
                return Err(config.blame(self.tolerations, problem));
            };
            tolerations.push(Toleration { toleration_seconds, ..typed(json!(pairs)) });
        }
        Ok(tolerations)
    }
}

fn literal_variable((name, value): (&String, &String)) -> Value {
    // Kubernetes would expand `$(NAME)` in a value, and takes `$$` for `$`.
    json!({"name": name, "value": value.replace('$', "$$")})
}

fn mount_paths(config: &Config, option: &Defaulted<Pairs>) -> Result<Pairs, Problem> {
    let mounts = config.pairs(option);
    let Some((name, path)) = mounts.iter().find(|(_, path)| !path.starts_with('/')) else {
        return Ok(mounts);
    };
    let problem = Problem::new(format!("`{}` mounts `{name}` at `{path}`", option.key));
    Err(config.blame(option, problem.hint(format!("give an absolute path, as in `{name}:/data`"))))
}

/// Reads an option that is a list of maps. Each must have the `required` keys, and may have the `optional` ones.
pub fn maps(
    config: &Config,
    option: &Defaulted<Vec<Pairs>>,
    required: &[&str],
    optional: &[&str],
) -> Result<Vec<Pairs>, Problem> {
    let maps = config.get(option);
    let known = [required, optional].concat();
    for map in &maps {
        let problem = if let Some(key) = map.keys().find(|key| !known.contains(&key.as_str())) {
            Problem::new(format!("`{}` has no key `{key}`", option.key)).suggest(key, known.iter().copied())
        } else if let Some(key) = required.iter().find(|&&key| !map.contains_key(key)) {
            let hint = format!("give each entry `{}`", required.join("`, `"));
            Problem::new(format!("an entry of `{}` lacks `{key}`", option.key)).hint(hint)
        } else {
            continue;
        };
        return Err(config.blame(option, problem));
    }
    Ok(maps)
}

pub fn our_container(pod: &Pod) -> Option<&Container> {
    pod.spec.as_ref()?.containers.iter().find(|container| container.name == CONTAINER)
}

/// The TaskManagers' memory, if their template gives it.
pub fn template_memory(config: &Config) -> Result<Option<u64>, Problem> {
    let pod = template::load(config, TASK_MANAGER.template)?;
    let resources = our_container(&pod).and_then(|container| container.resources.clone()).unwrap_or_default();
    let mut sizes =
        resources.limits.iter().chain(&resources.requests).filter_map(|sizes| sizes.get("memory"));
    let Some(written) = sizes.next() else { return Ok(None) };
    match quantity::value_of(written) {
        Some(bytes @ 1e6..) => Ok(Some(bytes.ceil() as u64)),
        _ => {
            let problem =
                Problem::new(format!("the pod template's memory `{}` is no usable quantity", written.0));
            Err(problem
                .hint("write it as Kubernetes does, such as `512Mi` or `4G`; there `m` means a thousandth"))
        }
    }
}

/// The variables and files that options and templates give TaskManagers from Secrets.
pub fn mounted_secrets(config: &Config) -> Result<OptionSecrets, Problem> {
    let pod = TASK_MANAGER.custom_pod(config)?;
    let mut secrets = OptionSecrets::default();
    let Some(container) = our_container(&pod) else { return Ok(secrets) };
    for variable in container.env.iter().flatten() {
        if variable.value_from.as_ref().is_some_and(|source| source.secret_key_ref.is_some()) {
            secrets.variables.push(variable.name.clone());
        }
    }
    for volume in pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()) {
        let mut projected =
            volume.projected.iter().flat_map(|projection| projection.sources.iter().flatten());
        if volume.secret.is_some() || projected.any(|source| source.secret.is_some()) {
            let mounts = container.volume_mounts.iter().flatten().filter(|mount| mount.name == volume.name);
            secrets.paths.extend(mounts.map(|mount| PathBuf::from(&mount.mount_path)));
        }
    }
    secrets.paths.extend(env_from_secrets(&pod).into_iter().map(|(_, path)| path.into()));
    Ok(secrets)
}

/// Returns the name of each Secret in `envFrom`, and a path at which to mount it as well. Only from those files can a
/// TaskManager tell which of its variables are secret.
pub fn env_from_secrets(pod: &Pod) -> Vec<(String, String)> {
    let Some(container) = our_container(pod) else { return Vec::new() };
    let sources = container.env_from.iter().flatten();
    let names = sources.filter_map(|source| Some(source.secret_ref.as_ref()?.name.clone()));
    names.enumerate().map(|(number, name)| (name, format!("/launcher/env-from/{number}"))).collect()
}

/// Where both the JobManager and the TaskManagers mount a volume that outlasts them.
pub fn shared_volumes(config: &Config) -> Result<Vec<PathBuf>, Problem> {
    let mut shared = lasting_mounts(&TASK_MANAGER.custom_pod(config)?);
    let of_job_manager = lasting_mounts(&JOB_MANAGER.custom_pod(config)?);
    shared.retain(|mount| of_job_manager.contains(mount));
    Ok(shared)
}

fn lasting_mounts(pod: &Pod) -> Vec<PathBuf> {
    let lasts = |name: &str| {
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        volumes.any(|volume| volume.name == name && volume.empty_dir.is_none() && volume.ephemeral.is_none())
    };
    let Some(container) = our_container(pod) else { return Vec::new() };
    let mounts = container.volume_mounts.iter().flatten();
    mounts.filter(|mount| lasts(&mount.name)).map(|mount| mount.mount_path.clone().into()).collect()
}
