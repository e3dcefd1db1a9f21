//! `launcher delete` ends jobs, and removes their records.

use launcher_deployer::Error;

use crate::arguments::Delete;
use crate::exit::Exit;
use crate::lookup::Lookup;
use crate::output::note;

/// As kubectl does, it goes on past a job that it cannot delete.
pub async fn delete(arguments: Delete) -> Result<Exit, Error> {
    let lookup = Lookup::new(&arguments.options)?;
    let mut exit = Exit::Success;
    for name in &arguments.ids {
        let deleted = async { lookup.client(name).await?.delete().await };
        match deleted.await {
            Ok(()) => note(format!("Job {} is deleted", name.as_str())),
            Err(error) => {
                note(format!("error: {error}"));
                exit = Exit::of_error(&error);
            }
        }
    }
    Ok(exit)
}
