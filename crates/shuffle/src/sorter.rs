//! An external merge sort. Records are sorted in batches, on idle cores if there are any. Batches that exceed the
//! memory budget are spilled as runs, and at the end all are merged.

mod batch;
mod merge;
mod spill;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::batch::Batch;
use self::merge::{Lines, merge};
use self::spill::{Run, SpillFile};
use crate::RecordSplitter;
use crate::cores::{Cores, MAX_HELPERS, Work};
use crate::frames::FRAME_BYTES;

/// The budget holds so many batches.
const BATCHES: usize = 8;
/// A larger batch would miss the processor's cache more often than it saves in the merge.
const MAX_BATCH_BYTES: usize = 16 << 20;
/// A smaller batch is sorted in less time than it takes to start a thread.
const MIN_HELPED_BYTES: usize = 64 << 10;
/// The buffers of one run in a merge.
const RUN_BUFFER_BYTES: usize = 3 * FRAME_BYTES;
/// So many runs are merged at once even under a tiny budget, unless their records are long.
const MIN_FAN_IN: usize = 16;

/// Sorts what is written to it by key, then by the rest of the record, within a memory budget.
pub struct Sorter {
    directory: PathBuf,
    budget: usize,
    cores: Cores,
    splitter: RecordSplitter,
    filling: Batch,
    /// Emptied batches. Filling one again is much faster than touching new memory.
    spare: Vec<Batch>,
    /// The full batches that stay in memory.
    held: VecDeque<Work<Batch>>,
    /// The batches of ranges that have ended, and that wait for their turn to be written.
    ended_ranges: VecDeque<Work<Batch>>,
    /// The memory of `held` and `ended_ranges`.
    used: usize,
    /// This is set once the budget has been exceeded.
    spill: Option<Spill>,
    longest_record: usize,
    written: u64,
}

struct Spill {
    file: SpillFile,
    under_way: VecDeque<Work<(Batch, io::Result<Run>)>>,
    runs: Vec<Run>,
}

impl Sorter {
    /// Runs that exceed `budget` go to an unnamed file in `directory`.
    pub fn new(directory: &Path, budget: usize, cores: Cores) -> Self {
        Self {
            directory: directory.to_owned(),
            budget,
            cores,
            splitter: RecordSplitter::default(),
            filling: Batch::default(),
            spare: Vec::new(),
            held: VecDeque::new(),
            ended_ranges: VecDeque::new(),
            used: 0,
            spill: None,
            longest_record: 0,
            written: 0,
        }
    }

    /// How many of the bytes written since the last range ended will pass through the disk. After the first spill,
    /// all of them do.
    pub fn bytes_to_spill(&self) -> u64 {
        if self.spill.is_some() { self.written } else { 0 }
    }

    /// Promises that all later records sort after those so far, which can therefore be written. A small range may
    /// be written only by a later call.
    pub fn end_range(&mut self, output: &mut dyn Write) -> io::Result<()> {
        std::mem::take(&mut self.splitter).finish(|record| self.add(record))?;
        self.written = 0;
        let last = self.take_filling();
        if self.held.is_empty() && self.spill.is_none() {
            let sorted = self.start_sorting(last);
            self.ended_ranges.push_back(sorted);
            return self.write_ended_ranges(MAX_HELPERS, output);
        }
        self.store(last)?;
        self.write_ended_ranges(0, output)?;
        let streams = match self.spill.take() {
            Some(spill) => self.merge_down(spill)?,
            None => self.held.drain(..).map(|batch| Box::new(batch.wait()) as Box<dyn Lines>).collect(),
        };
        self.used = 0;
        merge(streams, &self.cores)?.copy_to(output)
    }

    pub fn finish(mut self, mut output: impl Write) -> io::Result<()> {
        self.end_range(&mut output)?;
        self.write_ended_ranges(0, &mut output)?;
        output.flush()
    }

    fn batch_bytes(&self) -> usize {
        MAX_BATCH_BYTES.min(self.budget / BATCHES)
    }

    #[inline]
    fn add(&mut self, record: &[u8]) -> io::Result<()> {
        self.filling.add(record);
        self.longest_record = self.longest_record.max(record.len());
        if self.filling.memory() < self.batch_bytes() {
            return Ok(());
        }
        let full = self.take_filling();
        self.store(full)
    }

    fn take_filling(&mut self) -> Batch {
        std::mem::replace(&mut self.filling, self.spare.pop().unwrap_or_default())
    }

