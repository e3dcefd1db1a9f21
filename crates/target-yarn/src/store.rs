//! Compare-and-swap on HDFS: a writer stores its record aside, then renames the head that it read.
//! Only one can rename a given head, and no head's name is used twice.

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
use parking_lot::{Mutex, MutexGuard};

use crate::folder::{JobFolder, PRIVATE_FILE, names_in, trouble};

const HEAD: &str = "head.";
const TRIES: usize = 100;
pub const DRAFT: &str = ".new-";
/// Each JobManager looks at this many other jobs, which keeps expired ones a small share of all.
const SWEPT_JOBS: usize = 16;
const DRAFT_LIFE_MS: u64 = 86_400_000;

#[derive(Clone)]
pub struct HdfsStore {
    pub folder: JobFolder,
    /// While the head stays, one call to the NameNode is enough.
    latest: Arc<Mutex<Option<Stored>>>,
}

impl HdfsStore {
    pub fn new(folder: JobFolder) -> Self {
        Self { folder, latest: Arc::default() }
    }

    /// The record as it was last read or written here.
    pub fn peek<T>(&self, read: impl FnOnce(&Record) -> T) -> Option<T> {
        self.latest().as_ref().map(|stored| read(&stored.record))
    }

    /// For a folder that nobody else knows yet.
    pub async fn create(&self, record: &Record) -> io::Result<()> {
        let version = new_version(record);
        let head = self.head(&version);
        let empty = self.folder.hdfs.write(&head.path, PRIVATE_FILE, &[]);
        tokio::try_join!(self.write_content(record, &version), empty).map(drop)
    }

    /// Also removes what a removal that was cut short has left.
    pub async fn remove_if(&self, is_due: impl Fn(&Record) -> bool + Send) -> Result<(), Problem> {
        let JobFolder { hdfs, url } = &self.folder;
        for _ in 0..TRIES {
            let names = names_in(hdfs, url).await?;
            let Some(version) = names.iter().find_map(|name| name.strip_prefix(HEAD)) else {
                for name in names {
                    hdfs.remove_all(&url.join(&name).path).await.map_err(trouble(url))?;
                }
                return hdfs.remove_if_empty(&url.path).await.map_err(trouble(url));
            };
            match self.read(version).await? {
                Some(stored) if !is_due(&stored.record) => return Ok(()),
                // A swap like any other, so that no writer is left with a head that points at nothing.
                Some(_) => {
                    let retired = hdfs
                        .rename(&self.head(version).path, &url.join(&format!("removed.{version}")).path)
                        .await;
                    unless_missing(retired).map_err(trouble(url))?;
                }
                None => {}
            }
        }
        Err(too_busy())
    }

    /// Removes some of this user's other jobs whose retention is over, and drafts of submissions that died.
    pub async fn sweep_neighbours(&self) -> Result<(), Problem> {
        let (hdfs, jobs, now) = (&self.folder.hdfs, self.folder.url.join(".."), Timestamp::now());
        let entries = hdfs.list(&jobs.path, usize::MAX).await.map_err(trouble(&jobs))?;
        for entry in fastrand::choose_multiple(entries, SWEPT_JOBS) {
            let name = entry.path.rsplit('/').next().unwrap_or_default();
            if name.parse::<JobId>().is_ok() {
                let neighbour = Self::new(JobFolder { hdfs: hdfs.clone(), url: jobs.join(name) });
                _ = neighbour.remove_if(|record| record.has_expired(now)).await;
            } else if name.starts_with(DRAFT)
                && entry.modification_time + DRAFT_LIFE_MS < now.as_millisecond() as u64
            {
                _ = hdfs.remove_all(&entry.path).await;
            }
        }
        Ok(())
    }

    fn latest(&self) -> MutexGuard<'_, Option<Stored>> {
        self.latest.lock()
    }

    fn head(&self, version: &str) -> HdfsUrl {
        self.folder.url.join(&format!("{HEAD}{version}"))
    }

    fn content(&self, version: &str) -> HdfsUrl {
        let (run, rest) = version.split_once('.').unwrap_or_default();
        self.folder.url.join(run).join(&format!("record.{rest}.json"))
    }

    async fn write_content(&self, record: &Record, version: &str) -> io::Result<()> {
        self.folder.hdfs.write(&self.content(version).path, PRIVATE_FILE, record.to_json().as_bytes()).await
    }

    async fn current_version(&self) -> Result<Option<String>, Problem> {
        let names = names_in(&self.folder.hdfs, &self.folder.url).await?;
        Ok(names.iter().find_map(|name| name.strip_prefix(HEAD)).map(str::to_owned))
    }

    /// `None` if the head has moved on, and the file has gone before or while we read it.
    async fn read(&self, version: &str) -> Result<Option<Stored>, Problem> {
        if let Some(known) = self.latest().clone().filter(|known| known.version == version) {
            return Ok(Some(known));
        }
        let file = self.content(version);
        let json = match self.folder.hdfs.read(&file.path).await {
            Err(_) if self.current_version().await?.as_deref() != Some(version) => return Ok(None),
            json => json.map_err(trouble(&file))?,
        };
        let record = Record::from_json(&json)
            .map_err(|problem| Problem { message: format!("{file}: {}", problem.message), ..problem })?;
        Ok(Some(self.latest().insert(Stored { record, version: version.to_owned() }).clone()))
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
        for _ in 0..TRIES {
            let Some(version) = self.current_version().await? else { return Ok(None) };
            if let Some(stored) = self.read(&version).await? {
                return Ok(Some(stored));
            }
        }
        Err(too_busy())
    }

    async fn replace(&self, record: &Record, old: &str) -> Result<Option<String>, Problem> {
        let (hdfs, new) = (&self.folder.hdfs, new_version(record));
        let swap = async {
            self.write_content(record, &new).await?;
            hdfs.rename(&self.head(old).path, &self.head(&new).path).await
        };
        // After any other error the rename may have happened, so neither file may go.
        let has_won = unless_missing(swap.await).map_err(trouble(&self.folder.url))?.is_some();
        _ = hdfs.remove_all(&self.content(if has_won { old } else { &new }).path).await;
        if has_won {
            *self.latest() = Some(Stored { record: record.clone(), version: new.clone() });
        }
        Ok(has_won.then_some(new))
    }

    /// Looks often while the record changes, and seldom while it does not.
    fn watch(&self) -> BoxStream<'static, Record> {
        let changes = stream::unfold((self.clone(), String::new()), async |(store, seen)| {
            let backoff = Backoff::eager(Duration::from_millis(40), Duration::from_secs(1));
            loop {
                backoff.sleep().await;
                if let Some(Stored { record, version }) =
                    store.load().await.ok().flatten().filter(|it| it.version != seen)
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
