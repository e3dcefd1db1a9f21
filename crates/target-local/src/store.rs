//! A job's folder as the store of its record and of what it printed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{PrintedCopy, Problem, Record};
use launcher_platform::{PrintedStore, RecordStore, Stored};
use launcher_runtime::blocking::block_in_place;
use tokio::time::Instant;

use crate::folder::{JobFolder, await_lock, file_polling};

/// The supervisor ends a job whose disk is full within this time, which makes room.
const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(20);
const FULL_DISK_PAUSE: Duration = Duration::from_millis(200);

impl JobFolder {
    fn write_record(&self, record: &Record) -> io::Result<()> {
        let draft = self.0.join("record.new");
        let mut file = File::create(&draft)?;
        file.write_all(record.to_json().as_bytes())?;
        // Others act on the decision to commit and on the job's end, so these two must outlast a power cut.
        let must_be_durable = record.commit.is_decided() || record.has_ended();
        if must_be_durable {
            file.sync_data()?;
        }
        fs::rename(draft, self.record())?;
        if must_be_durable {
            launcher_storage::sync_folder(&self.0)?;
        }
        Ok(())
    }
}

/// Tells two versions of a file apart without reading it.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    len: u64,
    modified: Option<SystemTime>,
}

impl FileStamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self { inode: metadata.ino(), len: metadata.len(), modified: metadata.modified().ok() })
    }
}

fn version_of(record: &Record) -> String {
    format!("{}-{}", record.run, record.revision)
}

#[async_trait]
impl RecordStore for JobFolder {
    async fn load(&self) -> Result<Option<Stored>, Problem> {
        Ok(self.read_record()?.map(|record| Stored { version: version_of(&record), record }))
    }

    async fn replace(&self, record: &Record, version: &str) -> Result<Option<String>, Problem> {
        let started = Instant::now();
        loop {
            let lock = match await_lock(&self.0.join("record.lock")).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                lock => lock.map_err(|error| self.record_problem(error))?,
            };
            if self.read_record()?.is_none_or(|current| version_of(&current) != version) {
                return Ok(None);
            }
            match self.write_record(record) {
                Ok(()) => return Ok(Some(version_of(record))),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error)
                    if launcher_storage::is_out_of_space(&error) && started.elapsed() < FULL_DISK_TIMEOUT =>
                {
                    drop(lock)
                }
                Err(error) => return Err(self.record_problem(error)),
            }
            tokio::time::sleep(FULL_DISK_PAUSE).await;
        }
    }

    /// Looks often while the record changes, and seldom while it does not.
    fn watch(&self) -> BoxStream<'static, Record> {
        let changes = stream::unfold((self.clone(), None), async |(folder, seen)| {
            let backoff = file_polling();
            loop {
                let stamp = FileStamp::of(&folder.record());
                if stamp != seen
                    && let Ok(Some(record)) = folder.read_record()
                {
                    return Some((record, (folder, stamp)));
                }
                backoff.sleep().await;
            }
        });
        changes.boxed()
    }

    fn write_interval(&self) -> Duration {
        Duration::from_millis(20)
    }
}

#[async_trait]
impl PrintedStore for JobFolder {
    /// The file is within the job's folder already.
    async fn store(&self, _: &Record, copy: &PrintedCopy, file: &Path) -> Result<(), Problem> {
        let kept = self.0.join(copy.file_name());
        let moved = block_in_place(|| File::open(file)?.sync_data().and_then(|()| fs::rename(file, &kept)));
        moved.map_err(|error| Problem::new(format!("{}: {error}", kept.display())))
    }
}
