//! The process that schedules one job. It runs no user code, and a successor can take over at any moment.

mod archiver;
mod attempts;
mod commit;
mod driver;
mod fleet;
mod flink;
mod handover;
mod input_check;
mod journal;
mod link;

mod metrics;
mod platform;
mod printed;
mod results;
mod service;
mod startup;
mod store;
mod task_log;
mod trace;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use launcher_history::Entry;
use launcher_model::{Commit, JobSpec, JobState, Record, between, text};
use launcher_rpc::Credentials;
use launcher_rpc::proto::job_manager_server::JobManagerServer;
use launcher_storage::Stores;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::archiver::Archiver;
pub use crate::fleet::task_manager_name;
use crate::journal::Journal;
use crate::metrics::Metrics;
pub use crate::platform::{Exhausted, Instance, InstanceState, Platform, StartError};
pub use crate::printed::PrintedStore;
use crate::service::{Desk, Service};
pub use crate::store::{RecordStore, Stored, update};
pub use crate::task_log::LogStore;
use crate::task_log::TaskLog;
use crate::trace::Trace;

/// What a target gives its JobManager.
pub struct Host {
    pub spec: JobSpec,
    pub credentials: Credentials,
    pub stores: Stores,
    pub records: Arc<dyn RecordStore>,
    pub platform: Arc<dyn Platform>,
    pub log: Arc<dyn LogStore>,
    pub printed: Arc<dyn PrintedStore>,
    /// For clients.
    pub listener: TcpListener,
    /// The name or address on which metrics are served, if the job asks for them.
    pub metrics_host: String,
    /// The job's bundle, if it came with the submission.
    pub bundle: Option<PathBuf>,
    pub work_folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The target should release the job's processes.
    Ended(JobState),
    /// The job is a successor's business: this JobManager was stopped or replaced.
    Left,
}

/// Why a job cannot go on, in words for its user.
pub(crate) struct Fatal(String);

impl<E: std::fmt::Display> From<E> for Fatal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub(crate) struct Job {
    pub host: Host,
    pub journal: Arc<Journal>,
    pub desk: Arc<Desk>,
    pub trace: Trace,
    pub metrics: Metrics,
    archiver: Arc<Archiver>,
}

enum Ending {
    /// With the ticket under which the results are prepared.
    Succeeded(String),
    Failed(String),
    Canceled,
}

/// Claims the job and drives it to its end, unless `stop` or a successor comes first.
#[tracing::instrument(name = "job", level = "error", skip_all, fields(job = %host.spec.id))]
pub async fn run(host: Host, stop: impl Future<Output = ()>) -> anyhow::Result<Exit> {
    let settings = &host.spec.settings;
    let port = host.listener.local_addr()?.port();
    let (journal, _writer) = Journal::claim(host.records.clone(), port, settings.orphan_timeout).await?;
    let desk = Arc::new(Desk::new(&host));
    let incoming = launcher_rpc::incoming(host.listener.try_clone()?)?;
    let server =
        host.credentials.server(settings.client_timeout).context("the job's credentials are damaged")?;
    let _server = AbortOnDropHandle::new(tokio::spawn(
        server.serve_with_incoming(JobManagerServer::new(Service(desk.clone())), incoming),
    ));
    let (archiver, metrics) = (Archiver::new(journal.clone(), &host.stores), Metrics::new());
    let _metrics_server = metrics.serve(&host, &journal);
    let trace = Trace::new(host.log.clone(), archiver.clone());
    let job = Job { host, journal, desk, trace, metrics, archiver };
    tokio::select! {
        state = job.see_through() => Ok(Exit::Ended(state)),
        cause = job.journal.deposed() => {
            tracing::warn!("stepping down: {cause}");
            Ok(Exit::Left)
        }
        () = stop => {
            tracing::info!("stopping; a successor goes on with the job");
            let stored = async { tokio::join!(job.journal.flush(), job.host.log.flush(), job.archiver.catch_up()) };
            _ = tokio::time::timeout(Duration::from_secs(2), stored).await;
            Ok(Exit::Left)
        }
    }
}

impl Job {
    async fn see_through(&self) -> JobState {
        let record = self.journal.read(Record::clone);
        if record.has_ended() {
            return record.status.state;
        }
        self.trace.add(Entry::JobManager { epoch: record.epoch, time: Timestamp::now() });
        let archiving =
            AbortOnDropHandle::new(tokio::spawn(self.archiver.clone().keep_storing().in_current_span()));
        let mut log = TaskLog::new(self.host.log.clone(), self.archiver.clone());
        let ending = match &record.commit {
            Commit::Decided { ticket } | Commit::Published { ticket } => Ending::Succeeded(ticket.clone()),
            Commit::Open | Commit::Prepared { .. } => tokio::select! {
                biased;
                () = self.cancellation(&record) => Ending::Canceled,
                reason = self.deadline(record.status.submitted_at) => Ending::Failed(reason),
                result = self.execute(&mut log) => result.unwrap_or_else(|Fatal(reason)| Ending::Failed(reason)),
            },
        };
        self.trace.send();
        self.journal.edit(|record| {
            record.log_tail.extend(log.into_tail());
            // A predecessor that got as far as the commit knew more.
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

    /// The history comes first, so that it is whole for whoever sees the end.
    async fn end(&self, state: JobState, reason: Option<&str>) -> JobState {
        let now = Timestamp::now();
        let has_history = self.journal.read(|record| record.history.is_some());
        if has_history {
            let mut record = self.journal.flush().await;
            record.end(state, reason, now);
            self.archiver.store_ended(record).await;
        }
        self.journal.edit(|record| record.end(state, reason, now));
        let record = self.journal.flush().await;
        let stored_state = record.status.state;
        // A client may have ended the job meanwhile.
        if has_history && record.status.ended_at != Some(now) {
            self.archiver.store_ended(record).await;
        }
        stored_state
    }

    async fn execute(&self, log: &mut TaskLog) -> Result<Ending, Fatal> {
        let (fleet, plan, package) = startup::gather(self).await?;
        if plan.flink.is_some() {
            fleet.supply(package);
            return flink::execute(self, fleet, &plan, log).await;
        }
        let mut driver = startup::schedule(self, fleet, plan, package, log).await?;
        loop {
            driver.run_stages().await?;
            if let Some(ticket) = handover::hand_over(&mut driver).await? {
                return Ok(Ending::Succeeded(ticket));
            }
        }
    }

    async fn cancellation(&self, record: &Record) {
        self.journal.cancelled().await;
        if record.status.flink.is_some() {
            tokio::time::sleep(flink::CANCEL_GRACE).await;
        }
    }

    async fn deadline(&self, submitted_at: Timestamp) -> String {
        let Some(limit) = self.host.spec.settings.job_timeout else { return std::future::pending().await };
        let age = between(submitted_at, Timestamp::now());
        tokio::time::sleep(limit.saturating_sub(age)).await;
        format!("the job ran past its `job.timeout` of {}", text::duration(limit))
    }
}
