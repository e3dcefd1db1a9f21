//! Running one task in a worker: sending the task and its input, and storing the output that comes back.

use std::io::{self, BufRead, Write};

use launcher_model::{Exchange, Input, Reading};
use launcher_program::{Connection, Receiver};
use launcher_protocol::{Message, Sender, Task, unexpected};
use tokio_util::sync::CancellationToken;

use super::supervision::WorkerError;
use super::{failure, ranges};
use crate::attempt::{READING, STARTING, STORING};
use crate::feed::Feed;
use crate::{Attempt, Output};

/// How sending a task's input ended, if the connection held.
enum Sent {
    Done,
    ReadFailed(io::Error),
}

/// How far storing a task's output got, if the connection held.
enum Stored {
    All,
    /// The next chunk was not accepted, and is still in the receiver.
    Part,
    WriteFailed(io::Error),
}

pub async fn exchange(
    attempt: &Attempt,
    connection: &Connection,
    stdin: Feed,
    output: Output,
    cancel: &CancellationToken,
) -> Result<Output, WorkerError> {
    let task = describe_task(attempt).map_err(|error| WorkerError::Task(attempt.failed(STARTING)(error)))?;
    let input_unwanted = cancel.child_token();
    let send = async {
        let cancel = cancel.clone();
        let input_unwanted = input_unwanted.clone();
        let sent = match stdin.brief() {
            Some(input) => connection.send_encoded(encode(task, input)?).await.map(|()| Sent::Done),
            None => {
                connection.send(move |sender| send_task(sender, task, stdin, &input_unwanted, &cancel)).await
            }
        };
        match sent {
            Ok(Sent::Done) => Ok(()),
            Ok(Sent::ReadFailed(error)) => Err(WorkerError::Task(attempt.failed_on_input(READING)(error))),
            Err(_) => {
                // The receiving side reports this, because a worker that has failed may have said why before it left.
                connection.close();
                Ok(())
            }
        }
    };
    let receive = async {
        let ended = receive_until_end(attempt, connection, output, cancel).await;
        match ended {
            // A worker that goes on waits for the end of this task's input, so sending must not be broken off.
            Ok(_) | Err(WorkerError::Survived(_)) => {
                input_unwanted.cancel();
                Ok(ended)
            }
            Err(error) => Err(error),
        }
    };
    let ((), ended) = tokio::try_join!(send, receive)?;
    ended
}

/// Also makes the folder for the task's files, if anything takes those.
fn describe_task(attempt: &Attempt) -> io::Result<Task> {
    let input_file = attempt.stage().source.files().and_then(|source| {
        let split = attempt.only_split().filter(|_| source.reading != Reading::ProgramRecords)?;
        Some(source.files[split.file].path.to_string())
    });
    let partitions = attempt.assignment.demands[attempt.running.stage].partitions;
    let mut output_folder = None;
    if partitions.is_some() || !attempt.plan().sink_of(attempt.running.stage).write_options().takes_stdout() {
        attempt.make_output_folder(partitions)?;
        output_folder = Some(attempt.output_folder());
    }
    let may_be_files = |input: &Input| matches!(input.exchange, Exchange::Files | Exchange::Broadcast);
    let has_files = attempt.stage().inputs.iter().any(may_be_files) && attempt.inputs_folder().exists();
    Ok(Task {
        stage: attempt.stage().name.clone(),
        index: attempt.running.task,
        count: attempt.terms.tasks,
        attempt: attempt.running.number,
        memory: attempt.buffer_bytes() as u64,
        input_file,
        output_folder,
        partitions,
        inputs_folder: if has_files { Some(attempt.inputs_folder()) } else { None },
        splits: ranges::splits(attempt),
    })
}

/// Stores the task's output and answers its questions, until it says how it has ended.
async fn receive_until_end(
    attempt: &Attempt,
    connection: &Connection,
    mut output: Output,
    cancel: &CancellationToken,
) -> Result<Output, WorkerError> {
    loop {
        let message;
        (message, output) = receive_output(attempt, connection, output).await?;
        match message {
            Message::Done { counters } => {
                output.counters = counters;
                return Ok(output);
            }
            Message::Failed(failed) => return Err(failure::to_worker_error(attempt, failed)),
            Message::List => Box::pin(ranges::send_list(attempt, connection)).await?,
            Message::Fetch(range) => Box::pin(ranges::send_bytes(attempt, connection, range, cancel)).await?,
            other => return Err(unexpected(&other).into()),
        }
    }
}

fn encode(task: Task, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut sender = Sender::new(Vec::new());
    sender.send(&Message::Task(task))?;
    sender.write_all(input)?;
    sender.send(&Message::End)?;
    Ok(std::mem::take(sender.socket()))
}

/// Sends the task and its input. An error is the connection's.
///
/// A task that finishes before it has read everything still gets `End`. A cancelled one does not, because it would
/// take a part of its input for the whole.
fn send_task(
    sender: &mut Sender,
    task: Task,
    stdin: Feed,
    input_unwanted: &CancellationToken,
    cancel: &CancellationToken,
) -> io::Result<Sent> {
    sender.send(&Message::Task(task))?;
    match stdin.write_to(&mut *sender, input_unwanted) {
        Err(_) if cancel.is_cancelled() => {}
        Err(error) if !input_unwanted.is_cancelled() => {
            sender.flush()?;
            return Ok(Sent::ReadFailed(error));
        }
        _ => sender.send(&Message::End)?,
    }
    Ok(Sent::Done)
}

/// Stores the task's data, and returns the message that follows it. Only an output that is not brief takes a thread.
async fn receive_output(
    attempt: &Attempt,
    connection: &Connection,
    mut output: Output,
) -> Result<(Message, Output), WorkerError> {
    let write_failed = |error| WorkerError::Task(attempt.task_manager.failure(STORING, &error));
    match connection.receive_here(|receiver| store_while(receiver, &mut output, Output::stays_brief)).await? {
        Stored::All => Ok((connection.receive_here(Receiver::message).await?, output)),
        Stored::Part => {
            let store_rest =
                move |receiver: &mut Receiver| match store_while(receiver, &mut output, |_, _| true)? {
                    Stored::WriteFailed(error) => Ok(Err(error)),
                    Stored::All | Stored::Part => Ok(Ok((receiver.message()?, output))),
                };
            connection.receive(store_rest).await?.map_err(write_failed)
        }
        Stored::WriteFailed(error) => Err(write_failed(error)),
    }
}

/// Stores chunks for as long as `accepts` agrees to their lengths. An error is the connection's.
fn store_while(
    receiver: &mut Receiver,
    output: &mut Output,
    accepts: fn(&Output, usize) -> bool,
) -> io::Result<Stored> {
    loop {
        let chunk = receiver.fill_buf()?;
        let len = chunk.len();
        if len == 0 {
            return Ok(Stored::All);
        }
        if !accepts(output, len) {
            return Ok(Stored::Part);
        }
        if let Err(error) = output.write_all(chunk) {
            return Ok(Stored::WriteFailed(error));
        }
        receiver.consume(len);
    }
}
