//! The task log on HDFS, where it can be read while the job runs and after its containers are gone.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use futures::{FutureExt, SinkExt};
use launcher_deployer::Log;
use launcher_model::Problem;
use launcher_platform::{LogStore, RecordStore, SegmentedLog};
use launcher_storage::unless_missing;

use crate::folder::{PRIVATE_FILE, RunFolder, hdfs_problem};
use crate::store::HdfsStore;

const PREFIX: &str = "tasks.";
/// The log is written this often, and a reader that follows it polls as often.
const INTERVAL: Duration = Duration::from_millis(250);
const SEGMENT_BYTES: usize = 256 << 10;
const MAX_PENDING_BYTES: usize = 16 << 20;

pub struct HdfsLog {
    folder: RunFolder,
    container: String,
    /// Readers see nothing of a file that is still open, so HDFS counts as a store that cannot append.
    segments: SegmentedLog,
    has_warned: AtomicBool,
}

impl HdfsLog {
    pub fn start(folder: RunFolder, container: String) -> Arc<Self> {
        let segments = SegmentedLog::new(SEGMENT_BYTES, MAX_PENDING_BYTES);
        let log = Arc::new(Self { folder, container, segments, has_warned: AtomicBool::new(false) });
        let writer = log.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                writer.flush().await;
            }
        });
        log
    }

    fn segment_name(&self, number: u32) -> String {
        format!("{PREFIX}{}-{number:08}.jsonl", self.container)
    }

    async fn store_and_expire(&self) -> io::Result<()> {
        self.segments.flush(|number, lines| self.store_segment(number, lines)).await?;
        for number in self.segments.take_expired().await {
            self.folder.hdfs.remove_all(&self.folder.url.join(&self.segment_name(number)).path).await?;
        }
        Ok(())
    }

    async fn store_segment(&self, number: u32, lines: String) -> io::Result<()> {
        let RunFolder { hdfs, url } = &self.folder;
        let name = self.segment_name(number);
        let draft = self.folder.runtime(&name);
        hdfs.write(&draft.path, PRIVATE_FILE, lines.as_bytes()).await?;
        hdfs.rename(&draft.path, &url.join(&name).path).await
    }
}

#[async_trait]
impl LogStore for HdfsLog {
    fn append(&self, lines: &str) {
        self.segments.append(lines);
        if self.segments.has_dropped() && !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("tasks log faster than HDFS takes it, so lines are dropped");
        }
    }

    fn roll(&self) {
        self.segments.roll();
    }

    async fn flush(&self) {
        if let Err(error) = self.store_and_expire().await {
            tracing::warn!("cannot store the task log: {error}");
        }
    }
}

/// With `follow`, the lines keep coming until the job has ended.
pub async fn read(store: HdfsStore, follow: bool) -> Result<Option<Log>, Problem> {
    let Some(stored) = store.load().await? else { return Ok(None) };
    let folder = store.folder.run(&stored.record.run);
    let (sender, receiver) = mpsc::channel(64);
    let copy = async move {
        if let Err(problem) = copy_segments(&store, &folder, follow, sender).await {
            tracing::warn!("{problem}");
        }
    };
    // The copy is polled as part of the stream, so it stops when the reader drops the stream.
    let copying = copy.into_stream().filter_map(|()| std::future::ready(None));
    let lines = stream::select(receiver, copying).boxed();
    Ok(Some(lines))
}

async fn copy_segments(
    store: &HdfsStore,
    folder: &RunFolder,
    follow: bool,
    mut lines: mpsc::Sender<String>,
) -> Result<(), Problem> {
    let mut offsets = HashMap::new();
    loop {
        // This is checked before the listing, so that the last pass sees every line.
        let may_grow = follow && store.load().await?.is_some_and(|stored| !stored.record.has_ended());
        let files =
            folder.hdfs.list(&folder.url.path, usize::MAX).await.map_err(hdfs_problem(&folder.url))?;
        for file in files {
            let is_segment = file.path.rsplit('/').next().is_some_and(|name| name.starts_with(PREFIX));
            if !is_segment {
                continue;
            }
            let offset = offsets.entry(file.path.clone()).or_default();
            if *offset < file.length as u64 {
                // The log may have rolled since the listing.
                let copied = copy_lines(folder, &file.path, offset, &mut lines).await;
                unless_missing(copied).map_err(hdfs_problem(&folder.url))?;
            }
        }
        if !may_grow {
            return Ok(());
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Sends the complete lines that follow `offset`, and moves `offset` past them.
async fn copy_lines(
    folder: &RunFolder,
    file: &str,
    offset: &mut u64,
    lines: &mut mpsc::Sender<String>,
) -> io::Result<()> {
    let mut reader = folder.hdfs.open(file, *offset).await?;
    let mut line = Vec::new();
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
