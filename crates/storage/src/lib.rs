//! Splits, readers, the job's bundle and the output commit.

pub mod bundle;
mod commit;
mod listing;
mod splits;
mod store;

use std::io;

pub use commit::{Staging, check_output, check_overlap};
pub use listing::{Listed, list, list_input, normalize};
pub use splits::{copy_split, resolve};
pub use store::{NewFile, Store, hdfs_url, store_of, use_hadoop};

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
