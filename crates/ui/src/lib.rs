//! A job's web page, and the server for it.
//!
//! Pages are made here, with all text escaped. Their scripts show the attempts, of which there can be too many for
//! markup, and keep a served page up to date.

mod analysis;
mod attempts;
mod colour;
mod failures;
mod findings;
mod graph;
mod job_page;
mod list_page;
mod page;
mod server;
mod skipped;
mod spread;
mod timeline;

use std::sync::Arc;

use async_trait::async_trait;
use launcher_history::Profile;
use launcher_model::{JobId, JobStatus, Problem, Record, SkippedItem, StageId};
use serde::Serialize;

pub use crate::page::PAGE_START;
pub use crate::server::Server;

/// Where the server gets its jobs.
#[async_trait]
pub trait Jobs: Send + Sync {
    async fn list(&self) -> Listing;

    async fn view(&self, id: &JobId) -> Result<View, Problem>;

    async fn log(&self, id: &JobId, attempt: AttemptName) -> Result<AttemptLog, Problem>;

    /// Asks the web server of the engine that runs the job. `path` starts with a slash, and may have a query.
    async fn engine_page(&self, id: &JobId, path: &str) -> Result<EngineReply, Problem>;
}

#[derive(Clone, Copy)]
pub struct AttemptName {
    pub stage: StageId,
    pub task: u32,
    pub attempt: u32,
}

#[derive(Serialize)]
pub struct AttemptLog {
    pub text: String,
    /// A note for the reader on what may be missing from it.
    pub remark: Option<String>,
}

pub struct EngineReply {
    pub status: u16,
    pub content_type: String,
    pub body: Vec<u8>,
}

pub struct Listing {
    pub jobs: Vec<JobStatus>,
    /// Notes for the reader on what is missing from the list.
    pub remarks: Vec<String>,
}

pub struct View {
    pub record: Record,
    pub profile: Arc<Profile>,
    /// The first of the items that a finished job has skipped.
    pub skipped: Vec<SkippedItem>,
    /// It is `None` for a job that the launcher's own engine runs.
    pub engine: Option<launcher_model::EngineReport>,
    /// Notes for the reader on where the data came from, and what is missing from it.
    pub remarks: Vec<String>,
}

/// Renders the job's page as one file, which fetches nothing. `logs_command` prints the job's logs.
pub fn export(view: &View, logs_command: &str) -> String {
    job_page::render(view, page::Mode::Exported { logs_command }, jiff::Timestamp::now())
}
