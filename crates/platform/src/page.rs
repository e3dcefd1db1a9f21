//! The web page that another engine has for its job, on its way from the JobManager to those who may see it.

use std::sync::Arc;

use async_trait::async_trait;
use launcher_rpc::proto::Page;
use parking_lot::Mutex;

#[async_trait]
pub trait PageSource: Send + Sync {
    /// `path` starts with a slash, and may have a query. No path may change the job.
    async fn get(&self, path: &str) -> Option<Page>;
}

/// The engine puts its page here once that is up. Clones share it.
#[derive(Clone, Default)]
pub struct EnginePage(Arc<Mutex<Option<Arc<dyn PageSource>>>>);

impl EnginePage {
    pub fn set(&self, source: Arc<dyn PageSource>) {
        *self.0.lock() = Some(source);
    }

    /// Returns `None` while the engine does not answer.
    pub async fn get(&self, path: &str) -> Option<Page> {
        let source = self.0.lock().clone()?;
        source.get(path).await
    }
}
