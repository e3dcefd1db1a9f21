//! What scripts that were written for Flink's own client rely on: its flags, and the lines that it prints.

mod flags;
pub mod lines;
mod spelling;

pub use self::flags::{RunFlags, TargetFlags, refuse_application_id, refuse_session_target};
pub use self::spelling::normalize_arguments;
