//! Keeps a job's record on HDFS, with compare-and-swap.
//!
//! Each version of the record is a file of its own. The name of one empty file, the head, says which version counts.
//! A writer stores its version and then renames the head that it read. Only one writer can rename a given head,
//! and no head's name is used twice.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use launcher_model::{HdfsUrl, JobId, Problem, Record};
use launcher_platform::{RecordStore, Stored};
use launcher_runtime::Backoff;
use launcher_storage::unless_missing;
use parking_lot::Mutex;

use crate::folder::{JobFolder, PRIVATE_FILE, hdfs_problem, names_in};

const HEAD_PREFIX: &str = "head.";
const MAX_TRIES: usize = 100;
/// A submission builds the job's folder under a name with this prefix, and then renames it.
pub const DRAFT_PREFIX: &str = ".new-";
/// Each JobManager looks at this many other jobs, which keeps expired ones a small share of all.
const SWEPT_JOBS: usize = 16;
const DRAFT_RETENTION_MS: u64 = 86_400_000;

#[derive(Clone)]
pub struct HdfsStore {
    pub folder: JobFolder,
    /// This caches the record, so that a load takes one call to the NameNode while the head is unchanged.
    latest: Arc<Mutex<Option<Stored>>>,
}

impl HdfsStore {
    pub fn new(folder: JobFolder) -> Self {
        Self { folder, latest: Arc::default() }
    }

    /// Reads the cached record, without a call to HDFS.
    pub fn peek<T>(&self, read: impl FnOnce(&Record) -> T) -> Option<T> {
        self.latest.lock().as_ref().map(|stored| read(&stored.record))
    }

    /// Writes the first version. This is no swap, so nobody else may know the folder yet.
    pub async fn create(&self, record: &Record) -> io::Result<()> {
        let version = new_version(record);
        let head = self.head(&version);
        let write_head = self.folder.hdfs.write(&head.path, PRIVATE_FILE, &[]);
        tokio::try_join!(self.write_content(record, &version), write_head)?;
        Ok(())
    }

    /// Removes the job's folder if its record `is_due`. A folder without a head is left over from an interrupted
    /// removal, and is always removed.
    pub async fn remove_if(&self, is_due: impl Fn(&Record) -> bool + Send) -> Result<(), Problem> {
        let JobFolder { hdfs, url } = &self.folder;
        for _ in 0..MAX_TRIES {
            let names = names_in(hdfs, url).await?;
            let Some(version) = names.iter().find_map(|name| name.strip_prefix(HEAD_PREFIX)) else {
                for name in names {
                    hdfs.remove_all(&url.join(&name).path).await.map_err(hdfs_problem(url))?;
                }
                return hdfs.remove_if_empty(&url.path).await.map_err(hdfs_problem(url));
            };
            match self.read(version).await? {
                Some(stored) if !is_due(&stored.record) => return Ok(()),
                // The head is renamed first, as in any swap, so that no writer finds a head without a record.
                Some(_) => {
                    let tombstone = url.join(&format!("removed.{version}"));
                    let renamed = hdfs.rename(&self.head(version).path, &tombstone.path).await;
                    unless_missing(renamed).map_err(hdfs_problem(url))?;
                }
                None => {}
            }
        }
        Err(too_busy())
    }

    /// Removes some of this user's other jobs whose retention is over, and drafts of submissions that died.
    pub async fn sweep_neighbours(&self) -> Result<(), Problem> {
        let hdfs = &self.folder.hdfs;
        let jobs = self.folder.url.join("..");
        let now = Timestamp::now();
        let entries = hdfs.list(&jobs.path, usize::MAX).await.map_err(hdfs_problem(&jobs))?;
        for entry in fastrand::choose_multiple(entries, SWEPT_JOBS) {
            let name = entry.path.rsplit('/').next().unwrap_or_default();
            if name.parse::<JobId>().is_ok() {
                let neighbour = Self::new(JobFolder { hdfs: hdfs.clone(), url: jobs.join(name) });
                _ = neighbour.remove_if(|record| record.has_expired(now)).await;
            } else if name.starts_with(DRAFT_PREFIX)
                && entry.modification_time + DRAFT_RETENTION_MS < now.as_millisecond() as u64
            {
                _ = hdfs.remove_all(&entry.path).await;
            }
        }
        Ok(())
    }

