//! What a container knows about its job and its cluster.

use std::io;
use std::net::TcpListener;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use launcher_hadoop::{Context, HadoopConfig};
use launcher_platform::EnginePage;

use crate::folder::{JobFolder, RunFolder, SHIPMENT_FILE};
use crate::shipment::Shipment;

/// This tells a TaskManager its pool, which it announces to later JobManagers.
pub const POOL_VARIABLE: &str = "LAUNCHER_POOL";
/// This has the MiB that YARN has granted to a TaskManager, which can be more than it asked for.
pub const MEMORY_VARIABLE: &str = "LAUNCHER_CONTAINER_MIB";

/// A container waits this long for a Hadoop server that does not answer.
const HADOOP_CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct ContainerEnvironment {
    pub shipment: Shipment,
    pub context: Arc<Context>,
    pub folder: JobFolder,
    pub container: String,
    pub host: String,
    /// The JobManager fills this, and the tracking URL serves it.
    pub engine_page: EnginePage,
}

impl ContainerEnvironment {
    pub fn find() -> anyhow::Result<Self> {
        let shipment = Shipment::from_json(&std::fs::read(SHIPMENT_FILE)?)?;
        let config = HadoopConfig(shipment.hadoop.clone());
        let context = Arc::new(Context::in_container(config, shipment.user.clone(), HADOOP_CALL_TIMEOUT)?);

        let folder = JobFolder { hdfs: context.hdfs(&shipment.folder)?, url: shipment.folder.clone() };
        let container = std::env::var("CONTAINER_ID")?;
        let host = std::env::var("NM_HOST")?;
        Ok(Self { shipment, context, folder, container, host, engine_page: EnginePage::default() })
    }

    pub fn run_folder(&self) -> RunFolder {
        self.folder.run(&self.shipment.run)
    }

    /// Listens on the NodeManager's own address, at the first of `ports` that is free.
    pub fn listen(&self, ports: &[RangeInclusive<u16>]) -> io::Result<TcpListener> {
        let host = self.context.config.get("yarn.nodemanager.bind-host").unwrap_or(&self.host);
        let mut failure = io::ErrorKind::AddrInUse.into();
        for port in ports.iter().cloned().flatten() {
            match TcpListener::bind((host, port)) {
                Ok(listener) => return Ok(listener),
                Err(error) => failure = error,
            }
        }
        Err(io::Error::new(
            failure.kind(),
            format!("cannot listen on {host}, on the ports {ports:?}: {failure}"),
        ))
    }
}
