//! A job's web page, and the server for it.
//!
//! Pages are made here, with all text escaped. Their scripts only draw the timeline and fetch the page again.

mod analysis;
mod findings;
mod graph;
mod job_page;
mod list_page;
mod page;
mod server;
mod spread;
mod timeline;

use std::sync::Arc;

use async_trait::async_trait;
use launcher_history::Profile;
use launcher_model::{JobId, JobStatus, Problem, Record};

pub use crate::server::Server;

/// Where the server gets its jobs.
#[async_trait]
pub trait Jobs: Send + Sync {
    async fn list(&self) -> Listing;

    async fn view(&self, id: &JobId) -> Result<View, Problem>;

    /// Asks the web server of the engine that runs the job. `path` starts with a slash, and may have a query.
    async fn engine_page(&self, id: &JobId, path: &str) -> Result<EngineReply, Problem>;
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
    /// It is `None` for a job that the launcher's own engine runs.
    pub engine: Option<launcher_model::EngineReport>,
    /// Notes for the reader on where the data came from, and what is missing from it.
    pub remarks: Vec<String>,
}

/// Renders the job's page as one file, which fetches nothing.
pub fn export(view: &View) -> String {
    job_page::render(view, page::Mode::Exported, jiff::Timestamp::now())
}
