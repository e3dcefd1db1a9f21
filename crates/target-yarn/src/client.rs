//! The client's side of the target, which submits jobs, reports on them and cleans up after them.

mod checks;
mod connection;
mod health;
mod submit;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use launcher_config::Config;
use launcher_deployer::{Check, Deployer, Error, Health, Log, Site};
use launcher_hadoop::proto::ApplicationId;
use launcher_hadoop::yarn::YarnClient;
use launcher_model::{JobId, JobState, Location, PrintedCopy, Problem, Record};
use launcher_planner::Submission;
use launcher_platform::{RecordStore, update};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{Staging, Stores};
use tonic::transport::Channel;

use self::connection::Cluster;
use crate::application::JOB_TAG;
use crate::folder::RunFolder;
use crate::shipment::Shipment;
use crate::store::HdfsStore;
use crate::{log, printed};

const READS_AT_ONCE: usize = 16;

pub struct YarnDeployer {
    cluster: Cluster,
    client: YarnClient,
}

impl YarnDeployer {
    pub fn connect(config: &Config) -> Result<Self, Problem> {
        let cluster = block_in_place(|| Cluster::from_config(config))?;
        Ok(Self { client: YarnClient::new(&cluster.context)?, cluster })
    }

    fn store(&self, id: &JobId) -> HdfsStore {
        HdfsStore::new(self.cluster.job_folder(id))
    }

    fn run_folder(&self, record: &Record) -> RunFolder {
        self.cluster.job_folder(&record.status.id).run(&record.run)
    }

    /// One record that cannot be read must not hide the other jobs from a list.
    async fn load_or_warn(&self, id: JobId) -> Option<Record> {
        match self.store(&id).load().await {
            Ok(stored) => Some(stored?.record),
            Err(problem) => {
                tracing::warn!("{problem}");
                None
            }
        }
    }

    async fn discard_staged_output(&self, record: &Record) -> Result<(), Problem> {
        let stores = Stores::on_hadoop(self.cluster.context.clone());
        for output in &record.staged {
            // A client may lack the job's access to buckets, so those are left to the job's own processes.
            for folder in Staging::new(&stores, output, &record.run).hidden_folders() {
                if let Location::Hdfs(hidden) = &folder
                    && let Ok(hidden) = self.cluster.context.qualify(hidden)
                {
                    _ = self.cluster.context.hdfs(&hidden)?.remove_all(&hidden.path).await;
                }
            }
        }
        Ok(())
    }
}

fn application_of(record: &Record) -> Result<ApplicationId, Problem> {
    record.status.application_id.as_deref().unwrap_or_default().parse().map_err(Problem::new)
}

#[async_trait]
impl Deployer for YarnDeployer {
    fn site(&self) -> Site {
        self.cluster.site.clone()
    }

    async fn deploy(&self, submission: &Submission) -> Result<(), Error> {
        submit::deploy(self, submission).await
    }

    async fn check(&self, submission: &Submission) -> Vec<Check> {
        checks::check(self, submission).await
    }

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore> {
        Arc::new(self.store(id))
    }

    async fn list(&self) -> Result<Vec<Record>, Problem> {
        let ids = self.cluster.job_ids().await?;
        let loads = stream::iter(ids).map(|id| self.load_or_warn(id));
        let records: Vec<_> = loads.buffered(READS_AT_ONCE).collect().await;
        Ok(records.into_iter().flatten().collect())
    }

    async fn job_of(&self, application: &str) -> Result<Option<JobId>, Problem> {
        let application = application.parse().map_err(Problem::new)?;
        let records = match self.client.report(application).await {
            Ok(Some(report)) if report.user != self.cluster.context.user => {
                let problem = Problem::new(format!("{application} belongs to the user {}", report.user));
                return Err(
                    problem.hint("a job's record is private; `yarn application -status` shows YARN's view")
                );
            }
            Ok(Some(report)) => {
                let tagged_id = report.tags.iter().find_map(|tag| tag.strip_prefix(JOB_TAG)?.parse().ok());
                let Some(id) = tagged_id else { return Ok(None) };
                let Some(stored) = self.store(&id).load().await? else { return Ok(None) };
                vec![stored.record]
            }
            // YARN forgets old applications, but their records may still exist.
            Ok(None) | Err(_) => self.list().await?,
        };
        let record = records.into_iter().find(|record| application_of(record) == Ok(application));
        Ok(record.map(|record| record.status.id))
    }

    async fn health(&self, record: &Record) -> Result<Health, Problem> {
        health::health(self, record).await
    }

    async fn connect(&self, record: &Record, timeout: Duration) -> Result<Channel, Problem> {
        let folder = self.run_folder(record);
        let (shipment, report) =
            tokio::join!(Shipment::load(&folder), self.client.report(application_of(record)?));
        let (Some(shipment), Some(report)) = (shipment?, report?) else {
            return Err(Problem::new("the job's application is gone"));
        };
        let address = format!("{}:{}", report.host, record.job_manager_port.unwrap_or_default());
        shipment
            .credentials()?
            .dial(&address, timeout)
            .map_err(|error| Problem::new(format!("{address}: {error}")))
    }

    async fn log(&self, id: &JobId, follow: bool) -> Result<Option<Log>, Problem> {
        log::read(self.store(id), follow).await
    }

    async fn printed(&self, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
        printed::fetch(&self.run_folder(record), copy).await
    }

    async fn release(&self, record: &Record) -> Result<(), Problem> {
        // If the ApplicationMaster of a failed job still runs, it is about to report the failure to YARN.
        let will_report_failure = record.status.state == JobState::Failed
            && record.epoch > 0
            && health::is_running(self, record).await?;
        if !will_report_failure {
            let reason = record.status.reason.as_deref().unwrap_or_default();
            self.client.kill(application_of(record)?, reason).await?;
        }
        // An ApplicationMaster that YARN has given up may still run. A higher epoch keeps it from deciding to commit.
        let is_uncommitted = |current: &Record| current.run == record.run && !current.commit.is_decided();
        let fence = |current: &mut Record| {
            if is_uncommitted(current) && !current.has_ended() {
                current.epoch += 1;
            }
        };
        if let Some(stored) = update(&self.store(&record.status.id), fence).await?
            && is_uncommitted(&stored.record)
        {
            self.discard_staged_output(&stored.record).await?;
        }
        self.run_folder(record).remove_runtime().await
    }

    async fn delete(&self, id: &JobId, run: &str) -> Result<(), Problem> {
        self.store(id).remove_if(|record| record.run == run && record.has_ended()).await
    }
}
