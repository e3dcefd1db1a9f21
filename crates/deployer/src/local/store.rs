use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_jobmanager::{RecordStore, Stored};
use launcher_model::{Problem, Record};
use tokio::time::Instant;

use super::folder::{JobFolder, hold};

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

    /// A writer that was stopped in mid-write must not block the others for ever.
    async fn lock_record(&self) -> io::Result<File> {
        for _ in 0..5_000 {
            if let Some(lock) = hold(&self.0.join("record.lock"))? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Err(io::Error::other("another process holds its lock"))
    }

    fn write_record(&self, record: &Record) -> io::Result<()> {
        let draft = self.0.join("record.new");
        let mut file = File::create(&draft)?;
        file.write_all(record.to_json().as_bytes())?;
        // These two are promises, which must outlast a power cut.
        if record.committing || record.has_ended() {
            file.sync_data()?;
        }
        fs::rename(draft, self.record())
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
        if !self.0.exists() {
            return Ok(None);
        }
        let _lock = self.lock_record().await.map_err(|error| self.trouble(error))?;
        if self.read_record()?.is_none_or(|current| version_of(&current) != version) {
            return Ok(None);
        }
        self.write_record(record).map_err(|error| self.trouble(error))?;
        Ok(Some(version_of(record)))
    }

    /// Looks often while the record changes, and seldom while it does not.
    fn watch(&self) -> BoxStream<'static, Record> {
        let changes = stream::unfold((self.clone(), None), async |(folder, seen)| {
            let started = Instant::now();
            loop {
                let stamp = fs::metadata(folder.record())
                    .ok()
                    .map(|file| (file.ino(), file.len(), file.modified().ok()));
                if let Some(record) = (stamp != seen).then(|| folder.read_record().ok()?).flatten() {
                    return Some((record, (folder, stamp)));
                }
                tokio::time::sleep(
                    (started.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)),
                )
                .await;
            }
        });
        changes.boxed()
    }

    fn write_interval(&self) -> Duration {
        Duration::from_millis(20)
    }
}
