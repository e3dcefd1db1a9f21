//! The task log on HDFS, where it can be read while the job runs and after its containers are gone.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use futures::{FutureExt, SinkExt};
use launcher_hadoop::HdfsWriter;
use launcher_jobmanager::{LogStore, RecordStore};
use launcher_model::Problem;

use super::folder::{PRIVATE_FILE, RunFolder, names_in, trouble};
use super::store::HdfsStore;
use crate::Log;

const PREFIX: &str = "tasks.";
const INTERVAL: Duration = Duration::from_millis(250);
const MAX_PENDING_BYTES: usize = 16 << 20;

pub struct HdfsLog {
    folder: RunFolder,
    container: String,
    pending: Mutex<String>,
    /// The open file, and how many were begun. One that has failed is followed by another.
    output: tokio::sync::Mutex<(Option<HdfsWriter>, u32)>,
}

impl HdfsLog {
    pub fn start(folder: RunFolder, container: String) -> Arc<Self> {
        let log = Arc::new(Self { folder, container, pending: Mutex::default(), output: Default::default() });
        let writer = log.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                writer.store(false).await;
            }
        });
        log
    }

    async fn store(&self, is_last: bool) {
        let (open, files) = &mut *self.output.lock().await;
        let lines = std::mem::take(&mut *self.pending.lock().unwrap_or_else(PoisonError::into_inner));
        let write = async {
            let mut file = match open.take_if(|_| is_last || !lines.is_empty()) {
                Some(file) => file,
                None if lines.is_empty() => return Ok(()),
                None => {
                    *files += 1;
                    let url = self.folder.url.join(&format!("{PREFIX}{}-{files:04}.jsonl", self.container));
                    self.folder.hdfs.create(&url.path, PRIVATE_FILE).await?
                }
            };
            file.write(lines.into()).await?;
            if is_last { file.close().await } else { file.publish().await.map(|()| *open = Some(file)) }
        };
        if let Err(error) = write.await {
            tracing::warn!("some of the task log is lost: {error}");
        }
    }
}

#[async_trait]
impl LogStore for HdfsLog {
    fn append(&self, lines: &str) {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        if pending.len() < MAX_PENDING_BYTES {
            pending.push_str(lines);
            if pending.len() >= MAX_PENDING_BYTES {
                tracing::warn!("tasks log faster than HDFS takes it, so lines are dropped");
            }
        }
    }

    async fn flush(&self) {
        self.store(true).await;
    }
}

/// With `follow`, until the job has ended.
pub async fn read(store: HdfsStore, follow: bool) -> Result<Option<Log>, Problem> {
    let Some(stored) = store.load().await? else { return Ok(None) };
    let (folder, (mut sender, lines)) = (store.folder.run(&stored.record.run), mpsc::channel(64));
    let copy = async move {
        let mut offsets = HashMap::new();
        loop {
            let may_grow = follow && store.load().await?.is_some_and(|stored| !stored.record.has_ended());
            for name in
                names_in(&folder.hdfs, &folder.url).await?.into_iter().filter(|name| name.starts_with(PREFIX))
            {
                let file = folder.url.join(&name);
                copy_lines(&folder, &file.path, offsets.entry(name).or_default(), &mut sender)
                    .await
                    .map_err(trouble(&file))?;
            }
            if !may_grow {
                return Ok::<_, Problem>(());
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    let copying = copy.map(|copied| copied.inspect_err(|problem| tracing::warn!("{problem}"))).into_stream();
    let lines = stream::select(lines, copying.filter_map(|_| std::future::ready(None))).boxed();
    Ok(Some(Log { source: stored.record.run, lines }))
}

/// Moves `offset` past the whole lines that follow it.
async fn copy_lines(
    folder: &RunFolder,
    file: &str,
    offset: &mut u64,
    lines: &mut mpsc::Sender<String>,
) -> io::Result<()> {
    let (mut reader, mut line) = (folder.hdfs.open(file, *offset).await?, Vec::new());
    while let Some(chunk) = reader.next().await? {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") {
                *offset += line.len() as u64;
                _ = lines.send(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned()).await;
            }
        }
    }
    Ok(())
}
