use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{PrintedCopy, Problem, Record};
use launcher_platform::{PrintedStore, RecordStore, Stored};
use launcher_runtime::blocking::block_in_place;
use tokio::time::Instant;

use crate::folder::{JobFolder, await_lock, file_polling, is_out_of_space};

/// The supervisor ends a job whose disk is full within this time, which makes room.
const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(20);
const FULL_DISK_PAUSE: Duration = Duration::from_millis(200);

impl JobFolder {
    pub fn read_record(&self) -> Result<Option<Record>, Problem> {
        match fs::read(self.record()) {
            Ok(json) => {
                Record::from_json(&json).map(Some).map_err(|problem| self.trouble(problem.to_reason()))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.trouble(error)),
        }
    }

    fn write_record(&self, record: &Record) -> io::Result<()> {
        let draft = self.0.join("record.new");
        let mut file = File::create(&draft)?;
        file.write_all(record.to_json().as_bytes())?;
        // These two are promises, which must outlast a power cut.
        let is_promise = record.commit.is_decided() || record.has_ended();
        if is_promise {
            file.sync_data()?;
        }
        fs::rename(draft, self.record())?;
        if is_promise {
            launcher_storage::sync_folder(&self.0)?;
        }
        Ok(())
    }

    fn trouble(&self, error: impl std::fmt::Display) -> Problem {
        Problem::new(format!("{}: {error}", self.record().display()))
            .hint("check the disk, or remove the job's folder")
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
                lock => lock.map_err(|error| self.trouble(error))?,
            };
            if self.read_record()?.is_none_or(|current| version_of(&current) != version) {
                return Ok(None);
            }
            match self.write_record(record) {
                Ok(()) => return Ok(Some(version_of(record))),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) if is_out_of_space(&error) && started.elapsed() < FULL_DISK_TIMEOUT => drop(lock),
                Err(error) => return Err(self.trouble(error)),
            }
            tokio::time::sleep(FULL_DISK_PAUSE).await;
        }
    }

    /// Looks often while the record changes, and seldom while it does not.
    fn watch(&self) -> BoxStream<'static, Record> {
        let changes = stream::unfold((self.clone(), None), async |(folder, seen)| {
            let backoff = file_polling();
            loop {
                let stamp = fs::metadata(folder.record())
                    .ok()
                    .map(|file| (file.ino(), file.len(), file.modified().ok()));
                if let Some(record) = (stamp != seen).then(|| folder.read_record().ok()?).flatten() {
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
