//! Sorted runs on disk. They share one file, so that a sort needs few open files however many runs it has.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::merge::Lines;
use crate::frames::{FRAME_BYTES, FrameReader, FrameWriter};

/// An unnamed file, which goes away with its last run.
pub struct SpillFile {
    file: Arc<File>,
    reserved: u64,
}

/// The part of a spill file that holds one run, or is yet to.
pub struct Run {
    file: Arc<File>,
    offset: u64,
    end: u64,
    /// The run's size before compression.
    pub line_bytes: u64,
}

impl SpillFile {
    pub fn new(directory: &Path) -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile_in(directory)?), reserved: 0 })
    }

    /// Makes room for a run that does not compress at all, so that several threads can write at once. What a run
    /// leaves unused is a hole, and takes no space.
    pub fn reserve(&mut self, line_bytes: u64) -> Run {
        let offset = self.reserved;
        let frame_headers = line_bytes / 1024 + 64;
        self.reserved += line_bytes + frame_headers;
        Run { file: self.file.clone(), offset, end: self.reserved, line_bytes }
    }
}

impl Run {
    pub fn fill(self, lines: &mut dyn Lines) -> io::Result<Self> {
        let offset = self.offset;
        let mut frames = FrameWriter::new(BufWriter::with_capacity(4 * FRAME_BYTES, self));
        lines.copy_to(&mut frames)?;
        let written = frames.into_inner().into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Self { offset, end: written.offset, ..written })
    }

    pub fn into_lines(self) -> Box<dyn Lines> {
        Box::new(FrameReader::new(BufReader::with_capacity(1 << 10, self)))
    }

    fn room_for(&self, len: usize) -> usize {
        (self.end - self.offset).min(len as u64) as usize
    }
}

impl Write for Run {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write_at(&bytes[..self.room_for(bytes.len())], self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.room_for(buffer.len());
        self.file.read_exact_at(&mut buffer[..room], self.offset)?;
        self.offset += room as u64;
        Ok(room)
    }
}

impl Lines for FrameReader<BufReader<Run>> {
    fn next_block(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        block.clear();
        block.extend_from_slice(self.fill_buf()?);
        self.consume(block.len());
        if !block.ends_with(b"\n") {
            self.read_until(b'\n', block)?;
        }
        Ok(())
    }
}
