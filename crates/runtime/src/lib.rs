//! What every process of the launcher needs from tokio and the operating system.

mod backoff;
pub mod binary;
pub mod blocking;
pub mod environment;
pub mod inheritance;
mod log_pipe;
pub mod process;

pub use crate::backoff::Backoff;
pub use crate::log_pipe::LogPipe;
