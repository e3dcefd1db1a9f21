//! A local job's folder, and the locks that tell which of its processes live.
//!
//! Each process gets its log as a locked file. The kernel drops the lock when the process ends,
//! however it ends, so a held lock also proves that a noted process id is still that process's.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use launcher_model::{JobId, JobSpec};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

#[derive(Clone, Debug)]
pub struct JobFolder(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub struct LocalSpec {
    pub job: JobSpec,
    pub secrets: PathBuf,
    pub job_manager_env: Vec<(String, String)>,
    pub task_manager_env: Vec<(String, String)>,
}

impl JobFolder {
    pub fn all_in(jobs: &Path) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(jobs) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let is_job = |entry: &&fs::DirEntry| entry.file_name().to_string_lossy().parse::<JobId>().is_ok();
        Ok(entries.iter().filter(is_job).map(|entry| Self(entry.path())).collect())
    }

    pub fn record(&self) -> PathBuf {
        self.0.join("record.json")
    }

    pub fn task_log(&self) -> PathBuf {
        self.0.join("tasks.jsonl")
    }

    /// Held by the supervisor and the JobManager together.
    pub fn job_manager_log(&self) -> PathBuf {
        self.0.join("jobmanager.log")
    }

    /// All that goes when the job ends, the credentials among it.
    pub fn runtime(&self) -> PathBuf {
        self.0.join("runtime")
    }

    pub fn spec(&self) -> PathBuf {
        self.runtime().join("spec.json")
    }

    pub fn bundle(&self) -> PathBuf {
        self.runtime().join("bundle.tar.zst")
    }

    pub fn task_managers(&self) -> PathBuf {
        self.runtime().join("taskmanagers")
    }

    pub fn read_spec(&self) -> io::Result<LocalSpec> {
        Ok(serde_json::from_slice(&fs::read(self.spec())?)?)
    }

    /// The id is free at once, even if the removal is cut short.
    pub fn remove(&self) -> io::Result<()> {
        let doomed = self.0.with_file_name(format!(".old-{}", fastrand::u64(..)));
        match fs::rename(&self.0, &doomed) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            renamed => renamed.and_then(|()| fs::remove_dir_all(doomed)),
        }
    }
}

/// Opens and locks a log, unless a process holds it.
pub fn hold(log: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).open(log)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn is_held(log: &Path) -> bool {
    File::open(log).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// False if it is still held after `patience`.
pub async fn wait_until_free(log: &Path, patience: Duration) -> bool {
    let started = Instant::now();
    while is_held(log) {
        if started.elapsed() > patience {
            return false;
        }
        tokio::time::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        )
        .await;
    }
    true
}
