//! One run of one task: gather its input, run its command, store its output.

mod checkpoints;
mod files;
mod folder;
mod inputs;
mod output;
mod secrets;

use std::io;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use launcher_model::{Outcome, Plan, Pool, Receipt, RunningAttempt, Stage, TaskError, text};
use launcher_platform::TaskManagerHost;
use launcher_rpc::proto::{self, report};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::Written;
use launcher_storage::ReadLog;
use launcher_storage::checkpoint::Checkpoint;
use rustix::process::Pid;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::folder::link_files;
pub use self::output::Output;
use self::output::Produced;
use crate::Runner;
use crate::assignment::Assignment;
use crate::feed::Feed;
use crate::meter::Meter;
use crate::node::Node;

/// Each of these follows a task's name in a sentence, before the error.
pub const READING: &str = "could not read its input";
pub const STARTING: &str = "could not start";
pub const STORING: &str = "could not store its output";

/// Only some tasks get these variables, and none may inherit them from a task that runs the launcher.
const OCCASIONAL_VARIABLES: [&str; 4] =
    ["LAUNCHER_ITEM", "LAUNCHER_INPUTS", "LAUNCHER_PARTITIONS", "LAUNCHER_SETUP"];

pub struct Attempt {
    pub running: RunningAttempt,
    /// What the job's engine has told its runner about this attempt.
    pub runner_arguments: bytes::Bytes,
    pub(crate) node: Arc<Node>,
    pub(crate) job: Arc<Assignment>,
    /// Where the outputs of each of the stage's inputs are.
    pub(crate) locations: Vec<Arc<proto::Locations>>,
    pub(crate) killed: CancellationToken,
    pub(crate) meter: Meter,
    /// When it came, and then when it started.
    pub(crate) since: Instant,
    pub(crate) first_process: OnceLock<Pid>,
    /// Whether it got empty folders from the one before it in line.
    pub(crate) has_folders: bool,
    pub(crate) reads: ReadLog,
}

