//! Finds out whether a command reads stdin although its input is in files.

use std::io::{self, PipeReader, Write};

use launcher_model::{FailureKind, TaskError};

use crate::Attempt;

/// Reading an empty pipe leaves no trace, so the pipe holds one line. It is harmless as a name or an argument.
const MARK: &[u8] = b"launcher-puts-no-records-on-this-stdin\n";

pub struct StdinGuard {
    pipe: PipeReader,
}

impl StdinGuard {
    /// Replaces the stdin of `invocation`.
    pub fn attach(invocation: &mut tokio::process::Command) -> io::Result<Self> {
        let (pipe, mut writer) = io::pipe()?;
        writer.write_all(MARK)?;
        invocation.stdin(pipe.try_clone()?);
        Ok(Self { pipe })
    }

    pub fn was_read(&self) -> bool {
        rustix::io::ioctl_fionread(&self.pipe).is_ok_and(|left| left < MARK.len() as u64)
    }
}

pub fn error(attempt: &Attempt) -> TaskError {
    let parents =
        attempt.stage().inputs.iter().map(|input| attempt.plan().stages[input.parent].name.as_str());
    let places: Vec<_> = parents.map(|name| format!("$LAUNCHER_INPUTS/{name}")).collect();
    let cause = format!(
        "read stdin, but its input is in {}; read it there, and give `</dev/null` to a command that needs none",
        places.join(" and ")
    );
    TaskError::of_kind(FailureKind::Environment, cause)
}
