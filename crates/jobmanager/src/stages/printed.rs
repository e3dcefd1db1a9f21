//! Keeping what a job prints, so that it reaches its user whenever they ask for it.

use std::io::{self, Write};
use std::path::Path;

use launcher_history::Archive;
use launcher_model::{Printed, PrintedCopy, Record, Wait, limits, text};
use launcher_runtime::blocking::{block_in_place, on_thread};
use launcher_storage::bundle;
use tempfile::NamedTempFile;

use crate::results::{HeldStage, Unreadable};
use crate::{Fatal, JobManager};

pub struct Kept {
    pub printed: Printed,
    /// Why the result is stored nowhere, so that only an attached client can get it.
    pub obstacle: Option<String>,
}

/// A result on its way from the TaskManagers.
struct Spool {
    /// The first bytes, of which the record may keep some.
    head: Vec<u8>,
    bytes: u64,
    holds_secret: bool,
    /// This is made once the result turns out to be too long for the record, or to hold a secret.
    encoder: Option<zstd::Encoder<'static, NamedTempFile>>,
}

/// The job's failure when no client takes a result that cannot be kept.
pub fn undeliverable(obstacle: &str) -> Fatal {
    Fatal(format!(
        "{obstacle}; give the stage a `write`, or keep `run` attached to the end and without `-o json`"
    ))
}

pub fn too_long() -> String {
    format!("the job prints more than the {} that are kept", text::size(limits::PRINTED_BYTES))
}

/// The most that can be kept of this job's result, after compression.
pub fn compressed_limit(job: &JobManager) -> u64 {
    let has_history = job.journal.read(|record| record.history.is_some());
    if has_history { u64::MAX } else { job.host.printed.limit() }
}

fn past_target_limit(job: &JobManager) -> String {
    let limit = text::size(job.host.printed.limit());
    format!("what the job prints compresses to more than the {limit} that are kept without `history.dir`")
}

/// Why a result that begins with these outputs cannot be kept, if that shows already.
pub async fn find_obstacle(job: &JobManager, stages: &[HeldStage]) -> Option<String> {
    let (_, obstacle) = Spool::read(job, stages).await.ok()?;
    obstacle
}

/// Stores the result with the record and in the history, as far as they take it.
pub async fn keep(job: &JobManager, stages: &[HeldStage]) -> Result<Kept, Unreadable> {
    let (spool, obstacle) = Spool::read(job, stages).await?;
    let mut printed =
        Printed { truncated: spool.is_past_record(), holds_secret: spool.holds_secret, ..Printed::default() };
    if !spool.holds_secret {
        printed.bytes = whole_lines_within(spool.head, limits::KEPT_PRINTED_BYTES);
    }
    if obstacle.is_some() {
        return Ok(Kept { printed, obstacle });
    }
    let Some(encoder) = spool.encoder else { return Ok(Kept { printed, obstacle: None }) };
    job.journal.set_waiting(Some(Wait::own_work("storing what the job printed")));
    let stored = store(job, &printed, encoder).await;
    job.journal.set_waiting(None);
    Ok(match stored {
        Ok(copy) => Kept { printed: Printed { copy: Some(copy), ..printed }, obstacle: None },
        Err(obstacle) => Kept { printed, obstacle: Some(obstacle) },
    })
}

pub fn new_encoder(folder: &Path) -> io::Result<zstd::Encoder<'static, NamedTempFile>> {
    let mut encoder = zstd::Encoder::new(NamedTempFile::new_in(folder)?, 1)?;
    encoder.include_checksum(true)?;
    Ok(encoder)
}

/// `printed` says whether the file must be kept as a secret is.
pub async fn store(
    job: &JobManager,
    printed: &Printed,
    encoder: zstd::Encoder<'static, NamedTempFile>,
) -> Result<PrintedCopy, String> {
    let (file, mut copy) = on_thread(move || finish(encoder)).await.map_err(|error| cannot_keep(&error))?;
    let record = Record { printed: printed.clone(), ..job.journal.read(Record::clone) };

    let mut obstacles = Vec::new();
    if let Some(history) = &record.history {
        let archive = Archive::new(&job.host.stores, &history.folder);
        let record = record.clone();
        let described = copy.clone();
        let source = file.path().to_owned();
        match on_thread(move || archive.store_printed(&record, &described, &source)).await {
            Ok(()) => copy.in_history = true,
            Err(problem) => obstacles.push(cannot_keep(&problem.message)),
        }
    }
    if copy.len > job.host.printed.limit() {
        obstacles.push(past_target_limit(job));
    } else {
        match job.host.printed.store(&record, &copy, file.path()).await {
            Ok(()) => copy.on_target = true,
            Err(problem) => obstacles.push(cannot_keep(&problem.to_reason())),
        }
    }
    if copy.on_target || copy.in_history { Ok(copy) } else { Err(obstacles.join("; ")) }
}

/// Completes the compressed file, and describes it as a copy that is stored nowhere yet.
fn finish(encoder: zstd::Encoder<'static, NamedTempFile>) -> io::Result<(NamedTempFile, PrintedCopy)> {
    let file = encoder.finish()?;
    let len = file.as_file().metadata()?.len();
    let digest = bundle::digest(file.path())?;
    Ok((file, PrintedCopy { len, digest, on_target: false, in_history: false }))
}

fn cannot_keep(cause: &dyn std::fmt::Display) -> String {
    format!("cannot keep what the job printed: {cause}")
}

impl Spool {
    /// Stops at the first obstacle to keeping the result, and returns that too.
    async fn read(job: &JobManager, stages: &[HeldStage]) -> Result<(Self, Option<String>), Unreadable> {
        let mut spool = Self { head: Vec::new(), bytes: 0, holds_secret: false, encoder: None };
        let limit = compressed_limit(job);
        let is_too_long = stages.iter().map(|held| held.bytes).sum::<u64>() > limits::PRINTED_BYTES;
        for held in stages {
            let mut reader = held.read(true);
            while let Some(chunk) = reader.next().await? {
                spool.holds_secret |= reader.has_seen_secret;
                let obstacle = match spool.push(&chunk.data, &job.host.work_folder) {
                    Err(error) => cannot_keep(&error),
                    Ok(_) if is_too_long && spool.is_past_record() => too_long(),
                    Ok(compressed_bytes) if compressed_bytes > limit => past_target_limit(job),
                    Ok(_) => continue,
                };
                return Ok((spool, Some(obstacle)));
            }
        }
        Ok((spool, None))
    }

    /// Whether the record cannot hold the whole result.
    fn is_past_record(&self) -> bool {
        self.holds_secret || self.bytes > limits::KEPT_PRINTED_BYTES as u64
    }

    /// Returns the length of the compressed file so far.
    fn push(&mut self, chunk: &[u8], folder: &Path) -> io::Result<u64> {
        self.bytes += chunk.len() as u64;
        if let Some(encoder) = &mut self.encoder {
            block_in_place(|| encoder.write_all(chunk))?;
            return Ok(encoder.get_ref().as_file().metadata()?.len());
        }
        self.head.extend_from_slice(chunk);
        if self.is_past_record() {
            let mut encoder = new_encoder(folder)?;
            encoder.write_all(&self.head)?;
            self.encoder = Some(encoder);
        }
        Ok(0)
    }
}

/// Cuts at a line end if there is one.
fn whole_lines_within(mut bytes: Vec<u8>, limit: usize) -> Vec<u8> {
    if bytes.len() > limit {
        let line_end = bytes[..limit].iter().rposition(|&byte| byte == b'\n');
        bytes.truncate(line_end.map_or(limit, |newline| newline + 1));
    }
    bytes
}
