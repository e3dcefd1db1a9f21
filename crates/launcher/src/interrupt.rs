//! Lets a command react to Ctrl-C and SIGTERM.

use std::pin::Pin;

use launcher_deployer::Error;
use launcher_model::Problem;
use launcher_runtime::process::termination;
use tokio_util::task::AbortOnDropHandle;

use crate::exit::Exit;

pub type Interrupt = Pin<Box<dyn Future<Output = ()>>>;

/// Returns a future that completes at the first Ctrl-C or SIGTERM after this call.
pub fn interrupt() -> Result<Interrupt, Error> {
    Ok(Box::pin(signal()?))
}

/// Lets Ctrl-C and SIGTERM end the process for as long as the handle lives, even while this thread is blocked.
pub fn exit_on_interrupt() -> Result<AbortOnDropHandle<()>, Error> {
    let signal = signal()?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async {
        signal.await;
        std::process::exit(Exit::Interrupted as i32);
    })))
}

fn signal() -> Result<impl Future<Output = ()>, Error> {
    termination().map_err(|error| Error::Usage(Problem::new(error.to_string())))
}
