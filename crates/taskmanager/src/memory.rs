//! The TaskManager's memory: the kernel's count of out-of-memory kills, and the allocator's settings.

/// Counts the processes that the kernel has killed for exceeding a cgroup's memory limit, under cgroup v2 or v1.
pub fn kills(cgroup: &str) -> u64 {
    let counters = [
        format!("/sys/fs/cgroup{cgroup}/memory.events"),
        format!("/sys/fs/cgroup/memory{cgroup}/memory.oom_control"),
    ];
    let text = counters.iter().find_map(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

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
