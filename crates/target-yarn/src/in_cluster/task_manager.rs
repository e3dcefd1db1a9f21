//! Runs a TaskManager in a container, and announces its port to the JobManager.

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use launcher_model::{Location, PoolId};
use launcher_platform::{Node, Servers, TaskManagerHost};
use launcher_rpc::{Listener, Network};
use launcher_runtime::process::termination;
use launcher_storage::Stores;

use crate::folder::Announcement;
use crate::in_cluster::environment::ContainerEnvironment;
use crate::shipment::CLASS_PATH_VARIABLE;

pub async fn task_manager(
    name: String,
    pool: PoolId,
    mebibytes: Option<u64>,
    servers: &dyn Servers,
) -> anyhow::Result<()> {
    let stop = termination()?;
    let environment = ContainerEnvironment::find()?;
    let listener = Listener::tcp(environment.listen(&[0..=0])?)?;
    let settings = &environment.shipment.spec.settings;
    let host = TaskManagerHost {
        name: name.clone(),
        network: Network::tcp(environment.shipment.credentials()?),
        stores: Stores::on_hadoop(environment.context.clone()),
        work_folder: std::env::current_dir()?.join("work"),
        secrets_folder: Location::Hdfs(environment.shipment.secrets.clone()),
        heartbeat_timeout: settings.heartbeat_timeout,
        orphan_timeout: settings.orphan_timeout,
        // A NodeManager's SIGKILL follows its SIGTERM within a quarter of a second.
        hand_off_timeout: Duration::ZERO,
        // A NodeManager kills only our process group, and each task has its own.
        needs_guardian: true,
        cgroup: own_cgroup(&environment.container),
        granted_memory: mebibytes.map(|mebibytes| mebibytes << 20),
        own_ip: None,
        node: Node {
            class_path: std::env::var(CLASS_PATH_VARIABLE).ok(),
            log_folder: folders_in("LOG_DIRS").into_iter().next(),
            scratch_folders: folders_in("LOCAL_DIRS"),
        },
    };
    let announcement =
        Announcement { name, pool, container: environment.container.clone(), port: listener.port };
    environment.run_folder().announce(announcement).await?;
    servers.task_manager(host, listener, stop.boxed()).await
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var(variable).unwrap_or_default();
    list.split(',').filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
}

/// A NodeManager that uses cgroups names each after its container.
fn own_cgroup(container: &str) -> Option<String> {
    let memberships = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let mut paths = memberships.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    paths.find(|path| path.ends_with(container)).map(str::to_owned)
}
