//! Records that are sorted together, in memory.

use std::io;

use super::merge::{BLOCK_BYTES, Lines};
use crate::records::{compare, key_prefix};

const PREFIX_BYTES: usize = size_of::<u64>();
/// Keys that agree in more bytes than this are compared whole.
const MAX_DEPTH: usize = 256;
/// For fewer records than this, comparing them whole is cheaper than loading their next prefixes.
const MIN_TIES_TO_DESCEND: usize = 4;

#[derive(Default)]
pub struct Batch {
    /// Each record is followed by its line end.
    lines: Vec<u8>,
    entries: Vec<Entry>,
    is_sorted: bool,
    /// How many entries have been read as [`Lines`].
    position: usize,
}

/// Where one record lies in [`Batch::lines`].
struct Entry {
    /// Eight bytes of the key, which settle most comparisons without a look at the record.
    prefix: u64,
    start: u32,
    len: u32,
}

impl Entry {
    fn record<'a>(&self, lines: &'a [u8]) -> &'a [u8] {
        &lines[self.start as usize..][..self.len as usize]
    }
}

impl Batch {
    #[inline]
    pub fn add(&mut self, record: &[u8]) {
        let start = self.lines.len() as u32;
        self.entries.push(Entry { prefix: key_prefix(record), start, len: record.len() as u32 });
        self.lines.extend_from_slice(record);
        self.lines.push(b'\n');
    }

    pub fn line_bytes(&self) -> usize {
        self.lines.len()
    }

    pub fn memory(&self) -> usize {
        self.lines.len() + self.entries.len() * size_of::<Entry>()
    }

    pub fn sort(&mut self) {
        if !self.is_sorted {
            sort_from(0, &mut self.entries, &self.lines);
            self.is_sorted = true;
        }
    }

    /// Empties the batch, and keeps its buffers.
    pub fn clear(&mut self) {
        self.lines.clear();
        self.entries.clear();
        self.is_sorted = false;
        self.position = 0;
    }
}

/// Sorts records whose keys agree in their first `depth` bytes. Their prefixes hold the eight bytes after those.
fn sort_from(depth: usize, entries: &mut [Entry], lines: &[u8]) {
    entries.sort_unstable_by_key(|entry| entry.prefix);
    for ties in entries.chunk_by_mut(|a, b| a.prefix == b.prefix).filter(|ties| ties.len() > 1) {
        // A key that ends early is padded with zeros, so any other last byte is part of each of these keys.
        let keys_fill_prefix = ties[0].prefix as u8 != 0;
        if !keys_fill_prefix || ties.len() < MIN_TIES_TO_DESCEND || depth >= MAX_DEPTH {
            ties.sort_unstable_by(|a, b| compare(&a.record(lines)[depth..], &b.record(lines)[depth..]));
            continue;
        }
        for entry in ties.iter_mut() {
            entry.prefix = key_prefix(&entry.record(lines)[depth + PREFIX_BYTES..]);
        }
        sort_from(depth + PREFIX_BYTES, ties, lines);
    }
}

impl Lines for Batch {
    fn next_block(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        block.clear();
        while block.len() < BLOCK_BYTES
            && let Some(entry) = self.entries.get(self.position)
        {
            block.extend_from_slice(&self.lines[entry.start as usize..][..=entry.len as usize]);
            self.position += 1;
        }
        Ok(())
    }
}
