//! A task's input records, and how they are sorted and combined on their way to it.

use std::io::{self, BufRead, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use launcher_model::Combine;
use launcher_shuffle::{Segment, Sorter, Totals, read_segments};
use launcher_storage::TaskInput;
use tokio_util::sync::CancellationToken;

use crate::brief;
use crate::meter::{Meter, MeteredInput};

const BUFFER_BYTES: usize = 1 << 16;

/// One stream of records for a task: its stdin, or a file under `$LAUNCHER_INPUTS`.
#[derive(Default)]
pub struct Feed {
    /// An item, the paths of a batch, or splits that were brief enough to read at once.
    pub lines: Vec<u8>,
    pub splits: TaskInput,
    /// Each parent's records, with the `combine` that is left to finish on them.
    pub parents: Vec<(Vec<Segment>, Option<Combine>)>,
    pub sorted: bool,
    /// Sorts spill to this folder.
    pub folder: PathBuf,
    /// The feed's sorts may together use this many bytes of memory.
    pub budget: usize,
    pub meter: Meter,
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
            && self.parents.iter().all(|(segments, _)| segments.is_empty())
            && (!self.sorted || self.lines.is_empty());
        (is_at_hand && self.lines.len() <= brief::BYTES).then_some(&self.lines)
    }

    /// Writes all records. It blocks until that is done or `cancel` is cancelled.
    pub fn write_to(mut self, output: impl Write, cancel: &CancellationToken) -> io::Result<()> {
        let mut output = CancellableWriter { output, cancel };
        let header = self.splits.repeated_header()?;
        output.write_all(&header)?;
        let combined = self.parents.iter().filter(|(_, combine)| combine.is_some()).count();
        // Combining sorts by key, so the totals of a single parent need no second sort.
        let is_in_order =
            combined == 1 && self.parents.len() == 1 && self.lines.is_empty() && self.splits.is_empty();
        if !self.sorted || is_in_order {
            return self.copy_to(&header, &mut output, cancel);
        }
        if combined > 0 {
            // The sort for `combine` runs at the same time as this one.
            self.budget /= 2;
        }
        let mut sorter = CancellableWriter { output: Sorter::new(&self.folder, self.budget), cancel };
        let meter = self.meter.clone();
        self.copy_to(&header, &mut sorter, cancel)?;
        finish_sort(sorter.output, output, &meter)
    }

    fn copy_to(self, header: &[u8], output: &mut dyn Write, cancel: &CancellationToken) -> io::Result<()> {
        output.write_all(&self.lines)?;
        let meter = &self.meter;
        let inner_line_breaks = self.splits.copy_records(header, &mut MeteredInput { output, meter })?;
        // The meter has taken each line for a record.
        meter.lock().usage.records_in -= inner_line_breaks;
        for (segments, combine) in self.parents {
            let Some(combine) = combine else {
                copy_segments(segments, &mut MeteredInput { output, meter })?;
                continue;
            };
            let mut sorter = CancellableWriter { output: Sorter::new(&self.folder, self.budget), cancel };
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
