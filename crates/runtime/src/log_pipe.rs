//! Writing a log to a pipe whose reader may stall.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

const MAX_PENDING_BYTES: usize = 16 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const DROPPED: &[u8] = b"[launcher: lines are missing here, since the log's reader had stalled]\n";

/// Hands whole lines to a thread of its own, so that a writer never waits. Past a bound, lines are dropped.
#[derive(Clone)]
pub struct LogPipe(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    pending: Vec<u8>,
    is_writing: bool,
}

impl LogPipe {
    pub fn new(mut output: impl Write + Send + 'static) -> Self {
        let pipe = Self(Arc::default());
        let writer = pipe.clone();
        std::thread::spawn(move || {
            loop {
                let lines = writer.take_pending();
                _ = output.write_all(&lines).and_then(|()| output.flush());
            }
        });
        pipe
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock()
    }

    fn take_pending(&self) -> Vec<u8> {
        let mut queue = self.queue();
        queue.is_writing = false;
        self.0.changed.notify_all();
        self.0.changed.wait_while(&mut queue, |queue| queue.pending.is_empty());
        queue.is_writing = true;
        std::mem::take(&mut queue.pending)
    }

    pub fn push(&self, lines: &[u8]) {
        let mut queue = self.queue();
        if queue.pending.len() < MAX_PENDING_BYTES {
            queue.pending.extend_from_slice(lines);
        } else if !queue.pending.ends_with(DROPPED) {
            queue.pending.extend_from_slice(DROPPED);
        }
        self.0.changed.notify_all();
    }

    /// Blocks until all lines are written. It gives up after a short time, since the reader may have stalled.
    pub fn drain(&self) {
        let has_work = |queue: &mut Queue| queue.is_writing || !queue.pending.is_empty();
        self.0.changed.wait_while_for(&mut self.queue(), has_work, FLUSH_TIMEOUT);
    }
}

impl Write for LogPipe {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.push(lines);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stalled_reader_holds_up_no_writer_and_is_told_of_the_gap() {
        let (reader, writer) = io::pipe().unwrap();
        let pipe = LogPipe::new(writer);
        let line = [&[b'x'; 1 << 20][..], b"\n"].concat();
        for _ in 0..40 {
            pipe.push(&line);
        }
        pipe.drain();
        assert!(pipe.queue().pending.len() <= MAX_PENDING_BYTES + line.len() + DROPPED.len());

        let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
        let first_other = lines.find(|read| read.len() != line.len() - 1).unwrap();
        assert_eq!(first_other.as_bytes(), DROPPED.trim_ascii_end());
    }
}
