//! What runs a program's jobs: the launcher, for which this process is a client or a worker, or the process itself.

mod in_process;
mod input;
mod launcher;
mod output;

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::in_process::InProcess;
pub use self::launcher::Launcher;
use crate::graph::JobGraph;
use crate::{Error, Skipped};

pub type WriteRecords<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

pub trait Engine {
    /// Stores the lines that `write` produces, for stages whose origin is `Records(id)`.
    fn store_records(&self, id: u32, write: WriteRecords<'_>) -> io::Result<()>;

    fn execute(&self, job: &JobGraph) -> Result<Outcome, Error>;

    /// Keeps one of the client's values for the workers of later jobs.
    fn keep(&self, _id: u32, _value: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// On a worker, fetches a value that the client has kept. Anywhere else it returns `None`.
    fn recall(&self, _id: u32) -> Option<io::Result<Vec<u8>>> {
        None
    }

    /// If this process is a worker for the job, runs its tasks and never returns.
    fn serve_if_wanted(&self, _job: &JobGraph) {}
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub job: String,
    /// The sum of each counter, or `None` if the job is detached.
    pub counters: Option<Vec<i64>>,
    pub collected: Vec<u8>,
    pub skipped: Vec<Skipped>,
}

fn check_local(path: &str) -> io::Result<()> {
    if path.contains("://") { Err(needs_launcher("a URL")) } else { Ok(()) }
}

fn needs_launcher(what: &str) -> io::Error {
    io::Error::other(format!("{what} needs the launcher; start the program with `launcher run`"))
}

fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
