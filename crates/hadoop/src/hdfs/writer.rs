//! Writes a file to HDFS, and closes it without needless waiting.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::Client;
use hdfs_native::file::FileWriter;
use launcher_runtime::Backoff;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::calls::with_timeout;

const CHUNK_BYTES: usize = 1 << 20;

pub struct HdfsWriter {
    file: FileWriter,
    client: Client,
    path: String,
    written: usize,
    timeout: Duration,
}

impl HdfsWriter {
    pub(super) fn new(file: FileWriter, client: Client, path: &str, timeout: Duration) -> Self {
        Self { file, client, path: path.to_owned(), written: 0, timeout }
    }

    pub async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.written += with_timeout(self.timeout, self.file.write_bytes(bytes)).await?;
        Ok(())
    }

    pub(super) async fn write_all_and_close(mut self, mut content: impl AsyncRead + Unpin) -> io::Result<()> {
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            if content.read_buf(&mut chunk).await? == 0 {
                return self.close().await;
            }
            self.write(chunk.into()).await?;
        }
    }

    /// A NameNode closes a file only once a DataNode has reported the last block, which mostly happens just after
    /// our first request. The library would sleep for half a second before it asks again, so we ask again ourselves
    /// as soon as readers see the whole file.
    pub async fn close(self) -> io::Result<()> {
        let Self { mut file, client, path, written, timeout } = self;
        let is_whole = async {
            let backoff = Backoff::gentle(Duration::from_millis(5), Duration::from_secs(1));
            loop {
                backoff.sleep().await;
                if written > 0 && client.read(&path).await.is_ok_and(|file| file.file_length() == written) {
                    break;
                }
            }
        };
        let close = async {
            tokio::select! {
                biased;
                closed = file.close() => return closed,
                () = is_whole => {}
            }
            match file.close().await {
                // The first request got through after all.
                Err(_) if client.recover_lease(&path).await? => Ok(()),
                closed => closed,
            }
        };
        with_timeout(timeout, close).await
    }
}
