//! A local job's JobManager, and the supervisor that stands in for a cluster's restarts and garbage collection.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use jiff::Timestamp;
use launcher_jobmanager::{Exit, Host, RecordStore, update};
use launcher_model::{Record, text};
use launcher_rpc::Credentials;
use launcher_runtime::LogPipe;
use launcher_runtime::blocking::block_in_place;
use launcher_runtime::process::{role_command, termination};
use launcher_storage::{Staging, Stores, remove_tree};

use super::folder::{JobFolder, is_held};
use super::platform::Processes;
use crate::liveness;

/// A task that has met a full disk gives its own files back at once, so it takes several looks in a row.
const FULL_DISK_LOOKS: u32 = 3;

pub async fn job_manager(folder: PathBuf) -> anyhow::Result<ExitCode> {
    let stop = termination()?;
    let folder = JobFolder(folder);
    let spec = folder.read_spec().context("cannot read the job")?;
    liveness::start_beating(&folder.heartbeat()).context("cannot write in the job's folder")?;
    let host = Host {
        stores: Stores::from_environment(),
        spec: spec.job.clone(),
        credentials: Credentials::read(&folder.runtime()).context("cannot read the job's credentials")?,
        records: Arc::new(folder.clone()),
        platform: Arc::new(Processes::new(folder.clone(), spec)),
        log: Arc::new(LogPipe::new(std::io::stdout())),
        printed: Arc::new(folder.clone()),
        listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        metrics_host: Ipv4Addr::LOCALHOST.to_string(),
        bundle: Some(folder.bundle()),
        work_folder: folder.runtime(),
    };
    if launcher_jobmanager::run(host, stop).await? == Exit::Left {
        return Ok(ExitCode::FAILURE);
    }
    if let Some(record) = folder.read_record()? {
        release(&folder, &record).await;
    }
    Ok(ExitCode::SUCCESS)
}

#[tracing::instrument(name = "supervisor", level = "error", skip_all, fields(job = folder.file_name().and_then(|id| id.to_str())))]
pub async fn supervise(folder: PathBuf) -> anyhow::Result<()> {
    // Out of the terminal's reach: the client decides what Ctrl-C means.
    _ = rustix::process::setsid();
    let stop = termination()?;
    let folder = JobFolder(folder);
    let jobs = folder.0.parent().map(Path::to_owned).unwrap_or_default();
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || runtime.block_on(remove_expired(&jobs)));
    let reason = tokio::select! {
        reason = keep_job_manager(&folder) => reason?,
        () = await_full_disk(&folder) => folder.full_disk_reason(),
        () = stop => match folder.read_record()? {
            // The next command that looks at the job starts a JobManager, which completes the commit.
            Some(record) if record.commit.is_decided() && !record.has_ended() => return Ok(()),
            _ => "the job's supervisor was told to stop, as at a shutdown of the machine".to_owned(),
        },
    };
    // The job's data goes first, since a full disk would refuse the record.
    if let Some(record) = folder.read_record()? {
        release(&folder, &record).await;
        update(&folder, |record| record.abandon(&reason, Timestamp::now())).await?;
    }
    Ok(())
}

async fn await_full_disk(folder: &JobFolder) {
    let mut looks = 0;
    while looks < FULL_DISK_LOOKS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        looks = if block_in_place(|| folder.is_full()) { looks + 1 } else { 0 };
    }
}

async fn await_silence(folder: &JobFolder, timeout: Duration) {
    let mut watch = liveness::Watch::new(folder.heartbeat());
    while watch.look() < timeout {
        tokio::time::sleep(liveness::INTERVAL).await;
    }
}

/// Returns once the job has ended or cannot go on, with the reason for the latter.
async fn keep_job_manager(folder: &JobFolder) -> anyhow::Result<String> {
    let spec = folder.read_spec().context("cannot read the job")?;
    let settings = &spec.job.settings;
    let mut last_exit = String::new();
    for _ in 0..=settings.max_job_manager_restarts {
        let mut command = tokio::process::Command::from(role_command("local-jobmanager")?);
        let mut child = command.arg(&folder.0).kill_on_drop(true).spawn()?;
        let overstays = async {
            folder.watch().any(|record| std::future::ready(record.has_ended())).await;
            tokio::time::sleep(settings.kill_grace + Duration::from_secs(3)).await;
        };
        tokio::select! {
            status = child.wait() => last_exit = status?.to_string(),
            () = overstays => break,
            () = await_silence(folder, liveness::timeout(settings)) => {
                child.kill().await?;
                last_exit = format!("a kill after it had stood still for {}", text::duration(liveness::timeout(settings)));
            }
        }
        if folder.read_record()?.is_none_or(|record| record.has_ended()) {
            break;
        }
        tracing::warn!("the JobManager ended with {last_exit}");
    }
    let losses = text::count(settings.max_job_manager_restarts as usize + 1, "time");
    let log = folder.job_manager_log();
    Ok(format!(
        "the JobManager was lost {losses}, last with {last_exit}, which is past `jobmanager.max-restarts`; see {}",
        log.display()
    ))
}

/// Ends the TaskManagers of an ended job, and removes all but its record and logs.
pub async fn release(folder: &JobFolder, record: &Record) {
    // Without the lock, as on a disk with no room for its file, the record alone must show whose folder it is.
    let _lock = folder.lock_run(&record.run).await;
    if !folder.holds_run(&record.run) {
        return;
    }
    if let Ok(spec) = folder.read_spec() {
        Processes::new(folder.clone(), spec).stop_all().await;
    }
    if !record.commit.is_decided() {
        let stores = Stores::from_environment();
        for output in &record.staged {
            _ = Staging::new(&stores, output, &record.run).remove();
        }
    }
    if let Err(error) = block_in_place(|| remove_tree(&folder.runtime())) {
        tracing::warn!("cannot remove all of {}: {error}", folder.runtime().display());
    }
}

async fn remove_expired(jobs: &Path) {
    for folder in JobFolder::all_in(jobs).unwrap_or_default() {
        let Ok(Some(record)) = folder.read_record() else { continue };
        if record.has_expired(Timestamp::now()) && !is_held(&folder.job_manager_log()) {
            _ = folder.remove_run(&record.run).await;
        }
    }
}
