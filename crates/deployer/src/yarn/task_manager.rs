//! A TaskManager in a container.

use launcher_model::Location;
use launcher_runtime::process::{own_binary, role_command, termination};
use launcher_storage::Stores;
use launcher_taskmanager::guardian::Guardian;

use super::folder::Announcement;
use super::shipment::Surroundings;

pub async fn task_manager(name: String) -> anyhow::Result<()> {
    let stop = termination()?;
    let around = Surroundings::find()?;
    let (listener, settings) = (around.listen(&[0..=0])?, &around.shipment.spec.settings);
    let options = launcher_taskmanager::Options {
        name: name.clone(),
        binary: own_binary()?,
        credentials: around.shipment.credentials()?,
        work_folder: std::env::current_dir()?.join("work"),
        secrets_folder: Location::Hdfs(around.shipment.secrets.clone()),
        stores: Stores::on_hadoop(around.context.clone()),
        heartbeat_timeout: settings.heartbeat_timeout,
        orphan_timeout: settings.orphan_timeout,
        // A NodeManager kills only our process group, and each task has its own.
        guardian: Some(Guardian::spawn(role_command("guardian")?)?),
        cgroup: own_cgroup(&around.container),
        own_ip: None,
    };
    let announcement =
        Announcement { name, container: around.container.clone(), port: listener.local_addr()?.port() };
    around.run_folder().announce(announcement).await?;
    launcher_taskmanager::run(listener, options, stop).await
}

/// A NodeManager that uses cgroups names each after its container.
fn own_cgroup(container: &str) -> Option<String> {
    let memberships = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let mut paths = memberships.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    paths.find(|path| path.ends_with(container)).map(str::to_owned)
}
