//! The cluster's side: the processes of a local job.

mod job_manager;
mod supervisor;
mod task_manager;

use std::path::PathBuf;
use std::process::ExitCode;

use launcher_platform::{NAME_VARIABLE, Servers};

#[derive(clap::Subcommand)]
pub enum LocalRole {
    Supervisor {
        job_folder: PathBuf,
    },
    LocalJobmanager {
        job_folder: PathBuf,
    },
    /// Its stdin is the socket to listen on.
    Taskmanager {
        job_folder: PathBuf,
        #[arg(long, env = NAME_VARIABLE)]
        name: String,
    },
}

impl LocalRole {
    pub async fn run(self, servers: &dyn Servers) -> anyhow::Result<ExitCode> {
        match self {
            Self::Supervisor { job_folder } => supervisor::supervise(job_folder).await?,
            Self::LocalJobmanager { job_folder } => {
                return job_manager::job_manager(job_folder, servers).await;
            }
            Self::Taskmanager { job_folder, name } => {
                task_manager::task_manager(job_folder, name, servers).await?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
