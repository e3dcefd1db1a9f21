//! One run of one task: gather its input, run its command, store its output.

mod background;
mod command;
mod files;
mod flink;
mod folder;
mod inputs;
mod output;
mod secrets;
mod setup;
mod supervision;
mod worker_start;
mod worker_task;

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use launcher_model::{Command, Outcome, RangeStep, Receipt, RunningAttempt, Stage, TaskError, text};
use launcher_rpc::proto::{self, report};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Bounds, Sorter, Written, read_segments, write_bounds};
use launcher_storage::ReadLog;
use launcher_storage::checkpoint::Checkpoint;
use rustix::process::Pid;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::output::{Output, Produced};
use crate::assignment::Assignment;
use crate::feed::{Feed, Until};
use crate::meter::Meter;
use crate::node::Node;
use crate::worker::Worker;

const READING: &str = "could not read its input";
const STARTING: &str = "could not start";
const STORING: &str = "could not store its output";

pub struct Attempt {
    pub node: Arc<Node>,
    pub job: Arc<Assignment>,
    pub running: RunningAttempt,
    /// For each of the stage's inputs.
    pub locations: Vec<Arc<proto::Locations>>,
    /// Empty unless this is one of Flink's processes.
    pub flink: proto::FlinkLaunch,
    pub killed: CancellationToken,
    pub meter: Meter,
    /// When it came, and then when it started.
    pub since: Instant,
    pub first_process: OnceLock<Pid>,
    /// Whether it got empty folders from the one before it in line.
    pub has_folders: bool,
    pub reads: ReadLog,
}

impl Attempt {
    /// Returns whether it succeeded.
    #[tracing::instrument(name = "task", level = "error", skip_all, fields(
        job = %self.job.spec.id, stage = self.stage().name, task = self.running.task, attempt = self.running.number
    ))]
    pub async fn run(&self) -> bool {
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

    fn stage(&self) -> &Stage {
        &self.job.plan.stages[self.running.stage]
    }

    pub fn slots(&self) -> u32 {
        self.job.pool_of(self.running.stage).slots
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
        let worker = match (&self.stage().command, &self.job.plan.program) {
            (Some(steps), Some(program)) => Some(self.find_worker(program, steps).await?),
            (Some(_), None) => Box::pin(self.await_setup()).await.map(|()| None)?,
            (None, _) => None,
        };
        let over = self.killed.child_token();
        within("timeout", self.stage().timeout, &over, pin!(self.work(worker, checkpoint.as_ref(), &over)))
            .await
    }

    fn checkpoint(&self) -> Option<Checkpoint> {
        let folder = &self.job.spec.settings.checkpoints.as_ref()?.folder;
        let fingerprint = self.stage().fingerprint.as_ref().filter(|_| self.stage().command.is_some())?;
        let inputs = self.locations.iter().map(|locations| locations.digest);
        Some(Checkpoint::new(&self.node.options.stores, folder, fingerprint, self.running.task, inputs))
    }

    /// Takes the job's own checkpoint, or else that of the job which it resumes.
    async fn restore_if_saved(&self, own: &Checkpoint) -> Result<Option<Produced>, Outcome> {
        let exists = |checkpoint: &Checkpoint| {
            block_in_place(|| checkpoint.exists()).map_err(self.failed("could not look for its checkpoint"))
        };
        if exists(own)? {
            return self.restore(own, None).await.map(Some);
        }
        let checkpoints = self.job.spec.settings.checkpoints.as_ref();
        let other_folder =
            checkpoints.and_then(|it| it.resumed.as_ref().filter(|&earlier| *earlier != it.folder));
        // Another job's checkpoint is never removed, so one that is damaged must not be tried a second time.
        let Some(folder) = other_folder.filter(|_| self.running.number == 0) else { return Ok(None) };
        let earlier = own.in_folder(folder);
        if !exists(&earlier)? {
            return Ok(None);
        }
        self.restore(&earlier, Some(own)).await.map(Some)
    }

    /// Also stores it as `copy`, so that this job can be resumed in its turn.
    async fn restore(&self, checkpoint: &Checkpoint, copy: Option<&Checkpoint>) -> Result<Produced, Outcome> {
        let restore = || {
            let recording = copy.map(Checkpoint::record).transpose()?;
            let mut stdout =
                Until { output: Output::new(self, Bounds::default(), recording), over: &self.killed };
            self.reads.extend(checkpoint.restore(&mut stdout, &self.output_folder())?);
            stdout.output.finish(self, &self.killed)
        };
        let written = block_in_place(restore).map_err(self.failed("could not restore its checkpoint"))?;
        self.node.report(report::Kind::Restored(self.running.into())).await;
        Ok(written)
    }

    /// Returns soon after `over` is cancelled, with none of its processes left.
    async fn work(
        &self,
        worker: Option<Worker>,
        checkpoint: Option<&Checkpoint>,
        over: &CancellationToken,
    ) -> Result<Produced, Outcome> {
        let (stdin, bounds) = match self.gather_inputs(over).await {
            Ok(inputs) => inputs,
            Err(outcome) => {
                self.node.state().idle_workers.extend(worker);
                return Err(outcome);
            }
        };
        self.meter.lock().preparing = self.since.elapsed();
        let recording = checkpoint.map(|checkpoint| block_in_place(|| checkpoint.record())).transpose();
        let mut output = Output::new(self, bounds, recording.map_err(self.failed(STORING))?);
        if let Some(worker) = worker {
            output = self.run_in_worker(worker, stdin, output, over).await?;
        } else if let (Some(job), Some(Command::Flink(role))) = (&self.job.plan.flink, &self.stage().command)
        {
            Box::pin(self.run_flink(job, *role, over)).await?;
        } else if let Some(command) = &self.stage().command {
            self.run_command(command, stdin, &mut output, over).await?;
        } else if let Some(bytes) = stdin.brief().filter(|_| self.stage().range_step.is_none()) {
            output.store(bytes).map_err(self.failed(STORING))?;
        } else {
            let (over, step) = (over.clone(), self.stage().range_step);
            let passed = spawn_blocking(move || pass_on(stdin, step, &mut output, &over).map(|()| output));
            output = joined(passed.await).map_err(self.failed("could not pass its records on"))?;
        }
        output.finish(self, over).map_err(self.failed(STORING))
    }

    fn failed(&self, what: &str) -> impl Fn(io::Error) -> Outcome {
        move |error| self.node.failure(what, &error)
    }

    async fn log(&self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.node
                .report(report::Kind::Log(proto::Log { attempt: Some(self.running.into()), lines }))
                .await;
        }
    }
}

/// Past the limit, which users know as `name`, `work` is stopped by way of `over`.
async fn within<T>(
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

/// The work of a stage without a command.
fn pass_on(
    stdin: Feed,
    step: Option<RangeStep>,
    output: &mut Output,
    over: &CancellationToken,
) -> io::Result<()> {
    let Some(RangeStep::Bounds { ranges }) = step else { return stdin.write_to(output, over) };
    let samples = read_segments(stdin.parents.into_iter().flat_map(|(segments, _)| segments).collect());
    write_bounds(samples, ranges, Sorter::new(&stdin.folder, stdin.budget), output)
}

fn joined<T>(result: Result<io::Result<T>, tokio::task::JoinError>) -> io::Result<T> {
    result?
}
