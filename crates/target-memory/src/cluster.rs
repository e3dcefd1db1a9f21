//! The cluster's state, and what a test can see of it and do to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use launcher_model::{JobId, Record};
use launcher_platform::Servers;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::watch;

use crate::job::Run;
use crate::process::Process;
use crate::{Call, Caller, Faults};

pub struct Cluster {
    pub(crate) servers: Arc<dyn Servers>,
    /// The processes' work folders are in here.
    pub(crate) folder: TempDir,
    faults: Arc<SwappableFaults>,
    pub(crate) state: Mutex<State>,
    /// This is sent whenever a record changes.
    pub(crate) record_changed: watch::Sender<()>,
}

#[derive(Default)]
pub(crate) struct State {
    pub jobs: BTreeMap<JobId, StoredJob>,
    /// Every version of every record so far. A version's number is its index here.
    pub history: Vec<Record>,
    /// Every run so far, also those whose record has been deleted.
    pub runs: Vec<Arc<Run>>,
    /// How many TaskManagers there is room for, if that is limited.
    pub quota: Option<usize>,
}

pub(crate) struct StoredJob {
    pub run: Arc<Run>,
    /// The version of its record.
    pub version: usize,
}

#[derive(Default)]
struct SwappableFaults(Mutex<Option<Arc<dyn Faults>>>);

impl Faults for SwappableFaults {
    fn decide(&self, caller: &Caller, call: Call) -> Option<crate::Fault> {
        let current = self.0.lock().clone()?;
        current.decide(caller, call)
    }
}

impl Cluster {
    pub fn new(servers: Arc<dyn Servers>) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            servers,
            folder: tempfile::tempdir()?,
            faults: Arc::default(),
            state: Mutex::default(),
            record_changed: watch::Sender::new(()),
        }))
    }

    /// Replaces any earlier faults, for all processes.
    pub fn inject(&self, faults: impl Faults + 'static) {
        *self.faults.0.lock() = Some(Arc::new(faults));
    }

    pub fn stop_injecting(&self) {
        *self.faults.0.lock() = None;
    }

    /// Limits the TaskManagers of all jobs together. Those that run already are left alone.
    pub fn set_quota(&self, task_managers: Option<usize>) {
        self.state.lock().quota = task_managers;
    }

    pub fn add_secret(&self, name: &str, key: &str, value: &str) -> io::Result<()> {
        let folder = self.secrets_folder().join(name);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(key), value)
    }

    /// Every version of every record that has been stored, in order.
    pub fn history(&self) -> Vec<Record> {
        self.state.lock().history.clone()
    }

    pub fn record(&self, id: &JobId) -> Option<Record> {
        let state = self.state.lock();
        Some(state.history[state.jobs.get(id)?.version].clone())
    }

    /// The names of the TaskManagers that live, of all runs.
    pub fn task_managers(&self) -> Vec<String> {
        self.runs().iter().flat_map(|run| run.live_task_managers()).collect()
    }

    pub fn kill_task_manager(&self, name: &str) {
        for process in self.runs().iter().filter_map(|run| run.task_manager(name)) {
            process.kill();
        }
    }

    /// Tells the TaskManager to stop, and gives it time to hand off its output.
    pub fn evict_task_manager(&self, name: &str) {
        for process in self.runs().iter().filter_map(|run| run.task_manager(name)) {
            process.told_to_stop.cancel();
        }
    }

    pub fn partition_task_manager(&self, name: &str, duration: Duration) {
        for process in self.runs().iter().filter_map(|run| run.task_manager(name)) {
            process.partition(duration);
        }
    }

    pub fn kill_job_manager(&self, id: &JobId) {
        if let Some(process) = self.run_of(id).and_then(|run| run.job_managers.lock().last().cloned()) {
            process.kill();
        }
    }

    pub(crate) fn secrets_folder(&self) -> PathBuf {
        self.folder.path().join("secrets")
    }

    pub(crate) fn new_process(&self, caller: Caller) -> Arc<Process> {
        Process::new(caller, self.faults.clone())
    }

    pub(crate) fn run_of(&self, id: &JobId) -> Option<Arc<Run>> {
        Some(self.state.lock().jobs.get(id)?.run.clone())
    }

    /// Returns `None` if another run has the id by now.
    pub(crate) fn run_named(&self, id: &JobId, name: &str) -> Option<Arc<Run>> {
        self.run_of(id).filter(|run| run.name == name)
    }

    fn runs(&self) -> Vec<Arc<Run>> {
        self.state.lock().runs.clone()
    }
}
