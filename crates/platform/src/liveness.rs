//! Noticing a JobManager that stands still, as one that was stopped or frozen does.
//!
//! It keeps touching a file. Locally its supervisor watches that, and on YARN a watchdog process. Either kills it, so
//! that a successor takes over. On Kubernetes a liveness probe does the same, with the same timeout.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use launcher_model::{Settings, text};
use rustix::process::{Signal, getppid, kill_process};

pub const FILE: &str = "heartbeat";
pub const INTERVAL: Duration = Duration::from_secs(1);
/// A busy machine can hold a healthy process up for some seconds.
pub const SHORTEST_TIMEOUT: Duration = Duration::from_secs(10);

pub fn timeout(settings: &Settings) -> Duration {
    settings.heartbeat_timeout.max(SHORTEST_TIMEOUT)
}

/// Keeps touching the file for as long as this process's runtime makes progress.
pub fn start_beating(path: &Path) -> io::Result<()> {
    let file = File::create(path)?;
    tokio::spawn(async move {
        loop {
            _ = file.set_modified(SystemTime::now());
            tokio::time::sleep(INTERVAL).await;
        }
    });
    Ok(())
}

fn last_beat(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// Measures the silence by counting its own checks. It reads no clock, so a machine that was suspended does not seem to have stood still.
pub struct Watch {
    path: PathBuf,
    last_beat: Option<SystemTime>,
    silence: Duration,
}

impl Watch {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last_beat: None, silence: Duration::ZERO }
    }

    /// Returns how long the JobManager has been silent. This must be called once in each [`INTERVAL`].
    pub fn check(&mut self) -> Duration {
        let beat = last_beat(&self.path);
        self.silence = if beat == self.last_beat { self.silence + INTERVAL } else { Duration::ZERO };
        self.last_beat = beat;
        self.silence
    }
}

/// Blocks for as long as this process's parent lives, and kills the parent if it stands still.
pub fn watch_parent(path: PathBuf, timeout: Duration) {
    let Some(parent) = getppid() else { return };
    let mut watch = Watch::new(path);
    while getppid() == Some(parent) {
        if watch.check() >= timeout {
            _ = kill_process(parent, Signal::KILL);
            eprintln!(
                "error: the JobManager was killed, since it stood still for {}",
                text::duration(timeout)
            );
            return;
        }
        std::thread::sleep(INTERVAL);
    }
}
