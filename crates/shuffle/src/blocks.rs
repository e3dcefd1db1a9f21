//! One data file and an index, for any number of blocks.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use crate::Segment;
use crate::frames::{FRAME_BYTES, FrameWriter};

/// Blocks grow in memory and are appended to the file whenever they fill the budget together,
/// so each byte is written once, whatever the skew.
pub struct Blocks {
    buffers: Vec<Vec<u8>>,
    /// Before compression.
    sizes: Vec<u64>,
    buffered: usize,
    budget: usize,
    file: Option<FrameWriter<BufWriter<File>>>,
    index: Index,
}

/// Where each block lies in a data file. Empty blocks take no room.
#[derive(Debug)]
pub struct Index {
    file: Arc<Path>,
    /// In block order, then in file order.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    block: u32,
    offset: u64,
    len: u64,
}

impl Blocks {
    /// No file is made if all stay empty.
    pub fn new(count: u32, file: &Path, budget: usize) -> Self {
        let (buffers, sizes) = (vec![Vec::new(); count as usize], vec![0; count as usize]);
        let index = Index { file: file.into(), entries: Vec::new() };
        Self { buffers, sizes, buffered: 0, budget, file: None, index }
    }

    pub fn append(&mut self, block: u32, bytes: &[u8]) -> io::Result<()> {
        self.buffers[block as usize].extend_from_slice(bytes);
        self.buffered += bytes.len();
        if self.buffered >= self.budget { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.buffered) == 0 {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(FrameWriter::new(BufWriter::with_capacity(
                FRAME_BYTES,
                File::create(&self.index.file)?,
            ))),
        };
        for (block, buffer) in self.buffers.iter_mut().enumerate().filter(|(_, buffer)| !buffer.is_empty()) {
            let offset = file.stored;
            self.sizes[block] += buffer.len() as u64;
            // Freed, not cleared: buffers that each kept their peak size would outgrow the budget.
            file.write_all(&std::mem::take(buffer))?;
            self.index.entries.push(Entry { block: block as u32, offset, len: file.stored - offset });
        }
        Ok(())
    }

    /// Also returns each block's size.
    pub fn finish(mut self) -> io::Result<(Index, Vec<u64>)> {
        self.spill()?;
        self.file.as_mut().map_or(Ok(()), Write::flush)?;
        self.index.entries.sort_by_key(|entry| entry.block);
        Ok((self.index, self.sizes))
    }
}

impl Index {
    pub fn segments(&self, block: u32) -> Vec<Segment> {
        let entries = &self.entries[self.entries.partition_point(|entry| entry.block < block)..];
        let segment =
            |entry: &Entry| Segment { file: self.file.clone(), offset: entry.offset, len: entry.len };
        entries.iter().take_while(|entry| entry.block == block).map(segment).collect()
    }

    /// Whether the data file still holds all that was written to it.
    pub fn is_intact(&self) -> bool {
        let len: u64 = self.entries.iter().map(|entry| entry.len).sum();
        len == 0 || self.file.metadata().is_ok_and(|file| file.len() == len)
    }

    pub fn file(&self) -> &Path {
        &self.file
    }
}
