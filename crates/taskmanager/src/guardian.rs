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

use crate::groups;
use crate::process::PIPE_BYTES;

/// Lets news gather, so that brief tasks do not wake the guardian twice each.
const REST: Duration = Duration::from_millis(10);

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

pub fn serve() {
    let mut watched = HashSet::new();
    let (mut input, mut line) = (BufReader::with_capacity(PIPE_BYTES, io::stdin()), String::new());
    while let Some(number) = input.read_line(&mut line).ok().and_then(|_| line.trim_end().parse::<i32>().ok())
    {
        if number > 0 {
            watched.insert(number);
        } else {
            watched.remove(&-number);
        }
        line.clear();
        if input.buffer().is_empty() {
            std::thread::sleep(REST);
        }
    }
    for group in watched.into_iter().filter_map(Pid::from_raw) {
        groups::signal(&groups::with_offspring(group), Signal::KILL);
    }
}
