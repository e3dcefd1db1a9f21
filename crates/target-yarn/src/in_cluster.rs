//! The cluster's side of the target, which runs in a job's containers.

mod environment;
mod job_manager;
mod ledger;
mod platform;
mod task_manager;
mod tokens;
mod tracking;

use std::process::ExitCode;

use launcher_model::PoolId;
use launcher_platform::{NAME_VARIABLE, Servers, version};

use self::environment::{MEMORY_VARIABLE, POOL_VARIABLE};

#[derive(clap::Subcommand)]
pub enum ContainerRole {
    YarnJobmanager {
        #[arg(long)]
        client_version: String,
    },
    YarnTaskmanager {
        #[arg(long, env = NAME_VARIABLE)]
        name: String,
        #[arg(long, env = POOL_VARIABLE)]
        pool: PoolId,
        #[arg(long, env = MEMORY_VARIABLE)]
        mebibytes: Option<u64>,
    },
}

impl ContainerRole {
    pub async fn run(self, servers: &dyn Servers) -> anyhow::Result<ExitCode> {
        match self {
            Self::YarnJobmanager { client_version } => match version::mismatch(&client_version) {
                Some(code) => Ok(code),
                None => job_manager::job_manager(servers).await,
            },
            Self::YarnTaskmanager { name, pool, mebibytes } => {
                task_manager::task_manager(name, pool, mebibytes, servers).await?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
