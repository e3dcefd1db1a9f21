//! HDFS, with a limit on every wait and with errors as a local file system gives them.

use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
pub use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use launcher_model::{Problem, text};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::HadoopConfig;
use crate::error::without_stack_trace;

const CHUNK_BYTES: usize = 1 << 20;

/// As in Hadoop, the path is literal: nothing in it is percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HdfsUrl {
    /// Empty for the default file system.
    pub authority: String,
    /// Absolute, with no empty, `.` or `..` part.
    pub path: String,
}

impl HdfsUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let (_, rest) = text
            .split_once(':')
            .filter(|(scheme, rest)| scheme.eq_ignore_ascii_case("hdfs") && rest.starts_with('/'))?;
        let (authority, path) =
            rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_once('/').unwrap_or((rest, "")));
        Some(Self { authority: authority.to_owned(), path: "/".to_owned() }.join(path))
    }

    pub fn on_default(path: &str) -> Self {
        Self { authority: String::new(), path: String::new() }.join(path)
    }

    pub fn join(&self, relative: &str) -> Self {
        let mut parts = Vec::new();
        for part in self.path.split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop(),
                name => parts.push(name),
            }
        }
        Self { authority: self.authority.clone(), path: format!("/{}", parts.join("/")) }
    }
}

impl fmt::Display for HdfsUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hdfs://{}{}", self.authority, self.path)
    }
}

#[derive(Clone)]
pub struct Hdfs {
    client: Client,
    patience: Duration,
}

impl Hdfs {
    pub(crate) fn new(
        builder: ClientBuilder,
        authority: &str,
        config: &HadoopConfig,
        patience: Duration,
        may_come_back: bool,
    ) -> Result<Self, Problem> {
        let mut config = config.0.clone();
        // The library's own rounds of retries take minutes. These end a little before our patience, with the cause.
        let rounds = if may_come_back { (patience.as_secs() / 2).max(2) } else { 2 }.to_string();
        for (key, value) in
            [("max.attempts", rounds.as_str()), ("sleep.base.millis", "100"), ("sleep.max.millis", "1000")]
        {
            config.insert(format!("dfs.client.failover.{key}"), value.to_owned());
        }
        // It must not read the files again: it would expand no variables.
        let builder =
            builder.with_url(format!("hdfs://{authority}")).with_config_dir("/dev/null").with_config(config);
        let client = builder
            .build()
            .map_err(|error| Problem::new(format!("hdfs://{authority}: {error}")).hint("check the URL"))?;
        Ok(Self { client, patience })
    }

    pub async fn status(&self, path: &str) -> io::Result<FileStatus> {
        in_time(self.patience, self.client.get_file_info(path)).await
    }

    /// In name order. A file is its own listing.
    pub async fn list(&self, folder: &str, limit: usize) -> io::Result<Vec<FileStatus>> {
        let (listing, mut entries) = (self.client.list_status_iter(folder, false), Vec::new());
        while entries.len() < limit
            && let Some(entry) = in_time(self.patience, async { listing.next().await.transpose() }).await?
        {
            entries.push(entry);
        }
        Ok(entries)
    }

    /// With its parents. The cluster's umask does not apply to `mode`.
    pub async fn make_folders(&self, folder: &str, mode: u32) -> io::Result<()> {
        in_time(self.patience, self.client.mkdirs(folder, mode, true)).await
    }

