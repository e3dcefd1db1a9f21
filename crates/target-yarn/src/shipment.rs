//! The file `job.json`, which the client ships to every container of a job to tell it what to run.

use std::collections::BTreeMap;

use launcher_hadoop::Context;
use launcher_hadoop::proto::Launch;
use launcher_model::{HdfsUrl, JobSpec, Problem};
use launcher_rpc::Credentials;
use launcher_storage::unless_missing;
use serde::{Deserialize, Serialize};

use crate::application::Containers;
use crate::folder::{BINARY_FILE, RunFolder, SHIPMENT_FILE, hdfs_problem};

pub const CLASS_PATH_VARIABLE: &str = "LAUNCHER_HADOOP_CLASSPATH";
/// This is YARN's own default for `yarn.application.classpath`.
const DEFAULT_CLASS_PATH: &str = "$HADOOP_CONF_DIR,\
    $HADOOP_COMMON_HOME/share/hadoop/common/*,$HADOOP_COMMON_HOME/share/hadoop/common/lib/*,\
    $HADOOP_HDFS_HOME/share/hadoop/hdfs/*,$HADOOP_HDFS_HOME/share/hadoop/hdfs/lib/*,\
    $HADOOP_YARN_HOME/share/hadoop/yarn/*,$HADOOP_YARN_HOME/share/hadoop/yarn/lib/*";

#[derive(Serialize, Deserialize)]
pub struct Shipment {
    pub spec: JobSpec,
    pub run: String,
    pub user: String,
    pub hadoop: BTreeMap<String, String>,
    pub folder: HdfsUrl,
    /// This is set if the launcher's binary was on HDFS already, and so is not in the job's folder.
    pub shared_binary: Option<HdfsUrl>,
    pub secrets: HdfsUrl,
    pub credentials: BTreeMap<String, String>,
    pub containers: Containers,
    /// With Kerberos, only these users may see another engine's page. `*` stands for all.
    pub viewers: Vec<String>,
    pub long_login: Option<LongLogin>,
}

/// What lets a job outlive its first delegation tokens. Only a job whose engine gets the keytab anyway has it.
#[derive(Serialize, Deserialize)]
pub struct LongLogin {
    pub principal: String,
    pub keytab: Vec<u8>,
    /// There is a URL on each file system that needs a token.
    pub file_systems: Vec<HdfsUrl>,
}

impl Shipment {
    /// Returns `None` once the job has ended, because the file is then removed.
    pub async fn load(folder: &RunFolder) -> Result<Option<Self>, Problem> {
        let file = folder.runtime(SHIPMENT_FILE);
        let json = unless_missing(folder.hdfs.read(&file.path).await).map_err(hdfs_problem(&file))?;
        json.map(|json| Self::from_json(&json)).transpose()
    }

    pub fn from_json(json: &[u8]) -> Result<Self, Problem> {
        serde_json::from_slice(json).map_err(|error| {
            Problem::new(format!("cannot read the job: {error}"))
                .hint("use one version of the launcher for it, in `yarn.launcher.binary` too")
        })
    }

    pub fn credentials(&self) -> Result<Credentials, Problem> {
        Credentials::from_files(|name| match self.credentials.get(name) {
            Some(pem) => Ok(pem.clone().into()),
            None => Err(Problem::new(format!("the job has no {name}"))),
        })
    }

    /// Has the node tell another engine's containers where Hadoop's libraries are on it.
    pub fn offer_class_path(&self, launch: &mut Launch) {
        if self.spec.engine.is_none() {
            return;
        }
        let configured = self.hadoop.get("yarn.application.classpath").filter(|list| !list.trim().is_empty());
        let entries: Vec<_> =
            configured.map_or(DEFAULT_CLASS_PATH, String::as_str).split(',').map(str::trim).collect();
        launch.add_node_variable(CLASS_PATH_VARIABLE, &entries.join(":"));
    }

    /// Has YARN download the binary, this shipment and `extra_files` into a container's working directory.
    pub async fn add_local_resources(
        &self,
        launch: &mut Launch,
        context: &Context,
        folder: &RunFolder,
        extra_files: &[&str],
    ) -> Result<(), Problem> {
        for &name in [BINARY_FILE, SHIPMENT_FILE].iter().chain(extra_files) {
            let (url, is_shared) = match &self.shared_binary {
                Some(url) if name == BINARY_FILE => (url.clone(), true),
                _ => (folder.runtime(name), false),
            };
            let status = context.hdfs(&url)?.status(&url.path).await.map_err(hdfs_problem(&url))?;
            launch.add_file(name, &url, &status, is_shared);
        }
        Ok(())
    }
}
