//! Finding the whole of what a finished job printed: in its record, beside that, or in its history.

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
    let mut fetched = Err(Problem::new(format!(
        "what job {id} printed is not kept whole; only the client that was attached got all of it"
    ))
    .hint("`--rerun` makes it again"));
    if let Some(copy) = &printed.copy {
        if let Some(client) = client.filter(|_| copy.on_target) {
            fetched = client.deployer.printed(record, copy).await;
        }
        if let Some(archive) = history.filter(|_| copy.in_history && fetched.is_err()) {
            fetched = block_in_place(|| fetch_from_history(archive, record, copy));
        }
        // A file that is cut short would show only after its start had been printed.
        if fetched.as_ref().is_ok_and(|file| !file.metadata().is_ok_and(|found| found.len() == copy.len)) {
            fetched = Err(Problem::new(format!("the stored copy of what job {id} printed is damaged")));
        }
    }
    let decoder = zstd::Decoder::new(fetched.map_err(Error::Delivery)?);
    Ok(Box::new(decoder.map_err(|error| Error::Delivery(Problem::new(error.to_string())))?))
}

fn fetch_from_history(archive: &Archive, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
    let mut file =
        tempfile::tempfile().map_err(|error| Problem::new(format!("cannot write in $TMPDIR: {error}")))?;
    archive.fetch_printed(record, copy, &mut file)?;
    Ok(file)
}
