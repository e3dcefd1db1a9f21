//! Running work that may block, without holding up the runtime's other tasks.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work` on this thread, which hands its other tasks to another thread meanwhile.
///
/// A runtime with a paused clock has only one thread, so there the other tasks wait.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current() {
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}

/// Runs `work` on another thread, so that the caller can still be cancelled or time out.
pub async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this future.
        Err(_) => std::future::pending().await,
    }
}
