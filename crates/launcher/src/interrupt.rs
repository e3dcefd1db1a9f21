//! Lets a command react to Ctrl-C and SIGTERM.

use std::pin::Pin;

use launcher_deployer::Error;
use launcher_model::Problem;
use launcher_runtime::process::termination;

pub type Interrupt = Pin<Box<dyn Future<Output = ()>>>;

/// Returns a future that completes at the first Ctrl-C or SIGTERM after this call.
pub fn interrupt() -> Result<Interrupt, Error> {
    let signal = termination().map_err(|error| Error::Usage(Problem::new(error.to_string())))?;
    Ok(Box::pin(signal))
}
