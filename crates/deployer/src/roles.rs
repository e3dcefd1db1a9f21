//! The processes of a job. One binary plays them all, as `launcher internal ROLE`.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand};
use launcher_model::{Location, Settings};
use launcher_rpc::Credentials;
use launcher_runtime::process::{own_binary, role_command, termination};
use launcher_storage::Stores;
use launcher_taskmanager::guardian::{self, Guardian};

use crate::{kubernetes, liveness, local, yarn};

/// Tells a TaskManager its name. Its tasks inherit it.
pub(crate) const NAME_VARIABLE: &str = "LAUNCHER_TASK_MANAGER";

#[derive(Debug, Subcommand)]
pub enum Role {
    /// Restarts a local job's JobManager when it dies.
    Supervisor {
        job_folder: PathBuf,
    },
    LocalJobmanager {
        job_folder: PathBuf,
    },
    PodJobmanager {
        /// Makes the Job the owner of objects that were applied by hand.
        #[arg(long)]
        adopt: bool,
    },
    YarnJobmanager,
    Taskmanager(TaskManagerArgs),
    YarnTaskmanager {
        #[arg(long, env = NAME_VARIABLE)]
        name: String,
    },
    #[command(flatten)]
    Helper(Helper),
}

/// Small processes that need no runtime and no log.
#[derive(Debug, Subcommand)]
pub enum Helper {
    Guardian,
    /// Copies this binary, into a pod whose own image lacks it.
    Install {
        destination: PathBuf,
    },
    /// Succeeds if nobody reads its stdout any more.
    ReaderHasLeft,
    /// Succeeds if the JobManager has touched the file lately.
    CheckHeartbeat {
        file: PathBuf,
    },
    /// Kills its parent if that stops touching the file.
    Watchdog {
        file: PathBuf,
        timeout_ms: u64,
    },
}

impl Helper {
    pub fn play(&self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Guardian => guardian::serve(),
            Self::Install { destination } => {
                std::fs::copy(std::env::current_exe()?, destination).context("cannot copy the launcher")?;
            }
            Self::ReaderHasLeft => {
                if !launcher_taskmanager::reader_has_left()? {
                    return Ok(ExitCode::FAILURE);
                }
            }
            Self::CheckHeartbeat { file } => {
                anyhow::ensure!(liveness::has_beaten_lately(file), "the JobManager stands still");
            }
            Self::Watchdog { file, timeout_ms } => {
                liveness::watch_parent(file.clone(), Duration::from_millis(*timeout_ms))
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Debug, Args)]
pub struct TaskManagerArgs {
    #[arg(long, env = NAME_VARIABLE)]
    name: String,
    #[arg(long)]
    pub credentials: PathBuf,
    #[arg(long)]
    pub work: PathBuf,
    #[arg(long)]
    pub secrets: PathBuf,
    /// In a container of its own, the port to listen on. Otherwise stdin is the listening socket.
    #[arg(long)]
    pub container_port: Option<u16>,
    #[arg(long, env = kubernetes::OWN_ADDRESS_VARIABLE)]
    own_ip: Option<String>,
    #[arg(long)]
    heartbeat_timeout_ms: u64,
    #[arg(long)]
    orphan_timeout_ms: u64,
}

impl Role {
    pub async fn play(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Supervisor { job_folder } => local::supervise(job_folder).await?,
            Self::LocalJobmanager { job_folder } => return local::job_manager(job_folder).await,
            Self::PodJobmanager { adopt } => return kubernetes::job_manager(adopt).await,
            Self::Taskmanager(args) => task_manager(args).await?,
            Self::YarnJobmanager => return yarn::job_manager().await,
            Self::YarnTaskmanager { name } => yarn::task_manager(name).await?,
            Self::Helper(helper) => return helper.play(),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The arguments that every target gives a TaskManager.
pub(crate) fn timeout_arguments(settings: &Settings) -> [String; 2] {
    [
        format!("--heartbeat-timeout-ms={}", settings.heartbeat_timeout.as_millis()),
        format!("--orphan-timeout-ms={}", settings.orphan_timeout.as_millis()),
    ]
}

async fn task_manager(args: TaskManagerArgs) -> anyhow::Result<()> {
    let stop = termination()?;
    let (listener, guardian) = match args.container_port {
        Some(port) => {
            let any_address = [
                (Ipv6Addr::UNSPECIFIED, port).into(),
                std::net::SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)),
            ];
            (
                TcpListener::bind(&any_address[..])
                    .with_context(|| format!("cannot listen on port {port}"))?,
                None,
            )
        }
        None => (
            std::io::stdin().as_fd().try_clone_to_owned()?.into(),
            Some(Guardian::spawn(role_command("guardian")?)?),
        ),
    };
    let options = launcher_taskmanager::Options {
        name: args.name,
        binary: own_binary()?,
        credentials: Credentials::read(&args.credentials).context("cannot read the job's credentials")?,
        work_folder: args.work,
        secrets_folder: Location::Disk(args.secrets),
        stores: Stores::from_environment(),
        heartbeat_timeout: Duration::from_millis(args.heartbeat_timeout_ms),
        orphan_timeout: Duration::from_millis(args.orphan_timeout_ms),
        guardian,
        cgroup: args.container_port.map(|_| "/".to_owned()),
        own_ip: args.own_ip,
    };
    launcher_taskmanager::run(listener, options, stop).await
}
