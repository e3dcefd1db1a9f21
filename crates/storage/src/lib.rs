//! Listing, readers, the job's bundle, checkpoints and the output commit, on disks, HDFS and object stores.

pub mod archive;
pub mod bundle;
pub mod checkpoint;
mod commit;
mod compression;
mod input;
mod store;
mod versions;
mod walk;

use std::fmt::Display;
use std::io;

pub use commit::{
    CommitError, Part, Staging, Turn, Winner, check_file_name, check_output, check_overlap, commit_all,
};
pub use compression::compressed;
pub use input::TaskInput;
pub use store::{
    InputReader, Listed, NewFile, OnDisk, Renamer, STORE_VARIABLES, Store, Stores, list, list_on_disk,
    normalize, remove_tree, sync_folder,
};
pub use versions::{ReadLog, check_one_version};

/// Turns the error for a missing file into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Puts the place before an error's message.
pub fn at(place: impl Display) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{place}: {error}"))
}

pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
