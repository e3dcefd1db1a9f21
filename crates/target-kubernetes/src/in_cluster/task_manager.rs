//! Runs a TaskManager in a pod.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use launcher_model::Location;
use launcher_platform::{NAME_VARIABLE, Servers, TaskManagerHost};
use launcher_rpc::{Credentials, Listener, Network};
use launcher_runtime::process::termination;
use launcher_storage::Stores;

use crate::names::{OWN_ADDRESS_VARIABLE, TASK_MANAGER_PORT};
use crate::pods::{JOB_FOLDER, SECRETS_FOLDER, WORK_FOLDER};

/// The pod mounts only the credentials from the job's Secret, and not the spec, so these settings come as arguments.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, env = NAME_VARIABLE)]
    name: String,
    #[arg(long, env = OWN_ADDRESS_VARIABLE)]
    own_ip: Option<String>,
    #[arg(long)]
    heartbeat_timeout_ms: u64,
    #[arg(long)]
    orphan_timeout_ms: u64,
    #[arg(long)]
    hand_off_timeout_ms: u64,
}

pub async fn run(arguments: Arguments, servers: &dyn Servers) -> anyhow::Result<()> {
    let stop = termination()?;
    // The first address accepts IPv4 too. The second is for a pod without IPv6.
    let addresses = [
        SocketAddr::from((Ipv6Addr::UNSPECIFIED, TASK_MANAGER_PORT)),
        SocketAddr::from((Ipv4Addr::UNSPECIFIED, TASK_MANAGER_PORT)),
    ];
    let listener = TcpListener::bind(&addresses[..])
        .with_context(|| format!("cannot listen on port {TASK_MANAGER_PORT}"))?;
    let credentials =
        Credentials::read(Path::new(JOB_FOLDER)).context("cannot read the job's credentials")?;
    let host = TaskManagerHost {
        name: arguments.name,
        network: Network::tcp(credentials),
        stores: Stores::from_environment(),
        work_folder: Path::new(WORK_FOLDER).join("taskmanager"),
        secrets_folder: Location::Disk(SECRETS_FOLDER.into()),
        heartbeat_timeout: Duration::from_millis(arguments.heartbeat_timeout_ms),
        orphan_timeout: Duration::from_millis(arguments.orphan_timeout_ms),
        hand_off_timeout: Duration::from_millis(arguments.hand_off_timeout_ms),
        needs_guardian: false,
        cgroup: Some("/".to_owned()),
        granted_memory: None,
        own_ip: arguments.own_ip,
        node: Default::default(),
    };
    servers.task_manager(host, Listener::tcp(listener)?, stop.boxed()).await
}
