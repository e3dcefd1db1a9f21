//! A small process that kills the tasks of a TaskManager that was killed too abruptly to do so.
//!
//! The TaskManager writes each task's process group to the guardian's stdin, negated once the task
//! is over. However the TaskManager ends, the kernel closes that pipe.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use crate::{PIPE_BYTES, groups};

/// The guardian pauses between reads, so that it does not wake up twice for every brief task.
const READ_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Guardian(Arc<PipeWriter>);

impl Guardian {
    /// `command` must call [`serve`].
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        Ok(Self(Arc::new(writer)))
    }

    pub(crate) fn watch(&self, group: Pid) {
        self.tell(group.as_raw_nonzero().get());
    }

    pub(crate) fn forget(&self, group: Pid) {
        self.tell(-group.as_raw_nonzero().get());
    }

    fn tell(&self, number: i32) {
        if let Err(error) = (&*self.0).write_all(format!("{number}\n").as_bytes()) {
            tracing::warn!("the guardian is gone: {error}");
        }
    }
}

/// The guardian's main loop. When its stdin closes, it kills the groups that are still watched.
pub fn serve() {
    let mut watched = HashSet::new();
    let mut input = BufReader::with_capacity(PIPE_BYTES, io::stdin());
    let mut line = String::new();
    // At the end of the input the line stays empty, which is no number.
    while input.read_line(&mut line).is_ok()
        && let Ok(number) = line.trim_end().parse::<i32>()
    {
        if number > 0 {
            watched.insert(number);
        } else {
            watched.remove(&-number);
        }
        line.clear();
        if input.buffer().is_empty() {
            std::thread::sleep(READ_PAUSE);
        }
    }
    for group in watched.into_iter().filter_map(Pid::from_raw) {
        groups::signal(&groups::with_descendants(group), Signal::KILL);
    }
}
