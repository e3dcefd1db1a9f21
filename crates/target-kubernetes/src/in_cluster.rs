//! The cluster's side: the processes in a job's pods.

mod adoption;
mod binary_server;
mod crashes;
mod deadline;
mod inquiry;
mod job_manager;
mod log_readers;
mod platform;
mod pod_watch;
mod probe;
mod task_manager;

use std::process::ExitCode;

use launcher_platform::{Servers, version};

#[derive(clap::Subcommand)]
pub enum PodRole {
    PodJobmanager {
        /// Makes the Job the owner of objects that were applied by hand.
        #[arg(long)]
        adopt: bool,
        #[arg(long)]
        client_version: String,
    },
    PodTaskmanager(task_manager::Arguments),
}

impl PodRole {
    pub async fn run(self, servers: &dyn Servers) -> anyhow::Result<ExitCode> {
        match self {
            Self::PodJobmanager { adopt, client_version } => match version::mismatch(&client_version) {
                Some(code) => Ok(code),
                None => job_manager::run(adopt, servers).await,
            },
            Self::PodTaskmanager(arguments) => {
                task_manager::run(arguments, servers).await?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
