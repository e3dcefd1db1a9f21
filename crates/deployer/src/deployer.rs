//! What a client can do with a target's cluster.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use indexmap::IndexMap;
use launcher_model::{JobId, PrintedCopy, Problem, Record};
use launcher_planner::Submission;
use launcher_platform::RecordStore;
use tonic::transport::Channel;

use crate::{Check, Error};

/// The options that lead to the place where a job was submitted.
pub type Site = IndexMap<String, String>;

/// A connection to one cluster. The suite in `tests/contract` checks an implementation.
#[async_trait]
pub trait Deployer: Send + Sync {
    /// Options that lead back to this very place, whatever the defaults are by then.
    fn site(&self) -> Site;

    /// Which part of which cluster this is, in a few words, on a target that has such parts.
    fn place(&self) -> Option<String> {
        None
    }

    /// The sites of all parts of this cluster that have jobs.
    async fn sites_with_jobs(&self) -> Result<Vec<Site>, Problem> {
        Ok(vec![self.site()])
    }

    fn requests(&self) -> Option<&dyn Requests> {
        None
    }

    /// Creates what is missing of the job's cluster, so a second call completes an interrupted one.
    async fn deploy(&self, submission: &Submission) -> Result<(), Error>;

    /// Finds out whether the cluster would run this job, and leaves nothing behind.
    async fn check(&self, _submission: &Submission) -> Vec<Check> {
        Vec::new()
    }

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore>;

    /// The records may lack their logs, profiles and printed results.
    async fn list(&self) -> Result<Vec<Record>, Problem>;

    /// Lists the jobs whose labels match. On a target without labels, none does.
    async fn list_labelled(&self, _selector: &str) -> Result<Vec<Record>, Problem> {
        Ok(Vec::new())
    }

    /// The job that the cluster itself knows by this name.
    async fn job_of(&self, _application: &str) -> Result<Option<JobId>, Problem> {
        Ok(None)
    }

    /// How the JobManager of a job that has not ended is doing.
    async fn health(&self, record: &Record) -> Result<Health, Problem>;

    async fn connect(&self, record: &Record, timeout: Duration) -> Result<Channel, Problem>;

    /// The JobManager's output, if the target still has it.
    async fn log(&self, id: &JobId, follow: bool) -> Result<Option<Log>, Problem>;

    /// Whether the JobManager's output is whole, and stays as long as the record.
    fn keeps_logs(&self) -> bool {
        true
    }

    /// The file that the target keeps of what the job printed, ready to be read.
    async fn printed(&self, record: &Record, copy: &PrintedCopy) -> Result<File, Problem>;

    /// Ends the processes of a run that a client has ended. Its record stays, and a later run is left alone.
    async fn release(&self, record: &Record) -> Result<(), Problem>;

    /// Waits, briefly, until an ended run has no more processes on the client's machine.
    async fn await_release(&self, _record: &Record) {}

    /// Removes an ended run with its record, which frees the id. If another run has the id by now, that is left alone.
    async fn delete(&self, id: &JobId, run: &str) -> Result<(), Problem>;
}

/// Jobs that users ask for through objects of the cluster, and that someone else then submits and looks after.
#[async_trait]
pub trait Requests: Send + Sync {
    /// Returns a [placeholder](Record::is_placeholder) for a job that has been asked for and not submitted.
    async fn placeholder(&self, id: &JobId) -> Result<Option<Record>, Problem>;

    /// Asks for the job's cancellation. Returns false if nobody has asked for this job.
    async fn cancel(&self, id: &JobId) -> Result<bool, Problem>;

    /// Deletes the request, and its job with it. Returns false if there is none.
    async fn delete(&self, id: &JobId) -> Result<bool, Problem>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// The JobManager runs, or is starting with nothing in its way.
    Running,
    /// A JobManager is to come, but this obstacle holds it up.
    Pending(String),
    /// No JobManager will come, for this reason.
    Gone(String),
    /// Someone ended the job through the cluster's own tools.
    Killed(String),
}

/// The lines that a JobManager has written.
pub type Log = BoxStream<'static, String>;
