//! What a program's process is: the launcher's client, a worker, or on its own.

mod files;
mod in_process;
mod launcher;

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

pub use self::in_process::InProcess;
pub use self::launcher::Launcher;
use crate::Error;
use crate::graph::Job;

pub type WriteRecords<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

pub trait Engine {
    fn store_records(&self, id: u32, write: WriteRecords<'_>) -> io::Result<()>;

    fn execute(&self, job: &Job) -> Result<Outcome, Error>;

    /// Keeps one of the client's values for the workers of later jobs.
    fn keep(&self, _id: u32, _value: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// `None` unless this is a worker.
    fn recall(&self, _id: u32) -> Option<io::Result<Vec<u8>>> {
        None
    }

    /// Never returns if this is a worker for that job.
    fn serve_if_wanted(&self, _job: &Job) {}
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub job: String,
    /// `None` if it is detached.
    pub counters: Option<Vec<i64>>,
    pub collected: Vec<u8>,
}
