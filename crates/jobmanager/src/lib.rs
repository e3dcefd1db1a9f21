//! The process that schedules one job. It runs no user code, and a successor can take over at any moment.

mod driver;
mod fleet;
mod handover;
mod journal;
mod link;
mod platform;
mod results;
mod service;
mod startup;
mod store;
mod task_log;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use launcher_model::{JobSpec, JobState, Record, text};
use launcher_rpc::Credentials;
use launcher_rpc::proto::job_manager_server::JobManagerServer;
use launcher_storage::Staging;
use tokio::task::block_in_place;
use tokio_util::task::AbortOnDropHandle;

pub use crate::fleet::task_manager_name;
use crate::journal::Journal;
pub use crate::platform::{Exhausted, Instance, InstanceState, Platform, StartError};
use crate::service::{Desk, Service};
pub use crate::store::{RecordStore, Stored, update};
use crate::task_log::TaskLog;
pub use crate::task_log::{LogStore, Stdout};

/// What a target gives its JobManager.
pub struct Host {
    pub spec: JobSpec,
    pub credentials: Credentials,
    pub records: Arc<dyn RecordStore>,
    pub platform: Arc<dyn Platform>,
    pub log: Arc<dyn LogStore>,
    /// For clients.
    pub listener: TcpListener,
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
}

enum Ending {
    /// With the ticket under which the results are prepared.
    Succeeded(String),
    Failed(String),
    Canceled,
}

/// Claims the job and drives it to its end, unless `stop` or a successor comes first.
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
    let job = Job { host, journal, desk };
    tokio::select! {
        state = job.see_through() => Ok(Exit::Ended(state)),
        cause = job.journal.deposed() => {
            tracing::warn!("stepping down: {cause}");
            Ok(Exit::Left)
        }
        () = stop => {
            tracing::info!("stopping; a successor goes on with the job");
            _ = tokio::time::timeout(Duration::from_secs(2), job.journal.flush()).await;
            Ok(Exit::Left)
        }
    }
}

impl Job {
    async fn see_through(&self) -> JobState {
        let record = self.journal.read(Record::clone);
        let mut log = TaskLog::new(self.host.log.clone());
        let ending = match record.ticket.clone().filter(|_| record.committing) {
            _ if record.has_ended() => return record.status.state,
            Some(ticket) => Ending::Succeeded(ticket),
            None => tokio::select! {
                biased;
                () = self.journal.cancelled() => Ending::Canceled,
                reason = self.deadline(record.status.submitted_at) => Ending::Failed(reason),
                result = self.execute(&mut log) => result.map_or_else(|Fatal(reason)| Ending::Failed(reason), Ending::Succeeded),
            },
        };
        self.journal.edit(|record| record.log_tail.extend(log.into_tail()));
        let ((), (state, reason)) = tokio::join!(self.host.log.flush(), self.settle(ending));
        tracing::info!(%state, reason, "the job has ended");
        self.journal.edit(|record| record.end(state, reason.as_deref(), Timestamp::now()));
        self.journal.flush().await.status.state
    }

    async fn execute(&self, log: &mut TaskLog) -> Result<String, Fatal> {
        let mut driver = startup::start(self, log).await?;
        loop {
            driver.run_stages().await?;
            if let Some(ticket) = handover::hand_over(&mut driver).await? {
                return Ok(ticket);
            }
        }
    }

    async fn deadline(&self, submitted_at: Timestamp) -> String {
        let Some(limit) = self.host.spec.settings.job_timeout else { return std::future::pending().await };
        let age = Duration::try_from(Timestamp::now().duration_since(submitted_at)).unwrap_or_default();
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
                return self.commit(&stagings, &ticket);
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

    fn commit(&self, stagings: &[Staging], ticket: &str) -> (JobState, Option<String>) {
        let complete = |staging: &Staging| {
            let completed = staging.complete(ticket, self.host.spec.settings.overwrite);
            completed
                .err()
                .map(|error| format!("{error}; the job's output is kept in {}", staging.folder().display()))
        };
        match block_in_place(|| stagings.iter().filter_map(complete).collect::<Vec<_>>()) {
            errors if errors.is_empty() => (JobState::Finished, None),
            errors => (JobState::Failed, Some(errors.join("; "))),
        }
    }
}
