//! A task in a worker: feeding it, taking its output and its log, and saying why it failed.

use std::io::{self, BufRead, Write};
use std::pin::pin;

use launcher_model::{Outcome, TaskError};
use launcher_program::{Connection, Receiver, Setback};
use launcher_protocol::{Message, Sender, Task, unexpected};
use launcher_runtime::blocking::block_in_place;
use rustix::buffer::spare_capacity;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::start::refusal;
use super::worker::Worker;
use crate::attempt::{READING, STORING};
use crate::feed::Feed;
use crate::stderr::Stderr;
use crate::supervision::{explain, memory_kills};
use crate::{Attempt, Output};

pub enum Trouble {
    Connection(Setback),
    Task(Outcome),
}

impl<Cause: Into<Setback>> From<Cause> for Trouble {
    fn from(cause: Cause) -> Self {
        Self::Connection(cause.into())
    }
}

/// Sends the task and its input, and stores its output.
pub async fn exchange(
    attempt: &Attempt,
    connection: &Connection,
    stdin: Feed,
    output: Output,
    over: &CancellationToken,
) -> Result<Output, Trouble> {
    let task = Task {
        stage: attempt.stage().name.clone(),
        index: attempt.running.task,
        count: attempt.stage().tasks,
        attempt: attempt.running.number,
        memory: attempt.job.buffer_bytes(attempt.running.stage) as u64,
    };
    let (is_over, attempt_over) = (over.child_token(), over.clone());
    let feed = async {
        let is_over = is_over.clone();
        let fed = match stdin.brief() {
            Some(input) => connection.send_encoded(encode(task, input)?).await.map(Ok),
            None => connection.send(move |sender| feed(sender, task, stdin, &is_over, &attempt_over)).await,
        };
        match fed {
            Ok(read) => read.map_err(|error| Trouble::Task(attempt.node.failure(READING, &error))),
            Err(_) => {
                // A worker that has failed may have said why before it left.
                connection.close();
                Ok(())
            }
        }
    };
    let take = async {
        let taken = take(connection, output).await?;
        let (last, mut output) =
            taken.map_err(|error| Trouble::Task(attempt.node.failure(STORING, &error)))?;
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
pub async fn attend<T>(
    attempt: &Attempt,
    mut worker: Worker,
    over: &CancellationToken,
    talk: impl AsyncFnOnce(&Connection) -> Result<T, Trouble>,
) -> Result<(Worker, T), Outcome> {
    let mut stderr = Stderr::new(attempt.secrets());
    let kills_before = memory_kills(attempt);
    let mut chunk = std::mem::take(&mut worker.log_buffer);
    let talked = {
        let (mut talk, mut is_running) = (pin!(talk(&worker.connection)), true);
        loop {
            chunk.clear();
            tokio::select! {
                talked = &mut talk => break talked,
                () = over.cancelled() => break Err(Trouble::Task(Outcome::Failed(TaskError::new("was stopped")))),
                Ok(1..) = worker.log.read_buf(&mut chunk) => attempt.log(stderr.push(&chunk)).await,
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
                tokio::time::timeout(attempt.job.spec.settings.kill_grace, worker.process.wait()).await;
            Err(Outcome::Failed(match ended {
                Ok(Ok(status)) => explain(attempt, status, memory_kills(attempt) > kills_before),
                _ => TaskError::new("closed its connection to the TaskManager"),
            }))
        }
    };
    // The runtime may not have noticed yet what was printed just before the end.
    chunk.clear();
    _ = rustix::io::read(&worker.log, spare_capacity(&mut chunk));
    attempt.log([stderr.push(&chunk), stderr.push(&[])].concat()).await;
    worker.log_buffer = chunk;
    match result {
        Ok(result) => Ok((worker, result)),
        Err(mut outcome) => {
            if let Outcome::Failed(error) | Outcome::Fatal(error) = &mut outcome {
                error.stderr = stderr.into_tail();
            }
            Box::pin(dismiss(attempt, worker)).await;
            Err(outcome)
        }
    }
}

pub async fn dismiss(attempt: &Attempt, mut worker: Worker) {
    worker.connection.close();
    worker.process.stop(attempt.job.spec.settings.kill_grace).await;
    // Waits for the thread that stores output, which must not write after that is discarded.
    _ = worker.connection.receive(|_| Ok(())).await;
    _ = block_in_place(|| launcher_storage::remove_tree(&worker.folder));
}

fn encode(task: Task, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut sender = Sender::new(Vec::new());
    sender.send(&Message::Task(task))?;
    sender.write_all(input)?;
    sender.send(&Message::End).map(|()| std::mem::take(sender.socket()))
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
async fn take(connection: &Connection, mut output: Output) -> io::Result<io::Result<(Message, Output)>> {
    let start = connection.receive_here(|receiver| store_while(receiver, &mut output, Output::stays_brief));
    match start.await? {
        Ok(true) => Ok(Ok((connection.receive_here(Receiver::message).await?, output))),
        Ok(false) => {
            let rest = move |receiver: &mut Receiver| match store_while(receiver, &mut output, |_, _| true)? {
                Ok(_) => Ok(Ok((receiver.message()?, output))),
                Err(error) => Ok(Err(error)),
            };
            connection.receive(rest).await
        }
        Err(error) => Ok(Err(error)),
    }
}

/// Returns whether it has come to the end of the data. `takes` is asked with each chunk's length.
fn store_while(
    receiver: &mut Receiver,
    output: &mut Output,
    takes: fn(&Output, usize) -> bool,
) -> io::Result<io::Result<bool>> {
    loop {
        let chunk = receiver.fill_buf()?;
        let len = chunk.len();
        if len == 0 || !takes(output, len) {
            return Ok(Ok(len == 0));
        }
        if let Err(error) = output.write_all(chunk) {
            return Ok(Err(error));
        }
        receiver.consume(len);
    }
}
