//! The processes that make up a job's cluster. Each is this binary, started as `launcher internal ROLE`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Subcommand;
use launcher_platform::liveness;
use launcher_taskmanager::guardian;

use crate::registry::{AllServers, TARGETS};

#[derive(Debug, Subcommand)]
pub enum Role {
    #[command(flatten)]
    Helper(Helper),
    /// Runs the task that `launcher replay` has prepared in this folder.
    Replay { folder: PathBuf },
    /// A JobManager, a TaskManager or another process that some target starts.
    #[command(external_subcommand)]
    TargetProcess(Vec<OsString>),
}

/// Small processes that need no runtime and no log.
#[derive(Debug, Subcommand)]
pub enum Helper {
    /// Kills the tasks of a TaskManager that was killed.
    Guardian,
    /// Copies this binary, into a pod whose own image lacks it.
    Install { destination: PathBuf },
    /// Succeeds if nobody reads its stdout any more.
    ReaderHasLeft,
    /// Kills its parent if that stops touching the file.
    Watchdog { file: PathBuf, timeout_ms: u64 },
}

impl Helper {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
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
            Self::Watchdog { file, timeout_ms } => {
                liveness::watch_parent(file.clone(), Duration::from_millis(*timeout_ms))
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Role {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let words = match self {
            Self::Helper(helper) => return helper.run(),
            Self::Replay { folder } => return crate::replay::run(&folder).await,
            Self::TargetProcess(words) => words,
        };
        match TARGETS.iter().find_map(|target| target.role(&words, &AllServers)) {
            Some(role) => role.await,
            None => anyhow::bail!("there is no role {:?}; the launcher's versions must match", words[0]),
        }
    }
}
