//! `launcher savepoint` and `launcher stop`, for Flink's streaming jobs.

use launcher_deployer::{Error, random_flink_id};
use launcher_model::SavepointRequest;

use crate::arguments::{Savepoint, SavepointOf, Stop};
use crate::lookup::Lookup;
use crate::output::{note, print};
use crate::{Exit, flink_lines};

pub async fn savepoint(arguments: Savepoint) -> Result<Exit, Error> {
    take(arguments.of, arguments.folder, false, false).await
}

pub async fn stop(arguments: Stop) -> Result<Exit, Error> {
    take(arguments.of, arguments.folder, true, arguments.drain).await
}

async fn take(of: SavepointOf, folder: Option<String>, stop: bool, drain: bool) -> Result<Exit, Error> {
    let client = Lookup::new(&of.options)?.client(&of.id).await?;
    // Flink takes no relative path.
    let absolute = |folder: String| match std::path::absolute(&folder) {
        Ok(path) if !folder.contains(":/") => format!("file://{}", path.display()),
        _ => folder,
    };
    let (folder, format) = (folder.map(absolute), of.format.map(|format| format.to_uppercase()));
    note(format!("Waiting for a savepoint of job {}", client.id));
    let path = client
        .savepoint(SavepointRequest { trigger: random_flink_id(), folder, format, stop, drain })
        .await?;
    print(flink_lines::savepoint(&path))?;
    if stop && let Ok(record) = client.status().await {
        client.deployer.await_release(&record).await;
    }
    Ok(Exit::Success)
}
