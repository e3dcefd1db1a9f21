//! One data file and an index, for any number of blocks.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use crate::frames::{FRAME_BYTES, FrameWriter};
use crate::{Data, Segment};

/// An output up to this size stays in memory, where it takes about as much as its receipt.
const MEMORY_BYTES: usize = 256;
/// The file's pages cost the kernel less when they come many at a time.
const WRITE_BYTES: usize = 4 * FRAME_BYTES;

/// Blocks grow in memory and are appended to the file, one when it is large and all when they fill the budget
/// together. So each byte is written once, whatever the skew.
pub struct Blocks {
    buffers: Vec<Vec<u8>>,
    /// What has left each buffer, before compression.
    sizes: Vec<u64>,
    /// The buffers' capacity.
    reserved: usize,
    budget: usize,
    path: Arc<Path>,
    file: Option<FrameWriter<BufWriter<File>>>,
    entries: Vec<Entry>,
}

/// Where each block lies. Empty blocks take no room.
#[derive(Debug)]
pub struct Index {
    data: Data,
    /// In block order, then in the order of the data.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    block: u32,
    offset: u64,
    len: u64,
}

impl Blocks {
    pub fn new(count: u32, file: &Path, budget: usize) -> Self {
        let (buffers, sizes) = (vec![Vec::new(); count as usize], vec![0; count as usize]);
        Self { buffers, sizes, reserved: 0, budget, path: file.into(), file: None, entries: Vec::new() }
    }

    pub fn append(&mut self, block: u32, bytes: &[u8]) -> io::Result<()> {
        self.room(block, bytes.len())?.extend_from_slice(bytes);
        Ok(())
    }

    pub fn append_line(&mut self, block: u32, record: &[u8]) -> io::Result<()> {
        let buffer = self.room(block, record.len() + 1)?;
        buffer.extend_from_slice(record);
        buffer.push(b'\n');
        Ok(())
    }

    #[inline]
    fn room(&mut self, block: u32, bytes: usize) -> io::Result<&mut Vec<u8>> {
        let buffer = &self.buffers[block as usize];
        if buffer.capacity() - buffer.len() < bytes {
            self.make_room(block as usize, bytes)?;
        }
        Ok(&mut self.buffers[block as usize])
    }

    fn make_room(&mut self, block: usize, bytes: usize) -> io::Result<()> {
        // Small buffers that are used again stay in the processor's cache. Growing with the block keeps the index short.
        if self.buffers[block].capacity() as u64 >= (self.sizes[block] / 8).max(FRAME_BYTES as u64) {
            self.write_out(block)?;
        }
        let wanted = |buffer: &Vec<u8>| (buffer.len() + bytes).next_power_of_two().max(buffer.capacity());
        if self.reserved + wanted(&self.buffers[block]) - self.buffers[block].capacity() > self.budget {
            (0..self.buffers.len()).try_for_each(|block| self.write_out(block))?;
            self.buffers.fill_with(Vec::new);
            self.reserved = 0;
        }
        let buffer = &mut self.buffers[block];
        let before = buffer.capacity();
        buffer.reserve_exact(wanted(buffer) - buffer.len());
        self.reserved += buffer.capacity() - before;
        Ok(())
    }

    fn write_out(&mut self, block: usize) -> io::Result<()> {
        if self.buffers[block].is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent
                .insert(FrameWriter::new(BufWriter::with_capacity(WRITE_BYTES, File::create(&self.path)?))),
        };
        self.sizes[block] += self.buffers[block].len() as u64;
        self.entries.push(drain(block, &mut self.buffers[block], file)?);
        Ok(())
    }

    /// Also returns each block's size.
    pub fn finish(mut self) -> io::Result<(Index, Vec<u64>)> {
        if self.file.is_none() && self.buffers.iter().map(Vec::len).sum::<usize>() <= MEMORY_BYTES {
            let (sizes, mut frames) = (
                self.buffers.iter().map(|buffer| buffer.len() as u64).collect(),
                FrameWriter::new(Vec::new()),
            );
            let filled = self.buffers.iter_mut().enumerate().filter(|(_, buffer)| !buffer.is_empty());
            let entries =
                filled.map(|(block, buffer)| drain(block, buffer, &mut frames)).collect::<io::Result<_>>()?;
            return Ok((Index { data: Data::Memory(frames.into_inner().into()), entries }, sizes));
        }
        (0..self.buffers.len()).try_for_each(|block| self.write_out(block))?;
        self.file.as_mut().map_or(Ok(()), Write::flush)?;
        self.entries.sort_by_key(|entry| entry.block);
        Ok((Index { data: Data::File(self.path), entries: self.entries }, self.sizes))
    }
}

fn drain(block: usize, buffer: &mut Vec<u8>, frames: &mut FrameWriter<impl Write>) -> io::Result<Entry> {
    let offset = frames.stored;
    frames.write_all(buffer)?;
    buffer.clear();
    Ok(Entry { block: block as u32, offset, len: frames.stored - offset })
}

impl Index {
    pub fn segments(&self, block: u32) -> Vec<Segment> {
        let entries = &self.entries[self.entries.partition_point(|entry| entry.block < block)..];
        let segment =
            |entry: &Entry| Segment { data: self.data.clone(), offset: entry.offset, len: entry.len };
        entries.iter().take_while(|entry| entry.block == block).map(segment).collect()
    }

    /// Whether the data file still holds all that was written to it.
    pub fn is_intact(&self) -> bool {
        let Data::File(file) = &self.data else { return true };
        file.metadata()
            .is_ok_and(|file| file.len() == self.entries.iter().map(|entry| entry.len).sum::<u64>())
    }

    pub fn discard(&self) {
        if let Data::File(file) = &self.data {
            _ = std::fs::remove_file(file);
        }
    }
}
