//! The TaskManager's memory: watching what its tasks take, and the allocator's settings.

mod cgroup;
mod watch;

pub use self::watch::{MemoryWatch, Watched};

/// Left alone, glibc keeps freed buffers in each thread's arena, and a long job takes four times its budgets.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code, reason = "the allocator has no safe settings")]
    // SAFETY: each call only sets a number, under the allocator's own lock.
    unsafe {
        // Starting a command frees hundreds of small blocks, and the fast bins would sort them out again each time.
        libc::mallopt(libc::M_MXFAST, 0);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}
