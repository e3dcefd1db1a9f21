use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;
use std::sync::Arc;

use crate::frames::FrameReader;

/// A range of a file that holds whole frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub file: Arc<Path>,
    pub offset: u64,
    pub len: u64,
}

/// The bytes that were written to these segments.
pub fn read_segments(segments: Vec<Segment>) -> impl BufRead + Send {
    FrameReader::new(BufReader::new(SegmentReader::new(segments)))
}

/// Reads segments as they are stored, with one file open at a time.
pub struct SegmentReader {
    segments: std::vec::IntoIter<Segment>,
    current: Option<Take<File>>,
}

impl SegmentReader {
    pub fn new(segments: Vec<Segment>) -> Self {
        Self { segments: segments.into_iter(), current: None }
    }
}

impl Read for SegmentReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(current) = self.current.as_mut().filter(|current| current.limit() > 0) {
                return match current.read(buffer)? {
                    0 if !buffer.is_empty() => {
                        Err(io::Error::other("a shuffle file is shorter than its index"))
                    }
                    read => Ok(read),
                };
            }
            let Some(segment) = self.segments.next() else { return Ok(0) };
            let mut file = File::open(&segment.file)?;
            file.seek(SeekFrom::Start(segment.offset))?;
            self.current = Some(file.take(segment.len));
        }
    }
}
