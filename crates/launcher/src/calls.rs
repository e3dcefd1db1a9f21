//! Remembers how this user ran each job, so that `replay` can read the same job again.
//!
//! Nothing that looks like a secret is kept. No other command fails because a job's file is missing.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use launcher_config::may_be_secret;
use launcher_model::{JobId, Record, text};
use serde::{Deserialize, Serialize};

use crate::arguments::{JobCall, Run};
use crate::sites;

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The run of the job that this call made.
    run: String,
    pub working_directory: PathBuf,
    pub defines: Vec<String>,
    /// The keys of the `-D` options that are left out of `defines`.
    pub secret_keys: Vec<String>,
    /// It is `None` if an argument may be a secret.
    pub job: Option<JobCall>,
    /// The jobs that a program executed before this one.
    pub earlier_jobs: Vec<JobId>,
}

fn folder() -> Option<PathBuf> {
    Some(launcher_config::state_directory().ok()?.join("calls"))
}

pub fn remember(record: &Record, arguments: &Run, earlier_jobs: &[JobId]) {
    if let Err(error) = write(record, arguments, earlier_jobs) {
        tracing::debug!("cannot note the job for `replay`: {error}");
    }
}

fn write(record: &Record, arguments: &Run, earlier_jobs: &[JobId]) -> io::Result<()> {
    let Some(folder) = folder() else { return Ok(()) };
    let defines = arguments.options.defines.iter().chain(&arguments.options.flink.yarn_defines);
    let (secret, plain): (Vec<_>, Vec<_>) = defines.cloned().partition(|define| may_hold_secret(define));
    let words = arguments.job.arguments();
    let with_value = |(index, word): (usize, &String)| match words.get(index + 1) {
        Some(value) if word.starts_with('-') && !word.contains('=') => format!("{word}={value}"),
        _ => word.clone(),
    };
    let has_secret_argument = words.iter().enumerate().map(with_value).any(|word| may_hold_secret(&word));
    let call = Call {
        run: record.run.clone(),
        working_directory: std::env::current_dir()?,
        defines: plain,
        secret_keys: secret.iter().filter_map(|define| Some(define.split_once('=')?.0.to_owned())).collect(),
        job: if has_secret_argument { None } else { Some(arguments.job.clone()) },
        earlier_jobs: earlier_jobs.to_vec(),
    };
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    fs::write(folder.join(record.status.id.as_str()), serde_json::to_vec(&call)?)?;
    sites::remove_expired(&folder);
    Ok(())
}

/// `word` is `key=value` or a value.
fn may_hold_secret(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| may_be_secret(name, value))
        || text::without_credentials(word) != word
}

/// Returns `None` if this user did not start the record's run from this machine.
pub fn recall(record: &Record) -> Option<Call> {
    let json = fs::read(folder()?.join(record.status.id.as_str())).ok()?;
    serde_json::from_slice(&json).ok().filter(|call: &Call| call.run == record.run)
}
