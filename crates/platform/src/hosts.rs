//! All that a target hands to a JobManager or a TaskManager as it starts one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use launcher_model::{JobSpec, JobState, Location};
use launcher_rpc::{Listener, Network};
use launcher_storage::Stores;

use crate::{EnginePage, LogStore, Platform, PrintedStore, RecordStore};

/// The JobManager and the TaskManager, with their engines. A target is given these, and so depends on neither.
#[async_trait]
pub trait Servers: Send + Sync {
    /// Claims the job and drives it to its end, unless `stop` or a successor comes first. Clients connect to `listener`.
    async fn job_manager(
        &self,
        host: JobManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<JobManagerExit>;

    /// Runs tasks until `stop`, or until there has been no JobManager for too long.
    async fn task_manager(
        &self,
        host: TaskManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<()>;
}

pub struct JobManagerHost {
    pub spec: JobSpec,
    pub network: Network,
    pub stores: Stores,
    pub records: Arc<dyn RecordStore>,
    pub platform: Arc<dyn Platform>,
    pub log: Arc<dyn LogStore>,
    pub printed: Arc<dyn PrintedStore>,
    pub engine_page: EnginePage,
    /// The name or address on which metrics are served, if the job asks for them.
    pub metrics_host: String,
    /// The job's bundle, if it came with the submission.
    pub bundle: Option<PathBuf>,
    pub work_folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobManagerExit {
    /// The job has ended, and the target should release its processes.
    Ended(JobState),
    /// This JobManager was stopped or replaced, and a successor goes on with the job.
    Stopped,
}

pub struct TaskManagerHost {
    pub name: String,
    pub network: Network,
    pub stores: Stores,
    /// The TaskManager makes this folder as it starts, and removes it as it ends.
    pub work_folder: PathBuf,
    /// This holds each secret as the file `NAME/KEY`.
    pub secrets_folder: Location,
    pub heartbeat_timeout: Duration,
    pub orphan_timeout: Duration,
    /// Once it is told to stop, it may stay this long for another to take over its output.
    pub hand_off_timeout: Duration,
    /// Whether tasks would outlive a TaskManager that is killed. In a pod they would not.
    pub needs_guardian: bool,
    /// The cgroup that limits the memory of this TaskManager alone, if there is one.
    pub cgroup: Option<String>,
    /// The bytes past which the platform would end it, if its cgroup does not say.
    pub granted_memory: Option<u64>,
    /// The address at which others reach it, if the platform has said so.
    pub own_ip: Option<String>,
    pub node: Node,
}

/// What a cluster's node offers to another engine's processes.
#[derive(Default)]
pub struct Node {
    /// The cluster's own Java libraries, separated by colons.
    pub class_path: Option<String>,
    /// The cluster collects the files in this folder.
    pub log_folder: Option<PathBuf>,
    /// There is one on each of the node's disks, and the cluster removes them.
    pub scratch_folders: Vec<PathBuf>,
}
