//! Serving a worker that fetches the bytes of its stage's files by itself, as a reader of Parquet does.

use std::io::{self, ErrorKind, Write};

use launcher_model::{FileSource, Reading, Split};
use launcher_program::Connection;
use launcher_protocol::{FileRange, Message};
use launcher_storage::TaskInput;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::supervision::WorkerError;
use crate::Attempt;
use crate::attempt::READING;
use crate::feed::CancellableWriter;

fn source_of(attempt: &Attempt) -> Option<&FileSource> {
    attempt.stage().source.files().filter(|source| source.reading == Reading::Ranges)
}

/// The task's share of the files. It is empty for a stage that reads in any other way.
pub fn splits(attempt: &Attempt) -> Vec<FileRange> {
    if source_of(attempt).is_none() {
        return Vec::new();
    }
    attempt.splits().iter().map(|&Split { file, start, end }| FileRange { file, start, end }).collect()
}

pub async fn send_list(attempt: &Attempt, connection: &Connection) -> Result<(), WorkerError> {
    let source =
        source_of(attempt).ok_or_else(|| breach("`list` is only for a stage that reads `ranges`"))?;
    let mut lines = String::new();
    for (index, file) in source.files.iter().enumerate() {
        let name = TaskInput::name_of_copy(source, index);
        let entry = json!({"path": file.path.to_string(), "name": name.to_string_lossy(), "bytes": file.len});
        lines += &format!("{entry}\n");
    }
    let sent = connection.send(move |sender| {
        sender.write_all(lines.as_bytes())?;
        sender.send(&Message::End)
    });
    Ok(sent.await?)
}

pub async fn send_bytes(
    attempt: &Attempt,
    connection: &Connection,
    FileRange { file, start, end }: FileRange,
    cancel: &CancellationToken,
) -> Result<(), WorkerError> {
    let has_range =
        |source: &&FileSource| source.files.get(file).is_some_and(|file| start <= end && end <= file.len);
    let source = source_of(attempt)
        .filter(has_range)
        .ok_or_else(|| breach("`fetch` names bytes that are in none of the stage's files"))?;
    let input = TaskInput::new(
        &attempt.host().stores,
        source,
        &[Split { file, start, end }],
        &attempt.unpacked_bundle(),
        &attempt.reads,
    );
    let cancel = cancel.clone();
    let sent = connection.send(move |sender| {
        let copied =
            input.copy_records(&[], &mut CancellableWriter { output: &mut *sender, cancel: &cancel });
        // If the socket is what has failed, it fails here too, and the file is not blamed.
        match copied {
            Ok(_) => sender.send(&Message::End)?,
            Err(_) => sender.flush()?,
        }
        Ok(copied)
    });
    sent.await?.map_err(|error| WorkerError::Task(attempt.failed_on_input(READING)(error)))?;
    attempt.meter.lock().usage.bytes_in += end - start;
    Ok(())
}

fn breach(rule: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, rule)
}
