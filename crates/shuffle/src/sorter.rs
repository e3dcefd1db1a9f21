//! An external merge sort: records that exceed the memory budget are spilled as sorted runs, and then merged.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use crate::RecordSplitter;
use crate::frames::{FRAME_BYTES, FrameReader, FrameWriter};
use crate::records::{prefix, split_key};

/// The most runs that are merged at once. It bounds the open files and their buffers.
const MAX_FAN_IN: usize = 64;

/// Sorts what is written to it by key, then by the rest of the record, within a memory budget.
pub struct Sorter {
    directory: PathBuf,
    budget: usize,
    splitter: RecordSplitter,
    bytes: Vec<u8>,
    entries: Vec<SortEntry>,
    longest_record: usize,
    written: u64,
    /// Sorted runs on disk, by how many merges they have been through.
    levels: Vec<Vec<File>>,
}

/// Where one record lies in [`Sorter::bytes`].
struct SortEntry {
    /// The key's [`prefix`], which settles most comparisons without reading the record.
    prefix: u64,
    start: u32,
    len: u32,
}

fn compare(a: &[u8], b: &[u8]) -> Ordering {
    if a == b { Ordering::Equal } else { split_key(a).cmp(&split_key(b)) }
}

impl Sorter {
    /// Runs that exceed `budget` go to unnamed files in `directory`.
    pub fn new(directory: &Path, budget: usize) -> Self {
        Self {
            directory: directory.to_owned(),
            // Entries address their bytes with 32 bits.
            budget: budget.min(1 << 30),
            splitter: RecordSplitter::default(),
            bytes: Vec::new(),
            entries: Vec::new(),
            longest_record: 0,
            written: 0,
            levels: Vec::new(),
        }
    }

    fn add(&mut self, record: &[u8]) -> io::Result<()> {
        // The prefix has eight bytes, so a later tab does not matter.
        let key_len = record.iter().take(8).position(|&byte| byte == b'\t').unwrap_or(record.len());
        let start = self.bytes.len() as u32;
        let len = record.len() as u32;
        self.entries.push(SortEntry { prefix: prefix(&record[..key_len]), start, len });
        self.bytes.extend_from_slice(record);
        self.longest_record = self.longest_record.max(record.len());
        let used = self.bytes.len() + self.entries.len() * size_of::<SortEntry>();
        if used >= self.budget {
            self.spill()?;
        }
        Ok(())
    }

    fn drain_sorted(&mut self, output: &mut impl Write) -> io::Result<()> {
        let record = |entry: &SortEntry| &self.bytes[entry.start as usize..][..entry.len as usize];
        self.entries
            .sort_unstable_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| compare(record(a), record(b))));
        for entry in self.entries.drain(..) {
            output.write_all(record(&entry))?;
            output.write_all(b"\n")?;
        }
        self.bytes.clear();
        Ok(())
    }

    /// How many runs can be merged at once: each holds a record in memory.
    fn fan_in(&self) -> usize {
        (self.budget / self.longest_record.max(1)).clamp(2, MAX_FAN_IN)
    }

    /// Writes the buffered records as a run. A level that fills up is merged into one run of the next level.
    fn spill(&mut self) -> io::Result<()> {
        let directory = self.directory.clone();
        let mut run = write_run(&directory, |output| self.drain_sorted(output))?;
        for level in 0..self.levels.len() {
            self.levels[level].push(run);
            if self.levels[level].len() < MAX_FAN_IN {
                return Ok(());
            }
            let runs = std::mem::take(&mut self.levels[level]);
            let runs = self.merge_down(runs)?;
            run = write_run(&directory, |output| merge(runs, output))?;
        }
        self.levels.push(vec![run]);
        Ok(())
    }

    /// Merges the first runs until one more merge can take all that are left.
    fn merge_down(&mut self, mut runs: Vec<File>) -> io::Result<Vec<File>> {
        // The buffers are freed, since the merge needs the budget.
        self.bytes = Vec::new();
        self.entries = Vec::new();
        let fan_in = self.fan_in();
        while runs.len() > fan_in {
            let count = fan_in.min(runs.len() - fan_in + 1);
            let first = runs.drain(..count).collect();
            runs.push(write_run(&self.directory, |output| merge(first, output))?);
        }
        Ok(runs)
    }

    /// How many of the bytes written so far will pass through the disk. After the first spill, all of them do.
    pub fn bytes_to_spill(&self) -> u64 {
        if self.levels.is_empty() { 0 } else { self.written }
    }

    pub fn finish(mut self, output: impl Write) -> io::Result<()> {
        std::mem::take(&mut self.splitter).finish(|record| self.add(record))?;
        let mut output = BufWriter::with_capacity(FRAME_BYTES, output);
        if self.levels.is_empty() {
            self.drain_sorted(&mut output)?;
        } else {
            self.spill()?;
            let runs = self.levels.drain(..).flatten().collect();
            merge(self.merge_down(runs)?, &mut output)?;
        }
        output.flush()
    }
}

