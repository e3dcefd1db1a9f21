//! What a client does with a job, on any target.

mod download;
mod ending;
mod file_transfer;
mod follow;

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use jiff::Timestamp;
use launcher_config::options;
use launcher_config::value::OptionType;
use launcher_model::{ClientFields, JobId, JobState, Problem, Record, Wait};
use launcher_planner::Submission;
use launcher_platform::{RecordStore, update};
use launcher_storage::Stores;

pub use self::file_transfer::FileTransfer;
pub use self::follow::{Follower, Update};
use crate::{Deployer, Error, Health};

#[derive(Clone)]
pub struct JobClient {
    pub id: JobId,
    pub deployer: Arc<dyn Deployer>,
    records: Arc<dyn RecordStore>,
    /// How long the cluster may be silent.
    timeout: Duration,
}

/// What a submission does if the job with its id has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfEnded {
    /// It returns that job's outcome.
    Return,
    /// It takes the place of that job, unless that has left nothing to do.
    Resume,
    /// It takes the place of that job in any case.
    Rerun,
}

/// What a client has found out about a job.
#[derive(PartialEq)]
struct Observation {
    record: Record,
    /// What keeps the successor of a lost JobManager from starting.
    obstacle: Option<String>,
}

impl Observation {
    fn of(record: Record) -> Self {
        Self { record, obstacle: None }
    }

    /// No JobManager is there to record the wait for its successor, so it is added to the copy that is shown.
    fn to_shown(&self) -> Record {
        let mut record = self.record.clone();
        if let Some(obstacle) = &self.obstacle
            && !record.has_ended()
        {
            let wait = Wait::SuccessorHeld { obstacle: obstacle.clone() };
            record.status.reason = Some(wait.to_string());
            record.wait = Some(wait);
        }
        record
    }
}

impl JobClient {
    pub fn new(deployer: Arc<dyn Deployer>, id: JobId, timeout: Duration) -> Self {
        Self { records: deployer.records(&id), id, deployer, timeout }
    }

