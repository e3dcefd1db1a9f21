//! Options and their layers: defaults, the configuration file, the job file, `-D`, flags.

mod directory;
mod layers;
pub mod options;
mod reference;
pub mod value;
pub mod yaml;

pub use directory::{find_directory, state_directory, user_directory};
pub use layers::{Config, MASK, Origin, Setting, Shown, is_secret, may_be_secret};
pub use reference::reference_table;
