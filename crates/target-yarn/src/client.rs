//! The client's side: submitting jobs, and looking after them.

mod connection;
mod health;
mod submit;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use launcher_config::Config;
use launcher_deployer::{Deployer, Error, Health, Log, Site};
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

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore> {
        Arc::new(self.store(id))
    }

    async fn list(&self) -> Result<Vec<Record>, Problem> {
        let read = async |id: JobId| {
            self.store(&id).load().await.inspect_err(|problem| tracing::warn!("{problem}")).ok()?
        };
        let stored: Vec<_> =
            stream::iter(self.cluster.job_ids().await?).map(read).buffered(READS_AT_ONCE).collect().await;
        Ok(stored.into_iter().flatten().map(|stored| stored.record).collect())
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
                match report.tags.iter().find_map(|tag| tag.strip_prefix(JOB_TAG)?.parse().ok()) {
                    Some(id) => {
                        self.store(&id).load().await?.map(|stored| stored.record).into_iter().collect()
                    }
                    None => Vec::new(),
                }
            }
            // A record outlasts YARN's memory.
            Ok(None) | Err(_) => self.list().await?,
        };
        Ok(records
            .into_iter()
            .find(|record| application_of(record) == Ok(application))
            .map(|record| record.status.id))
    }

    async fn health(&self, record: &Record) -> Result<Health, Problem> {
        health::health(self, record).await
    }

    async fn connect(&self, record: &Record, timeout: Duration) -> Result<Channel, Problem> {
        let folder = self.cluster.job_folder(&record.status.id).run(&record.run);
        let (shipment, report) = tokio::join!(folder.shipment(), self.client.report(application_of(record)?));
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
        printed::fetch(&self.cluster.job_folder(&record.status.id).run(&record.run), copy).await
    }

    async fn release(&self, record: &Record) -> Result<(), Problem> {
        // The master of a job that failed is about to tell YARN so, unless it is gone.
        if record.status.state != JobState::Failed
            || record.epoch == 0
            || !health::is_running(self, record).await?
        {
            self.client
                .kill(application_of(record)?, record.status.reason.as_deref().unwrap_or_default())
                .await?;
        }
        // A master that YARN has given up may still run. A higher epoch keeps it from deciding to commit.
        let fence = |stored: &mut Record| {
            stored.epoch +=
                u32::from(stored.run == record.run && !stored.has_ended() && !stored.commit.is_decided());
        };
        let stored = update(&self.store(&record.status.id), fence).await?.map(|stored| stored.record);
        let discarded = stored.filter(|stored| stored.run == record.run && !stored.commit.is_decided());
        let stores = Stores::on_hadoop(self.cluster.context.clone());
        for output in discarded.iter().flat_map(|stored| &stored.staged) {
            // A client may lack the job's access to buckets, so those are left to the job's own processes.
            if let Location::Hdfs(staging) = Staging::new(&stores, output, &record.run).folder() {
                _ = self.cluster.context.hdfs(staging)?.remove_all(&staging.path).await;
            }
        }
        self.cluster.job_folder(&record.status.id).run(&record.run).remove_runtime().await
    }

    async fn delete(&self, id: &JobId, run: &str) -> Result<(), Problem> {
        self.store(id).remove_if(|record| record.run == run && record.has_ended()).await
    }
}
