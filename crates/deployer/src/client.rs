//! What a client does with a job, on any target.

mod courier;
mod download;
mod follow;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryFutureExt};
use jiff::Timestamp;
use launcher_config::options;
use launcher_config::value::OptionType;
use launcher_model::{ClientFields, JobId, JobState, Problem, Record, Wait};
use launcher_planner::Submission;
use launcher_platform::{RecordStore, update};
use launcher_storage::Stores;

pub use self::courier::Courier;
pub use self::follow::{Follower, Update};
use crate::{Deployer, Error, Health};

/// How long a JobManager gets to cancel its job before the client does it.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct JobClient {
    pub id: JobId,
    pub deployer: Arc<dyn Deployer>,
    records: Arc<dyn RecordStore>,
    /// How long the cluster may be silent.
    timeout: Duration,
}

impl JobClient {
    pub fn new(deployer: Arc<dyn Deployer>, id: JobId, timeout: Duration) -> Self {
        Self { records: deployer.records(&id), id, deployer, timeout }
    }

    /// For the job that the cluster itself knows by this name.
    pub async fn of_application(
        deployer: Arc<dyn Deployer>,
        name: &str,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let id = deployer
            .job_of(name)
            .await
            .map_err(Error::Cluster)?
            .ok_or_else(|| unknown_job(&*deployer, name))?;
        Ok(Self::new(deployer, id, timeout))
    }

    /// Whether the target is known to have no job with this id.
    pub async fn is_absent(&self) -> bool {
        matches!(self.records.load().await, Ok(None))
    }

    /// Starts the job, or joins the one that has its id. Either way there is one cluster at most.
    pub async fn submit(
        &self,
        submission: &Submission,
        stores: &Stores,
        rerun: bool,
    ) -> Result<Record, Error> {
        // One more try tells a dropped connection from a cluster that is away, and keeps the refusal quick.
        let stored = self.records.load().or_else(|_| self.records.load()).await;
        let mut existing = stored.map_err(Error::Cluster)?.map(|stored| stored.record);
        if rerun && existing.is_some() {
            existing = self.observe().await.map_err(Error::Cluster)?.map(|(record, _)| record);
        }
        let resumes_itself = submission
            .spec
            .settings
            .checkpoints
            .as_ref()
            .is_some_and(|it| it.resumed.as_ref() == Some(&it.folder));
        match existing {
            Some(record) if resumes_itself && has_removed_its_checkpoints(&record) => {
                let problem =
                    Problem::new(format!("job {} has finished, so there is nothing to resume", self.id));
                return Err(Error::Usage(problem.hint(
                    "a job keeps its checkpoints past its success only with `checkpoint.keep: true`",
                )));
            }
            Some(record) if record.has_ended() && (rerun || record.has_expired(Timestamp::now())) => {
                submission.check_outputs(stores).map_err(Error::Usage)?;
                self.deployer.delete(&self.id, &record.run).await.map_err(Error::Cluster)?;
            }
            Some(record) if record.digest != submission.record.digest => {
                return Err(Error::id_is_taken(&self.id));
            }
            Some(record) if record.has_ended() => return Ok(record),
            Some(record) if record.epoch > 0 => return self.join(submission, &record).await,
            Some(_) => {}
            None => submission.check_outputs(stores).map_err(Error::Usage)?,
        }
        self.deployer.deploy(submission).await?;
        self.join(submission, &submission.record).await
    }

    async fn join(&self, submission: &Submission, known: &Record) -> Result<Record, Error> {
        let ours = &submission.record;
        let attach = |client: &mut ClientFields, record: &Record| {
            if ours.client.attached && record.digest == ours.digest {
                client.ignores_printed = ours.client.ignores_printed && !client.has_reader();
                client.attached = true;
            }
        };
        match self.update_client_fields(attach).await {
            Ok(record) if record.digest == ours.digest => Ok(record),
            Ok(_) => Err(Error::id_is_taken(&self.id)),
            // The job is deployed, so a cluster that is away right now is for the follower to wait for.
            Err(_) => Ok(known.clone()),
        }
    }

    pub async fn status(&self) -> Result<Record, Error> {
        self.find().await.map_err(Error::Cluster)?.ok_or_else(|| self.unknown())
    }

    pub async fn find(&self) -> Result<Option<Record>, Problem> {
        let observed = self.observe().await?.filter(|(record, _)| !record.has_expired(Timestamp::now()));
        Ok(observed.map(|(record, obstacle)| with_obstacle(record, obstacle)))
    }

    /// The record, and what keeps the job from having a JobManager. A job that will never have one is ended here.
    async fn observe(&self) -> Result<Option<(Record, Option<String>)>, Problem> {
        let Some(record) = self.records.load().await?.map(|stored| stored.record) else { return Ok(None) };
        if record.has_ended() {
            return Ok(Some((record, None)));
        }
        // A user who may only read sees the same, without the write.
        Ok(Some(match self.deployer.health(&record).await? {
            Health::Running => (record, None),
            Health::Held(obstacle) if record.epoch == 0 => {
                let wait = Wait::JobManagerHeld { obstacle };
                let note = |record: &mut Record| {
                    if record.epoch == 0 {
                        record.set_waiting(Some(wait.clone()), Timestamp::now());
                    }
                };
                (self.change_or_pretend(record, note).await, None)
            }
            Health::Held(obstacle) => (record, Some(obstacle)),
            Health::Gone(reason) => {
                return self.bury(record, |record| record.abandon(&reason, Timestamp::now())).await;
            }
            Health::Killed(reason) => {
                let end = |record: &mut Record| match record.commit.is_decided() {
                    true => record.abandon(&reason, Timestamp::now()),
                    false => record.end(JobState::Canceled, Some(&reason), Timestamp::now()),
                };
                return self.bury(record, end).await;
            }
        }))
    }

