use std::fs;
use std::io::{self, Write};

use launcher_model::{Side, Sink};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Bounds, Writer, Written};
use launcher_storage::archive::PackedFile;
use launcher_storage::checkpoint::Recording;
use launcher_storage::{Part, Staging};
use tokio_util::sync::CancellationToken;

use super::Attempt;
use crate::brief::{self, blocking_unless};
use crate::meter::Meter;

/// Where a task's records go: to the shuffle, to its part of an output folder, and to its checkpoint.
pub struct Output {
    /// Boxed, since it is large and an output often changes hands.
    shuffle: Box<Writer>,
    part: Option<Part>,
    recording: Option<Recording>,
    meter: Meter,
    is_within_line: bool,
    pub counters: Vec<i64>,
}

pub struct Produced {
    pub written: Written,
    /// A digest of all that is in the staging folder.
    pub staged: u64,
    pub counters: Vec<i64>,
}

impl Output {
    pub(crate) fn new(attempt: &Attempt, bounds: Bounds, recording: Option<Recording>) -> Self {
        let (running, job) = (attempt.running, &attempt.job);
        let (layout, file) = (job.layouts[running.stage].clone(), attempt.node.output_file(running.attempt));
        let shuffle = Writer::new(layout, running.task, bounds, &file, job.buffer_bytes(running.stage));
        let part = attempt
            .staging()
            .map(|staging| staging.part(running.attempt, attempt.stage().sink.compression()));
        Self {
            shuffle: Box::new(shuffle),
            part,
            recording,
            meter: attempt.meter.clone(),
            is_within_line: false,
            counters: Vec::new(),
        }
    }

    /// Whether it takes no time to store so many more bytes, and to finish.
    pub fn stays_brief(&self, more: usize) -> bool {
        let stored = self.meter.lock().usage.bytes_out as usize;
        self.part.is_none() && self.recording.is_none() && stored + more <= brief::BYTES
    }

    /// Writes, from a thread of the runtime.
    pub fn store(&mut self, chunk: &[u8]) -> io::Result<()> {
        blocking_unless(self.stays_brief(chunk.len()), || self.write_all(chunk))
    }

    /// Also stores the files that the task left.
    pub(crate) fn finish(self, attempt: &Attempt, over: &CancellationToken) -> io::Result<Produced> {
        if self.stays_brief(0) && !attempt.may_have_left_files() {
            return self.finish_with(&[], attempt, over);
        }
        block_in_place(|| self.finish_with(&attempt.left_files()?, attempt, over))
    }

    fn finish_with(
        mut self,
        files: &[PackedFile],
        attempt: &Attempt,
        over: &CancellationToken,
    ) -> io::Result<Produced> {
        let mut reading = self.meter.lock();
        reading.usage.records_out += u64::from(self.is_within_line);
        reading.usage.bytes_out += files.iter().filter_map(|file| file.len).sum::<u64>();
        drop(reading);
        let mut staged = attempt.store_files(files, &mut self.shuffle, over)?;
        if let Some(part) = self.part {
            staged = staged.wrapping_add(part.finish()?);
        }
        let written = self.shuffle.finish()?;
        // A checkpoint stands for the listed version of the input, which this attempt may not have read.
        let reads = attempt.reads.reads();
        if let Some(recording) = self.recording
            && !reads.iter().any(|read| read.saw_change)
        {
            recording.finish(files, &reads)?;
        }
        Ok(Produced { written, staged, counters: self.counters })
    }

    pub(crate) fn discard(attempt: &Attempt) {
        _ = fs::remove_file(attempt.node.output_file(attempt.running.attempt));
        attempt.staging().inspect(|staging| staging.discard(attempt.running.attempt));
    }
}

impl Attempt {
    /// Of the stage's output folder, if that is on the cluster.
    pub(super) fn staging(&self) -> Option<Staging> {
        let Sink::Folder { path, side: Side::Cluster, .. } = &self.stage().sink else { return None };
        Some(Staging::new(&self.node.host.stores, path, &self.job.order.run))
    }
}

impl Write for Output {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.part.iter_mut().try_for_each(|part| part.write_all(chunk))?;
        self.recording.iter_mut().try_for_each(|recording| recording.push(chunk))?;
        self.shuffle.push(chunk)?;
        self.meter.count_output(chunk);
        self.is_within_line = chunk.last().map_or(self.is_within_line, |&last| last != b'\n');
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
