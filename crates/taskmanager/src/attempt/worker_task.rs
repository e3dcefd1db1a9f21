//! A task in a worker: feeding it, taking its output and its log, and saying why it failed.

use std::io::{self, BufRead, Write};
use std::pin::pin;

use launcher_model::TaskError;
use launcher_program::{Connection, Setback};
use launcher_protocol::{Message, Receiver, Sender, Task, unexpected};
use launcher_scheduler::Outcome;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::output::Output;
use super::worker_start::refusal;
use super::{Attempt, READING, STORING};
use crate::feed::Feed;
use crate::stderr::Stderr;
use crate::worker::Worker;

/// All that a pipe holds.
const LOG_CHUNK_BYTES: usize = 1 << 16;

pub(super) enum Trouble {
    Connection(Setback),
    Task(Outcome),
}

impl<Cause: Into<Setback>> From<Cause> for Trouble {
    fn from(cause: Cause) -> Self {
        Self::Connection(cause.into())
    }
}

impl Attempt {
    /// The worker is kept for the next task if this one succeeds.
    pub(super) async fn run_in_worker(
        &self,
        worker: Worker,
        stdin: Feed,
        output: Output,
        over: &CancellationToken,
    ) -> Result<Output, Outcome> {
        let talk = async |connection: &Connection| self.exchange(connection, stdin, output, over).await;
        let (worker, output) = self.attend(worker, over, talk).await?;
        self.node.state().idle_workers.push(worker);
        Ok(output)
    }

    async fn exchange(
        &self,
        connection: &Connection,
        stdin: Feed,
        mut output: Output,
        over: &CancellationToken,
    ) -> Result<Output, Trouble> {
        let task = Task {
            stage: self.stage().name.clone(),
            index: self.running.task,
            count: self.stage().tasks,
            attempt: self.running.number,
            memory: self.job.buffer_bytes(self.running.stage) as u64,
        };
        let (is_over, attempt_over) = (over.child_token(), over.clone());
        let feed = async {
            let is_over = is_over.clone();
            match connection.send(move |sender| feed(sender, task, stdin, &is_over, &attempt_over)).await {
                Ok(read) => read.map_err(|error| Trouble::Task(self.node.failure(READING, &error))),
                Err(_) => {
                    // A worker that has failed may have said why before it left.
                    connection.close();
                    Ok(())
                }
            }
        };
        let take = async {
            let taken = connection.receive(move |receiver| {
                let stored = store(receiver, &mut output)?;
                Ok(stored.map(|last| (last, output)))
            });
            let (last, mut output) =
                taken.await?.map_err(|error| Trouble::Task(self.node.failure(STORING, &error)))?;
            is_over.cancel();
            match last {
                Message::Done { counters } => output.counters = counters,
                Message::Failed { cause } => {
                    return Err(Trouble::Task(Outcome::Failed(TaskError::new(cause))));
                }
                other => return Err(unexpected(&other).into()),
            }
            Ok(output)
        };
        tokio::try_join!(feed, take).map(|((), output)| output)
    }

    /// Logs what the worker prints during `talk`. If that fails, the worker is ended, since its state is in doubt.
    pub(super) async fn attend<T>(
        &self,
        mut worker: Worker,
        over: &CancellationToken,
        talk: impl AsyncFnOnce(&Connection) -> Result<T, Trouble>,
    ) -> Result<(Worker, T), Outcome> {
        let (mut stderr, memory_kills) = (Stderr::new(&self.job.secrets), self.memory_kills());
        let mut chunk = Vec::with_capacity(LOG_CHUNK_BYTES);
        let talked = {
            let (mut talk, mut is_running) = (pin!(talk(&worker.connection)), true);
            loop {
                chunk.clear();
                tokio::select! {
                    talked = &mut talk => break talked,
                    () = over.cancelled() => break Err(Trouble::Task(Outcome::Failed(TaskError::new("was stopped")))),
                    Ok(1..) = worker.log.read_buf(&mut chunk) => self.log(stderr.push(&chunk)).await,
                    _ = worker.process.wait(), if is_running => {
                        is_running = false;
                        worker.connection.close();
                    }
                }
            }
        };
        let result = match talked {
            Ok(result) => Ok(result),
            Err(Trouble::Task(outcome)) => Err(outcome),
            Err(Trouble::Connection(Setback::Refused(problem))) => Err(refusal(&problem)),
            Err(Trouble::Connection(Setback::Gone)) => {
                let ended =
                    tokio::time::timeout(self.job.spec.settings.kill_grace, worker.process.wait()).await;
                Err(Outcome::Failed(match ended {
                    Ok(Ok(status)) => self.explain(status, self.memory_kills() > memory_kills),
                    _ => TaskError::new("closed its connection to the TaskManager"),
                }))
            }
        };
        // The runtime may not have noticed yet what was printed just before the end.
        chunk.resize(LOG_CHUNK_BYTES, 0);
        let last = rustix::io::read(&worker.log, &mut chunk[..]).unwrap_or(0);
        self.log([stderr.push(&chunk[..last]), stderr.push(&[])].concat()).await;
        match result {
            Ok(result) => Ok((worker, result)),
            Err(mut outcome) => {
                if let Outcome::Failed(error) | Outcome::Fatal(error) = &mut outcome {
                    error.stderr = stderr.into_tail();
                }
                self.dismiss(worker).await;
                Err(outcome)
            }
        }
    }

    pub(super) async fn dismiss(&self, mut worker: Worker) {
        worker.connection.close();
        worker.process.stop(self.job.spec.settings.kill_grace).await;
        // Waits for the thread that stores output, which must not write after that is discarded.
        _ = worker.connection.receive(|_| Ok(())).await;
        _ = tokio::fs::remove_dir_all(&worker.folder).await;
    }
}

/// The outer error is the connection's, and the inner one the input's.
///
/// A task may be done before it has read everything. One that is stopped must not take that for the end of its input.
fn feed(
    sender: &mut Sender,
    task: Task,
    stdin: Feed,
    is_unwanted: &CancellationToken,
    is_stopped: &CancellationToken,
) -> io::Result<io::Result<()>> {
    sender.send(&Message::Task(task))?;
    match stdin.write_to(&mut *sender, is_unwanted) {
        Err(_) if is_stopped.is_cancelled() => Ok(Ok(())),
        Err(error) if !is_unwanted.is_cancelled() => sender.flush().map(|()| Err(error)),
        _ => sender.send(&Message::End).map(Ok),
    }
}

/// Returns the message after the data. The outer error is the connection's, and the inner one the output's.
fn store(receiver: &mut Receiver, output: &mut Output) -> io::Result<io::Result<Message>> {
    loop {
        let chunk = receiver.fill_buf()?;
        if chunk.is_empty() {
            return receiver.message().map(Ok);
        }
        let len = chunk.len();
        if let Err(error) = output.write_all(chunk) {
            return Ok(Err(error));
        }
        receiver.consume(len);
    }
}
