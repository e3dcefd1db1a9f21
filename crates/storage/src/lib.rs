//! Splits, readers, the job's bundle and the output commit.

pub mod bundle;
mod commit;
mod listing;
mod splits;

pub use commit::{Staging, check_output, check_overlap};
pub use listing::{Listed, list, list_input, normalize};
pub use splits::{copy_split, resolve};
