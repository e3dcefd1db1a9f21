//! Where a target keeps a job's task log and its trace, as lines of one log.

use async_trait::async_trait;
use launcher_runtime::LogPipe;
use launcher_runtime::blocking::on_thread;

#[async_trait]
pub trait LogStore: Send + Sync {
    /// Takes whole lines. It must return at once, since the scheduler's loop calls it.
    fn append(&self, lines: &str);

    /// Returns once readers can see all lines, or once that has failed.
    async fn flush(&self);

    /// Lets go of the lines that came before the previous call. A store that bounds itself does nothing.
    fn roll(&self) {}
}

/// This serves a target that keeps what a JobManager prints.
#[async_trait]
impl LogStore for LogPipe {
    fn append(&self, lines: &str) {
        self.push(lines.as_bytes());
    }

    async fn flush(&self) {
        let pipe = self.clone();
        on_thread(move || pipe.drain()).await;
    }
}
