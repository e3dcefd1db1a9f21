//! A process of the user's program, which runs one task after another.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use launcher_model::StageId;
use launcher_program::Connection;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use crate::PIPE_BYTES;
use crate::guardian::Guardian;
use crate::process::Process;

/// Dropping it kills the process.
pub struct Worker {
    pub process: Process,
    pub connection: Connection,
    /// This pipe carries both its stdout and its stderr.
    pub log: Receiver,
    /// The buffer is reused from task to task, and has room for all that the pipe can hold.
    pub log_buffer: Vec<u8>,
    /// This folder holds its working directory.
    pub folder: PathBuf,
    pub prepared_stages: HashSet<StageId>,
}

impl Worker {
    pub fn spawn(mut command: Command, folder: PathBuf, guardian: Option<&Guardian>) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let connection = Connection::attach(&mut command)?;
        let log = Receiver::from_owned_fd(reader.into())?;
        let log_buffer = Vec::with_capacity(PIPE_BYTES);
        Ok(Self {
            process: Process::spawn(command, guardian)?,
            connection,
            log,
            log_buffer,
            folder,
            prepared_stages: HashSet::new(),
        })
    }
}
