//! Reading the stored pieces of a block, from files or from memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::frames::FrameReader;

/// Where frames are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    File(Arc<Path>),
    Memory(Bytes),
}

/// A piece of a block, as a range of stored bytes. A frame may go on in the block's next segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub data: Data,
    pub offset: u64,
    pub len: u64,
}

/// Reads these segments in order, and decompresses them.
pub fn read_segments(segments: Vec<Segment>) -> impl BufRead + Send {
    // The buffer can be small, since reads of large frames bypass it.
    let capacity = segments.iter().map(|segment| segment.len).sum::<u64>().clamp(1, 4 << 10);
    FrameReader::new(BufReader::with_capacity(capacity as usize, SegmentReader::new(segments)))
}

/// Reads segments as they are stored, with one file open at a time.
pub struct SegmentReader {
    /// The unread parts of the segments, in reverse order so that the next one can be popped.
    segments: Vec<Segment>,
    open: Option<(Arc<Path>, File)>,
}

impl SegmentReader {
    pub fn new(mut segments: Vec<Segment>) -> Self {
        segments.reverse();
        Self { segments, open: None }
    }
}

impl Read for SegmentReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.segments.last().is_some_and(|segment| segment.len == 0) {
            self.segments.pop();
        }
        let Some(Segment { data, offset, len }) = self.segments.last_mut() else { return Ok(0) };
        let wanted = (*len).min(buffer.len() as u64) as usize;
        let read = match data {
            Data::Memory(bytes) => (&bytes[*offset as usize..]).read(&mut buffer[..wanted])?,
            Data::File(path) => {
                // The previous file is closed before the next one is opened.
                let open = match self.open.take().filter(|(open_path, _)| Arc::ptr_eq(open_path, path)) {
                    Some(open) => open,
                    None => (path.clone(), File::open(path)?),
                };
                let (_, file) = self.open.insert(open);
                file.read_at(&mut buffer[..wanted], *offset)?
            }
        };
        if read == 0 && wanted > 0 {
            return Err(io::Error::other("a shuffle file is shorter than its index"));
        }
        *offset += read as u64;
        *len -= read as u64;
        Ok(read)
    }
}
