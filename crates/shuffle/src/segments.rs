use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::frames::FrameReader;

/// Where frames are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    File(Arc<Path>),
    Memory(Arc<[u8]>),
}

/// A range that holds whole frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub data: Data,
    pub offset: u64,
    pub len: u64,
}

/// The bytes that were written to these segments.
pub fn read_segments(segments: Vec<Segment>) -> impl BufRead + Send {
    // A large frame bypasses the buffer.
    let capacity = segments.iter().map(|segment| segment.len).sum::<u64>().clamp(1, 4 << 10);
    FrameReader::new(BufReader::with_capacity(capacity as usize, SegmentReader::new(segments)))
}

/// Reads segments as they are stored, with one file open at a time.
pub struct SegmentReader {
    /// What is left of them, last first.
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
        while self.segments.pop_if(|segment| segment.len == 0).is_some() {}
        let Some(Segment { data, offset, len }) = self.segments.last_mut() else { return Ok(0) };
        let wanted = (*len).min(buffer.len() as u64) as usize;
        let read = match data {
            Data::Memory(bytes) => (&bytes[*offset as usize..]).read(&mut buffer[..wanted])?,
            Data::File(path) => {
                let open = match self.open.take().filter(|(open, _)| Arc::ptr_eq(open, path)) {
                    Some(open) => open,
                    None => (path.clone(), File::open(path)?),
                };
                self.open.insert(open).1.read_at(&mut buffer[..wanted], *offset)?
            }
        };
        if read == 0 && wanted > 0 {
            return Err(io::Error::other("a shuffle file is shorter than its index"));
        }
        (*offset, *len) = (*offset + read as u64, *len - read as u64);
        Ok(read)
    }
}
