//! What a client leaves for the job's containers.

use std::collections::BTreeMap;

use launcher_hadoop::Context;
use launcher_hadoop::proto::Launch;
use launcher_model::{HdfsUrl, JobSpec, Problem};
use launcher_rpc::Credentials;
use serde::{Deserialize, Serialize};

use crate::application::Containers;
use crate::folder::{BINARY_FILE, RunFolder, SHIPMENT_FILE, trouble};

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
