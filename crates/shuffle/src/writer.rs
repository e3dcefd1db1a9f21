use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use launcher_model::{Exchange, Share};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::records::split_key;
use crate::{Layout, RecordSplitter, Segment};

/// How many of an output's largest blocks the scheduler hears of.
const SHARES: usize = 8;

/// Turns a task's output into one data file and an index.
///
/// Blocks grow in memory and are appended to the file whenever they fill the budget together,
/// so each byte is written once, whatever the skew.
pub struct Writer {
    layout: Layout,
    task: u32,
    checksum: Xxh3,
    splitter: RecordSplitter,
    records: u64,
    ends_in_newline: bool,
    blocks: Blocks,
}

pub struct Written {
    pub index: Index,
    pub checksum: u64,
    pub shares: Vec<Share>,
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

struct Blocks {
    buffers: Vec<Vec<u8>>,
    buffered: usize,
    budget: usize,
    file: Option<BufWriter<File>>,
    offset: u64,
    index: Index,
}

impl Writer {
    /// No file is made for an empty output.
    pub fn new(layout: Layout, task: u32, file: &Path, budget: usize) -> Self {
        let last_block = layout.routes.iter().rfind(|route| route.is_partitioned());
        let count = last_block.map_or(Layout::BYTES + 1, |route| route.first_block + route.tasks);
        let index = Index { file: file.into(), entries: Vec::new() };
        let buffers = vec![Vec::new(); count as usize];
        let blocks = Blocks { buffers, buffered: 0, budget, file: None, offset: 0, index };
        let splitter = RecordSplitter::default();
        Self { layout, task, checksum: Xxh3::new(), splitter, records: 0, ends_in_newline: true, blocks }
    }

    pub fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        let Some(&last) = chunk.last() else { return Ok(()) };
        self.ends_in_newline = last == b'\n';
        self.checksum.update(chunk);
        if self.layout.holds_lines {
            self.blocks.append(Layout::LINES, chunk);
        }
        if self.layout.holds_bytes {
            self.blocks.append(Layout::BYTES, chunk);
        }
        if self.layout.routes.iter().any(|route| route.is_partitioned()) {
            let mut splitter = std::mem::take(&mut self.splitter);
            splitter.push(chunk, |record| self.partition(record))?;
            self.splitter = splitter;
        }
        self.blocks.spill_if_full()
    }

    fn partition(&mut self, record: &[u8]) -> io::Result<()> {
        for route in &self.layout.routes {
            let number = match route.exchange {
                Exchange::Hash => xxh3_64(split_key(record).0),
                // Starting from its own number keeps many short outputs from all going to task 0.
                Exchange::Rebalance => self.records + u64::from(self.task),
                Exchange::Forward | Exchange::Broadcast => continue,
            };
            let block = route.first_block + (number % u64::from(route.tasks)) as u32;
            self.blocks.append(block, record);
            self.blocks.append(block, b"\n");
        }
        self.records += 1;
        self.blocks.spill_if_full()
    }

    pub fn finish(mut self) -> io::Result<Written> {
        std::mem::take(&mut self.splitter).finish(|record| self.partition(record))?;
        if self.layout.holds_lines && !self.ends_in_newline {
            self.blocks.append(Layout::LINES, b"\n");
        }
        self.blocks.spill()?;
        self.blocks.file.as_mut().map_or(Ok(()), Write::flush)?;
        self.blocks.index.entries.sort_by_key(|entry| entry.block);
        let shares = self.largest_shares();
        Ok(Written { index: self.blocks.index, checksum: self.checksum.digest(), shares })
    }

    fn largest_shares(&self) -> Vec<Share> {
        let mut shares = Vec::new();
        for entries in self.blocks.index.entries.chunk_by(|a, b| a.block == b.block) {
            let (block, bytes) = (entries[0].block, entries.iter().map(|entry| entry.len).sum());
            for route in &self.layout.routes {
                let task = match route.exchange {
                    Exchange::Forward => {
                        (block == self.layout.block_for(route.reader, self.task)).then_some(self.task)
                    }
                    Exchange::Broadcast => None,
                    _ => block.checked_sub(route.first_block).filter(|&task| task < route.tasks),
                };
                shares.extend(task.map(|task| Share { stage: route.reader, task, bytes }));
            }
        }
        shares.sort_by_key(|share| Reverse(share.bytes));
        shares.iter().take(SHARES).copied().collect()
    }
}

