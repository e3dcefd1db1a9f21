//! A client's errors, each of which has an exit code.

use std::fmt;

use launcher_model::{JobId, Problem};

/// A problem, by what it means for the job.
#[derive(Clone, Debug)]
pub enum Error {
    /// Bad arguments, job or configuration. Nothing was created.
    Usage(Problem),
    /// The cluster is unreachable or refused, or the id is unknown.
    Cluster(Problem),
    /// The job may be running.
    UnknownOutcome(Problem),
    /// The job's output did not reach this machine.
    Delivery(Problem),
}

impl Error {
    pub fn problem(&self) -> &Problem {
        let (Self::Usage(problem)
        | Self::Cluster(problem)
        | Self::UnknownOutcome(problem)
        | Self::Delivery(problem)) = self;
        problem
    }

    pub fn id_is_taken(id: &JobId) -> Self {
        let problem = Problem::new(format!(
            "the id `{id}` belongs to a different job: its stages, parameters or files differ"
        ));
        Self::Usage(problem.hint("choose another `--id`, or add `--rerun` once that job has ended"))
    }
}

/// Describes a failure to bring a printed result from a target to this machine.
pub fn cannot_fetch_printed(error: impl fmt::Display) -> Problem {
    Problem::new(format!("cannot get what the job printed: {error}"))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem().fmt(f)
    }
}

impl std::error::Error for Error {}
