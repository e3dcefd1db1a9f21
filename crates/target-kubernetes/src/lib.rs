//! The `k8s-per-job` target. A `batch/v1` Job runs the JobManager, and owns every other object.
//!
//! `client` runs where a job is submitted, and `in_cluster` runs in the job's pods. They share the other modules,
//! which build and read the objects.

mod api;
mod binary;
mod bundle_parts;
mod client;
pub mod custom;
mod delivery;
mod diagnosis;
mod events;
mod fit;
mod flags;
mod forwarding;
mod in_cluster;
mod json;
mod kubeconfig;
mod login;
mod names;
mod objects;
mod pods;
mod printed;
mod proxy;
pub mod quantity;
mod rbac;
mod room;
mod run;
mod sizing;
mod store;
pub mod template;
mod timeouts;

use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use launcher_config::{Config, options};
use launcher_deployer::{Deployer, DryRun, Role, Site, Target, parse_role};
use launcher_model::Problem;
use launcher_planner::{FileSystem, Images, Submission, TargetProfile};
use launcher_platform::Servers;

pub use crate::api::{ApiError, Cluster, Object};
pub use crate::client::KubernetesDeployer;
pub use crate::flags::{KubeFlags, imply_target};
pub use crate::names::{
    CONTAINER, JOB_ID_LABEL, OWN_NAME_VARIABLE, PRIVATE_SUFFIX, QUEUE_LABEL, RUN_ANNOTATION,
};
pub use crate::objects::is_partly_submitted;
pub use crate::run::delete_exactly;
pub use crate::sizing::largest_pod;

const NAME: &str = "k8s-per-job";

pub struct Kubernetes;

#[async_trait]
impl Target for Kubernetes {
    fn name(&self) -> &'static str {
        NAME
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["k8s", "kubernetes", "kubernetes-application"]
    }

    fn profile(&self, config: &Config) -> Result<TargetProfile, Problem> {
        let file_system = FileSystem {
            is_shared_with_client: false,
            volumes: custom::shared_volumes(config)?,
            durable_storage: "a volume in `kubernetes.volume-claims` or a pod template, or a URL such as s3://",
            why_not_writable: "is on no mounted volume, so it would vanish with the pods",
        };
        let pod = custom::TASK_MANAGER.custom_pod(config)?;
        let names_image = custom::our_container(&pod).is_some_and(|container| container.image.is_some());
        let overrides_template = config.is_set(&options::TASK_MANAGER_MEMORY);
        Ok(TargetProfile {
            option_prefix: Some("kubernetes."),
            images: if names_image { Images::Configured } else { Images::LaunchersOwn },
            applies_resources: true,
            task_manager_memory: if overrides_template { None } else { custom::template_memory(config)? },
            mounted_secrets: custom::mounted_secrets(config)?,
            declares_ports: true,
            ..TargetProfile::new(NAME, file_system)
        })
    }

    /// A remembered context belongs to the remembered kubeconfig, so another kubeconfig makes it void.
    fn forget_overridden(&self, site: &mut Site, command_line: &Config) {
        if command_line.is_set(&options::KUBE_CONFIG) {
            site.shift_remove(options::KUBE_CONTEXT.key);
        }
    }

    fn dry_run(&self, submission: &Submission) -> Result<DryRun, Problem> {
        objects::describe(submission)
    }

    async fn connect(&self, config: &Config) -> Result<Arc<dyn Deployer>, Problem> {
        Ok(Arc::new(KubernetesDeployer::connect(config).await?))
    }

    fn role<'a>(&self, words: &[OsString], servers: &'a dyn Servers) -> Option<Role<'a>> {
        let role: in_cluster::PodRole = parse_role(words)?;
        Some(Box::pin(role.run(servers)))
    }
}
