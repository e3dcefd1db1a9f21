//! The seam between the TaskManager, which handles slots, input and output, and what does a stage's work.

mod command;
mod pass_through;
mod program;
mod setup;

use std::sync::Arc;

use async_trait::async_trait;
use launcher_model::{Command, Outcome, Plan};
use launcher_platform::TaskManagerHost;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{Attempt, Feed, Output};

/// One runner serves all attempts of its stages on one TaskManager, and lasts as long as that does.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Whether it runs a stage that has this command.
    fn runs(&self, command: Option<&Command>) -> bool;

    /// Readies what the attempt needs, before its input is fetched. The stage's `timeout` has not begun yet.
    async fn prepare(&self, _attempt: &Attempt) -> Result<(), Outcome> {
        Ok(())
    }

    /// Turns the input into the output. Soon after `cancel` is cancelled it must return, with no process left.
    async fn run(
        &self,
        attempt: &Attempt,
        input: Feed,
        output: Output,
        cancel: &CancellationToken,
    ) -> Result<Output, Outcome>;

    /// This is called in place of `run` if a prepared attempt cannot get its input.
    fn abandon(&self, _attempt: &Attempt) {}

    /// Answers a message from the job's engine.
    async fn call(&self, _plan: &Plan, _host: &TaskManagerHost, _message: &[u8]) -> Result<Vec<u8>, Status> {
        Err(Status::unimplemented("this runner takes no calls"))
    }

    /// Ends the processes that it keeps between attempts.
    fn shut_down(&self) {}
}

/// The runners for a command, for a program's steps, and for a stage that runs nothing.
pub fn built_in() -> [Arc<dyn Runner>; 3] {
    [
        Arc::new(command::CommandRunner::default()),
        Arc::new(program::ProgramRunner::default()),
        Arc::new(pass_through::PassThrough),
    ]
}
