//! A job's task log, which is one file that its JobManagers have as their stdout.
//!
//! A log rolls by having a hole punched into its start, so those who follow it need not open another file.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use launcher_platform::LogStore;
use launcher_runtime::LogPipe;
use rustix::fs::{FallocateFlags, SeekFrom, fallocate, seek};

pub struct TaskLogFile {
    file: File,
    pipe: LogPipe,
    length_at_last_roll: AtomicU64,
}

impl TaskLogFile {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { pipe: LogPipe::new(file.try_clone()?), file, length_at_last_roll: AtomicU64::new(0) })
    }

    fn drop_older_lines(&self) -> io::Result<()> {
        let older = self.length_at_last_roll.swap(self.file.metadata()?.len(), Ordering::Relaxed);
        if older > 0 {
            fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, older)?;
        }
        Ok(())
    }
}

#[async_trait]
impl LogStore for TaskLogFile {
    fn append(&self, lines: &str) {
        self.pipe.append(lines);
    }

    async fn flush(&self) {
        LogStore::flush(&self.pipe).await;
    }

    fn roll(&self) {
        if let Err(error) = self.drop_older_lines() {
            tracing::warn!("cannot drop the older part of the task log: {error}");
        }
    }
}

/// Opens the log at the block where its lines start. The first line may begin with the zeros of the hole.
pub fn open(path: &std::path::Path) -> io::Result<File> {
    let file = File::open(path)?;
    // An empty file has no data to seek to, and is then read from its start.
    _ = seek(&file, SeekFrom::Data(0));
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_roll_frees_what_came_before_the_previous_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = TaskLogFile::new(File::options().append(true).open(&file).unwrap()).unwrap();
        for letter in ["a", "b", "c"] {
            log.append(&(letter.repeat(1 << 20) + "\n"));
            log.flush().await;
            log.roll();
        }
        let kept = io::read_to_string(open(file.path()).unwrap()).unwrap();
        assert!(kept.len() < 3 << 19);
        assert!(kept.trim_start_matches('\0') == "c".repeat(1 << 20) + "\n");
    }
}
