//! Finds all that a finished job printed. A short result is in the record, and a long one on the target or in
//! the history.

use std::fs::File;
use std::io::{Cursor, Read};

use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_history::Archive;
use launcher_model::{PrintedCopy, Problem, Record};
use launcher_runtime::blocking::block_in_place;

/// All that a job printed.
pub type Printout = Box<dyn Read + Send>;

pub async fn open(
    record: &Record,
    client: Option<&JobClient>,
    history: Option<&Archive>,
) -> Result<Printout, Error> {
    let printed = &record.printed;
    if !printed.truncated {
        return Ok(Box::new(Cursor::new(printed.bytes.clone())));
    }
    let id = &record.status.id;
    let message =
        format!("what job {id} printed is not kept whole; only the client that was attached got all of it");
    let not_kept = Problem::new(message).hint("`--rerun` makes it again");
    let file = fetch_copy(record, printed.copy.as_ref(), client, history, not_kept)
        .await
        .map_err(Error::Delivery)?;
    let decoder = zstd::Decoder::new(file);
    Ok(Box::new(decoder.map_err(|error| Error::Delivery(Problem::new(error.to_string())))?))
}

/// Fetches a compressed copy from the target or, failing that, from the history.
pub async fn fetch_copy(
    record: &Record,
    copy: Option<&PrintedCopy>,
    client: Option<&JobClient>,
    history: Option<&Archive>,
    not_kept: Problem,
) -> Result<File, Problem> {
    let id = &record.status.id;
    let Some(copy) = copy else { return Err(not_kept) };
    let from_target = match client {
        Some(client) if copy.on_target => client.deployer.printed(record, copy).await,
        _ => Err(not_kept),
    };
    let file = match history {
        Some(archive) if copy.in_history && from_target.is_err() => {
            block_in_place(|| fetch_from_history(archive, record, copy))?
        }
        _ => from_target?,
    };
    // The decoder would notice a truncated file only after its start had been printed.
    if !file.metadata().is_ok_and(|metadata| metadata.len() == copy.len) {
        return Err(Problem::new(format!("the stored copy of what job {id} printed is damaged")));
    }
    Ok(file)
}

fn fetch_from_history(archive: &Archive, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
    let mut file =
        tempfile::tempfile().map_err(|error| Problem::new(format!("cannot write in $TMPDIR: {error}")))?;
    archive.fetch_printed(record, copy, &mut file)?;
    Ok(file)
}
