//! The process that looks after one job: its record, its fleet of TaskManagers and the commit of its output.
//!
//! An [`Engine`] drives the work itself. A JobManager runs no user code, and a successor can take over at any moment.

mod archiver;
mod commit;
mod engine;
mod fleet;
mod journal;
mod metrics;
mod packed_plan;
mod results;
mod service;
mod stages;
mod startup;
mod task_log;
mod trace;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use launcher_history::TraceEvent;
use launcher_model::{Commit, JobState, Record, between, text};
use launcher_platform::{JobManagerExit, JobManagerHost};
use launcher_rpc::proto::job_manager_server::JobManagerServer;
use launcher_rpc::{Listener, TaskManagerClient};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::archiver::Archiver;
pub use crate::engine::{Ending, Engine, Fatal, Start};
pub use crate::fleet::{Connection, Fleet, FleetEvent, Package};
pub use crate::journal::Journal;
use crate::metrics::Metrics;
use crate::service::{ClientExchange, Service};
pub use crate::stages::{Orders, StageEngine};
pub use crate::task_log::TaskLog;
use crate::trace::Trace;

/// How long a JobManager that is told to stop may take to store its record, log and history.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// A TaskManager hears of its dismissal at once, but answers only when its tasks have ended.
const DISMISSAL_TIMEOUT: Duration = Duration::from_millis(500);
/// The news that a job has been deleted may come this long after its effects.
const DELETION_DELAY: Duration = Duration::from_secs(1);

/// The JobManager of a job that it has claimed.
pub struct JobManager {
    pub host: JobManagerHost,
    pub journal: Arc<Journal>,
    exchange: Arc<ClientExchange>,
    trace: Trace,
    metrics: Metrics,
    archiver: Arc<Archiver>,
    /// The TaskManagers that could be reached when the engine ended.
    last_fleet: Mutex<Vec<TaskManagerClient>>,
}

/// Claims the job and drives it to its end, unless `stop` or a successor comes first.
#[tracing::instrument(name = "job", level = "error", skip_all, fields(job = %host.spec.id))]
pub async fn run(
    host: JobManagerHost,
    listener: Listener,
    engine: &dyn Engine,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<JobManagerExit> {
    let settings = &host.spec.settings;
    let (journal, _writer) =
        Journal::claim(host.records.clone(), listener.port, settings.orphan_timeout).await?;
    let exchange = Arc::new(ClientExchange::new(&host));
    let server = host.network.server(settings.client_timeout).context("the job's credentials are damaged")?;
    let _server = AbortOnDropHandle::new(tokio::spawn(
        server.serve_with_incoming(JobManagerServer::new(Service(exchange.clone())), listener.connections),
    ));
    let archiver = Archiver::new(journal.clone(), &host.stores);
    let metrics = Metrics::new();
    let _metrics_server = metrics.serve(&host, &journal);
    let trace = Trace::new(host.log.clone(), archiver.clone());
    let deletion = host.platform.deletion().map(FutureExt::shared);
    let job = JobManager { host, journal, exchange, trace, metrics, archiver, last_fleet: Mutex::default() };
    tokio::select! {
        state = job.run_to_end(engine) => {
            job.dismiss_task_managers(DISMISSAL_TIMEOUT).await;
            return Ok(JobManagerExit::Ended(state));
        }
        Some(()) = OptionFuture::from(deletion.clone()) => {}
        cause = job.journal.deposed() => tracing::warn!("stepping down: {cause}"),
        () = stop => {
            tracing::info!("stopping; a successor goes on with the job");
            job.journal.edit(close_log);
            let stored = async { tokio::join!(job.journal.flush(), job.host.log.flush(), job.archiver.catch_up()) };
            _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, stored).await;
        }
    }
    if let Some(deletion) = deletion
        && tokio::time::timeout(DELETION_DELAY, deletion).await.is_ok()
    {
        job.clean_up_after_deletion().await;
    }
    Ok(JobManagerExit::Stopped)
}

fn close_log(record: &mut Record) {
    record.open_logs = record.open_logs.saturating_sub(1);
}

