//! Storing what an attempt produces, and discarding it if the attempt fails.

use std::fs;
use std::io::{self, Write};

use launcher_model::{Side, Sink, SkippedItem};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Bounds, Layout, Writer, Written};
use launcher_storage::archive::PackedFile;
use launcher_storage::checkpoint::Recording;
use launcher_storage::{Part, Staging};
use tokio_util::sync::CancellationToken;

use super::Attempt;
use crate::brief::{self, blocking_unless};
use crate::meter::Meter;

/// Where a task's records go: to the shuffle, to its part of an output folder, and to its checkpoint.
pub struct Output {
    /// The writer is boxed, because it is large and an `Output` is moved often.
    shuffle: Box<Writer>,
    part: Option<Part>,
    recording: Option<Recording>,
    meter: Meter,
    is_within_line: bool,
    /// Whether a copy goes to this process's stdout, as in a replay.
    is_echoed: bool,
    /// Whether a write has failed, which tells a fault of the output from one of the input that was being copied to it.
    pub(crate) has_failed: bool,
    pub counters: Vec<i64>,
}

pub struct Produced {
    pub written: Written,
    /// A digest of all that is in the staging folder.
    pub staged: u64,
    pub skipped: Vec<SkippedItem>,
    pub counters: Vec<i64>,
}

impl Output {
    pub(crate) fn new(attempt: &Attempt, bounds: Bounds, recording: Option<Recording>) -> Self {
        let running = attempt.running;
        let layout = match attempt.piece {
            Some(_) => Layout::unchanged(),
            None => attempt.assignment.layouts[running.stage].with_tasks(attempt.terms.tasks),
        };
        let file = attempt.output_file();
        let budget = attempt.buffer_bytes();
        let shuffle = Writer::new(layout, running.task, bounds, &file, budget);
        let options = attempt.stage().sink.write_options();
        let part = attempt.staging().map(|staging| staging.part(running.attempt, options));
        Self {
            shuffle: Box::new(shuffle),
            part,
            recording,
            meter: attempt.meter.clone(),
            is_within_line: false,
            has_failed: false,
            is_echoed: attempt.inspection().is_some(),
            counters: Vec::new(),
        }
    }

    /// Whether storing `more` bytes and then finishing is quick enough for a thread of the async runtime.
    pub fn stays_brief(&self, more: usize) -> bool {
        let stored = self.meter.lock().usage.bytes_out as usize;
        self.part.is_none() && self.recording.is_none() && stored + more <= brief::BYTES
    }

    /// Writes a chunk from async code, without holding up the runtime's other tasks.
    pub fn store(&mut self, chunk: &[u8]) -> io::Result<()> {
        blocking_unless(self.stays_brief(chunk.len()), || self.write_all(chunk))
    }

    /// Adds a line end, if the output so far lacks its last one.
    pub(super) fn end_line(&mut self) -> io::Result<()> {
        if self.is_within_line { self.write_all(b"\n") } else { Ok(()) }
    }

    /// Completes the output, and stores the files that the task left in `$LAUNCHER_OUTPUT`.
    pub(crate) fn finish(self, attempt: &Attempt, cancel: &CancellationToken) -> io::Result<Produced> {
        if self.stays_brief(0) && !attempt.may_have_output_files() {
            return self.finish_with(&[], attempt, cancel);
        }
        block_in_place(|| self.finish_with(&attempt.output_files()?, attempt, cancel))
    }

    fn finish_with(
        mut self,
        files: &[PackedFile],
        attempt: &Attempt,
        cancel: &CancellationToken,
    ) -> io::Result<Produced> {
        let mut measured = self.meter.lock();
        // A last line without a line end is a record too.
        measured.usage.records_out += u64::from(self.is_within_line);
        measured.usage.bytes_out += files.iter().filter_map(|file| file.len).sum::<u64>();
        drop(measured);
        // A piece's files are stored with those of the other pieces.
        let own_files = if attempt.piece.is_some() { &[] } else { files };
        let mut staged = attempt.store_files(own_files, &mut self.shuffle, cancel)?;
        if self.is_echoed {
            crate::standalone::list_files(files);
        }
        if let Some(part) = self.part {
            staged = staged.wrapping_add(part.finish()?);
        }
        let written = self.shuffle.finish()?;
        // A checkpoint stands for the listed version of the input, which this attempt may not have read.
        let reads = attempt.reads.reads();
        if let Some(recording) = self.recording
            && !reads.iter().any(|read| read.saw_change)
        {
            recording.finish(files, &attempt.trailer(reads, self.counters.clone()))?;
        }
        Ok(Produced { written, staged, counters: self.counters, skipped: Vec::new() })
    }

    pub(crate) fn discard(attempt: &Attempt) {
        _ = fs::remove_file(attempt.output_file());
        if let Some(staging) = attempt.staging() {
            staging.discard(attempt.running.attempt);
        }
    }
}

impl Attempt {
    /// Returns the staging area of the stage's output folder, if that folder is on the cluster. A piece stages nothing.
    pub(super) fn staging(&self) -> Option<Staging> {
        let Sink::Folder { path, side: Side::Cluster, .. } = &self.stage().sink else { return None };
        if self.piece.is_some() {
            return None;
        }
        Some(Staging::new(&self.task_manager.host.stores, path, &self.assignment.order.run))
    }
}

impl Write for Output {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let pushed = self.push(chunk);
        self.has_failed |= pushed.is_err();
        pushed.map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output {
    fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        if let Some(part) = &mut self.part {
            part.write_all(chunk)?;
        }
        if let Some(recording) = &mut self.recording {
            recording.push(chunk)?;
        }
        if self.is_echoed {
            // A reader such as `head` may stop early, which must not fail the task.
            _ = io::stdout().write_all(chunk).and_then(|()| io::stdout().flush());
        }
        self.shuffle.push(chunk)?;
        self.meter.count_output(chunk);
        if let Some(&last) = chunk.last() {
            self.is_within_line = last != b'\n';
        }

        Ok(())
    }
}