impl Blocks {
    fn append(&mut self, block: u32, bytes: &[u8]) {
        self.buffers[block as usize].extend_from_slice(bytes);
        self.buffered += bytes.len();
    }

    fn spill_if_full(&mut self) -> io::Result<()> {
        if self.buffered >= self.budget { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.buffered) == 0 {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(BufWriter::with_capacity(1 << 16, File::create(&self.index.file)?)),
        };
        for (block, buffer) in self.buffers.iter_mut().enumerate().filter(|(_, buffer)| !buffer.is_empty()) {
            let len = buffer.len() as u64;
            // Freed, not cleared: buffers that each kept their peak size would outgrow the budget.
            file.write_all(&std::mem::take(buffer))?;
            self.index.entries.push(Entry { block: block as u32, offset: self.offset, len });
            self.offset += len;
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use launcher_model::{Input, Plan, Side, Sink, Stage};

    use super::*;
    use crate::SegmentReader;

    /// Stage 0 is written to the client and read by stages 1 to 3, which have three tasks each.
    fn write(chunks: &[&[u8]], budget: usize, directory: &Path) -> (Layout, Written) {
        let reader =
            |exchange| Stage { inputs: vec![Input { parent: 0, exchange }], tasks: 3, ..Stage::default() };
        let writer =
            Stage { sink: Sink::Folder { path: "out".into(), side: Side::Client }, ..Stage::default() };
        let stages =
            vec![writer, reader(Exchange::Hash), reader(Exchange::Rebalance), reader(Exchange::Broadcast)];
        let layout = Layout::of(&Plan { stages, ..Plan::default() }, 0);
        let mut writer = Writer::new(layout.clone(), 1, &directory.join(budget.to_string()), budget);
        chunks.iter().for_each(|chunk| writer.push(chunk).unwrap());
        (layout, writer.finish().unwrap())
    }

    fn block(written: &Written, block: u32) -> String {
        let mut text = String::new();
        SegmentReader::new(written.index.segments(block)).read_to_string(&mut text).unwrap();
        text
    }

    #[test]
    fn each_exchange_gets_its_records() {
        let directory = tempfile::tempdir().unwrap();
        let (layout, written) = write(&[b"k\t1\nother\nk", b"\t2\n\nk"], 4, directory.path());
        let parts =
            |stage| (0..3).map(|task| block(&written, layout.block_for(stage, task))).collect::<Vec<_>>();

        let with_k: Vec<_> = parts(1).into_iter().filter(|part| part.contains('k')).collect();
        assert_eq!((with_k.len(), with_k[0].matches('k').count()), (1, 3));
        assert_eq!(parts(1).concat().len(), 17);
        assert_eq!(parts(2), ["k\t2\n", "k\t1\n\n", "other\nk\n"]);
        assert_eq!(parts(3), ["k\t1\nother\nk\t2\n\nk\n"; 3]);
        assert_eq!(block(&written, Layout::BYTES), "k\t1\nother\nk\t2\n\nk");
    }

    #[test]
    fn neither_chunks_nor_spills_change_the_result() {
        let directory = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let bytes: Vec<u8> = (0..20_000).map(|_| b"abc\t\n"[random.usize(..5)]).collect();
        let (_, whole) = write(&[&bytes], 1 << 20, directory.path());
        let (_, spilled) = write(&bytes.chunks(37).collect::<Vec<_>>(), 100, directory.path());
        assert_eq!((whole.checksum, &whole.shares), (spilled.checksum, &spilled.shares));
        (0..8).for_each(|number| assert_eq!(block(&whole, number), block(&spilled, number)));
    }

    #[test]
    fn a_shortened_file_is_an_error_and_not_an_early_end() {
        let directory = tempfile::tempdir().unwrap();
        let (_, written) = write(&[b"one\ntwo\n"], 100, directory.path());
        assert!(written.index.is_intact());
        File::options().write(true).open(written.index.file()).unwrap().set_len(4).unwrap();
        assert!(!written.index.is_intact());
        assert!(
            SegmentReader::new(written.index.segments(Layout::LINES)).read_to_end(&mut Vec::new()).is_err()
        );
    }
}
