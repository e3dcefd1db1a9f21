//! One run of one task: gather its input, run its command, store its output.

mod checkpoints;
mod files;
mod folder;
mod inputs;
mod items;
mod output;
mod pieces;
mod salvage;
mod secrets;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use launcher_model::{
    FailureKind, Outcome, Plan, Pool, Receipt, RunningAttempt, Split, Stage, TaskError, text,
};
use launcher_platform::TaskManagerHost;
use launcher_rpc::proto::{self, report};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Index, Written};
use launcher_storage::ReadLog;
use launcher_storage::checkpoint::Checkpoint;
use rustix::process::Pid;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::folder::link_files;
pub use self::output::Output;
use self::output::Produced;
use crate::Runner;
use crate::assignment::Assignment;
use crate::feed::Feed;
use crate::item_list::ItemList;
use crate::meter::Meter;
use crate::standalone::Inspection;
use crate::task_manager::TaskManager;

/// Each of these follows a task's name in a sentence, before the error.
pub const READING: &str = "could not read its input";
pub const STARTING: &str = "could not start";
pub const STORING: &str = "could not store its output";

/// Only some tasks get these variables, and none may inherit them from a task that runs the launcher.
const OCCASIONAL_VARIABLES: [&str; 11] = [
    "LAUNCHER_ITEM",
    "LAUNCHER_INPUTS",
    "LAUNCHER_INPUT_FILE",
    "LAUNCHER_PARTITIONS",
    "LAUNCHER_SETUP",
    "mapreduce_map_input_file",
    "mapreduce_map_input_start",
    "mapreduce_map_input_length",
    "map_input_file",
    "map_input_start",
    "map_input_length",
];

pub struct Attempt {
    pub running: RunningAttempt,
    pub(crate) terms: proto::Terms,
    /// What the job's engine has told its runner about this attempt.
    pub runner_arguments: bytes::Bytes,
    pub(crate) task_manager: Arc<TaskManager>,
    pub(crate) assignment: Arc<Assignment>,
    /// For each of the stage's inputs, this says where the parent's outputs are.
    pub(crate) locations: Vec<Arc<proto::Locations>>,
    pub(crate) task_splits: Arc<[Split]>,
    /// The stage's items, if it has a list of them.
    pub(crate) list: OnceLock<Arc<ItemList>>,
    /// If this is only a piece of a divided batch, it has these of the task's items.
    pub(crate) piece: Option<Range<usize>>,
    pub(crate) killed: CancellationToken,
    pub(crate) meter: Meter,
    /// While the attempt is queued, this is when it arrived. Afterwards it is when it started.
    pub(crate) since: Instant,
    pub(crate) first_process: OnceLock<Pid>,
    /// Whether it has taken over the empty folders of the previous attempt in its slot.
    pub(crate) has_folders: bool,
    pub(crate) reads: ReadLog,
}

