//! Storing a job's record, with compare-and-swap.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use launcher_model::{Problem, Record};

/// [`update`] gives up after other writers have come first this many times.
const MAX_CONFLICTS: usize = 100;

#[derive(Clone, Debug)]
pub struct Stored {
    pub record: Record,
    /// The store's own token for compare-and-swap.
    pub version: String,
}

/// Where a target keeps one job's record.
#[async_trait]
pub trait RecordStore: Send + Sync {
    async fn load(&self) -> Result<Option<Stored>, Problem>;

    /// Returns the new version, or `None` if the record is no longer at `version`.
    async fn replace(&self, record: &Record, version: &str) -> Result<Option<String>, Problem>;

    /// The record as it changes. The stream never ends, but may skip or repeat a revision.
    fn watch(&self) -> BoxStream<'static, Record>;

    /// The pause between writes that this store can bear.
    fn write_interval(&self) -> Duration;

    /// Whether the store keeps each version for a while, in a space that all of a cluster's users share.
    fn is_scarce(&self) -> bool {
        false
    }
}

/// Applies `change` to the latest record, and returns the result.
pub async fn update(
    store: &dyn RecordStore,
    mut change: impl FnMut(&mut Record) + Send,
) -> Result<Option<Stored>, Problem> {
    for _ in 0..MAX_CONFLICTS {
        let Some(stored) = store.load().await? else { return Ok(None) };
        let mut record = stored.record.clone();
        change(&mut record);
        if record == stored.record {
            return Ok(Some(stored));
        }
        record.revision += 1;
        if let Some(version) = store.replace(&record, &stored.version).await? {
            return Ok(Some(Stored { record, version }));
        }
    }
    Err(Problem::new("the job's record changes too fast to be updated").hint("try again"))
}
