//! HDFS, with a limit on every wait and with errors as a local file system gives them.

mod calls;
mod url;
mod writer;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
pub use hdfs_native::client::FileStatus;
use hdfs_native::{Client, WriteOptions};

pub(crate) use self::calls::Caller;
use self::calls::in_time;
pub use self::url::HdfsUrl;
pub use self::writer::HdfsWriter;

#[derive(Clone)]
pub struct Hdfs(pub(crate) Arc<Caller>);

impl Hdfs {
    pub async fn status(&self, path: &str) -> io::Result<FileStatus> {
        self.0.persist(|client, _| async move { self.0.ask(client.get_file_info(path)).await }).await
    }

    /// In name order. A file is its own listing.
    pub async fn list(&self, folder: &str, limit: usize) -> io::Result<Vec<FileStatus>> {
        let list = |client: Client, _| async move {
            let (listing, mut entries) = (client.list_status_iter(folder, false), Vec::new());
            while entries.len() < limit
                && let Some(entry) = self.0.ask(async { listing.next().await.transpose() }).await?
            {
                entries.push(entry);
            }
            Ok(entries)
        };
        self.0.persist(list).await
    }

    /// With its parents. The cluster's umask does not apply to `mode`.
    pub async fn make_folders(&self, folder: &str, mode: u32) -> io::Result<()> {
        self.0.persist(|client, _| async move { self.0.ask(client.mkdirs(folder, mode, true)).await }).await
    }

    /// Gives the folder `to` the group, the ACL and the mode of `from`, and never more readers than that has.
    pub async fn copy_access(&self, from: &str, to: &str) -> io::Result<()> {
        let copy = |client: Client, _| async move {
            let model = self.0.ask(client.get_file_info(from)).await?;
            let mut mode = u32::from(model.permission) | 0o700;
            // HDFS refuses a group that the user is not in, even if the folder has it already.
            let has_group = self.0.ask(client.get_file_info(to)).await?.group == model.group;
            if !has_group && self.0.ask(client.set_owner(to, None, Some(&model.group))).await.is_err() {
                // The folder stays in another group, which must get no more than everyone does.
                mode &= !0o070 | (mode << 3);
            }
            // A cluster without ACLs refuses this call.
            if let Ok(acl) = self.0.ask(client.get_acl_status(from)).await {
                self.0.ask(client.remove_acl(to)).await?;
                if !acl.entries.is_empty() {
                    self.0.ask(client.modify_acl_entries(to, acl.entries)).await?;
                }
            }
            self.0.ask(client.set_permission(to, mode)).await
        };
        self.0.persist(copy).await
    }

    /// Replaces a file or an empty folder.
    pub async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let rename = |client: Client, is_repeat: bool| async move {
            match self.0.ask(client.rename(from, to, true)).await {
                Err(error) if is_repeat && error.kind() == ErrorKind::NotFound => {
                    self.0.ask(client.get_file_info(to)).await.map(drop)
                }
                renamed => renamed,
            }
        };
        self.0.persist(rename).await
    }

    /// Succeeds if it is gone already.
    pub async fn remove_all(&self, path: &str) -> io::Result<()> {
        self.0.persist(|client, _| async move { self.0.ask(client.delete(path, true)).await }).await.map(drop)
    }

    pub async fn remove_if_empty(&self, folder: &str) -> io::Result<()> {
        match self.0.persist(|client, _| async move { self.0.ask(client.delete(folder, false)).await }).await
        {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error),
            _ => Ok(()),
        }
    }

    /// The last block of a file that is still open does not show.
    pub async fn open(&self, path: &str, offset: u64) -> io::Result<HdfsReader> {
        let file = self.0.persist(|client, _| async move { self.0.ask(client.read(path)).await }).await?;
        let length = file.file_length();
        let chunks = match length.checked_sub(offset as usize) {
            Some(rest @ 1..) => file.read_range_stream(offset as usize, rest).boxed(),
            _ => stream::empty().boxed(),
        };
        Ok(HdfsReader { length: length as u64, chunks, patience: self.0.patience })
    }

    pub async fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let (mut reader, mut content) = (self.open(path, 0).await?, Vec::new());
        while let Some(chunk) = reader.next().await? {
            content.extend_from_slice(&chunk);
        }
        Ok(content)
    }

    /// Gives less if the file ends earlier.
    pub async fn read_range(&self, path: &str, range: Range<u64>) -> io::Result<Bytes> {
        let read = |client: Client, _| async move {
            let file = self.0.ask(client.read(path)).await?;
            match (range.end as usize).min(file.file_length()).checked_sub(range.start as usize) {
                Some(len @ 1..) => self.0.ask(file.read_range(range.start as usize, len)).await,
                _ => Ok(Bytes::new()),
            }
        };
        self.0.persist(read).await
    }

    /// Replaces a file, and never makes a folder.
    pub async fn create(&self, path: &str, mode: u32) -> io::Result<HdfsWriter> {
        self.0.persist(|client, _| self.create_with(client, path, mode)).await
    }

    pub async fn write(&self, path: &str, mode: u32, content: &[u8]) -> io::Result<()> {
        self.0
            .persist(
                |client, _| async move { self.create_with(client, path, mode).await?.fill(content).await },
            )
            .await
    }

    pub async fn upload(&self, path: &str, mode: u32, source: &Path) -> io::Result<()> {
        let upload = |client, _| async move {
            self.create_with(client, path, mode).await?.fill(tokio::fs::File::open(source).await?).await
        };
        self.0.persist(upload).await
    }

    async fn create_with(&self, client: Client, path: &str, mode: u32) -> io::Result<HdfsWriter> {
        let options = WriteOptions::default().permission(mode).overwrite(true).create_parent(false);
        let file = self.0.ask(client.create(path, options)).await?;
        Ok(HdfsWriter::new(file, client, path, self.0.patience))
    }
}

pub struct HdfsReader {
    /// Of the whole file.
    pub length: u64,
    chunks: BoxStream<'static, hdfs_native::Result<Bytes>>,
    patience: Duration,
}

impl HdfsReader {
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        in_time(self.patience, async { self.chunks.next().await.transpose() }).await
    }
}
