//! A local job's folder, and the locks that tell which of its processes live.
//!
//! Each process gets its log as a locked file. The kernel drops the lock when the process ends,
//! however it ends, so a held lock also proves that a noted process id is still that process's.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use launcher_model::{JobId, JobSpec, Problem, Record};
use launcher_platform::liveness;
use launcher_runtime::Backoff;
use launcher_storage::{bundle, is_out_of_space, remove_tree, unless_missing};
use serde::{Deserialize, Serialize};

/// The next version of the record may be this much larger than the current one.
const SPARE_BYTES: u64 = 64 << 10;
/// This is longer than it takes by default until a JobManager that stands still is killed.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
/// A job's folder has these names while it is being made, and while it is being removed.
pub const DRAFT_PREFIX: &str = ".new-";
const REMOVED_PREFIX: &str = ".old-";
/// Neither takes this long, unless its process has ended.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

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

    /// The supervisor and the JobManager share the lock on this file.
    pub fn job_manager_log(&self) -> PathBuf {
        self.0.join("jobmanager.log")
    }

    /// This folder holds all that is removed when the job ends, including the credentials.
    pub fn runtime(&self) -> PathBuf {
        self.0.join("runtime")
    }

    pub fn spec(&self) -> PathBuf {
        self.runtime().join("spec.json")
    }

    pub fn bundle(&self) -> PathBuf {
        self.runtime().join(bundle::FILE_NAME)
    }

    pub fn heartbeat(&self) -> PathBuf {
        self.runtime().join(liveness::FILE)
    }

    pub fn task_managers(&self) -> PathBuf {
        self.runtime().join("taskmanagers")
    }

    pub fn read_spec(&self) -> io::Result<LocalSpec> {
        Ok(serde_json::from_slice(&fs::read(self.spec())?)?)
    }

    pub fn read_record(&self) -> Result<Option<Record>, Problem> {
        let json = unless_missing(fs::read(self.record())).map_err(|error| self.record_problem(error))?;
        let Some(json) = json else { return Ok(None) };
        Record::from_json(&json).map(Some).map_err(|problem| self.record_problem(problem.to_reason()))
    }

    pub fn record_problem(&self, error: impl std::fmt::Display) -> Problem {
        Problem::new(format!("{}: {error}", self.record().display()))
            .hint("check the disk, or remove the job's folder")
    }

    /// Whether the disk has no room for another version of the record. It tries a write, since only that reveals a quota.
    pub fn is_full(&self) -> bool {
        let needed = self.record().metadata().map_or(0, |record| record.len()) + SPARE_BYTES;
        let trial = tempfile::tempfile_in(&self.0)
            .and_then(|mut file| io::copy(&mut io::repeat(1).take(needed), &mut file));
        trial.is_err_and(|error| is_out_of_space(&error))
    }

    pub fn full_disk_reason(&self) -> String {
        format!(
            "the disk that holds {} is full; free some space, or set LAUNCHER_STATE_DIR to a larger disk",
            self.0.display()
        )
    }

    /// While the lock is held, the folder stays that run's. Returns `None` if it is gone, or is another run's by now.
    pub async fn lock_run(&self, run: &str) -> io::Result<Option<File>> {
        let Some(lock) = unless_missing(await_lock(&self.0.join("run.lock")).await)? else { return Ok(None) };
        if self.holds_run(run) { Ok(Some(lock)) } else { Ok(None) }
    }

    pub fn holds_run(&self, run: &str) -> bool {
        matches!(self.read_record(), Ok(Some(record)) if record.run == run)
    }

    /// The folder is renamed first, so the id is free at once, even if the removal is cut short.
    pub async fn remove_run(&self, run: &str) -> io::Result<()> {
        let Some(lock) = self.lock_run(run).await? else { return Ok(()) };
        let renamed = self.0.with_file_name(format!("{REMOVED_PREFIX}{}", fastrand::u64(..)));
        fs::rename(&self.0, &renamed)?;
        // On NFS a folder cannot be removed while a file in it is open.
        drop(lock);
        tokio::task::spawn_blocking(move || remove_tree(&renamed)).await?
    }
}

/// Removes the folders that a process was making or removing when it ended. They can hold credentials.
pub fn remove_abandoned(jobs: &Path) -> io::Result<()> {
    for entry in fs::read_dir(jobs)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name.starts_with(DRAFT_PREFIX) || name.starts_with(REMOVED_PREFIX))
            && entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
        {
            remove_tree(&entry.path())?;
        }
    }
    Ok(())
}

/// Gives up in the end, since a process that stands still with the lock must not block the others for ever.
pub async fn await_lock(file: &Path) -> io::Result<File> {
    let backoff = file_polling();
    while backoff.elapsed() < LOCK_TIMEOUT {
        if let Some(lock) = try_lock(file)? {
            return Ok(lock);
        }
        backoff.sleep().await;
    }
    Err(io::Error::other(format!("another process holds {}", file.display())))
}

/// The pauses between looks at a job's files and locks.
pub fn file_polling() -> Backoff {
    Backoff::eager(Duration::from_millis(1), Duration::from_millis(50))
}

/// Opens and locks a file. Returns `None` if another process holds the lock.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn is_locked(log: &Path) -> bool {
    File::open(log).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Returns after `timeout` even if the log is still locked.
pub async fn wait_until_unlocked(log: &Path, timeout: Duration) {
    let backoff = file_polling();
    while is_locked(log) && backoff.elapsed() <= timeout {
        backoff.sleep().await;
    }
}
