//! A job's client and its processes must be of one version, since the job's spec is no stable format.

use std::process::ExitCode;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A JobManager of another version than its client's exits with this. So does one that does not know its client's flags.
pub const MISMATCH_EXIT_CODE: u8 = 2;

/// The client starts each JobManager with this.
pub fn flag() -> String {
    format!("--client-version={VERSION}")
}

/// Says so on stderr if the versions differ, and returns the code to exit with.
pub fn mismatch(client: &str) -> Option<ExitCode> {
    if client == VERSION {
        return None;
    }
    eprintln!("error: this launcher is {VERSION} and the job's client is {client}; use one version for both");
    Some(ExitCode::from(MISMATCH_EXIT_CODE))
}
