//! Starting a user's program and talking to it. The client and the TaskManagers both use this.

mod connection;
mod outline;
mod platform;

pub use connection::{Connection, ConnectionError, Receiver, Serving};
pub use outline::{first_difference, outline};
pub use platform::{check_platform, find_libraries};
