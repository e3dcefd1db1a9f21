//! Files as streams of chunks.

use std::io;
use std::path::Path;

use futures::{Stream, StreamExt};
use tempfile::TempPath;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tonic::{Status, Streaming};

use crate::proto::Chunk;

pub const CHUNK_BYTES: usize = 256 << 10;

/// A failed read ends the stream early, which the receiver notices by the digest.
pub async fn read_file(path: &Path) -> io::Result<impl Stream<Item = Chunk> + use<>> {
    let chunks = ReaderStream::with_capacity(File::open(path).await?, CHUNK_BYTES);
    Ok(chunks.filter_map(|data| std::future::ready(data.ok().map(|data| Chunk { data, ..Chunk::default() }))))
}

/// Stores a stream in `folder`, in a file that goes away unless it is kept.
pub async fn receive_file(mut chunks: Streaming<Chunk>, folder: &Path) -> Result<TempPath, Status> {
    let (file, path) = tempfile::NamedTempFile::new_in(folder)?.into_parts();
    let mut file = File::from_std(file);
    while let Some(chunk) = chunks.message().await? {
        file.write_all(&chunk.data).await?;
    }
    file.flush().await?;
    Ok(path)
}
