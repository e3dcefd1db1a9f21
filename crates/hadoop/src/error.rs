//! The ways in which a call to a Hadoop server fails.

use std::{fmt, io};

use launcher_model::Problem;

#[derive(Clone, Debug)]
pub enum Error {
    /// No server answered. The call may or may not have been carried out.
    Unreachable(Problem),
    /// Authentication failed, or a protected message did not pass its check.
    Security(Problem),
    /// The server threw an exception of this class, given without its package.
    Remote { class: String, message: String },
}

impl Error {
    pub(crate) fn remote(class: &str, message: &str) -> Self {
        let class = class.rsplit(['.', '$']).next().unwrap_or_default().to_owned();
        Self::Remote { class, message: without_stack_trace(message) }
    }

    pub(crate) fn security(message: impl Into<String>) -> Self {
        Self::Security(Problem::new(message))
    }

    /// Whether the server threw an exception of the class `wanted`.
    pub fn is_exception(&self, wanted: &str) -> bool {
        matches!(self, Self::Remote { class, .. } if class == wanted)
    }
}

/// Drops the stack frames from a Java exception's message, and joins the rest into one line.
pub(crate) fn without_stack_trace(message: &str) -> String {
    let is_frame = |line: &&str| ["at ", "... ", "Caused by: "].iter().any(|start| line.starts_with(start));
    let lines = message.lines().map(str::trim).filter(|line| !line.is_empty() && !is_frame(line));
    lines.collect::<Vec<_>>().join(" ")
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(Problem::new(match error.kind() {
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        }))
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Unreachable(Problem::new(format!("it does not speak Hadoop's IPC: {error}")))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Unreachable(problem) | Error::Security(problem) => problem,
            Error::Remote { class, message } => Self::new(format!("{class}: {message}")),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Problem::from(self.clone()).to_reason())
    }
}

impl std::error::Error for Error {}
