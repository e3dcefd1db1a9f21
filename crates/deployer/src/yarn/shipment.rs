//! What a client leaves for the job's containers.

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use launcher_hadoop::proto::Launch;
use launcher_hadoop::{Context, HadoopConfig};
use launcher_model::{HdfsUrl, JobSpec, Problem};
use launcher_rpc::Credentials;
use serde::{Deserialize, Serialize};

use super::application::Containers;
use super::folder::{BINARY_FILE, JobFolder, RunFolder, SHIPMENT_FILE, trouble};

/// How long a container waits for a silent server.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Shipment {
    pub spec: JobSpec,
    pub run: String,
    pub user: String,
    pub hadoop: BTreeMap<String, String>,
    pub folder: HdfsUrl,
    /// If it is not in the job's folder.
    pub shared_binary: Option<HdfsUrl>,
    pub secrets: HdfsUrl,
    pub credentials: BTreeMap<String, String>,
    pub containers: Containers,
}

/// A container's view of the job and the cluster.
pub struct Surroundings {
    pub shipment: Shipment,
    pub context: Arc<Context>,
    pub folder: JobFolder,
    pub container: String,
    pub host: String,
}

impl Shipment {
    pub fn from_json(json: &[u8]) -> Result<Self, Problem> {
        serde_json::from_slice(json).map_err(|error| {
            Problem::new(format!("cannot read the job: {error}"))
                .hint("use one version of the launcher for it, in `yarn.launcher.binary` too")
        })
    }

    pub fn credentials(&self) -> Result<Credentials, Problem> {
        let missing = |name: &str| Problem::new(format!("the job has no {name}"));
        Credentials::from_files(|name| {
            self.credentials.get(name).map(|pem| pem.clone().into()).ok_or_else(|| missing(name))
        })
    }

    /// Gives a container the binary and this shipment, and `more` of the job's files.
    pub async fn equip(
        &self,
        launch: &mut Launch,
        context: &Context,
        folder: &RunFolder,
        more: &[&str],
    ) -> Result<(), Problem> {
        for &name in [BINARY_FILE, SHIPMENT_FILE].iter().chain(more) {
            let shared = self.shared_binary.clone().filter(|_| name == BINARY_FILE);
            let url = shared.clone().unwrap_or_else(|| folder.runtime(name));
            let status = context.hdfs(&url)?.status(&url.path).await.map_err(trouble(&url))?;
            launch.add_file(name, &url, &status, shared.is_some());
        }
        Ok(())
    }
}

impl Surroundings {
    pub fn find() -> anyhow::Result<Self> {
        let shipment = Shipment::from_json(&std::fs::read(SHIPMENT_FILE)?)?;
        let config = HadoopConfig(shipment.hadoop.clone());
        let context = Arc::new(Context::in_container(config, shipment.user.clone(), TIMEOUT)?);

        let folder = JobFolder { hdfs: context.hdfs(&shipment.folder)?, url: shipment.folder.clone() };
        let (container, host) = (std::env::var("CONTAINER_ID")?, std::env::var("NM_HOST")?);
        Ok(Self { shipment, context, folder, container, host })
    }

    pub fn run_folder(&self) -> RunFolder {
        self.folder.run(&self.shipment.run)
    }

    /// On the address that the NodeManager listens on, and the first free one of `ports`.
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
