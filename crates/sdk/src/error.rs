//! The SDK's error and result types.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// A result that by default takes any error, so that `?` works on all that an entry point calls.
pub type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Why a job was refused or failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Error {
    message: String,
    /// Whether the launcher has shown it to the user.
    pub(crate) is_reported: bool,
}

impl Error {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_reported: false }
    }

    pub(crate) fn reported(message: String) -> Self {
        Self { message, is_reported: true }
    }

    pub(crate) fn from_channel(error: io::Error) -> Self {
        Self::new(format!("cannot talk to the launcher: {error}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shows the plain message, since this is what a user sees after `unwrap`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
