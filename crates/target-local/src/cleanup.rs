//! Releasing an ended job. Its JobManager, its supervisor or a client does that, whichever is left.

use launcher_model::Record;
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{Staging, Stores, remove_tree};

use crate::folder::JobFolder;
use crate::processes::Processes;

/// Ends the TaskManagers of an ended job, and removes all but its record and logs.
pub async fn release(folder: &JobFolder, record: &Record) {
    // The lock can fail, as on a full disk. The release goes on even then, so the record is checked again here.
    let _lock = folder.lock_run(&record.run).await;
    if !folder.holds_run(&record.run) {
        return;
    }
    if let Ok(spec) = folder.read_spec() {
        Processes::new(folder.clone(), spec).stop_all().await;
    }
    if !record.commit.is_decided() {
        let stores = Stores::from_environment();
        for output in &record.staged {
            _ = Staging::new(&stores, output, &record.run).remove();
        }
    }
    if let Err(error) = block_in_place(|| remove_tree(&folder.runtime())) {
        tracing::warn!("cannot remove all of {}: {error}", folder.runtime().display());
    }
}