impl JobManager {
    async fn dismiss_task_managers(&self, timeout: Duration) {
        let task_managers = std::mem::take(&mut *self.last_fleet.lock());
        join_all(task_managers.into_iter().map(|task_manager| fleet::dismiss(task_manager, timeout))).await;
    }

    /// No successor will come. The tasks end first, so that none writes to a staging folder that has been removed.
    async fn clean_up_after_deletion(&self) {
        tracing::info!("the job has been deleted");
        self.dismiss_task_managers(self.host.spec.settings.kill_grace + DISMISSAL_TIMEOUT).await;
        // After the decision to commit, the staging folders may hold the only copy of some output.
        if !self.journal.read(|record| record.commit.is_decided()) {
            self.remove_stagings().await;
        }
    }
    async fn run_to_end(&self, engine: &dyn Engine) -> JobState {
        let record = self.journal.read(Record::clone);
        if record.has_ended() {
            return record.status.state;
        }
        self.trace.add(TraceEvent::JobManager { epoch: record.epoch, time: Timestamp::now() });
        let archiving =
            AbortOnDropHandle::new(tokio::spawn(self.archiver.clone().keep_storing().in_current_span()));
        let mut log = TaskLog::new(self.host.log.clone(), self.archiver.clone(), self.journal.clone());
        let ending = match &record.commit {
            Commit::Decided { .. } | Commit::Published { .. } => Ending::Succeeded,
            Commit::Open | Commit::Prepared { .. } => tokio::select! {
                biased;
                () = self.cancellation(engine) => Ending::Canceled,
                reason = self.deadline(record.status.submitted_at) => Ending::Failed(reason),
                result = self.execute(engine, &mut log) => result.unwrap_or_else(|Fatal(reason)| Ending::Failed(reason)),
            },
        };
        self.trace.send();
        self.journal.edit(|record| {
            // If a predecessor has stored a profile, it saw the work itself, so its profile stays.
            if record.profile.is_empty() {
                self.trace.pack_into(record);
            }
        });
        let ((), (state, reason)) = tokio::join!(self.host.log.flush(), self.settle(ending));
        if state == JobState::Finished {
            self.remove_checkpoints().await;
        }
        tracing::info!(%state, reason, "the job has ended");
        drop(archiving);
        self.end(state, reason.as_deref()).await
    }

    /// Records the job's end. The history is stored first, so that it is whole for whoever sees the ended record.
    async fn end(&self, state: JobState, reason: Option<&str>) -> JobState {
        let now = Timestamp::now();
        let has_history = self.journal.read(|record| record.history.is_some());
        if has_history {
            let mut record = self.journal.flush().await;
            close_log(&mut record);
            record.end(state, reason, now);
            self.archiver.store_ended(record).await;
        }
        self.journal.edit(|record| {
            close_log(record);
            record.end(state, reason, now);
        });
        let record = self.journal.flush().await;
        let stored_state = record.status.state;
        // A client may have ended the job meanwhile.
        if has_history && record.status.ended_at != Some(now) {
            self.archiver.store_ended(record).await;
        }
        stored_state
    }

    async fn execute(&self, engine: &dyn Engine, log: &mut TaskLog) -> Result<Ending, Fatal> {
        let start = startup::gather(self).await?;
        engine.run(self, start, log).await
    }

    /// Returns once the job has been cancelled, and the engine's grace period has passed.
    async fn cancellation(&self, engine: &dyn Engine) {
        self.journal.cancelled().await;
        if !engine.cancel_grace().is_zero() {
            tokio::time::sleep(engine.cancel_grace()).await;
        }
    }

    /// Returns the reason for the job's failure once `job.timeout` has passed.
    async fn deadline(&self, submitted_at: Timestamp) -> String {
        let Some(limit) = self.host.spec.settings.job_timeout else { return std::future::pending().await };
        let age = between(submitted_at, Timestamp::now());
        tokio::time::sleep(limit.saturating_sub(age)).await;
        format!("the job ran past its `job.timeout` of {}", text::duration(limit))
    }
}
