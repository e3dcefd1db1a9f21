//! Watching a worker while it works for an attempt: logging what it prints, and saying why it failed.

use std::pin::pin;

use launcher_model::{Outcome, Problem, TaskError};
use launcher_program::{Connection, ConnectionError};
use launcher_runtime::blocking::block_in_place;
use rustix::buffer::spare_capacity;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::worker::Worker;
use crate::Attempt;
use crate::accounting::cpu_so_far;
use crate::stderr::Stderr;
use crate::supervision::explain;

pub enum WorkerError {
    /// The attempt's outcome is still to be worked out, perhaps from how the worker's process ended.
    Connection(ConnectionError),
    Task(Outcome),
    /// The task has failed, and the worker is ready for another.
    Survived(TaskError),
}

impl<Cause: Into<ConnectionError>> From<Cause> for WorkerError {
    fn from(cause: Cause) -> Self {
        Self::Connection(cause.into())
    }
}

/// Logs what the worker prints during `talk`.
///
/// The inner error is a failure that the worker has survived. After any other it is stopped, since its state is in doubt.
pub async fn supervise<T>(
    attempt: &Attempt,
    mut worker: Worker,
    cancel: &CancellationToken,
    talk: impl AsyncFnOnce(&Connection) -> Result<T, WorkerError>,
) -> Result<(Worker, Result<T, TaskError>), Outcome> {
    let mut stderr = Stderr::new(attempt.secrets());
    let watched =
        attempt.task_manager.memory.watch(worker.process.id(), &attempt.meter, attempt.pool(), true);
    let cpu_before = cpu_so_far(worker.process.id()).unwrap_or_default();
    let mut chunk = std::mem::take(&mut worker.log_buffer);
    let talked = {
        let mut talk = pin!(talk(&worker.connection));
        let mut is_running = true;
        loop {
            chunk.clear();
            tokio::select! {
                talked = &mut talk => break talked,
                () = cancel.cancelled() => break Err(WorkerError::Task(Outcome::Failed(TaskError::new("was stopped")))),
                Ok(1..) = worker.log.read_buf(&mut chunk) => attempt.log(stderr.push(&chunk)).await,
                _ = worker.process.wait(), if is_running => {
                    is_running = false;
                    worker.connection.close();
                }
            }
        }
    };
    let cpu = cpu_so_far(worker.process.id()).unwrap_or(worker.process.account.cpu);
    attempt.meter.count_cpu(cpu.saturating_sub(cpu_before));
    let result = match talked {
        Ok(result) => Ok(Ok(result)),
        Err(WorkerError::Survived(error)) => Ok(Err(error)),
        Err(WorkerError::Task(outcome)) => Err(outcome),
        Err(WorkerError::Connection(ConnectionError::Fatal(problem))) => Err(cannot_run(&problem)),
        Err(WorkerError::Connection(ConnectionError::Closed)) => {
            let grace = attempt.assignment.spec.settings.kill_grace;
            let error = match tokio::time::timeout(grace, worker.process.wait()).await {
                Ok(Ok(status)) => explain(attempt, status, &watched),
                _ => TaskError::new("closed its connection to the TaskManager"),
            };
            Err(Outcome::Failed(error))
        }
    };
    drop(watched);
    // The pipe is read directly, because the runtime may not have noticed yet what was printed just before the end.
    chunk.clear();
    _ = rustix::io::read(&worker.log, spare_capacity(&mut chunk));
    attempt.log([stderr.push(&chunk), stderr.push(&[])].concat()).await;
    worker.log_buffer = chunk;
    match result {
        Ok(mut result) => {
            if let Err(error) = &mut result {
                error.stderr = stderr.into_tail_with(&error.stderr);
            }
            Ok((worker, result))
        }
        Err(mut outcome) => {
            if let Outcome::Failed(error) | Outcome::Fatal(error) = &mut outcome {
                error.stderr = stderr.into_tail_with(&error.stderr);
            }
            Box::pin(stop_worker(attempt, worker)).await;
            Err(outcome)
        }
    }
}

pub async fn stop_worker(attempt: &Attempt, mut worker: Worker) {
    worker.connection.close();
    worker.process.stop(attempt.assignment.spec.settings.kill_grace).await;
    // This waits for the thread that stores output, which must not write after the output is discarded.
    _ = worker.connection.receive(|_| Ok(())).await;
    _ = block_in_place(|| launcher_storage::remove_tree(&worker.folder));
}

/// Fails the job, for a problem with the program that another attempt would have too.
pub fn cannot_run(problem: &Problem) -> Outcome {
    Outcome::Fatal(TaskError::new(format!("cannot run: {}", problem.to_reason())))
}
