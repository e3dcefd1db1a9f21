//! The launcher, as one file that runs on any Linux of its architecture. `build.rs` has it linked statically.

use std::ffi::{c_char, c_int, c_void};

fn main() -> std::process::ExitCode {
    launcher::main()
}

/// The linker sends each call of `dlopen` here, and each fails as if the library were missing.
///
/// A library of the host's would bring a second C library into the process, and crash it. The HDFS client tries to
/// load Kerberos even in a container that has only tokens, and does without.
#[allow(unsafe_code, reason = "the linker finds this function by its name")]
// SAFETY: nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn __wrap_dlopen(_file: *const c_char, _flags: c_int) -> *mut c_void {
    std::ptr::null_mut()
}
