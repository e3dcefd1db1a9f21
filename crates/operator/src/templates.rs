//! An author's pod templates. A JobManager may create pods, so nothing of the author's may run in it.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, Volume};
use launcher_config::yaml::Document;
use launcher_model::{Place, Problem};
use launcher_target_kubernetes::custom::our_container;
use launcher_target_kubernetes::{CONTAINER, template};
use serde_json::Value;

use crate::resources::LauncherJobSpec;

const JOB_MANAGER_FIELD: &str = "spec.jobManagerPodTemplate";

pub struct Templates {
    pub job_manager: Pod,
    pub task_manager: Pod,
}

pub fn read(spec: &LauncherJobSpec) -> Result<Templates, Problem> {
    let parse = |field, value: &Value| template::parse(&Document::of_field(field, value)?);
    let task_manager = match &spec.pod_template {
        Some(pod) => parse("spec.podTemplate", pod)?,
        None => Pod::default(),
    };
    let Some(job_manager) = &spec.job_manager_pod_template else {
        return Ok(Templates { job_manager: harmless_part(&task_manager, false), task_manager });
    };
    let job_manager = parse(JOB_MANAGER_FIELD, job_manager)?;
    if harmless_part(&job_manager, true) != job_manager {
        let problem =
            Problem::new("this could change what the JobManager runs").at(Place::of_field(JOB_MANAGER_FIELD));
        let hint = "keep to metadata, placement, the pod's securityContext, imagePullSecrets, shared volumes, \
                    and the resources and volumeMounts of the container `launcher`";
        return Err(problem.hint(hint));
    }
    Ok(Templates { job_manager, task_manager })
}

/// Templates merge by name, so a shared name would hand the author what the installer gave to that part.
pub fn check_apart(installers: &Pod, authors: &Pod) -> Result<(), Problem> {
    let (Some(theirs), Some(own)) = (&installers.spec, &authors.spec) else { return Ok(()) };
    let taken: Vec<_> = sidecars(theirs).chain(volumes(theirs)).collect();
    let mounts = containers(own)
        .flat_map(|container| container.volume_mounts.iter().flatten())
        .map(|mount| &mount.name);
    match sidecars(own).chain(volumes(own)).chain(mounts).find(|name| taken.contains(name)) {
        Some(name) => Err(Problem::new(format!("the operator's own pod template has a `{name}`"))
            .hint("give your container or volume another name")),
        None => Ok(()),
    }
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

fn sidecars(spec: &PodSpec) -> impl Iterator<Item = &String> {
    containers(spec).map(|container| &container.name).filter(|&name| name != CONTAINER)
}

fn volumes(spec: &PodSpec) -> impl Iterator<Item = &String> {
    spec.volumes.iter().flatten().map(|volume| &volume.name)
}

/// Keeps only what cannot change the program that a JobManager runs.
fn harmless_part(pod: &Pod, with_resources: bool) -> Pod {
    let metadata = pod.metadata.clone();
    let Some(mut spec) = pod.spec.clone() else { return Pod { metadata, spec: None, status: None } };
    if let Some(volumes) = &mut spec.volumes {
        volumes.retain(is_shared);
    }
    let mut containers = Vec::new();
    if let Some(mut ours) = our_container(pod).cloned() {
        if let Some(mounts) = &mut ours.volume_mounts {
            mounts.retain(|mount| volumes(&spec).any(|name| *name == mount.name));
        }
        containers.push(Container {
            name: ours.name,
            resources: if with_resources { ours.resources } else { None },
            volume_mounts: ours.volume_mounts,
            ..Container::default()
        });
    }
    let spec = PodSpec {
        containers,
        volumes: spec.volumes,
        affinity: spec.affinity,
        image_pull_secrets: spec.image_pull_secrets,
        node_selector: spec.node_selector,
        priority_class_name: spec.priority_class_name,
        scheduler_name: spec.scheduler_name,
        security_context: spec.security_context,
        tolerations: spec.tolerations,
        topology_spread_constraints: spec.topology_spread_constraints,
        ..PodSpec::default()
    };
    Pod { metadata, spec: Some(spec), status: None }
}

/// The JobManager lists input and commits output on such volumes.
fn is_shared(volume: &Volume) -> bool {
    volume.persistent_volume_claim.is_some()
        || volume.nfs.is_some()
        || volume.csi.is_some()
        || volume.host_path.is_some()
}
