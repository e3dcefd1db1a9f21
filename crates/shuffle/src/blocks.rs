//! Stores any number of blocks in one data file, with an index of where each lies.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::frames::{FRAME_BYTES, FrameWriter};
use crate::{Data, Segment};

/// An output up to this size stays in memory, where it takes about as much as its receipt.
const MEMORY_BYTES: usize = 256;
/// The size of the file's write buffer. Large writes cost the kernel less for each page.
const WRITE_BYTES: usize = 4 * FRAME_BYTES;

/// The blocks of an output that is being written.
///
/// Each block grows in a buffer. A large buffer is appended to the file alone, and all are when together they exceed
/// the budget. So each byte is written once, whatever the skew.
pub struct Blocks {
    buffers: Vec<Vec<u8>>,
    /// How many bytes of each block have gone to the file, counted before compression.
    sizes: Vec<u64>,
    /// The total capacity of the buffers.
    reserved: usize,
    budget: usize,
    path: Arc<Path>,
    file: Option<FrameWriter<BufWriter<File>>>,
    entries: Vec<IndexEntry>,
}

/// Where each block lies. Empty blocks take no room.
#[derive(Debug)]
pub struct Index {
    data: Data,
    /// The entries are sorted by block, and within a block by offset.
    entries: Vec<IndexEntry>,
    /// The length of all entries together.
    len: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct IndexEntry {
    pub block: u32,
    pub offset: u64,
    pub len: u64,
}

impl Blocks {
    pub fn new(count: u32, file: &Path, budget: usize) -> Self {
        Self {
            buffers: vec![Vec::new(); count as usize],
            sizes: vec![0; count as usize],
            reserved: 0,
            budget,
            path: file.into(),
            file: None,
            entries: Vec::new(),
        }
    }

    pub fn append(&mut self, block: u32, bytes: &[u8]) -> io::Result<()> {
        self.room(block, bytes.len())?.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    pub fn append_line(&mut self, block: u32, record: &[u8]) -> io::Result<()> {
        let buffer = self.room(block, record.len() + 1)?;
        buffer.extend_from_slice(record);
        buffer.push(b'\n');
        prefetch_room(buffer);
        Ok(())
    }

    /// The block's buffer, with room for `bytes` more.
    #[inline]
    fn room(&mut self, block: u32, bytes: usize) -> io::Result<&mut Vec<u8>> {
        let buffer = &self.buffers[block as usize];
        if buffer.capacity() - buffer.len() < bytes {
            self.make_room(block as usize, bytes)?;
        }
        Ok(&mut self.buffers[block as usize])
    }

    fn make_room(&mut self, block: usize, bytes: usize) -> io::Result<()> {
        // A small buffer that is reused stays in the processor's cache. But each write adds an index entry, so the
        // buffer may grow to an eighth of what the block has already written.
        let max_capacity = (self.sizes[block] / 8).max(FRAME_BYTES as u64);
        if self.buffers[block].capacity() as u64 >= max_capacity {
            self.write_out(block)?;
        }
        let wanted = |buffer: &Vec<u8>| (buffer.len() + bytes).next_power_of_two().max(buffer.capacity());
        let growth = wanted(&self.buffers[block]) - self.buffers[block].capacity();
        if self.reserved + growth > self.budget {
            self.write_out_all()?;
            self.buffers.fill_with(Vec::new);
            self.reserved = 0;
        }
        let buffer = &mut self.buffers[block];
        let before = buffer.capacity();
        buffer.reserve_exact(wanted(buffer) - buffer.len());
        self.reserved += buffer.capacity() - before;
        Ok(())
    }

    fn write_out_all(&mut self) -> io::Result<()> {
        for block in 0..self.buffers.len() {
            self.write_out(block)?;
        }
        Ok(())
    }

    fn write_out(&mut self, block: usize) -> io::Result<()> {
        if self.buffers[block].is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let buffered = BufWriter::with_capacity(WRITE_BYTES, File::create(&self.path)?);
                self.file.insert(FrameWriter::new(buffered))
            }
        };
        self.sizes[block] += self.buffers[block].len() as u64;
        self.entries.push(drain(block, &mut self.buffers[block], file)?);
        Ok(())
    }

    /// Returns the index, and each block's size before compression.
    pub fn finish(mut self) -> io::Result<(Index, Vec<u64>)> {
        let buffered_bytes: usize = self.buffers.iter().map(Vec::len).sum();
        if self.file.is_none() && buffered_bytes <= MEMORY_BYTES {
            return self.finish_in_memory();
        }
        self.write_out_all()?;
        if let Some(file) = &mut self.file {
            file.flush()?;
        }
        self.entries.sort_by_key(|entry| entry.block);
        Ok((Index::new(Data::File(self.path), self.entries), self.sizes))
    }

    fn finish_in_memory(mut self) -> io::Result<(Index, Vec<u64>)> {
        let mut frames = FrameWriter::new(Vec::new());
        for (block, buffer) in self.buffers.iter_mut().enumerate() {
            if !buffer.is_empty() {
                self.sizes[block] = buffer.len() as u64;
                self.entries.push(drain(block, buffer, &mut frames)?);
            }
        }
        let data = Data::Memory(frames.into_inner().into());
        Ok((Index::new(data, self.entries), self.sizes))
    }
}

/// Brings the place of a buffer's next record into the cache. The processor cannot foresee writes to hundreds of
/// buffers, and would wait for memory at each.
#[inline]
fn prefetch_room(_buffer: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for ahead in [64, 128, 192] {
        let place = _buffer.as_ptr_range().end.wrapping_add(ahead);
        #[allow(unsafe_code, reason = "the portable hint is not stable")]
        // SAFETY: every x86-64 processor has the instruction, which takes any address and changes nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch(place.cast(), std::arch::x86_64::_MM_HINT_T1);
        }
    }
}

fn drain(block: usize, buffer: &mut Vec<u8>, frames: &mut FrameWriter<impl Write>) -> io::Result<IndexEntry> {
    let offset = frames.stored;
    frames.write_all(buffer)?;
    buffer.clear();
    Ok(IndexEntry { block: block as u32, offset, len: frames.stored - offset })
}

impl Index {
    /// The entries must be in the order that [`entries`](Self::entries) gives.
    pub fn new(data: Data, entries: Vec<IndexEntry>) -> Self {
        Self { data, len: entries.iter().map(|entry| entry.len).sum(), entries }
    }

    pub fn entries(&self) -> &[IndexEntry] {
        &self.entries
    }

    /// All of the stored data.
    pub fn whole(&self) -> Segment {
        Segment { data: self.data.clone(), offset: 0, len: self.len }
    }

    /// The segments of these blocks in order, each with its block's number.
    pub fn segments(&self, blocks: Range<u32>) -> Vec<(u32, Segment)> {
        let first = self.entries.partition_point(|entry| entry.block < blocks.start);
        let wanted = self.entries[first..].iter().take_while(|entry| entry.block < blocks.end);
        wanted
            .map(|&IndexEntry { block, offset, len }| {
                (block, Segment { data: self.data.clone(), offset, len })
            })
            .collect()
    }

    /// Whether the data file still holds all that was written to it.
    pub fn is_intact(&self) -> bool {
        let Data::File(file) = &self.data else { return true };
        file.metadata().is_ok_and(|metadata| metadata.len() == self.len)
    }

    pub fn discard(&self) {
        if let Data::File(file) = &self.data {
            _ = std::fs::remove_file(file);
        }
    }
}