    /// Makes a client for the job that the cluster itself knows by this name.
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
        if_ended: IfEnded,
    ) -> Result<Record, Error> {
        let rerun = if_ended != IfEnded::Return;
        // A dropped connection deserves a second try. More tries would delay the error if the cluster is away.
        let mut existing = self.load().or_else(|_| self.load()).await.map_err(Error::Cluster)?;
        if rerun && existing.is_some() {
            existing = self.observe().await.map_err(Error::Cluster)?.map(|observed| observed.record);
        }
        let checkpoints = submission.spec.settings.checkpoints.as_ref();
        let resumes_itself =
            checkpoints.is_some_and(|checkpoints| checkpoints.resumed.as_ref() == Some(&checkpoints.folder));
        let may_be_first = checkpoints.is_some_and(|checkpoints| checkpoints.may_be_first);
        match existing {
            // A workflow tool's retry may follow a try that did succeed.
            Some(record)
                if may_be_first
                    && if_ended != IfEnded::Rerun
                    && record.digest == submission.record.digest
                    && is_complete(&record) =>
            {
                return Ok(record);
            }
            Some(record) if resumes_itself && !may_be_first && has_removed_its_checkpoints(&record) => {
                let problem =
                    Problem::new(format!("job {} has finished, so there is nothing to resume", self.id));
                return Err(Error::Usage(problem.hint(
                    "its checkpoints would have stayed only if it had run with `checkpoint.keep`; use `--id` and `--rerun`",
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

    /// Attaches this client to the job, if the submission asks for that.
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
            // The job is deployed. If the cluster is away just now, the follower will wait for it.
            Err(_) => Ok(known.clone()),
        }
    }

    pub async fn status(&self) -> Result<Record, Error> {
        self.find().await.map_err(Error::Cluster)?.ok_or_else(|| self.unknown())
    }

    pub async fn find(&self) -> Result<Option<Record>, Problem> {
        let Some(observed) = self.observe().await? else { return Ok(None) };
        if observed.record.has_expired(Timestamp::now()) {
            return Ok(None);
        }
        Ok(Some(observed.to_shown()))
    }

    /// Reads the record, and asks how the JobManager is doing. A job that will never have one again is ended here.
    async fn observe(&self) -> Result<Option<Observation>, Problem> {
        let Some(record) = self.load_or_placeholder().await? else { return Ok(None) };
        if record.has_ended() || record.is_placeholder() {
            return Ok(Some(Observation::of(record)));
        }
        let record = match self.deployer.health(&record).await? {
            Health::Running => Some(record),
            Health::Pending(obstacle) if record.epoch == 0 => {
                let wait = Wait::JobManagerHeld { obstacle };
                let note = |record: &mut Record| {
                    if record.epoch == 0 {
                        record.set_waiting(Some(wait.clone()), Timestamp::now());
                    }
                };
                Some(self.change_best_effort(record, note).await)
            }
            Health::Pending(obstacle) => return Ok(Some(Observation { record, obstacle: Some(obstacle) })),
            Health::Gone(reason) => {
                self.end_orphaned(&record.run, |record| record.abandon(&reason, Timestamp::now())).await?
            }
            Health::Killed(reason) => {
                let end = |record: &mut Record| {
                    if record.commit.is_decided() {
                        record.abandon(&reason, Timestamp::now());
                    } else {
                        record.end(JobState::Canceled, Some(&reason), Timestamp::now());
                    }
                };
                self.end_orphaned(&record.run, end).await?
            }
        };
        Ok(record.map(Observation::of))
    }

    /// Ends a run that has no JobManager left to do so, and returns the latest record.
    async fn end_orphaned(
        &self,
        run: &str,
        end: impl Fn(&mut Record) + Send + Sync,
    ) -> Result<Option<Record>, Problem> {
        // The job may have ended, or been started afresh, since its record was read.
        let Some(record) = self.load().await? else { return Ok(None) };
        if record.has_ended() || record.run != run {
            return Ok(Some(record));
        }
        let end = |record: &mut Record| {
            if record.run == run {
                end(record);
            }
        };
        // The processes go first: whoever sees the ended record stops looking after the job.
        let mut ended = record.clone();
        end(&mut ended);
        _ = self.deployer.release(&ended).await;
        Ok(Some(self.change_best_effort(record, end).await))
    }

    /// Reads the record alone. Unlike [`find`](Self::find), this does not ask how the JobManager is doing.
    pub async fn load(&self) -> Result<Option<Record>, Problem> {
        Ok(self.records.load().await?.map(|stored| stored.record))
    }

    async fn load_or_placeholder(&self) -> Result<Option<Record>, Problem> {
        let record = self.load().await?;
        let (None, Some(requests)) = (&record, self.deployer.requests()) else { return Ok(record) };
        match requests.placeholder(&self.id).await? {
            // The job may have been submitted between the two looks.
            None => self.load().await,
            placeholder => Ok(placeholder),
        }
    }

    pub fn follow(&self, record: Record) -> Follower {
        Follower::new(self.clone(), record)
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

    /// If the write fails, only the copy that is returned is changed. So a user who may only read sees the same.
    async fn change_best_effort(
        &self,
        mut record: Record,
        change: impl Fn(&mut Record) + Send + Sync,
    ) -> Record {
        if let Ok(stored) = self.change(&change).await {
            return stored;
        }
        change(&mut record);
        record
    }

    pub fn unknown(&self) -> Error {
        unknown_job(&*self.deployer, self.id.as_str())
    }
}

fn is_complete(record: &Record) -> bool {
    record.status.state == JobState::Finished && record.status.skipped_items() == 0
}

/// The record's configuration shows how that run was set up, which may differ from the one that resumes it.
fn has_removed_its_checkpoints(record: &Record) -> bool {
    let keep = record.config.iter().find(|option| option.key == options::KEEP_CHECKPOINTS.key);
    is_complete(record) && keep.and_then(|option| bool::parse(&option.value)) != Some(true)
}

fn unknown_job(deployer: &dyn Deployer, name: &str) -> Error {
    let site: Vec<_> = deployer.site().iter().map(|(key, value)| format!("{key}={value}")).collect();
    let problem = Problem::new(format!("there is no job `{name}` at {}", site.join(", ")));
    Error::Cluster(problem.hint("`launcher list` shows the jobs; `-t` and `-D` say where else to look"))
}
