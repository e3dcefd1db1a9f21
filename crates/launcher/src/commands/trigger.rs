//! `launcher trigger` runs a ScheduledLauncherJob now, or for a range of past times.

use launcher_deployer::Error;
use launcher_operator::{Trigger as Request, Triggered};

use crate::arguments::Trigger;
use crate::configuration;
use crate::exit::Exit;
use crate::output::{note, print};

pub async fn trigger(arguments: &Trigger) -> Result<Exit, Error> {
    let config = configuration::without_job(&arguments.options).map_err(Error::Usage)?;
    let request = Request {
        schedule: &arguments.schedule,
        from: arguments.from.as_deref(),
        to: arguments.to.as_deref(),
    };
    request
        .run(&config, |triggered| match triggered {
            Triggered::Created(name) => print(format!("{name}\n")),
            Triggered::Exists(name) => {
                note(format!("Job {name} exists; to run its time again, `launcher delete` it first"));
                Ok(())
            }
        })
        .await?;
    Ok(Exit::Success)
}