impl Attempt {
    /// Returns whether it succeeded.
    #[tracing::instrument(name = "task", level = "error", skip_all, fields(
        job = %self.job.spec.id, stage = self.stage().name, task = self.running.task, attempt = self.running.number
    ))]
    pub(crate) async fn run(&self) -> bool {
        tracing::debug!("started");
        let RunningAttempt { attempt, stage, task, number, lineage } = self.running;
        let produced = self.produce().await;
        let (outcome, index) = match if self.killed.is_cancelled() { Err(Outcome::Aborted) } else { produced }
        {
            Ok(Produced { written: Written { index, checksum, shares }, counters, staged }) => (
                Outcome::Succeeded(Box::new(Receipt {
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
                })),
                Some(index),
            ),
            Err(mut outcome) => {
                block_in_place(|| Output::discard(self));
                if let Outcome::Failed(error) = &mut outcome {
                    // A cause can quote a record.
                    error.cause =
                        String::from_utf8_lossy(&self.secrets().mask(error.cause.clone().into())).into();
                    tracing::warn!(cause = error.cause, "failed");
                }
                (outcome, None)
            }
        };
        tracing::debug!("ended");
        let (has_succeeded, ran_ns) = (index.is_some(), self.since.elapsed().as_nanos() as u64);
        self.node.finish(proto::Progress { ran_ns, ..self.meter.progress(attempt) }, outcome, index).await;
        has_succeeded
    }

    pub fn plan(&self) -> &Plan {
        &self.job.plan
    }

    pub fn stage(&self) -> &Stage {
        &self.job.plan.stages[self.running.stage]
    }

    pub fn pool(&self) -> &Pool {
        self.job.pool_of(self.running.stage)
    }

    pub(crate) fn slots(&self) -> u32 {
        self.pool().slots
    }

    pub fn host(&self) -> &TaskManagerHost {
        &self.node.host
    }

    /// The host and port at which the job's other processes reach this TaskManager.
    pub fn own_address(&self) -> &str {
        &self.job.order.address
    }

    pub fn unpacked_bundle(&self) -> PathBuf {
        self.node.unpacked_folder()
    }

    /// A process with the variables that all of a job's processes get.
    pub fn new_process(&self, executable: &Path, work_folder: &Path) -> tokio::process::Command {
        let mut process = tokio::process::Command::new(executable);
        for name in OCCASIONAL_VARIABLES {
            process.env_remove(name);
        }
        process.current_dir(work_folder).envs(&self.job.plan.params);
        process.env("PWD", work_folder).env("LAUNCHER_JOB_ID", self.job.spec.id.as_str());
        if self.job.plan.setup.is_some() {
            process.env("LAUNCHER_SETUP", self.node.setup_folder());
        }
        process
    }

    /// What few attempts do is boxed, since all pay for the size of this future.
    async fn produce(&self) -> Result<Produced, Outcome> {
        if self.killed.is_cancelled() {
            return Err(Outcome::Aborted);
        }
        if !self.node.secrets.initialized() {
            Box::pin(self.await_secrets()).await?;
        }
        let checkpoint = self.checkpoint();
        if let Some(own) = &checkpoint
            && let Some(produced) = Box::pin(self.restore_if_saved(own)).await?
        {
            return Ok(produced);
        }
        let runner = &*self.job.runners[self.running.stage];
        runner.prepare(self).await?;
        let over = self.killed.child_token();
        within("timeout", self.stage().timeout, &over, pin!(self.work(runner, checkpoint.as_ref(), &over)))
            .await
    }

    /// Returns soon after `over` is cancelled, with none of its processes left.
    async fn work(
        &self,
        runner: &dyn Runner,
        checkpoint: Option<&Checkpoint>,
        over: &CancellationToken,
    ) -> Result<Produced, Outcome> {
        let (input, output) = match self.open_input_and_output(checkpoint, over).await {
            Ok(opened) => opened,
            Err(outcome) => {
                runner.abandon(self);
                return Err(outcome);
            }
        };
        let output = runner.run(self, input, output, over).await?;
        output.finish(self, over).map_err(self.failed(STORING))
    }

    async fn open_input_and_output(
        &self,
        checkpoint: Option<&Checkpoint>,
        over: &CancellationToken,
    ) -> Result<(Feed, Output), Outcome> {
        let (input, bounds) = self.gather_inputs(over).await?;
        self.meter.lock().preparing = self.since.elapsed();
        let recording = checkpoint.map(|checkpoint| block_in_place(|| checkpoint.record())).transpose();
        Ok((input, Output::new(self, bounds, recording.map_err(self.failed(STORING))?)))
    }

    /// Turns an error into the attempt's failure. `what` follows the task's name in a sentence.
    pub fn failed(&self, what: &str) -> impl Fn(io::Error) -> Outcome {
        move |error| self.node.failure(what, &error)
    }

    pub async fn log(&self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.node
                .report(report::Kind::Log(proto::Log { attempt: Some(self.running.into()), lines }))
                .await;
        }
    }
}

/// Past the limit, which users know as `name`, `work` is stopped by way of `over`.
pub(crate) async fn within<T>(
    name: &str,
    limit: Option<Duration>,
    over: &CancellationToken,
    mut work: Pin<&mut impl Future<Output = Result<T, Outcome>>>,
) -> Result<T, Outcome> {
    let _release_threads = over.clone().drop_guard();
    let Some(limit) = limit else { return work.await };
    if let Ok(result) = tokio::time::timeout(limit, &mut work).await {
        return result;
    }
    over.cancel();
    let stopped = if let Err(Outcome::Failed(error)) = work.await { error } else { TaskError::default() };
    let cause = format!("ran past its `{name}` of {}", text::duration(limit));
    Err(Outcome::Failed(TaskError { cause, exit_code: None, ..stopped }))
}

fn joined<T>(result: Result<io::Result<T>, tokio::task::JoinError>) -> io::Result<T> {
    result?
}
