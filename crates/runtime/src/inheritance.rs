//! Keeps what a process happened to inherit from its caller away from a job.

#![allow(unsafe_code, reason = "signal dispositions and inherited descriptors have no safe interface")]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

const LAST_SIGNAL: i32 = 64;

/// Restores the default for SIGCHLD. If the caller had it ignored, no child's exit status could be read.
pub fn reset_sigchld() {
    // SAFETY: the default disposition runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// This must run before any thread starts or any handler is set. SIGPIPE stays ignored, which Rust undoes for each child.
pub fn reset_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: default dispositions run no code of ours, and `sigemptyset` initializes the set.
    unsafe {
        for signal in (1..=LAST_SIGNAL).filter(|&signal| signal != libc::SIGPIPE) {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

/// From now on no child gets the caller's open files, such as a lock or a pipe that someone waits on.
pub fn withhold_open_files() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    for descriptor in descriptors.filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: it only sets a flag, which every descriptor of our own has already.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Takes a socket that the caller has left open for this process. No child gets it.
pub fn take_socket(descriptor: RawFd) -> io::Result<UnixStream> {
    // SAFETY: the call only makes a copy, or fails.
    let copy = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: nothing else owns the copy.
    let socket = unsafe { UnixStream::from_raw_fd(copy) };
    socket.peer_addr()?;
    withhold_open_files();
    Ok(socket)
}
