//! An author's pod templates. A JobManager may create pods, so nothing of the author's may run in it.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, Volume};
use launcher_config::yaml::Document;
use launcher_model::{Place, Problem};
use launcher_target_kubernetes::custom::our_container;
use launcher_target_kubernetes::{CONTAINER, template};
use serde_json::Value;

use crate::resources::LauncherJobSpec;

const OWN_FIELD: &str = "spec.jobManagerPodTemplate";

/// The JobManager's, then the TaskManagers'.
pub fn read(spec: &LauncherJobSpec) -> Result<[Pod; 2], Problem> {
    let parse = |field, value: &Value| template::parse(&Document::of_field(field, value)?);
    let tasks =
        spec.pod_template.as_ref().map(|pod| parse("spec.podTemplate", pod)).transpose()?.unwrap_or_default();
    let Some(own) = &spec.job_manager_pod_template else { return Ok([harmless_part(&tasks, false), tasks]) };
    let own = parse(OWN_FIELD, own)?;
    if harmless_part(&own, true) != own {
        let problem =
            Problem::new("this could change what the JobManager runs").at(Place::of_field(OWN_FIELD));
        let hint = "keep to metadata, placement, the pod's securityContext, imagePullSecrets, shared volumes, \
                    and the resources and volumeMounts of the container `launcher`";
        return Err(problem.hint(hint));
    }
    Ok([own, tasks])
}

/// Templates merge by name, so a shared name would hand the author what the installer gave to that part.
pub fn check_apart(installers: &Pod, authors: &Pod) -> Result<(), Problem> {
    let (Some(theirs), Some(own)) = (&installers.spec, &authors.spec) else { return Ok(()) };
    let taken: Vec<_> = sidecars(theirs).chain(volumes(theirs)).collect();
    let mounts = containers(own).flat_map(|it| it.volume_mounts.iter().flatten()).map(|mount| &mount.name);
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

fn harmless_part(pod: &Pod, with_resources: bool) -> Pod {
    let ours = our_container(pod).cloned();
    let spec = pod.spec.clone().map(|spec| {
        let volumes = spec.volumes.map(|volumes| volumes.into_iter().filter(is_shared).collect::<Vec<_>>());
        let is_kept = |name: &str| volumes.iter().flatten().any(|volume| volume.name == name);
        let container = |ours: Container| Container {
            name: ours.name,
            resources: ours.resources.filter(|_| with_resources),
            volume_mounts: ours
                .volume_mounts
                .map(|mounts| mounts.into_iter().filter(|it| is_kept(&it.name)).collect()),
            ..Container::default()
        };
        PodSpec {
            containers: ours.map(container).into_iter().collect(),
            volumes,
            affinity: spec.affinity,
            image_pull_secrets: spec.image_pull_secrets,
            node_selector: spec.node_selector,
            priority_class_name: spec.priority_class_name,
            scheduler_name: spec.scheduler_name,
            security_context: spec.security_context,
            tolerations: spec.tolerations,
            topology_spread_constraints: spec.topology_spread_constraints,
            ..PodSpec::default()
        }
    });
    Pod { metadata: pod.metadata.clone(), spec, status: None }
}

/// The JobManager lists input and commits output on such volumes.
fn is_shared(volume: &Volume) -> bool {
    volume.persistent_volume_claim.is_some()
        || volume.nfs.is_some()
        || volume.csi.is_some()
        || volume.host_path.is_some()
}
