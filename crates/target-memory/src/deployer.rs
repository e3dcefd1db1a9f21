//! The client's side of the fake cluster.

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use launcher_config::options;
use launcher_deployer::{Deployer, Error, Health, Log, Site, cannot_fetch_printed};
use launcher_model::{JobId, PrintedCopy, Problem, Record};
use launcher_planner::Submission;
use launcher_platform::RecordStore;
use launcher_storage::{Staging, Stores};
use tonic::transport::Channel;

use crate::cluster::StoredJob;
use crate::job::Run;
use crate::network::address_of;
use crate::process::Process;
use crate::stores::MemoryRecords;
use crate::{Call, Caller, Cluster, NAME, supervisor};

pub struct MemoryDeployer {
    cluster: Arc<Cluster>,
    process: Arc<Process>,
}

impl MemoryDeployer {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { process: cluster.new_process(Caller::Client), cluster }
    }

    fn run_of(&self, record: &Record) -> Result<Arc<Run>, Problem> {
        self.cluster
            .run_named(&record.status.id, &record.run)
            .ok_or_else(|| Problem::new("the run has been deleted"))
    }
}

#[async_trait]
impl Deployer for MemoryDeployer {
    fn site(&self) -> Site {
        Site::from([(options::TARGET.key.to_owned(), NAME.to_owned())])
    }

    async fn deploy(&self, submission: &Submission) -> Result<(), Error> {
        self.process.admit(Call::Deployer).await.map_err(Error::Cluster)?;
        let mut state = self.cluster.state.lock();
        if state.jobs.contains_key(&submission.spec.id) {
            return Ok(());
        }
        let run = Run::create(submission, self.cluster.folder.path());
        let run = Arc::new(run.map_err(|error| Error::Cluster(Problem::new(error.to_string())))?);
        let job = StoredJob { run: run.clone(), version: state.history.len() };
        state.history.push(Record { holds_files: true, ..submission.record.clone() });
        state.jobs.insert(submission.spec.id.clone(), job);
        state.runs.push(run.clone());
        self.cluster.record_changed.send_replace(());
        tokio::spawn(supervisor::supervise(self.cluster.clone(), run));
        Ok(())
    }

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore> {
        Arc::new(MemoryRecords {
            cluster: self.cluster.clone(),
            id: id.clone(),
            process: self.process.clone(),
        })
    }

    async fn list(&self) -> Result<Vec<Record>, Problem> {
        self.process.admit(Call::Deployer).await?;
        let state = self.cluster.state.lock();
        Ok(state.jobs.values().map(|job| state.history[job.version].clone()).collect())
    }

    async fn health(&self, record: &Record) -> Result<Health, Problem> {
        self.process.admit(Call::Deployer).await?;
        if self.run_of(record).is_ok_and(|run| !run.released.is_cancelled()) {
            return Ok(Health::Running);
        }
        Ok(Health::Gone(
            "the JobManager was lost more often than `jobmanager.max-restarts` allows".to_owned(),
        ))
    }

    async fn connect(&self, record: &Record, timeout: Duration) -> Result<Channel, Problem> {
        let address = address_of(record.job_manager_port.unwrap_or_default());
        let network = self.run_of(record)?.network_of(&self.process);
        network.dial(&address, timeout).map_err(|error| Problem::new(error.to_string()))
    }

    async fn log(&self, id: &JobId, follow: bool) -> Result<Option<Log>, Problem> {
        let Some(run) = self.cluster.run_of(id) else { return Ok(None) };

        let lines = stream::unfold((run, 0), move |(run, read)| async move {
            loop {
                let line = run.log.lock().get(read).cloned();
                match line {
                    Some(line) => return Some((line, (run, read + 1))),
                    None if follow && !run.released.is_cancelled() => {
                        tokio::time::sleep(Duration::from_millis(50)).await
                    }
                    None => return None,
                }
            }
        });
        Ok(Some(lines.boxed()))
    }

    async fn printed(&self, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
        let content = self.run_of(record)?.printed.lock().get(&copy.file_name()).cloned();
        let content = content.ok_or_else(|| cannot_fetch_printed("it was never stored"))?;
        let mut file = tempfile::tempfile().map_err(cannot_fetch_printed)?;
        file.write_all(&content).and_then(|()| file.rewind()).map_err(cannot_fetch_printed)?;
        Ok(file)
    }

    async fn release(&self, record: &Record) -> Result<(), Problem> {
        self.process.admit(Call::Deployer).await?;
        let Ok(run) = self.run_of(record) else { return Ok(()) };
        run.release();
        // The caller's copy may be older than a decision to commit.
        let Some(stored) = self.cluster.record(&record.status.id) else { return Ok(()) };
        if !stored.commit.is_decided() {
            for output in &stored.staged {
                _ = Staging::new(&Stores::from_environment(), output, &run.name).remove();
            }
        }
        Ok(())
    }

    async fn delete(&self, id: &JobId, run: &str) -> Result<(), Problem> {
        self.process.admit(Call::Deployer).await?;
        if let Some(run) = self.cluster.run_named(id, run) {
            run.release();
            self.cluster.state.lock().jobs.remove(id);
        }
        Ok(())
    }
}
