//! Where a target keeps a printed result that is too long for the record.

use std::path::Path;

use async_trait::async_trait;
use launcher_model::{PrintedCopy, Problem, Record};

/// The result stays for as long as the record does.
#[async_trait]
pub trait PrintedStore: Send + Sync {
    /// The length of the longest file that it takes.
    fn limit(&self) -> u64 {
        u64::MAX
    }

    /// `file` is the zstd file that `copy` describes. It lies in the JobManager's work folder, and may be moved.
    async fn store(&self, record: &Record, copy: &PrintedCopy, file: &Path) -> Result<(), Problem>;
}
