//! The launcher's side of a user's program, as far as the client and the TaskManagers have it in common.

mod connection;
mod outline;
mod platform;

pub use connection::{Connection, Receiver, Setback};
pub use outline::{first_difference, outline};
pub use platform::{check_platform, find_libraries};
