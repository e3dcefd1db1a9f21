//! `launcher savepoint` and `launcher stop`, for Flink's streaming jobs.

use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_flink::cli::lines;
use launcher_flink::{SavepointRequest, take_savepoint};

use crate::arguments::{Savepoint, SavepointOf, Stop};
use crate::exit::Exit;
use crate::lookup::Lookup;
use crate::output::{note, print};

pub async fn savepoint(arguments: Savepoint) -> Result<Exit, Error> {
    let request = SavepointRequest::new(arguments.folder, arguments.of.format.clone());
    take(&arguments.of, request).await?;
    Ok(Exit::Success)
}

pub async fn stop(arguments: Stop) -> Result<Exit, Error> {
    let request = SavepointRequest::new(arguments.folder, arguments.of.format.clone());
    let client =
        take(&arguments.of, SavepointRequest { stop: true, drain: arguments.drain, ..request }).await?;
    if let Ok(record) = client.status().await {
        client.deployer.await_release(&record).await;
    }
    Ok(Exit::Success)
}

async fn take(of: &SavepointOf, request: SavepointRequest) -> Result<JobClient, Error> {
    let client = Lookup::new(&of.options)?.client(&of.id).await?;
    note(format!("Waiting for a savepoint of job {}", client.id));
    print(lines::savepoint(&take_savepoint(&client, request).await?))?;
    Ok(client)
}
