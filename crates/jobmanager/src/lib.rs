//! The process that schedules one job. It runs no user code, and a successor can take over at any moment.

mod archiver;
mod attempts;
mod driver;
mod fleet;
mod flink;
mod handover;
mod journal;
mod link;
mod metrics;
mod platform;
mod results;
mod service;
mod startup;
mod store;
mod task_log;
mod trace;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use launcher_history::Entry;
use launcher_model::{JobSpec, JobState, Record, between, text};
use launcher_rpc::Credentials;
use launcher_rpc::proto::job_manager_server::JobManagerServer;
use launcher_storage::{Staging, checkpoint};
use tokio::task::block_in_place;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::archiver::Archiver;
pub use crate::fleet::task_manager_name;
use crate::journal::Journal;
use crate::metrics::Metrics;
pub use crate::platform::{Exhausted, Instance, InstanceState, Platform, StartError};
use crate::service::{Desk, Service};
pub use crate::store::{RecordStore, Stored, update};
use crate::task_log::TaskLog;
pub use crate::task_log::{LogStore, Stdout};
use crate::trace::Trace;

const COMMIT_PATIENCE: Duration = Duration::from_secs(15 * 60);
const COMMIT_PAUSE: Duration = Duration::from_secs(2);

/// What a target gives its JobManager.
pub struct Host {
    pub spec: JobSpec,
    pub credentials: Credentials,
    pub records: Arc<dyn RecordStore>,
    pub platform: Arc<dyn Platform>,
    pub log: Arc<dyn LogStore>,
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
    let (archiver, metrics) = (Archiver::new(journal.clone()), Metrics::new());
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
        let ending = match record.ticket.clone().filter(|_| record.committing) {
            Some(ticket) => Ending::Succeeded(ticket),
            None => tokio::select! {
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

    /// Commits the output or discards it, each only once the record shows that this is still our decision.
    async fn settle(&self, ending: Ending) -> (JobState, Option<String>) {
        let stagings: Vec<_> = self
            .journal
            .read(|record| record.staged.iter().map(|output| Staging::new(output, &record.run)).collect());
        let (state, reason) = match ending {
            Ending::Succeeded(_) if stagings.is_empty() => return (JobState::Finished, None),
            Ending::Succeeded(ticket) if self.journal.decide().await => {
                return self.commit(&stagings, &ticket).await;
            }
            Ending::Succeeded(_) | Ending::Canceled => (JobState::Canceled, Record::CANCELLED.to_owned()),
            Ending::Failed(reason) => (JobState::Failed, reason),
        };
        if !stagings.is_empty() {
            self.journal.flush().await;
        }
        for error in block_in_place(|| {
            stagings.iter().filter_map(|staging| staging.remove().err()).collect::<Vec<_>>()
        }) {
            tracing::warn!("a staging folder is left: {error}");
        }
        (state, Some(reason))
    }

    async fn remove_checkpoints(&self) {
        let Some(checkpoints) = self.host.spec.settings.checkpoints.as_ref().filter(|it| !it.keep) else {
            return;
        };
        // They may be a later run's, if this JobManager has been replaced.
        self.journal.flush().await;
        if let Err(error) = block_in_place(|| checkpoint::remove(&checkpoints.folder)) {
            tracing::warn!("checkpoints are left in {}: {error}", checkpoints.folder.display());
        }
    }

    async fn commit(&self, stagings: &[Staging], ticket: &str) -> (JobState, Option<String>) {
        let mut errors = Vec::new();
        for staging in stagings {
            if let Err(error) = self.complete(staging, ticket).await {
                let folder = staging.folder().display();
                errors.push(format!(
                    "{error}; the job's output is kept in {folder}; once that is mended, run the job again with -Doutput.overwrite=true"
                ));
            }
        }
        if errors.is_empty() {
            (JobState::Finished, None)
        } else {
            (JobState::Failed, Some(errors.join("; ")))
        }
    }

    /// Earlier output in a bucket is already on its way out, so giving up is the last resort.
    async fn complete(&self, staging: &Staging, ticket: &str) -> std::io::Result<()> {
        let started = Instant::now();
        loop {
            match block_in_place(|| staging.complete(ticket, self.host.spec.settings.overwrite)) {
                Err(error) if staging.may_recover_from(&error) && started.elapsed() < COMMIT_PATIENCE => {
                    self.journal.set_waiting(Some(&format!("still trying to commit: {error}")));
                    tokio::time::sleep(COMMIT_PAUSE).await;
                    // A successor may have taken over meanwhile.
                    self.journal.flush().await;
                }
                completed => return completed,
            }
        }
    }
}