    fn head(&self, version: &str) -> HdfsUrl {
        self.folder.url.join(&format!("{HEAD_PREFIX}{version}"))
    }

    fn content(&self, version: &str) -> HdfsUrl {
        let (run, rest) = version.split_once('.').unwrap_or_default();
        self.folder.url.join(run).join(&format!("record.{rest}.json"))
    }

    async fn write_content(&self, record: &Record, version: &str) -> io::Result<()> {
        self.folder.hdfs.write(&self.content(version).path, PRIVATE_FILE, record.to_json().as_bytes()).await
    }

    async fn write_and_swap(&self, record: &Record, old: &str, new: &str) -> io::Result<()> {
        self.write_content(record, new).await?;
        self.folder.hdfs.rename(&self.head(old).path, &self.head(new).path).await
    }

    async fn current_version(&self) -> Result<Option<String>, Problem> {
        let names = names_in(&self.folder.hdfs, &self.folder.url).await?;
        Ok(names.iter().find_map(|name| name.strip_prefix(HEAD_PREFIX)).map(str::to_owned))
    }

    /// Returns `None` if the version's file is gone because a writer has replaced it.
    async fn read(&self, version: &str) -> Result<Option<Stored>, Problem> {
        if let Some(cached) = self.latest.lock().as_ref()
            && cached.version == version
        {
            return Ok(Some(cached.clone()));
        }
        let file = self.content(version);
        let json = match self.folder.hdfs.read(&file.path).await {
            Err(_) if self.current_version().await?.as_deref() != Some(version) => return Ok(None),
            json => json.map_err(hdfs_problem(&file))?,
        };
        let record = Record::from_json(&json)
            .map_err(|problem| Problem { message: format!("{file}: {}", problem.message), ..problem })?;
        let stored = Stored { record, version: version.to_owned() };
        *self.latest.lock() = Some(stored.clone());
        Ok(Some(stored))
    }
}

fn too_busy() -> Problem {
    Problem::new("the job's record changes too fast to be read").hint("try again")
}

fn new_version(record: &Record) -> String {
    format!("{}.{}-{:08x}", record.run, record.revision, fastrand::u32(..))
}

#[async_trait]
impl RecordStore for HdfsStore {
    async fn load(&self) -> Result<Option<Stored>, Problem> {
        for _ in 0..MAX_TRIES {
            let Some(version) = self.current_version().await? else { return Ok(None) };
            if let Some(stored) = self.read(&version).await? {
                return Ok(Some(stored));
            }
        }
        Err(too_busy())
    }

    async fn replace(&self, record: &Record, old: &str) -> Result<Option<String>, Problem> {
        let hdfs = &self.folder.hdfs;
        let new = new_version(record);
        let swapped = self.write_and_swap(record, old, &new).await;
        // A missing head means that another writer was first. After any other error the rename may have happened,
        // so both versions must stay.
        let has_won = unless_missing(swapped).map_err(hdfs_problem(&self.folder.url))?.is_some();
        if !has_won {
            _ = hdfs.remove_all(&self.content(&new).path).await;
            return Ok(None);
        }
        _ = hdfs.remove_all(&self.content(old).path).await;
        *self.latest.lock() = Some(Stored { record: record.clone(), version: new.clone() });
        Ok(Some(new))
    }

    /// Polls often while the record changes, and seldom while it does not.
    fn watch(&self) -> BoxStream<'static, Record> {
        let changes = stream::unfold((self.clone(), String::new()), async |(store, seen)| {
            let backoff = Backoff::eager(Duration::from_millis(40), Duration::from_secs(1));
            loop {
                backoff.sleep().await;
                if let Ok(Some(Stored { record, version })) = store.load().await
                    && version != seen
                {
                    return Some((record, (store, version)));
                }
            }
        });
        changes.boxed()
    }

    fn write_interval(&self) -> Duration {
        Duration::from_millis(250)
    }
}
