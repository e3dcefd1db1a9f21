//! What the kernel has counted of a process's time and memory.
#![allow(unsafe_code, reason = "no safe library asks for the usage of one process")]

use std::io;
use std::time::Duration;

use rustix::process::Pid;
use tokio::signal::unix::{SignalKind, signal};

/// What a process and the children that it waited for have used.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub cpu: Duration,
    /// The peak of the largest one of them, or zero if that is not known.
    pub peak_memory: u64,
}

/// Waits until the child has exited, but leaves it for its owner to reap.
pub async fn await_exit(child: Pid) -> io::Result<Account> {
    let mut exits = signal(SignalKind::child())?;
    loop {
        if let Some(usage) = usage_if_exited(child)? {
            let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000);
            // A child starts out with the peak of its parent, so a peak that is no higher says nothing about it.
            let peak_kib = if usage.ru_maxrss > own_peak_kib() { usage.ru_maxrss } else { 0 };
            return Ok(Account {
                cpu: time(usage.ru_utime) + time(usage.ru_stime),
                peak_memory: (peak_kib as u64) << 10,
            });
        }
        exits.recv().await;
    }
}

fn usage_if_exited(child: Pid) -> io::Result<Option<libc::rusage>> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: both structures are plain numbers, for which zero is valid, and the kernel writes only to them.
    // Unlike the C library's `waitid`, the system call has an argument for the usage.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let mut usage: libc::rusage = std::mem::zeroed();
        if libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            child.as_raw_pid(),
            &raw mut info,
            options,
            &raw mut usage,
        ) < 0
        {
            return Err(io::Error::last_os_error());
        }
        Ok(if info.si_pid() == 0 { None } else { Some(usage) })
    }
}

fn own_peak_kib() -> libc::c_long {
    // SAFETY: the structure is plain numbers, for which zero is valid, and the kernel writes only to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage.ru_maxrss
    }
}

/// The processor time of a process that is still running.
pub fn cpu_so_far(process: Pid) -> Option<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call writes only to the variable that it is given.
    let has_failed = unsafe {
        libc::clock_getcpuclockid(process.as_raw_pid(), &raw mut clock) != 0
            || libc::clock_gettime(clock, &raw mut time) != 0
    };
    if has_failed { None } else { Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)) }
}
