//! Running one task in a worker: sending the task and its input, and storing the output that comes back.

use std::io::{self, BufRead, Write};

use launcher_model::{FailureKind, Outcome, Reading, TaskError};
use launcher_program::{Connection, Receiver};
use launcher_protocol::{Message, Sender, Task, unexpected};
use tokio_util::sync::CancellationToken;

use super::supervision::WorkerError;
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
    let input_file = attempt.stage().source.files().and_then(|source| {
        let split = attempt.only_split().filter(|_| source.reading != Reading::ProgramRecords)?;
        Some(source.files[split.file].path.to_string())
    });
    let mut output_folder = None;
    if !attempt.plan().sink_of(attempt.running.stage).write_options().takes_stdout() {
        attempt
            .make_output_folder(None)
            .map_err(|error| WorkerError::Task(attempt.failed(STARTING)(error)))?;
        output_folder = Some(attempt.output_folder());
    }
    let task = Task {
        stage: attempt.stage().name.clone(),
        index: attempt.running.task,
        count: attempt.terms.tasks,
        attempt: attempt.running.number,
        memory: attempt.buffer_bytes() as u64,
        input_file,
        output_folder,
    };
    let input_unwanted = cancel.child_token();
    let cancel = cancel.clone();
    let send = async {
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
        let (last, mut output) = receive_output(attempt, connection, output).await?;
        input_unwanted.cancel();
        match last {
            Message::Done { counters } => output.counters = counters,
            Message::Failed { cause, permanent } => {
                let kind = if permanent { FailureKind::Permanent } else { FailureKind::Work };
                return Err(WorkerError::Task(Outcome::Failed(TaskError::of_kind(kind, cause))));
            }
            other => return Err(unexpected(&other).into()),
        }
        Ok(output)
    };
    let ((), output) = tokio::try_join!(send, receive)?;
    Ok(output)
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
