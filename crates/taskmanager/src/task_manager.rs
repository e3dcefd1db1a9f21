//! The state and the folders of one TaskManager. They outlast its session with any one JobManager.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, io};

use launcher_model::{
    AttemptId, FailureKind, JobSpec, Outcome, Receipt, RunningAttempt, Stage, StageId, TaskError,
};
use launcher_platform::TaskManagerHost;
use launcher_rpc::TaskManagerClient;
use launcher_rpc::proto::{self, report};
use launcher_shuffle::{Cores, Index, Segment};
use launcher_storage::bundle;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OnceCell, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;

use crate::assignment::Assignment;
use crate::memory::MemoryWatch;
use crate::meter::Meter;
use crate::partition_folders::PartitionFolders;
use crate::peers::Peers;
use crate::secrets::Secrets;
use crate::slots::Slots;
use crate::{Guardian, Runner};

const ORPHAN_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub type Reports = mpsc::Sender<Result<proto::Report, Status>>;

pub struct TaskManager {
    pub host: TaskManagerHost,
    pub guardian: Option<Guardian>,
    /// A stage goes to the first of these that can run it.
    runners: Vec<Arc<dyn Runner>>,
    /// This is set once the bundle has been unpacked.
    pub bundle: OnceCell<()>,
    pub secrets: OnceCell<Secrets>,
    /// Shutdown waits for these tasks, which run attempts and remove their folders.
    pub attempts: TaskTracker,
    pub stopping: CancellationToken,
    /// Cancelling this stops all attempts, and leaves the session open.
    pub working: CancellationToken,
    /// This is cancelled once the job needs nothing more from this TaskManager.
    pub dismissed: CancellationToken,
    pub memory: MemoryWatch,
    pub cores: Cores,
    pub peers: Peers,
    pub partition_folders: PartitionFolders,
    workers_started: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub epoch: u32,
    pub is_leaving: bool,
    pub session: Option<Session>,
    pub spec: Option<JobSpec>,
    pub assignment: Option<Arc<Assignment>>,
    pub locations: HashMap<StageId, Arc<proto::Locations>>,
    /// This includes the attempts that are queued for a slot.
    pub running: HashMap<AttemptId, Running>,
    pub slots: Slots,
    pub outputs: HashMap<AttemptId, (Receipt, Arc<Index>)>,
    /// These are the receipts of TaskManagers that have left, kept here for a later JobManager to find.
    pub entrusted: HashMap<AttemptId, Receipt>,
    /// How the last engine process ended. Each new session is told again, because a lost report would make the
    /// JobManager rerun the process, which is safe only for a task.
    pub engine_process_end: Option<(RunningAttempt, proto::Ended)>,
}

pub struct Running {
    pub attempt: RunningAttempt,
    pub killed: CancellationToken,
    pub meter: Meter,
}

#[derive(Clone)]
pub struct Session {
    pub reports: Reports,
    pub ended: CancellationToken,
}