    /// Replaces a file or an empty folder.
    pub async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        in_time(self.patience, self.client.rename(from, to, true)).await
    }

    /// Succeeds if it is gone already.
    pub async fn remove_all(&self, path: &str) -> io::Result<()> {
        in_time(self.patience, self.client.delete(path, true)).await.map(drop)
    }

    pub async fn remove_if_empty(&self, folder: &str) -> io::Result<()> {
        match in_time(self.patience, self.client.delete(folder, false)).await {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn open(&self, path: &str, offset: u64) -> io::Result<HdfsReader> {
        let file = in_time(self.patience, self.client.read(path)).await?;
        let (length, patience) = (file.file_length(), self.patience);
        let start = length.min(offset as usize);
        let chunks = if start < length {
            file.read_range_stream(start, length - start).boxed()
        } else {
            futures::stream::empty().boxed()
        };
        Ok(HdfsReader { length: length as u64, chunks, patience })
    }

    pub async fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let (mut reader, mut content) = (self.open(path, 0).await?, Vec::new());
        while let Some(chunk) = reader.next().await? {
            content.extend_from_slice(&chunk);
        }
        Ok(content)
    }

    /// Replaces a file, and never makes a folder.
    pub async fn create(&self, path: &str, mode: u32) -> io::Result<HdfsWriter> {
        let options = WriteOptions::default().permission(mode).overwrite(true).create_parent(false);
        Ok(HdfsWriter {
            file: in_time(self.patience, self.client.create(path, options)).await?,
            patience: self.patience,
        })
    }

    pub async fn write(&self, path: &str, mode: u32, mut content: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut writer = self.create(path, mode).await?;
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            if content.read_buf(&mut chunk).await? == 0 {
                return writer.close().await;
            }
            writer.write(chunk.into()).await?;
        }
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

pub struct HdfsWriter {
    file: FileWriter,
    patience: Duration,
}

impl HdfsWriter {
    pub async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        in_time(self.patience, self.file.write_bytes(bytes)).await.map(drop)
    }

    pub async fn close(mut self) -> io::Result<()> {
        in_time(self.patience, self.file.close()).await
    }
}

async fn in_time<T>(patience: Duration, call: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
    match tokio::time::timeout(patience, call).await {
        Ok(result) => result.map_err(translate),
        Err(_) => Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("HDFS gave no answer for {}", text::duration(patience)),
        )),
    }
}

fn translate(error: HdfsError) -> io::Error {
    let (kind, message) = match &error {
        HdfsError::FileNotFound(_) => (ErrorKind::NotFound, "no such file or folder"),
        HdfsError::AlreadyExists(message) => (ErrorKind::AlreadyExists, message.as_str()),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            let kind = match class.rsplit('.').next().unwrap_or_default() {
                "FileNotFoundException" => ErrorKind::NotFound,
                "AccessControlException" => ErrorKind::PermissionDenied,
                "ParentNotDirectoryException" => ErrorKind::NotADirectory,
                "PathIsNotEmptyDirectoryException" => ErrorKind::DirectoryNotEmpty,
                "IOException" if message.contains("directory is not empty") => ErrorKind::DirectoryNotEmpty,
                _ => ErrorKind::Other,
            };
            (kind, message.as_str())
        }
        HdfsError::IOError(cause) if cause.kind() == ErrorKind::ConnectionAborted => {
            (ErrorKind::Other, "the NameNode hung up, as it does if it wants Kerberos and gets only a name")
        }
        HdfsError::IOError(cause) => return io::Error::other(format!("cannot reach HDFS: {cause}")),
        HdfsError::GSSAPIError(_, _, cause) => return io::Error::other(format!("Kerberos: {cause}")),
        _ => return io::Error::other(error),
    };
    io::Error::new(kind, without_stack_trace(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_hadoop_reads_them() {
        let read = |text| HdfsUrl::parse(text).map(|url| url.to_string());
        assert_eq!(read("HDFS://nn:1//a/./b/../c d%20/").unwrap(), "hdfs://nn:1/a/c d%20");
        assert_eq!(
            [read("hdfs:/a"), read("hdfs:///a"), read("hdfs://nn")].map(Option::unwrap),
            ["hdfs:///a", "hdfs:///a", "hdfs://nn/"]
        );
        assert_eq!([read("hdfs:a"), read("/hdfs://a"), read("s3://a")], [None, None, None]);
    }
}
