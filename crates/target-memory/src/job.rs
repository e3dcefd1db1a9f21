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
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::disk::FaultyDisk;
use crate::network::{Switch, Uplink};
use crate::process::Process;

pub struct Run {
    pub name: String,
    pub spec: JobSpec,
    pub folder: PathBuf,
    credentials: Credentials,
    pub switch: Arc<Switch>,
    /// The latest comes last. An earlier one may still live, behind a partition.
    pub job_managers: Mutex<Vec<Arc<Process>>>,
    pub task_managers: watch::Sender<BTreeMap<String, TaskManager>>,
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
            task_managers: watch::Sender::default(),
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
        Some(self.task_managers.borrow().get(name)?.process.clone())
    }

    pub fn live_task_managers(&self) -> Vec<String> {
        let task_managers = self.task_managers.borrow();
        let live = task_managers.iter().filter(|(_, task_manager)| !task_manager.process.dead.is_cancelled());
        live.map(|(name, _)| name.clone()).collect()
    }

    /// Kills all of the run's processes, for good.
    pub fn release(&self) {
        self.released.cancel();
        for job_manager in self.job_managers.lock().iter() {
            job_manager.kill();
        }
        for task_manager in self.task_managers.send_replace(BTreeMap::new()).values() {
            task_manager.process.kill();
        }
    }
}
