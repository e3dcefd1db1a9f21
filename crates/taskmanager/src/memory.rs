//! The TaskManager's memory: watching what its tasks take, and the allocator's settings.

mod cgroup;
mod watch;

pub use self::watch::{MemoryWatch, Watched};

/// Left alone, glibc keeps freed buffers in each thread's arena, and a long job takes four times its budgets.
pub fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code, reason = "the allocator has no safe settings")]
    // SAFETY: both calls only set a number, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}
