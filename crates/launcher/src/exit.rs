//! The exit codes of the commands, as `docs/commands.md` promises them.

use launcher_deployer::Error;
use launcher_model::JobState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    JobFailed = 1,
    Usage = 2,
    Cluster = 3,
    UnknownOutcome = 4,
    Interrupted = 130,
}

impl Exit {
    pub fn of_job(state: JobState) -> Self {
        if matches!(state, JobState::Failed | JobState::Canceled) { Self::JobFailed } else { Self::Success }
    }

    pub fn of_error(error: &Error) -> Self {
        match error {
            Error::Usage(_) => Self::Usage,
            Error::Cluster(_) => Self::Cluster,
            Error::UnknownOutcome(_) => Self::UnknownOutcome,
            Error::Delivery(_) => Self::JobFailed,
        }
    }
}
