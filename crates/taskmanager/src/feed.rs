//! A task's input records, and how they are sorted and combined on their way to it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use launcher_model::Combine;
use launcher_shuffle::{Cores, Segment, Sorter, Totals, read_segments};
use launcher_storage::TaskInput;
use tokio_util::sync::CancellationToken;

use crate::brief;
use crate::fetch::{Fetched, segments_of};
use crate::meter::{Meter, MeteredInput};

const BUFFER_BYTES: usize = 1 << 16;

/// One stream of records for a task: its stdin, or a file under `$LAUNCHER_INPUTS`.
#[derive(Default)]
pub struct Feed {
    /// An item, the paths of a batch, or splits that were brief enough to read at once.
    pub lines: Vec<u8>,
    pub splits: TaskInput,
    pub parents: Vec<ParentRecords>,
    pub sorted: bool,
    /// Whether it is an empty stdin that the command must not read.
    pub is_guarded: bool,
    /// Sorts spill to this folder.
    pub folder: PathBuf,
    /// The feed's sorts may together use this many bytes of memory.
    pub budget: usize,
    pub cores: Cores,
    pub meter: Meter,
}

/// What a task gets of one parent.
pub struct ParentRecords {
    pub fetched: Vec<Fetched>,
    /// The `combine` that is left to finish on the records.
    pub combine: Option<Combine>,
    /// Whether all keys of a bucket come before those of the next, as they do for `range`.
    pub has_ordered_buckets: bool,
}

impl Feed {
    pub fn add_splits(&mut self, splits: TaskInput) {
        match splits.read_if_within(brief::BYTES) {
            Some(lines) => {
                self.meter.count_input(&lines);
                self.lines = lines;
            }
            None => self.splits = splits,
        }
    }

    /// Returns the whole input, if it is brief and already in memory.
    pub fn brief(&self) -> Option<&[u8]> {
        let is_at_hand = self.splits.is_empty()
            && self.parents.iter().all(|parent| parent.fetched.is_empty())
            && (!self.sorted || self.lines.is_empty());
        (is_at_hand && self.lines.len() <= brief::BYTES).then_some(&self.lines)
    }

    /// Writes all records. It blocks until that is done or `cancel` is cancelled.
    pub fn write_to(mut self, output: impl Write, cancel: &CancellationToken) -> io::Result<()> {
        let mut output = CancellableWriter { output, cancel };
        let header = self.splits.repeated_header()?;
        output.write_all(&header)?;
        let combined = self.parents.iter().filter(|parent| parent.combine.is_some()).count();
        let has_only_parents = self.lines.is_empty() && self.splits.is_empty();
        // Combining sorts by key, so the totals of a single parent need no second sort.
        let is_in_order = combined == 1 && self.parents.len() == 1 && has_only_parents;
        if !self.sorted || is_in_order {
            return self.copy_to(&header, &mut output, cancel);
        }
        if combined == 0 && has_only_parents && self.parents.iter().all(|parent| parent.has_ordered_buckets) {
            return self.sort_by_buckets(&mut output, cancel);
        }
        if combined > 0 {
            // The sort for `combine` runs at the same time as this one.
            self.budget /= 2;
        }
        let mut sorter = CancellableWriter { output: self.sorter(), cancel };
        let meter = self.meter.clone();
        self.copy_to(&header, &mut sorter, cancel)?;
        finish_sort(sorter.output, output, &meter)
    }

    pub fn sorter(&self) -> Sorter {
        Sorter::new(&self.folder, self.budget, self.cores.clone())
    }

    /// A bucket mostly fits in memory, so this needs neither the disk nor a merge.
    fn sort_by_buckets(self, output: &mut dyn Write, cancel: &CancellationToken) -> io::Result<()> {
        let mut sorter = CancellableWriter { output: self.sorter(), cancel };
        let mut buckets: BTreeMap<u32, Vec<Segment>> = BTreeMap::new();
        for Fetched { bucket, segment, .. } in self.parents.into_iter().flat_map(|parent| parent.fetched) {
            buckets.entry(bucket).or_default().push(segment);
        }
        for segments in buckets.into_values() {
            copy_segments(segments, &mut MeteredInput { output: &mut sorter, meter: &self.meter })?;
            self.meter.lock().usage.bytes_spilled += sorter.output.bytes_to_spill();
            sorter.output.end_range(output)?;
        }
        sorter.output.finish(output)
    }

    fn copy_to(
        mut self,
        header: &[u8],
        output: &mut dyn Write,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        output.write_all(&self.lines)?;
        let meter = &self.meter;
        let inner_line_breaks = self.splits.copy_records(header, &mut MeteredInput { output, meter })?;
        // The meter has taken each line for a record.
        meter.lock().usage.records_in -= inner_line_breaks;
        for ParentRecords { fetched, combine, .. } in std::mem::take(&mut self.parents) {
            let segments = segments_of(fetched);
            let Some(combine) = combine else {
                copy_segments(segments, &mut MeteredInput { output, meter })?;
                continue;
            };
            let mut sorter = CancellableWriter { output: self.sorter(), cancel };
            copy_segments(segments, &mut MeteredInput { output: &mut sorter, meter })?;
            let mut totals = Totals::new(combine, BufWriter::with_capacity(BUFFER_BYTES, &mut *output));
            finish_sort(sorter.output, &mut totals, meter)?;
            totals.finish()?;
        }
        Ok(())
    }
}

fn finish_sort(sorter: Sorter, output: impl Write, meter: &Meter) -> io::Result<()> {
    // The spill is counted first, since the attempt may end as soon as its command has the last record.
    meter.lock().usage.bytes_spilled += sorter.bytes_to_spill();
    sorter.finish(output)
}

fn copy_segments(segments: Vec<Segment>, output: &mut dyn Write) -> io::Result<()> {
    let mut input = read_segments(segments);
    loop {
        let frame = input.fill_buf()?;
        if frame.is_empty() {
            return Ok(());
        }
        let len = frame.len();
        output.write_all(frame)?;
        input.consume(len);
    }
}

/// A writer that acts like a closed pipe once `cancel` is cancelled.
pub struct CancellableWriter<'a, W> {
    pub output: W,
    pub cancel: &'a CancellationToken,
}

impl<W: Write> Write for CancellableWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.cancel.is_cancelled() { Err(ErrorKind::BrokenPipe.into()) } else { self.output.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
