//! A task's command and all that it starts, as one process group.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use crate::guardian::Guardian;

/// Dropping it kills the group.
pub struct Process<'a> {
    child: Child,
    group: Pid,
    guardian: Option<&'a Guardian>,
}

impl<'a> Process<'a> {
    /// Takes the command, so that its ends of the pipes close.
    pub fn spawn(mut command: Command, guardian: Option<&'a Guardian>) -> io::Result<Self> {
        let child = command.process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        guardian.inspect(|guardian| guardian.watch(group));
        Ok(Self { child, group, guardian })
    }

    /// Waits for the command, then kills what it left in the background.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await?;
        if kill_process_group(self.group, Signal::KILL).is_ok() {
            // As process 1 of a container, we inherit the group's orphans.
            let group = self.group;
            tokio::task::spawn_blocking(move || while waitpgid(group, WaitOptions::empty()).is_ok() {});
        }
        Ok(status)
    }

    /// SIGTERM, and SIGKILL for what is left after `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        _ = kill_process_group(self.group, Signal::TERM);
        let all_gone = async {
            _ = self.child.wait().await;
            while test_kill_process_group(self.group).is_ok() {
                _ = waitpgid(self.group, WaitOptions::NOHANG);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        if tokio::time::timeout(grace, all_gone).await.is_err() {
            _ = kill_process_group(self.group, Signal::KILL);
            _ = tokio::time::timeout(grace, self.wait()).await;
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        if self.child.id().is_some() {
            _ = kill_process_group(self.group, Signal::KILL);
        }
        self.guardian.inspect(|guardian| guardian.forget(self.group));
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
    buffer.clear();
    tokio::select! {
        biased;
        read = pipe.read_buf(buffer) => read.map(drop),
        () = silence => Ok(()),
    }
}
