//! HDFS, with a limit on every wait and with errors as a local file system gives them.

mod calls;
mod writer;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use hdfs_native::acl::AclEntryScope;
pub use hdfs_native::client::FileStatus;
use hdfs_native::{Client, WriteOptions};

pub(crate) use self::calls::FailoverClient;
use self::calls::with_timeout;
pub use self::writer::HdfsWriter;

/// Only Hadoop 2 marks a folder that has an ACL with this bit in its permissions.
const HADOOP_2_ACL_BIT: u16 = 1 << 12;

#[derive(Clone)]
pub struct Hdfs {
    pub(crate) failover: Arc<FailoverClient>,
    /// This is set once the NameNode has said that it keeps no ACLs, so that it is not asked for each file.
    pub(crate) lacks_acls: Arc<AtomicBool>,
}

impl Hdfs {
    pub async fn status(&self, path: &str) -> io::Result<FileStatus> {
        let status = |client: Client, _| async move { self.failover.call(client.get_file_info(path)).await };
        self.failover.retry(status).await
    }

    /// Lists at most `limit` files of a folder, in name order. A file lists itself.
    pub async fn list(&self, folder: &str, limit: usize) -> io::Result<Vec<FileStatus>> {
        let list = |client: Client, _| async move {
            let listing = client.list_status_iter(folder, false);
            let mut entries = Vec::new();
            while entries.len() < limit
                && let Some(entry) = self.failover.call(async { listing.next().await.transpose() }).await?
            {
                entries.push(entry);
            }
            Ok(entries)
        };
        self.failover.retry(list).await
    }

    /// Makes the folder and its parents. The cluster's umask does not apply to `mode`.
    pub async fn make_folders(&self, folder: &str, mode: u32) -> io::Result<()> {
        let make =
            |client: Client, _| async move { self.failover.call(client.mkdirs(folder, mode, true)).await };
        self.failover.retry(make).await
    }

    /// Whether the folder has a default ACL that takes the umask's place, as it does from Hadoop 3 on.
    pub async fn overrides_umask(&self, folder: &FileStatus) -> io::Result<bool> {
        if self.lacks_acls.load(Ordering::Relaxed) || folder.permission & HADOOP_2_ACL_BIT != 0 {
            return Ok(false);
        }
        let read =
            |client: Client, _| async move { self.failover.call(client.get_acl_status(&folder.path)).await };
        match self.failover.retry(read).await {
            Ok(acl) => Ok(acl.entries.iter().any(|entry| entry.scope == AclEntryScope::Default)),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.lacks_acls.store(true, Ordering::Relaxed);
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Copies the group, the ACL and the mode of `from` to the folder `to`. Nobody gains access that `from` denies.
    pub async fn copy_access(&self, from: &str, to: &str) -> io::Result<()> {
        let copy = |client: Client, _| async move {
            let source = self.failover.call(client.get_file_info(from)).await?;
            let target = self.failover.call(client.get_file_info(to)).await?;
            let mut mode = u32::from(source.permission) | 0o700;
            // HDFS refuses a group that the user is not in, even if the folder has it already.
            if target.group != source.group
                && self.failover.call(client.set_owner(to, None, Some(&source.group))).await.is_err()
            {
                // The folder stays in another group, which must get no more than everyone does.
                mode &= !0o070 | (mode << 3);
            }
            // A cluster without ACLs refuses this call.
            if let Ok(acl) = self.failover.call(client.get_acl_status(from)).await {
                self.failover.call(client.remove_acl(to)).await?;
                if !acl.entries.is_empty() {
                    self.failover.call(client.modify_acl_entries(to, acl.entries)).await?;
                }
            }
            self.failover.call(client.set_permission(to, mode)).await
        };
        self.failover.retry(copy).await
    }

    /// Renames `from`, and replaces `to` if that is a file or an empty folder.
    pub async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let rename = |client: Client, is_repeat: bool| async move {
            match self.failover.call(client.rename(from, to, true)).await {
                // An earlier try may have renamed it, and only the reply was lost.
                Err(error) if is_repeat && error.kind() == ErrorKind::NotFound => {
                    self.failover.call(client.get_file_info(to)).await.map(drop)
                }
                renamed => renamed,
            }
        };
        self.failover.retry(rename).await
    }

    /// Removes a path with everything under it. A missing path is no error.
    pub async fn remove_all(&self, path: &str) -> io::Result<()> {
        let remove = |client: Client, _| async move { self.failover.call(client.delete(path, true)).await };
        self.failover.retry(remove).await?;
        Ok(())
    }

    pub async fn remove_if_empty(&self, folder: &str) -> io::Result<()> {
        let remove =
            |client: Client, _| async move { self.failover.call(client.delete(folder, false)).await };
        match self.failover.retry(remove).await {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error),
            _ => Ok(()),
        }
    }

    /// Reads from `offset` to the end. If the file is still being written, the reader misses its last block.
    pub async fn open(&self, path: &str, offset: u64) -> io::Result<HdfsReader> {
        let file = self
            .failover
            .retry(|client, _| async move { self.failover.call(client.read(path)).await })
            .await?;
        let length = file.file_length();
        let chunks = match length.checked_sub(offset as usize) {
            Some(rest @ 1..) => file.read_range_stream(offset as usize, rest).boxed(),
            _ => stream::empty().boxed(),
        };
        Ok(HdfsReader { length: length as u64, chunks, timeout: self.failover.timeout })
    }

    pub async fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut reader = self.open(path, 0).await?;
        let mut content = Vec::new();
        while let Some(chunk) = reader.next().await? {
            content.extend_from_slice(&chunk);
        }
        Ok(content)
    }

    /// Returns fewer bytes than the range has if the file ends within it.
    pub async fn read_range(&self, path: &str, range: Range<u64>) -> io::Result<Bytes> {
        let read = |client: Client, _| async move {
            let file = self.failover.call(client.read(path)).await?;
            let start = range.start as usize;
            let end = file.file_length().min(range.end as usize);
            if end <= start {
                return Ok(Bytes::new());
            }
            self.failover.call(file.read_range(start, end - start)).await
        };
        self.failover.retry(read).await
    }

    /// Creates or replaces a file. Its folder must exist already.
    pub async fn create(&self, path: &str, mode: u32) -> io::Result<HdfsWriter> {
        self.failover.retry(|client, _| self.create_with(client, path, mode)).await
    }

    pub async fn write(&self, path: &str, mode: u32, content: &[u8]) -> io::Result<()> {
        let write = |client, _| async move {
            let writer = self.create_with(client, path, mode).await?;
            writer.write_all_and_close(content).await
        };
        self.failover.retry(write).await
    }

    pub async fn upload(&self, path: &str, mode: u32, source: &Path) -> io::Result<()> {
        let upload = |client, _| async move {
            let writer = self.create_with(client, path, mode).await?;
            writer.write_all_and_close(tokio::fs::File::open(source).await?).await
        };
        self.failover.retry(upload).await
    }

    async fn create_with(&self, client: Client, path: &str, mode: u32) -> io::Result<HdfsWriter> {
        let options = WriteOptions::default().permission(mode).overwrite(true).create_parent(false);
        let file = self.failover.call(client.create(path, options)).await?;
        Ok(HdfsWriter::new(file, client, path, self.failover.timeout))
    }
}

pub struct HdfsReader {
    /// The length of the whole file, whatever the offset.
    pub length: u64,
    chunks: BoxStream<'static, hdfs_native::Result<Bytes>>,
    timeout: Duration,
}

impl HdfsReader {
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        with_timeout(self.timeout, async { self.chunks.next().await.transpose() }).await
    }
}
