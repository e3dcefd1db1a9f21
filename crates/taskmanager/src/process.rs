//! A task's command and all that it starts, as one process group.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use crate::accounting::{self, Account};
use crate::guardian::Guardian;
use crate::{PIPE_BYTES, groups};

const FIRST_READ_BYTES: usize = 512;
const EXIT_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it kills the group.
pub struct Process {
    child: Child,
    group: Pid,
    guardian: Option<Guardian>,
    /// It is filled in as [`wait`](Self::wait) returns.
    pub account: Account,
}

impl Process {
    /// This consumes the command, so that our copies of the child's pipe ends are closed.
    pub fn spawn(mut command: Command, guardian: Option<&Guardian>) -> io::Result<Self> {
        let child = command.process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        if let Some(guardian) = guardian {
            guardian.watch(group);
        }
        Ok(Self { child, group, guardian: guardian.cloned(), account: Account::default() })
    }

    pub fn id(&self) -> Pid {
        self.group
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if self.child.id().is_some()
            && let Ok(account) = accounting::await_exit(self.group).await
        {
            self.account = account;
        }
        self.child.wait().await
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Kills what the command left in the background.
    pub fn kill_leftovers(&self) {
        if test_kill_process_group(self.group).is_ok() {
            kill_and_reap(groups::with_descendants(self.group));
        }
    }

    /// Sends SIGTERM, and then SIGKILL to whatever is left after `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        let groups = groups::with_descendants(self.group);
        groups::signal(&groups, Signal::TERM);
        let all_gone = async {
            _ = self.wait().await;
            for &group in &groups {
                while test_kill_process_group(group).is_ok() {
                    _ = waitpgid(group, WaitOptions::NOHANG);
                    tokio::time::sleep(EXIT_CHECK_INTERVAL).await;
                }
            }
        };
        if tokio::time::timeout(grace, all_gone).await.is_err() {
            groups::signal(&groups, Signal::KILL);
            _ = tokio::time::timeout(grace, self.wait()).await;
            kill_and_reap(groups);
        }
    }
}

/// As process 1 of a container, the TaskManager inherits the groups' orphans, so it must reap them.
fn kill_and_reap(groups: Vec<Pid>) {
    groups::signal(&groups, Signal::KILL);
    tokio::task::spawn_blocking(move || {
        for group in groups {
            while waitpgid(group, WaitOptions::empty()).is_ok() {}
        }
    });
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.id().is_some() {
            _ = kill_process_group(self.group, Signal::KILL);
        }
        if let Some(guardian) = &self.guardian {
            guardian.forget(self.group);
        }
    }
}

/// Refills `buffer` from a command's pipe, and leaves it empty at the end.
///
/// A daemon that left the group may hold the pipe open, so after the command's exit silence is the end too.
pub async fn read_pipe(
    pipe: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
    exited: &CancellationToken,
) -> io::Result<()> {
    let silence = async {
        exited.cancelled().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    // Most commands say little on one of their pipes, or on both.
    let room = if buffer.len() < FIRST_READ_BYTES { FIRST_READ_BYTES } else { PIPE_BYTES };
    buffer.clear();
    buffer.reserve(room);
    tokio::select! {
        biased;
        read = pipe.read_buf(buffer) => read.map(drop),
        () = silence => Ok(()),
    }
}
