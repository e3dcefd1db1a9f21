//! The runner of a program's steps. Each slot has a worker: a process of the program, which runs task after task.

mod exchange;
mod start;
mod supervision;
mod worker;

use std::collections::HashMap;

use async_trait::async_trait;
use launcher_model::{AttemptId, Command, Outcome};
use launcher_program::Connection;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::exchange::exchange;
use self::supervision::{stop_worker, supervise};
use self::worker::Worker;
use super::Runner;
use crate::{Attempt, Feed, Output};

#[derive(Default)]
pub struct ProgramRunner {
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
        let worker = self.find_worker(attempt).await?;
        self.reserved.lock().insert(attempt.running.attempt, worker);
        Ok(())
    }

    /// The worker is kept for the next task only if this one succeeds.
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
        Ok(output)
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
        let program = attempt.assignment.plan.program.as_ref().expect("only a program's job has steps");
        Box::pin(start::start_worker(attempt, program)).await
    }

    fn take_reserved(&self, attempt: &Attempt) -> Option<Worker> {
        self.reserved.lock().remove(&attempt.running.attempt)
    }
}
