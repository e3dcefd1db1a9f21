//! The supervisor of a local job, which stands in for a cluster's restarts and garbage collection.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use jiff::Timestamp;
use launcher_model::text;
use launcher_platform::{RecordStore, liveness, update};
use launcher_runtime::blocking::block_in_place;
use launcher_runtime::process::{role_command, termination};

use crate::cleanup::release;
use crate::folder::{JobFolder, is_locked, remove_abandoned};

/// A task that meets a full disk removes its own files at once, so the disk must be full at this many checks in a row.
const FULL_DISK_CHECKS: u32 = 3;

#[tracing::instrument(name = "supervisor", level = "error", skip_all, fields(job = folder.file_name().and_then(|id| id.to_str())))]
pub async fn supervise(folder: PathBuf) -> anyhow::Result<()> {
    // A session of its own keeps the terminal's signals away, since the client decides what Ctrl-C means.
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
    let mut times_full = 0;
    while times_full < FULL_DISK_CHECKS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        times_full = if block_in_place(|| folder.is_full()) { times_full + 1 } else { 0 };
    }
}

async fn await_silence(folder: &JobFolder, timeout: Duration) {
    let mut watch = liveness::Watch::new(folder.heartbeat());
    while watch.check() < timeout {
        tokio::time::sleep(liveness::INTERVAL).await;
    }
}

/// Restarts the JobManager until the job has ended or no restart is left. The result is the reason with which to fail
/// a job that has not ended.
async fn keep_job_manager(folder: &JobFolder) -> anyhow::Result<String> {
    let spec = folder.read_spec().context("cannot read the job")?;
    let settings = &spec.job.settings;
    let mut last_exit = String::new();
    for _ in 0..=settings.max_job_manager_restarts {
        let mut command = tokio::process::Command::from(role_command("local-jobmanager")?);
        let mut child = command.arg(&folder.0).kill_on_drop(true).spawn()?;
        let exit_deadline = async {
            folder.watch().any(|record| std::future::ready(record.has_ended())).await;
            tokio::time::sleep(settings.kill_grace + Duration::from_secs(3)).await;
        };
        tokio::select! {
            status = child.wait() => last_exit = status?.to_string(),
            () = exit_deadline => break,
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

async fn remove_expired(jobs: &Path) {
    _ = remove_abandoned(jobs);
    for folder in JobFolder::all_in(jobs).unwrap_or_default() {
        let Ok(Some(record)) = folder.read_record() else { continue };
        if record.has_expired(Timestamp::now()) && !is_locked(&folder.job_manager_log()) {
            _ = folder.remove_run(&record.run).await;
        }
    }
}
