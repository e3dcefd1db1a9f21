//! The seam between the JobManager, which keeps the record, the fleet and the commit, and what drives a job's work.

use std::time::Duration;

use async_trait::async_trait;
use launcher_model::Plan;

use crate::fleet::{Fleet, Package};
use crate::{JobManager, TaskLog};

#[async_trait]
pub trait Engine: Send + Sync {
    /// Drives the job's work to its end. The future is dropped when the job is cancelled or times out, and when a
    /// successor takes over. A successor's engine gets the same TaskManagers, with whatever they hold.
    async fn run(&self, job: &JobManager, start: Start<'_>, log: &mut TaskLog) -> Result<Ending, Fatal>;

    /// How long `run` may go on after a cancellation, to stop the work in good order.
    fn cancel_grace(&self) -> Duration {
        Duration::ZERO
    }
}

/// What an engine starts with.
pub struct Start<'a> {
    pub fleet: Fleet<'a>,
    pub plan: Plan,
    /// No TaskManager becomes ready before the engine has given this to [`Fleet::set_package`].
    pub package: Package,
}

pub enum Ending {
    /// The JobManager now commits whatever the engine has prepared.
    Succeeded,
    Failed(String),
    Canceled,
}

/// Why a job cannot go on, in words for its user.
pub struct Fatal(pub String);

impl<E: std::fmt::Display> From<E> for Fatal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