impl Attempt {
    /// Runs the attempt and reports its outcome. Returns whether it succeeded.
    #[tracing::instrument(name = "task", level = "error", skip_all, fields(
        job = %self.assignment.spec.id,
        stage = self.stage().name,
        task = self.running.task,
        attempt = self.running.number
    ))]
    pub(crate) async fn run(&self) -> bool {
        tracing::debug!("started");
        let core = self.task_manager.cores.occupy();
        let mut produced = self.produce().await;
        drop(core);
        if self.killed.is_cancelled() {
            produced = Err(Outcome::Aborted);
        }
        let (outcome, index) = match produced {
            Ok(produced) => {
                let (receipt, index) = self.receipt_for(produced);
                (Outcome::Succeeded(Box::new(receipt)), Some(index))
            }
            Err(mut outcome) => {
                block_in_place(|| Output::discard(self));
                if let Outcome::Fatal(error) = &mut outcome {
                    self.mask_cause(error);
                }
                if let Outcome::Failed(error) = &mut outcome {
                    self.mask_cause(error);
                    error.input = self.meter.lock().input.clone();
                    // The JobManager names any other input from its plan.
                    error.inputs = error.input.as_ref().and_then(|_| self.item_names());
                    tracing::warn!(cause = error.cause, "failed");
                }
                (outcome, None)
            }
        };
        tracing::debug!("ended");
        let has_succeeded = index.is_some();
        let ran_ns = self.since.elapsed().as_nanos() as u64;
        let progress = proto::Progress { ran_ns, ..self.meter.progress(self.running.attempt) };
        self.task_manager.finish(progress, outcome, index).await;
        has_succeeded
    }

    fn receipt_for(&self, produced: Produced) -> (Receipt, Index) {
        let Produced {
            written: Written { index, mut checksum, shares, items, bytes },
            counters,
            staged,
            skipped,
        } = produced;
        // An item may add nothing to the output, but a rerun that skips other items is still another result.
        for item in &skipped {
            checksum = xxh3_64_with_seed(&item.index.to_le_bytes(), checksum);
        }
        let RunningAttempt { attempt, stage, task, number, lineage } = self.running;
        let receipt = Receipt {
            stage,
            task,
            attempt,
            number,
            checksum,
            lineage,
            shares,
            counters,
            usage: self.meter.lock().usage,
            reads: self.reads.reads(),
            staged,
            items,
            bytes,
            skipped,
            identity: self.identity(),
        };
        (receipt, index)
    }

    /// A cause can quote a record, which may hold a secret.
    fn mask_cause(&self, error: &mut TaskError) {
        let masked = self.secrets().mask(std::mem::take(&mut error.cause).into());
        error.cause = String::from_utf8_lossy(&masked).into();
    }

    pub fn plan(&self) -> &Plan {
        &self.assignment.plan
    }

    pub fn stage(&self) -> &Stage {
        &self.assignment.plan.stages[self.running.stage]
    }

    pub fn pool(&self) -> &Pool {
        &self.assignment.spec.settings.pools[self.stage().pool_at(self.terms.memory_step)]
    }

    /// A task may buffer this much for a sort, and as much again for its output. Its command gets the rest.
    pub(crate) fn buffer_bytes(&self) -> usize {
        let pool = self.pool();
        (pool.memory / u64::from(pool.slots) / 8).clamp(1 << 20, 256 << 20) as usize
    }

    pub(crate) fn inspection(&self) -> Option<Inspection> {
        self.assignment.inspection.filter(|inspection| inspection.stage == self.running.stage)
    }

    pub(crate) fn slots(&self) -> u32 {
        self.pool().slots
    }

    pub fn host(&self) -> &TaskManagerHost {
        &self.task_manager.host
    }

    /// The host and port at which the job's other processes reach this TaskManager.
    pub fn own_address(&self) -> &str {
        &self.assignment.order.address
    }

    pub fn unpacked_bundle(&self) -> PathBuf {
        self.task_manager.unpacked_folder()
    }

    /// A process with the variables that all of a job's processes get.
    pub fn new_process(&self, executable: &Path, work_folder: &Path) -> tokio::process::Command {
        let mut process = tokio::process::Command::new(executable);
        for name in OCCASIONAL_VARIABLES {
            process.env_remove(name);
        }
        process.current_dir(work_folder).envs(&self.assignment.plan.params);
        process.env("PWD", work_folder).env("LAUNCHER_JOB_ID", self.assignment.spec.id.as_str());
        if self.assignment.plan.setup.is_some() {
            process.env("LAUNCHER_SETUP", self.task_manager.setup_folder());
        }
        process
    }

    /// The rare steps are boxed, because every attempt pays for the size of this future.
    async fn produce(&self) -> Result<Produced, Outcome> {
        if self.killed.is_cancelled() {
            return Err(Outcome::Aborted);
        }
        if !self.task_manager.secrets.initialized() {
            Box::pin(self.await_secrets()).await?;
        }
        self.killed.run_until_cancelled(self.load_items()).await.ok_or(Outcome::Aborted)??;
        let checkpoint = self.checkpoint();
        if let Some(own) = &checkpoint
            && let Some(produced) = Box::pin(self.restore_if_saved(own)).await?
        {
            return Ok(produced);
        }
        let earlier_division = self.earlier_division()?;
        match &self.terms.given_up {
            Some(error) if !self.is_divisible() => self.skip(&error.clone().into()),
            None if earlier_division.is_none() => self.run_once(checkpoint.as_ref()).await,
            _ => Box::pin(self.divide(earlier_division, checkpoint.as_ref())).await,
        }
    }

    async fn run_once(&self, checkpoint: Option<&Checkpoint>) -> Result<Produced, Outcome> {
        let runner = &*self.assignment.runners[self.running.stage];
        runner.prepare(self).await?;
        let cancel = self.killed.child_token();
        let work = pin!(self.work(runner, checkpoint, &cancel));
        let mut produced = with_timeout("timeout", self.stage().timeout, &cancel, work).await;
        if let Err(Outcome::Failed(error)) = &mut produced
            && error.kind == FailureKind::Work
        {
            error.kind = match error.exit_code {
                // With these a shell says that it could not start a command, which is no item's fault.
                Some(126 | 127) if self.stage().tolerate.is_some() => FailureKind::Environment,
                Some(code) if self.stage().no_retry.contains(&code) => FailureKind::Permanent,
                _ => FailureKind::Work,
            };
        }
        produced
    }

    /// Returns soon after `cancel` is cancelled, with none of its processes left.
    async fn work(
        &self,
        runner: &dyn Runner,
        checkpoint: Option<&Checkpoint>,
        cancel: &CancellationToken,
    ) -> Result<Produced, Outcome> {
        let (input, output) = match self.open_input_and_output(checkpoint, cancel).await {
            Ok(opened) => opened,
            Err(outcome) => {
                runner.abandon(self);
                return Err(outcome);
            }
        };
        let output = runner.run(self, input, output, cancel).await?;
        output.finish(self, cancel).map_err(self.failed(STORING))
    }

    async fn open_input_and_output(
        &self,
        checkpoint: Option<&Checkpoint>,
        cancel: &CancellationToken,
    ) -> Result<(Feed, Output), Outcome> {
        let (input, bounds) = self.gather_inputs(cancel).await?;
        self.meter.lock().preparing = self.since.elapsed();
        let recording = match checkpoint {
            Some(checkpoint) => Some(block_in_place(|| checkpoint.record()).map_err(self.failed(STORING))?),
            None => None,
        };
        Ok((input, Output::new(self, bounds, recording)))
    }

    /// Turns an error into the attempt's failure. `what` follows the task's name in a sentence.
    pub fn failed(&self, what: &str) -> impl Fn(io::Error) -> Outcome {
        move |error| self.task_manager.failure(what, &error)
    }

    /// Like [`failed`](Self::failed), for an error that a bad item may have caused.
    pub(crate) fn failed_on_input(&self, what: &str) -> impl Fn(io::Error) -> Outcome {
        move |error| match self.task_manager.failure(what, &error) {
            Outcome::Failed(failure) if !launcher_storage::is_out_of_space(&error) && !is_outage(&error) => {
                Outcome::Failed(TaskError { kind: FailureKind::Work, ..failure })
            }
            outcome => outcome,
        }
    }

    pub async fn log(&self, lines: Vec<String>) {
        if !lines.is_empty() {
            let log = proto::Log { attempt: Some(self.running.into()), lines };
            self.task_manager.report(report::Kind::Log(log)).await;
        }
    }
}