    fn recycle(&mut self, mut batch: Batch) {
        if !self.is_oversized(&batch) {
            batch.clear();
            self.spare.push(batch);
        }
    }

    /// A long record can take a batch far past its size. Several such batches at once would break the budget.
    fn is_oversized(&self, batch: &Batch) -> bool {
        batch.memory() > 2 * self.batch_bytes()
    }

    fn start<T: Send + 'static>(
        &self,
        mut batch: Batch,
        then: impl FnOnce(Batch) -> T + Send + 'static,
    ) -> Work<T> {
        let is_worth_a_thread = batch.memory() >= MIN_HELPED_BYTES && !self.is_oversized(&batch);
        Work::start(if is_worth_a_thread { self.cores.take_idle() } else { None }, move || {
            batch.sort();
            then(batch)
        })
    }

    fn start_sorting(&mut self, batch: Batch) -> Work<Batch> {
        self.used += batch.memory();
        self.start(batch, |sorted| sorted)
    }

    /// Keeps a batch in memory if the next one will fit beside it. Otherwise all batches go to disk.
    fn store(&mut self, batch: Batch) -> io::Result<()> {
        if self.spill.is_none() && self.used + batch.memory() + self.batch_bytes() <= self.budget {
            let sorted = self.start_sorting(batch);
            self.held.push_back(sorted);
            return Ok(());
        }
        let mut spill = match self.spill.take() {
            Some(spill) => spill,
            None => {
                Spill { file: SpillFile::new(&self.directory)?, under_way: VecDeque::new(), runs: Vec::new() }
            }
        };
        while let Some(held) = self.held.pop_front() {
            let held = held.wait();
            self.used -= held.memory();
            self.spill_batch(held, &mut spill)?;
        }
        self.spill_batch(batch, &mut spill)?;
        self.spill = Some(spill);
        Ok(())
    }

    fn spill_batch(&mut self, batch: Batch, spill: &mut Spill) -> io::Result<()> {
        let run = spill.file.reserve(batch.line_bytes() as u64);
        spill.under_way.push_back(self.start(batch, |mut sorted| {
            let run = run.fill(&mut sorted);
            (sorted, run)
        }));
        self.collect_runs(spill, MAX_HELPERS)
    }

    /// Takes the runs that are finished, and waits for more until at most `left` are under way.
    fn collect_runs(&mut self, spill: &mut Spill, left: usize) -> io::Result<()> {
        while let Some((batch, run)) = take_oldest(&mut spill.under_way, left) {
            spill.runs.push(run?);
            self.recycle(batch);
        }
        Ok(())
    }

    fn write_ended_ranges(&mut self, left: usize, output: &mut dyn Write) -> io::Result<()> {
        while let Some(mut range) = take_oldest(&mut self.ended_ranges, left) {
            range.copy_to(output)?;
            self.used -= range.memory();
            self.recycle(range);
        }
        Ok(())
    }

    /// Merges runs into longer ones, until one more merge can take all that are left.
    fn merge_down(&mut self, mut spill: Spill) -> io::Result<Vec<Box<dyn Lines>>> {
        self.collect_runs(&mut spill, 0)?;
        // The merge needs the budget.
        self.spare.clear();
        let fan_in = self.fan_in();
        let mut runs = spill.runs;
        drop(spill.file);
        while runs.len() > fan_in {
            let mut file = SpillFile::new(&self.directory)?;
            let mut longer = Vec::new();
            while !runs.is_empty() {
                let group = runs.split_off(runs.len().saturating_sub(fan_in));
                let run = file.reserve(group.iter().map(|run| run.line_bytes).sum());
                let streams = group.into_iter().map(Run::into_lines).collect();
                longer.push(run.fill(&mut *merge(streams, &self.cores)?)?);
            }
            runs = longer;
        }
        Ok(runs.into_iter().map(Run::into_lines).collect())
    }

    /// How many runs can be merged at once. Each holds its buffers and one record in memory.
    fn fan_in(&self) -> usize {
        let by_records = (self.budget / self.longest_record.max(1)).clamp(2, MIN_FAN_IN);
        by_records.max(self.budget / (self.longest_record + RUN_BUFFER_BYTES))
    }
}

/// Returns the oldest result if it is ready, and waits for it if more than `left` are in the queue.
fn take_oldest<T: Send + 'static>(queue: &mut VecDeque<Work<T>>, left: usize) -> Option<T> {
    let is_too_long = queue.len() > left;
    queue.pop_front_if(|oldest| is_too_long || oldest.is_done()).map(Work::wait)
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
