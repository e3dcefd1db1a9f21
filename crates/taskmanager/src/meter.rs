//! Counting the records and bytes of an attempt, for its heartbeats and its receipt.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use launcher_model::{AttemptId, Usage};
use launcher_rpc::proto;
use parking_lot::{Mutex, MutexGuard};

/// Counts what goes through one attempt, from any of its threads.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Measurements>>);

#[derive(Default)]
pub struct Measurements {
    pub usage: Usage,
    pub preparing: Duration,
    /// Names the attempt's items, if a parent has printed them.
    pub input: Option<String>,
}

impl Meter {
    pub fn lock(&self) -> MutexGuard<'_, Measurements> {
        self.0.lock()
    }

    pub fn count_input(&self, chunk: &[u8]) {
        let records = line_ends(chunk);
        let usage = &mut self.lock().usage;
        usage.records_in += records;
        usage.bytes_in += chunk.len() as u64;
    }

    pub fn count_output(&self, chunk: &[u8]) {
        let records = line_ends(chunk);
        let usage = &mut self.lock().usage;
        usage.records_out += records;
        usage.bytes_out += chunk.len() as u64;
    }

    pub fn note_memory(&self, bytes: u64) {
        let usage = &mut self.lock().usage;
        usage.peak_memory = usage.peak_memory.max(bytes);
    }

    pub fn count_cpu(&self, time: Duration) {
        self.lock().usage.cpu_micros += time.as_micros() as u64;
    }

    pub fn progress(&self, attempt: AttemptId) -> proto::Progress {
        let measured = self.lock();
        proto::Progress {
            attempt: attempt.0,
            usage: Some(measured.usage.into()),
            preparing_ms: measured.preparing.as_millis() as u64,
            ran_ns: 0,
            input: measured.input.clone(),
        }
    }
}

fn line_ends(chunk: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', chunk).count() as u64
}

/// Counts what is written to it as the attempt's input.
pub struct MeteredInput<'a> {
    pub output: &'a mut dyn Write,
    pub meter: &'a Meter,
}

impl Write for MeteredInput<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        // The chunk is counted first, since the attempt may end as soon as its command has the chunk.
        self.meter.count_input(chunk);
        self.output.write_all(chunk)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
