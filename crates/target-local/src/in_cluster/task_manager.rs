//! One of a local job's TaskManagers.

use std::net::TcpListener;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::Context;
use futures::FutureExt;
use launcher_model::Location;
use launcher_platform::{Servers, TaskManagerHost};
use launcher_rpc::{Credentials, Listener, Network};
use launcher_runtime::process::termination;
use launcher_storage::Stores;

use crate::folder::JobFolder;

pub async fn task_manager(folder: PathBuf, name: String, servers: &dyn Servers) -> anyhow::Result<()> {
    let stop = termination()?;
    let folder = JobFolder(folder);
    let spec = folder.read_spec().context("cannot read the job")?;
    let credentials = Credentials::read(&folder.runtime()).context("cannot read the job's credentials")?;
    let listener = TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let host = TaskManagerHost {
        network: Network::tcp(credentials),
        stores: Stores::from_environment(),
        work_folder: folder.task_managers().join(&name).join("work"),
        secrets_folder: Location::parse(&spec.secrets),
        heartbeat_timeout: spec.job.settings.heartbeat_timeout,
        orphan_timeout: spec.job.settings.orphan_timeout,
        hand_off_timeout: spec.job.settings.kill_grace,
        needs_guardian: true,
        cgroup: None,
        granted_memory: None,
        own_ip: None,
        node: Default::default(),
        name,
    };
    servers.task_manager(host, Listener::tcp(listener)?, stop.boxed()).await
}
