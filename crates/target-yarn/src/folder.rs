//! The layout of a job's folder on HDFS.
//!
//! ```text
//! ID/head.RUN.VERSION             empty; its name says which record counts
//! ID/RUN/record.VERSION.json
//! ID/RUN/tasks.CONTAINER-N.jsonl  the task log and the trace, in segments from each JobManager
//! ID/RUN/printed-DIGEST.zst       what the job printed, if the record does not hold all of that
//! ID/RUN/runtime/                 the files that are removed when the job ends
//! ```
//!
//! Every path contains the run, so a leftover process of one run cannot harm a later run that has the same job id.

use std::io;

use launcher_hadoop::Hdfs;
use launcher_model::{HdfsUrl, PoolId, Problem};
use launcher_storage::unless_missing;

pub const PRIVATE_FOLDER: u32 = 0o700;
pub const PRIVATE_FILE: u32 = 0o600;

/// These files have the same names in `runtime/` and in a container's working directory.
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

/// A TaskManager announces where it listens by creating an empty file whose name holds these fields.
/// The file stays, so a restarted JobManager finds the TaskManager too.
#[derive(Clone, Debug)]
pub struct Announcement {
    pub name: String,
    pub pool: PoolId,
    pub container: String,
    pub port: u16,
}

impl Announcement {
    fn file_name(&self) -> String {
        let Self { name, pool, container, port } = self;
        format!("{name}.{pool}.{container}.{port}")
    }

    fn from_file_name(file_name: &str) -> Option<Self> {
        let fields: Vec<_> = file_name.split('.').collect();
        let [name, pool, container, port] = fields[..] else { return None };
        Some(Self {
            name: name.to_owned(),
            pool: pool.parse().ok()?,
            container: container.to_owned(),
            port: port.parse().ok()?,
        })
    }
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

    pub async fn announce(&self, announcement: Announcement) -> Result<(), Problem> {
        let file = self.announcements_folder().join(&announcement.file_name());
        self.hdfs.write(&file.path, PRIVATE_FILE, &[]).await.map_err(hdfs_problem(&file))
    }

    pub async fn announcements(&self) -> Result<Vec<Announcement>, Problem> {
        let names = names_in(&self.hdfs, &self.announcements_folder()).await?;
        Ok(names.iter().filter_map(|name| Announcement::from_file_name(name)).collect())
    }

    pub async fn remove_runtime(&self) -> Result<(), Problem> {
        let runtime = self.runtime("");
        self.hdfs.remove_all(&runtime.path).await.map_err(hdfs_problem(&runtime))
    }
}

/// Returns the sorted names of a folder's files and subfolders. A missing folder counts as empty.
pub async fn names_in(hdfs: &Hdfs, folder: &HdfsUrl) -> Result<Vec<String>, Problem> {
    let entries = unless_missing(hdfs.list(&folder.path, usize::MAX).await).map_err(hdfs_problem(folder))?;
    Ok(entries.iter().flatten().filter_map(|entry| Some(entry.path.rsplit_once('/')?.1.to_owned())).collect())
}

/// Returns a function for `map_err` that explains a failed call on `url` to the user.
pub fn hdfs_problem(url: &HdfsUrl) -> impl Fn(io::Error) -> Problem {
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
