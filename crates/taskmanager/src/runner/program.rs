//! The runner of a program's steps. Each slot has a worker: a process of the program, which runs task after task.

mod exchange;
mod failure;
mod ranges;
mod start;
mod supervision;
mod worker;

use std::collections::HashMap;

use async_trait::async_trait;
use launcher_model::{AttemptId, Command, Outcome, Program};
use launcher_program::Connection;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::exchange::exchange;
use self::supervision::{stop_worker, supervise};
use self::worker::Worker;
use super::Runner;
use super::setup::Setup;
use crate::{Attempt, Feed, Output};

#[derive(Default)]
pub struct ProgramRunner {
    setup: Setup,
    idle: Mutex<Vec<Worker>>,
    /// These are the workers of attempts that are still fetching their input.
    reserved: Mutex<HashMap<AttemptId, Worker>>,
}

#[async_trait]
impl Runner for ProgramRunner {
    fn runs(&self, command: Option<&Command>) -> bool {
        matches!(command, Some(Command::Steps(_)))
    }

    async fn prepare(&self, attempt: &Attempt) -> Result<(), Outcome> {
        self.setup.run_once(attempt).await?;
        let mut worker = self.find_worker(attempt).await?;
        if !program_of(attempt).worker.is_empty() && !worker.prepared_stages.contains(&attempt.running.stage)
        {
            worker = Box::pin(start::prepare_stage(attempt, worker)).await?;
        }
        self.reserved.lock().insert(attempt.running.attempt, worker);
        Ok(())
    }

    /// The worker is kept for the next task if this one succeeds, or if it says that it can go on.
    async fn run(
        &self,
        attempt: &Attempt,
        input: Feed,
        output: Output,
        cancel: &CancellationToken,
    ) -> Result<Output, Outcome> {
        let worker = self.take_reserved(attempt).expect("an attempt is prepared before it runs");
        let talk = async |connection: &Connection| exchange(attempt, connection, input, output, cancel).await;
        let (worker, output) = supervise(attempt, worker, cancel, talk).await?;
        self.idle.lock().push(worker);
        output.map_err(Outcome::Failed)
    }

    fn abandon(&self, attempt: &Attempt) {
        if let Some(worker) = self.take_reserved(attempt) {
            self.idle.lock().push(worker);
        }
    }

    fn shut_down(&self) {
        self.idle.lock().clear();
    }
}

impl ProgramRunner {
    async fn find_worker(&self, attempt: &Attempt) -> Result<Worker, Outcome> {
        let idle = self.idle.lock().pop();
        if let Some(mut worker) = idle {
            if worker.process.is_running() {
                return Ok(worker);
            }
            Box::pin(stop_worker(attempt, worker)).await;
        }
        Box::pin(start::start_worker(attempt, &self.setup)).await
    }

    fn take_reserved(&self, attempt: &Attempt) -> Option<Worker> {
        self.reserved.lock().remove(&attempt.running.attempt)
    }
}

fn program_of(attempt: &Attempt) -> &Program {
    attempt.plan().program.as_ref().expect("only a program's job has steps")
}