impl TaskManager {
    pub fn new(
        host: TaskManagerHost,
        guardian: Option<Guardian>,
        runners: Vec<Arc<dyn Runner>>,
    ) -> io::Result<Self> {
        for folder in ["attempts", "outputs", "scripts", "workers"] {
            fs::create_dir_all(host.work_folder.join(folder))?;
        }
        let stopping = CancellationToken::new();
        Ok(Self {
            memory: MemoryWatch::new(host.cgroup.as_deref(), host.granted_memory),
            cores: Cores::new(std::thread::available_parallelism().map_or(1, usize::from)),
            peers: Peers::default(),
            partition_folders: PartitionFolders::new(host.work_folder.join("spare")),
            workers_started: AtomicU64::new(0),
            host,
            guardian,
            runners,
            bundle: OnceCell::new(),
            secrets: OnceCell::new(),
            attempts: TaskTracker::new(),
            working: stopping.child_token(),
            dismissed: CancellationToken::new(),
            stopping,
            state: Mutex::default(),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn attempt_folder(&self, attempt: AttemptId) -> PathBuf {
        self.host.work_folder.join(format!("attempts/{attempt}"))
    }

    pub fn new_worker_folder(&self) -> PathBuf {
        self.host
            .work_folder
            .join(format!("workers/{}", self.workers_started.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn output_file(&self, attempt: AttemptId) -> PathBuf {
        self.host.work_folder.join(format!("outputs/{attempt}"))
    }

    pub fn script_file(&self, stage: &str) -> PathBuf {
        self.host.work_folder.join("scripts").join(stage)
    }

    pub fn setup_script(&self) -> PathBuf {
        self.host.work_folder.join("setup-script")
    }

    pub fn setup_folder(&self) -> PathBuf {
        self.host.work_folder.join("setup/work")
    }

    pub fn bundle_file(&self) -> PathBuf {
        self.host.work_folder.join(bundle::FILE_NAME)
    }

    pub fn unpacked_folder(&self) -> PathBuf {
        self.host.work_folder.join("bundle")
    }

    /// Turns an error into an attempt's failure, with a remedy if one is known. `what` follows the task's name.
    pub fn failure(&self, what: &str, error: &io::Error) -> Outcome {
        let remedy = match error.raw_os_error() {
            _ if launcher_storage::is_out_of_space(error) => format!(
                "; free some space ({} works in {}, which `taskmanager.disk.size` bounds on Kubernetes)",
                self.host.name,
                self.host.work_folder.display()
            ),
            Some(libc::ENOEXEC) => "; a script needs a `#!` line".to_owned(),
            _ => String::new(),
        };
        Outcome::Failed(TaskError::of_kind(FailureKind::Environment, format!("{what}: {error}{remedy}")))
    }

    /// The segments of these blocks, each with its block's number.
    pub fn segments(&self, output: AttemptId, blocks: Range<u32>) -> Result<Vec<(u32, Segment)>, String> {
        let index = self.state().outputs.get(&output).map(|(_, index)| index.clone());
        let index = index.ok_or_else(|| output_is_gone(output))?;
        let segments = index.segments(blocks);
        if segments.is_empty() || index.is_intact() { Ok(segments) } else { Err(output_is_gone(output)) }
    }

    pub fn runner_of(&self, stage: &Stage) -> anyhow::Result<Arc<dyn Runner>> {
        let runner = self.runners.iter().find(|runner| runner.runs(stage.command.as_ref()));
        runner
            .cloned()
            .ok_or_else(|| anyhow::anyhow!("this launcher has no runner for the stage {}", stage.name))
    }

    pub fn peer(&self, address: &str) -> anyhow::Result<TaskManagerClient> {
        self.peers.get(&self.host, address)
    }

    /// The report is dropped if no JobManager is connected.
    pub async fn report(&self, report: report::Kind) {
        let session = self.state().session.clone();
        send(session, report).await;
    }

    /// Lets the job say why its tasks have not started. `what` completes "waiting for …".
    pub async fn report_waiting_for(&self, what: &str) {
        self.report(report::Kind::WaitingFor(what.to_owned())).await;
    }

    pub async fn end_waiting(&self) {
        self.report_waiting_for("").await;
    }

    /// Records and reports an attempt's outcome.
    ///
    /// One lock covers storing the result and choosing the session, so a new session either finds the result in its
    /// inventory or gets the report.
    pub async fn finish(&self, progress: proto::Progress, outcome: Outcome, index: Option<Index>) {
        let attempt = AttemptId(progress.attempt);
        let (session, ended) = {
            let mut state = self.state();
            let running = state.running.remove(&attempt);
            if let (Outcome::Succeeded(receipt), Some(index)) = (&outcome, index) {
                state.outputs.insert(attempt, (Receipt::clone(receipt), Arc::new(index)));
            }
            let ended = proto::Ended::new(progress, outcome);
            if let Some(running) = running
                && let Some(assignment) = &state.assignment
                && assignment.plan.stages[running.attempt.stage].is_engine_process()
            {
                state.engine_process_end = Some((running.attempt, ended.clone()));
            }
            (state.session.clone(), ended)
        };
        send(session, report::Kind::Ended(ended)).await;
    }

    /// Completes once no JobManager has been connected for the orphan timeout.
    pub async fn orphaned(&self) {
        let mut last_seen = Instant::now();
        while last_seen.elapsed() < self.host.orphan_timeout {
            tokio::time::sleep(ORPHAN_CHECK_INTERVAL).await;
            if self.state().session.is_some() {
                last_seen = Instant::now();
            }
        }
    }

    /// Stops all tasks, and returns once they have ended.
    pub async fn dismiss(&self) {
        self.working.cancel();
        self.dismissed.cancel();
        self.attempts.close();
        self.attempts.wait().await;
    }

    /// The session ends first, so that no stopped task is taken for a failed one.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.state().session = None;
        self.attempts.close();
        self.attempts.wait().await;
        for runner in &self.runners {
            runner.shut_down();
        }
    }
}

pub fn output_is_gone(output: AttemptId) -> String {
    format!("output {output} is gone from its TaskManager")
}

pub async fn send(session: Option<Session>, report: report::Kind) {
    if let Some(Session { reports, ended }) = session {
        ended.run_until_cancelled(reports.send(Ok(report.into()))).await;
    }
}