    /// Ends a job that has no JobManager left to do so.
    async fn bury(
        &self,
        record: Record,
        end: impl Fn(&mut Record) + Send + Sync,
    ) -> Result<Option<(Record, Option<String>)>, Problem> {
        // The job may have ended, or been started afresh, since its record was read.
        let latest = self.records.load().await?.map(|stored| stored.record);
        let Some(record) = latest.clone().filter(|latest| !latest.has_ended() && latest.run == record.run)
        else {
            return Ok(latest.map(|latest| (latest, None)));
        };
        let run = record.run.clone();
        let end = |record: &mut Record| {
            if record.run == run {
                end(record);
            }
        };
        // The processes go first: whoever sees the ended record stops looking after the job.
        let mut ended = record.clone();
        end(&mut ended);
        _ = self.deployer.release(&ended).await;
        Ok(Some((self.change_or_pretend(record, end).await, None)))
    }

    pub fn follow(&self, record: Record) -> Follower {
        Follower::new(self.clone(), record)
    }

    /// Returns the ended job, which has finished if the decision to commit came first.
    pub async fn cancel(&self) -> Result<Record, Error> {
        let record = self
            .update_client_fields(|client, record| {
                if !record.has_ended() && !record.commit.is_decided() {
                    client.cancel_requested = true;
                }
            })
            .await?;
        if record.has_ended() {
            return self.released(record).await;
        }
        if record.commit.is_decided() {
            return self.follow(record).into_end().await;
        }
        if record.epoch > 0 && matches!(self.deployer.health(&record).await, Ok(Health::Running)) {
            let mut ends = self
                .records
                .watch()
                .filter(|seen| std::future::ready(seen.has_ended() && seen.run == record.run));
            if let Ok(Some(ended)) = tokio::time::timeout(CANCEL_TIMEOUT, ends.next()).await {
                return Ok(ended);
            }
        }
        let cancel =
            |record: &mut Record| record.end(JobState::Canceled, Some(Record::CANCELLED), Timestamp::now());
        let mut latest = self
            .change(|latest| {
                if latest.run == record.run {
                    cancel(latest)
                }
            })
            .await?;
        // Only a run that has ended gives up its id, so the one that was meant is over.
        if latest.run != record.run {
            latest = record;
            cancel(&mut latest);
        }
        self.released(latest).await
    }

    /// A finished job's JobManager releases it; for any other, there may have been none to do so.
    async fn released(&self, record: Record) -> Result<Record, Error> {
        if record.status.state != JobState::Finished {
            self.deployer.release(&record).await.map_err(Error::Cluster)?;
        }
        Ok(record)
    }

    /// Tells the job not to wait for this client.
    pub async fn detach(&self) -> Result<Record, Error> {
        self.update_client_fields(|client, _| client.attached = false).await
    }

    /// Changes the clients' part of the record, which is all that a client may write while there is a JobManager.
    /// `change` also gets the record as it is, and runs again if another writer came first.
    pub async fn update_client_fields(
        &self,
        mut change: impl FnMut(&mut ClientFields, &Record) + Send,
    ) -> Result<Record, Error> {
        self.change(|record| {
            let mut client = record.client.clone();
            change(&mut client, record);
            record.client = client;
        })
        .await
    }

    async fn change(&self, change: impl FnMut(&mut Record) + Send) -> Result<Record, Error> {
        let stored = update(&*self.records, change).await.map_err(Error::Cluster)?;
        stored.map(|stored| stored.record).ok_or_else(|| self.unknown())
    }

    async fn change_or_pretend(
        &self,
        mut record: Record,
        change: impl Fn(&mut Record) + Send + Sync,
    ) -> Record {
        self.change(&change).await.unwrap_or_else(|_| {
            change(&mut record);
            record
        })
    }

    pub fn unknown(&self) -> Error {
        unknown_job(&*self.deployer, self.id.as_str())
    }
}

/// The record's configuration shows how that run was set up, which may differ from the one that resumes it.
fn has_removed_its_checkpoints(record: &Record) -> bool {
    let keep = record.config.iter().find(|option| option.key == options::KEEP_CHECKPOINTS.0.key);
    record.status.state == JobState::Finished
        && keep.and_then(|option| bool::parse(&option.value)) != Some(true)
}

fn unknown_job(deployer: &dyn Deployer, name: &str) -> Error {
    let site: Vec<_> = deployer.site().iter().map(|(key, value)| format!("{key}={value}")).collect();
    let problem = Problem::new(format!("there is no job `{name}` at {}", site.join(", ")));
    Error::Cluster(problem.hint("`launcher list` shows the jobs; `-t` and `-D` say where else to look"))
}

/// No JobManager is there to record the wait for its successor, so it is added to the copy that is shown.
fn with_obstacle(mut record: Record, obstacle: Option<String>) -> Record {
    if let Some(obstacle) = obstacle
        && !record.has_ended()
    {
        let wait = Wait::SuccessorHeld { obstacle };
        record.status.reason = Some(wait.to_string());
        record.wait = Some(wait);
    }
    record
}
