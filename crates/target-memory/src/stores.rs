//! The fakes of the record's store, the log and the store for printed results.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{JobId, PrintedCopy, Problem, Record};
use launcher_platform::{LogStore, PrintedStore, RecordStore, Stored};

use crate::job::Run;
use crate::process::{Admitted, INJECTED, Process};
use crate::{Call, Cluster};

/// One job's record, as one process reaches it.
#[derive(Clone)]
pub struct MemoryRecords {
    pub cluster: Arc<Cluster>,
    pub id: JobId,
    pub process: Arc<Process>,
}

impl MemoryRecords {
    fn swap(&self, record: &Record, expected: &str) -> Option<String> {
        let mut state = self.cluster.state.lock();
        let next_version = state.history.len();
        let job = state.jobs.get_mut(&self.id).filter(|job| job.version.to_string() == expected)?;
        job.version = next_version;
        // Only what survives its stored form may count.
        state
            .history
            .push(Record::from_json(record.to_json().as_bytes()).expect("a record can be read back"));
        self.cluster.record_changed.send_replace(());
        Some(next_version.to_string())
    }
}

#[async_trait]
impl RecordStore for MemoryRecords {
    async fn load(&self) -> Result<Option<Stored>, Problem> {
        self.process.admit(Call::LoadRecord).await?;
        let state = self.cluster.state.lock();
        let Some(job) = state.jobs.get(&self.id) else { return Ok(None) };
        Ok(Some(Stored { record: state.history[job.version].clone(), version: job.version.to_string() }))
    }

    async fn replace(&self, record: &Record, version: &str) -> Result<Option<String>, Problem> {
        let admitted = self.process.admit(Call::ReplaceRecord).await?;
        let swapped = self.swap(record, version);
        if admitted == Admitted::ProceedAndLoseReply {
            return Err(Problem::new(INJECTED));
        }
        Ok(swapped)
    }

    /// A real watch lags behind the writes, and so does this one.
    fn watch(&self) -> BoxStream<'static, Record> {
        const LAG: Duration = Duration::from_millis(30);
        let mut changes = self.cluster.record_changed.subscribe();
        changes.mark_changed();
        let records = stream::unfold((self.clone(), changes), async |(store, mut changes)| {
            loop {
                changes.changed().await.ok()?;
                let Some(record) = store.cluster.record(&store.id) else { continue };
                tokio::time::sleep(LAG).await;
                store.process.reachable().await;
                return Some((record, (store, changes)));
            }
        });
        records.boxed()
    }

    fn write_interval(&self) -> Duration {
        Duration::from_millis(100)
    }
}

#[async_trait]
impl LogStore for Run {
    fn append(&self, lines: &str) {
        self.log.lock().extend(lines.lines().map(str::to_owned));
    }

    /// Readers see each line as soon as it is appended.
    async fn flush(&self) {}
}

#[async_trait]
impl PrintedStore for Run {
    async fn store(&self, _record: &Record, copy: &PrintedCopy, file: &Path) -> Result<(), Problem> {
        let content = fs::read(file).map_err(|error| Problem::new(error.to_string()))?;
        self.printed.lock().insert(copy.file_name(), content);
        Ok(())
    }
}