/// Runs `work`. Past the limit, it triggers `cancel`, waits for `work` to stop, and fails with the `option`'s name.
pub(crate) async fn with_timeout<T>(
    option: &str,
    limit: Option<Duration>,
    cancel: &CancellationToken,
    mut work: Pin<&mut impl Future<Output = Result<T, Outcome>>>,
) -> Result<T, Outcome> {
    let _release_threads = cancel.clone().drop_guard();
    let Some(limit) = limit else { return work.await };
    if let Ok(result) = tokio::time::timeout(limit, &mut work).await {
        return result;
    }
    cancel.cancel();
    let stopped = if let Err(Outcome::Failed(error)) = work.await { error } else { TaskError::default() };
    let cause = format!("ran past its `{option}` of {}", text::duration(limit));
    Err(Outcome::Failed(TaskError { cause, exit_code: None, ..stopped }))
}

fn is_outage(error: &io::Error) -> bool {
    use io::ErrorKind::{
        ConnectionRefused, ConnectionReset, HostUnreachable, NetworkUnreachable, NotConnected, TimedOut,
    };
    matches!(
        error.kind(),
        ConnectionRefused | ConnectionReset | HostUnreachable | NetworkUnreachable | NotConnected | TimedOut
    )
}

/// Marks the failure of a step that comes before a task's own work, and so is no fault of its items.
pub(crate) fn not_the_items(error: TaskError) -> TaskError {
    if error.kind.is_about_memory() { error } else { TaskError { kind: FailureKind::Environment, ..error } }
}

/// Treats a blocking task that panicked as one that failed.
fn joined<T>(result: Result<io::Result<T>, tokio::task::JoinError>) -> io::Result<T> {
    result?
}
