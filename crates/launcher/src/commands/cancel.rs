//! `launcher cancel` cancels a job, and waits until its cluster is released.

use launcher_deployer::Error;
use launcher_model::JobState;

use crate::arguments::Cancel;
use crate::exit::Exit;
use crate::lookup::Lookup;
use crate::output::{note, print};
use crate::registry::ENGINES;

/// Succeeds whenever the job has ended, so that a clean-up script can call it blindly.
pub async fn cancel(arguments: Cancel) -> Result<Exit, Error> {
    let client = Lookup::new(&arguments.options)?.client(&arguments.id).await?;
    let record = client.cancel().await?;
    client.deployer.await_release(&record).await;
    let state = record.status.state;
    match (state, ENGINES.report(&record.status)) {
        (JobState::Canceled, Some(report)) => print(report.cancelled)?,
        (JobState::Canceled, None) => note(format!("Job {} is cancelled", client.id)),
        _ => note(format!("Job {} was already {state}", client.id)),
    }
    Ok(Exit::Success)
}
