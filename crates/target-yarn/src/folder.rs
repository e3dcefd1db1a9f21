//! A job's folder on HDFS.
//!
//! ```text
//! ID/head.RUN.VERSION             empty; its name says which record counts
//! ID/RUN/record.VERSION.json
//! ID/RUN/tasks.CONTAINER-N.jsonl  the task log and the trace, in segments from each JobManager
//! ID/RUN/printed-DIGEST.zst       what the job printed, if the record does not hold all of that
//! ID/RUN/runtime/                 all that goes when the job ends
//! ```
//!
//! Every name holds the run, so a process that is late for one run cannot harm the next under the same id.

use std::io;

use launcher_hadoop::Hdfs;
use launcher_model::{HdfsUrl, PoolId, Problem};
use launcher_storage::unless_missing;

use crate::shipment::Shipment;

pub const PRIVATE_FOLDER: u32 = 0o700;
pub const PRIVATE_FILE: u32 = 0o600;

/// Under these names the files are in `runtime/`, and in a container's working directory.
pub const BINARY_FILE: &str = "launcher";
pub const SHIPMENT_FILE: &str = "job.json";

#[derive(Clone)]
pub struct JobFolder {
    pub hdfs: Hdfs,
    pub url: HdfsUrl,
}

#[derive(Clone)]
pub struct RunFolder {
    pub hdfs: Hdfs,
    pub url: HdfsUrl,
}

/// How a TaskManager tells every JobManager of the job where it listens: as the name of an empty file.
#[derive(Clone, Debug)]
pub struct Announcement {
    pub name: String,
    pub pool: PoolId,
    pub container: String,
    pub port: u16,
}

impl JobFolder {
    pub fn run(&self, run: &str) -> RunFolder {
        RunFolder { hdfs: self.hdfs.clone(), url: self.url.join(run) }
    }
}

impl RunFolder {
    pub fn runtime(&self, name: &str) -> HdfsUrl {
        self.url.join("runtime").join(name)
    }

    pub fn announcements_folder(&self) -> HdfsUrl {
        self.runtime("taskmanagers")
    }

    /// `None` once the job has ended.
    pub async fn shipment(&self) -> Result<Option<Shipment>, Problem> {
        let file = self.runtime(SHIPMENT_FILE);
        let json = unless_missing(self.hdfs.read(&file.path).await).map_err(trouble(&file))?;
        json.map(|json| Shipment::from_json(&json)).transpose()
    }

    pub async fn announce(
        &self,
        Announcement { name, pool, container, port }: Announcement,
    ) -> Result<(), Problem> {
        let file = self.announcements_folder().join(&format!("{name}.{pool}.{container}.{port}"));
        self.hdfs.write(&file.path, PRIVATE_FILE, &[]).await.map_err(trouble(&file))
    }

    pub async fn announcements(&self) -> Result<Vec<Announcement>, Problem> {
        let parse = |file: &String| {
            let [name, pool, container, port] = file.split('.').collect::<Vec<_>>()[..] else { return None };
            Some(Announcement {
                name: name.to_owned(),
                pool: pool.parse().ok()?,
                container: container.to_owned(),
                port: port.parse().ok()?,
            })
        };
        Ok(names_in(&self.hdfs, &self.announcements_folder()).await?.iter().filter_map(parse).collect())
    }

    pub async fn remove_runtime(&self) -> Result<(), Problem> {
        let runtime = self.runtime("");
        self.hdfs.remove_all(&runtime.path).await.map_err(trouble(&runtime))
    }
}

/// In order. A missing folder has none.
pub async fn names_in(hdfs: &Hdfs, folder: &HdfsUrl) -> Result<Vec<String>, Problem> {
    let entries = unless_missing(hdfs.list(&folder.path, usize::MAX).await).map_err(trouble(folder))?;
    Ok(entries.iter().flatten().filter_map(|entry| Some(entry.path.rsplit_once('/')?.1.to_owned())).collect())
}

pub fn trouble(url: &HdfsUrl) -> impl Fn(io::Error) -> Problem {
    move |error| {
        let hint = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "ask for a home folder on HDFS, or set `yarn.staging-directory`"
            }
            _ => "check HDFS, and Hadoop's configuration",
        };
        Problem::new(format!("cannot use {url}: {error}")).hint(hint)
    }
}