impl Write for Sorter {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let mut splitter = std::mem::take(&mut self.splitter);
        splitter.push(chunk, |record| self.add(record))?;
        self.splitter = splitter;
        self.written += chunk.len() as u64;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_run(
    directory: &Path,
    fill: impl FnOnce(&mut BufWriter<FrameWriter<File>>) -> io::Result<()>,
) -> io::Result<File> {
    let mut output =
        BufWriter::with_capacity(FRAME_BYTES, FrameWriter::new(tempfile::tempfile_in(directory)?));
    fill(&mut output)?;
    let mut run = output.into_inner().map_err(io::IntoInnerError::into_error)?.into_inner();
    run.rewind()?;
    Ok(run)
}

/// A run and its next line. Cursors compare in reverse, so that the max-heap yields the least record first.
struct RunCursor {
    line: Vec<u8>,
    run: FrameReader<BufReader<File>>,
}

impl RunCursor {
    /// Reads the next line. Returns false at the end of the run.
    fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        Ok(self.run.read_until(b'\n', &mut self.line)? > 0)
    }

    fn record(&self) -> &[u8] {
        &self.line[..self.line.len() - 1]
    }
}

impl Ord for RunCursor {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(other.record(), self.record())
    }
}

impl PartialOrd for RunCursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunCursor {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line
    }
}

impl Eq for RunCursor {}

fn merge(runs: Vec<File>, output: &mut impl Write) -> io::Result<()> {
    let mut cursors = BinaryHeap::new();
    for run in runs {
        let mut cursor = RunCursor { line: Vec::new(), run: FrameReader::new(BufReader::new(run)) };
        if cursor.advance()? {
            cursors.push(cursor);
        }
    }
    while let Some(mut least) = cursors.peek_mut() {
        output.write_all(&least.line)?;
        if !least.advance()? {
            PeekMut::pop(least);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort(input: &[u8], budget: usize) -> Vec<u8> {
        let directory = tempfile::tempdir().unwrap();
        let mut sorter = Sorter::new(directory.path(), budget);
        for chunk in input.chunks(61) {
            sorter.write_all(chunk).unwrap();
        }
        let mut output = Vec::new();
        assert_eq!(sorter.bytes_to_spill(), if budget < input.len() { input.len() as u64 } else { 0 });
        sorter.finish(&mut output).unwrap();
        output
    }

    #[test]
    fn records_of_one_key_stay_together_even_beside_bytes_below_tab() {
        assert_eq!(sort(b"a\x01\na\t2\na\0\na\na\t1", 1 << 20), b"a\na\t1\na\t2\na\0\na\x01\n");
    }

    #[test]
    fn every_budget_gives_the_same_order() {
        let mut random = fastrand::Rng::with_seed(3);
        let record =
            |_| (0..random.usize(..14)).map(|_| b"\0\x01\tab\xff"[random.usize(..6)]).collect::<Vec<_>>();
        let mut records: Vec<_> = (0..3_000).map(record).collect();
        let input = [records.join(&b'\n'), b"\n".to_vec()].concat();
        records
            .sort_by_key(|record| record.splitn(2, |&byte| byte == b'\t').map(Vec::from).collect::<Vec<_>>());
        let expected = [records.join(&b'\n'), b"\n".to_vec()].concat();
        for budget in [30, 200, 10_000, 1 << 20] {
            assert!(sort(&input, budget) == expected, "budget {budget}");
        }
    }
}
