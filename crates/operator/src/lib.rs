//! `launcher operator`: custom resources become jobs, through the same deployer as the command line's.

mod conditions;
mod context;
mod controllers;
mod election;
mod files;
mod grants;
mod inspection;
mod job;
mod monitor;
mod refusal;
mod resources;
mod schedule;
mod submission;
mod templates;
mod timetable;
mod trigger;
mod turns;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use launcher_config::{Config, Origin, options};
use launcher_deployer::Error;
use launcher_model::Problem;
use launcher_planner::Engines;
use launcher_target_kubernetes::custom::{JOB_MANAGER, TASK_MANAGER, our_container};
use launcher_target_kubernetes::{Cluster, OWN_NAME_VARIABLE};

use crate::context::Context;
use crate::controllers::Scope;
use crate::election::Election;
use crate::grants::Grants;
pub use crate::inspection::inspect;
use crate::monitor::Monitor;
pub use crate::resources::definitions;
pub use crate::trigger::{Trigger, Triggered};

pub struct Settings {
    /// The defaults of every job, and where the cluster is.
    pub config: Config,
    pub engines: Engines,
    /// The namespaces to watch. `None` means all of them, and an empty list means the operator's own.
    pub namespaces: Option<Vec<String>>,
    pub grants: Option<PathBuf>,
    /// The name of the Lease for leader election.
    pub lease: String,
    /// Probes and metrics are served on the first of these addresses that can be bound.
    pub addresses: Vec<SocketAddr>,
}

/// Returns at `stop`, or with an error once another operator may have become the leader.
pub async fn run(settings: Settings, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let Settings { mut config, engines, namespaces, grants, lease, addresses } = settings;
    let grants = Grants::read(grants.as_deref()).map_err(Error::Usage)?;
    // A mistake in the installer's templates or options stops the operator now, and not each job later.
    for component in [&JOB_MANAGER, &TASK_MANAGER] {
        component.custom_pod(&config).map_err(Error::Usage)?;
    }
    let (cluster, _) = Cluster::from_config(&config).await.map_err(Error::Usage)?;
    let own_pod = std::env::var(OWN_NAME_VARIABLE).ok();
    default_to_own_image(&mut config, &cluster, own_pod.as_deref()).await?;
    let scopes = match namespaces {
        None => vec![Scope::All],
        Some(names) if names.is_empty() => vec![Scope::One(cluster.namespace().to_owned())],
        Some(names) => names.into_iter().map(Scope::One).collect(),
    };
    let monitor = Arc::new(Monitor::new());
    monitor.clone().serve(&addresses).await.map_err(Error::Usage)?;

    let identity = own_pod.unwrap_or_else(|| format!("operator-{:016x}", fastrand::u64(..)));
    let context =
        Arc::new(Context::new(cluster.clone(), config, engines, grants, monitor.clone(), &identity));
    let mut election = Election::new(cluster.clone(), lease, identity);
    let lead = async {
        controllers::await_access(&cluster, &scopes).await;
        election.acquire(|| monitor.set_ready()).await;
        monitor.set_leader();
        tokio::select! {
            problem = election.keep_renewing() => problem,
            () = controllers::run(context, &scopes) => Problem::new("the watches have ended"),
        }
    };
    let outcome = tokio::select! {
        problem = lead => Err(Error::Cluster(problem)),
        () = stop => Ok(()),
    };
    election.release().await;
    outcome
}

/// Jobs use the operator's own image by default. So one image reference, which Helm and Kustomize know how to change,
/// keeps their versions equal.
async fn default_to_own_image(
    config: &mut Config,
    cluster: &Cluster,
    own_pod: Option<&str>,
) -> Result<(), Error> {
    let key = options::LAUNCHER_IMAGE.key;
    if config.is_set(&options::LAUNCHER_IMAGE) {
        return Ok(());
    }
    let unset =
        || Error::Usage(Problem::new(format!("`{key}` is not set")).hint(format!("add -D{key}=IMAGE")));
    let name = own_pod.ok_or_else(unset)?;
    let pod =
        cluster.retry(|| cluster.get::<Pod>(name)).await.map_err(|error| Error::Cluster(error.problem))?;
    let ours = pod.as_ref().and_then(our_container);
    let image = ours.and_then(|container| container.image.as_ref()).ok_or_else(unset)?;
    config.set(key, image, Origin::Default).map_err(Error::Usage)
}
