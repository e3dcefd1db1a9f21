//! One run of a job: its processes, its network, and what its JobManagers have stored.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use launcher_model::JobSpec;
use launcher_planner::Submission;
use launcher_platform::Instance;
use launcher_rpc::{Credentials, Network};
use launcher_storage::{Stores, bundle};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::disk::FaultyDisk;
use crate::network::{Switch, Uplink};
use crate::process::Process;

/// A watch that has missed more changes than this lists all TaskManagers again, as one on Kubernetes would.
const UNHEARD_CHANGES: usize = 1_024;

pub struct Run {
    pub name: String,
    pub spec: JobSpec,
    pub folder: PathBuf,
    credentials: Credentials,
    pub switch: Arc<Switch>,
    /// The latest comes last. An earlier one may still live, behind a partition.
    pub job_managers: Mutex<Vec<Arc<Process>>>,
    pub task_managers: Mutex<BTreeMap<String, TaskManager>>,
    /// This gets the name of each TaskManager that appears, changes or goes.
    pub changes: broadcast::Sender<String>,
    /// This is cancelled once no JobManager is to come any more.
    pub released: CancellationToken,
    pub log: Mutex<Vec<String>>,
    /// The copies of what the job printed, by their file names.
    pub printed: Mutex<HashMap<String, Vec<u8>>>,
}

pub struct TaskManager {
    pub instance: Instance,
    pub process: Arc<Process>,
}

impl Run {
    pub fn create(submission: &Submission, parent: &Path) -> anyhow::Result<Self> {
        let folder = parent.join(&submission.record.run);
        fs::create_dir_all(&folder)?;
        fs::copy(submission.bundle.path(), folder.join(bundle::FILE_NAME))?;
        Ok(Self {
            name: submission.record.run.clone(),
            spec: submission.spec.clone(),
            folder,
            credentials: Credentials::generate()?,
            switch: Arc::default(),
            job_managers: Mutex::default(),
            task_managers: Mutex::default(),
            changes: broadcast::Sender::new(UNHEARD_CHANGES),
            released: CancellationToken::new(),
            log: Mutex::default(),
            printed: Mutex::default(),
        })
    }

    pub fn network_of(&self, process: &Arc<Process>) -> Network {
        let uplink = Uplink { switch: self.switch.clone(), process: process.clone() };
        Network::with_connector(self.credentials.clone(), Arc::new(uplink))
    }

    pub fn stores_of(&self, process: &Arc<Process>) -> Stores {
        Stores::with_disk(FaultyDisk(process.clone()))
    }

    pub fn task_manager(&self, name: &str) -> Option<Arc<Process>> {
        Some(self.task_managers.lock().get(name)?.process.clone())
    }

    pub fn live_task_managers(&self) -> Vec<String> {
        let task_managers = self.task_managers.lock();
        let live = task_managers.iter().filter(|(_, task_manager)| !task_manager.process.dead.is_cancelled());
        live.map(|(name, _)| name.clone()).collect()
    }

    /// Kills all of the run's processes, for good.
    pub fn release(&self) {
        self.released.cancel();
        for job_manager in self.job_managers.lock().iter() {
            job_manager.kill();
        }
        for (name, task_manager) in std::mem::take(&mut *self.task_managers.lock()) {
            task_manager.process.kill();
            _ = self.changes.send(name);
        }
    }
}
