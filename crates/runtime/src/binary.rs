//! The launcher's two binaries: the one that runs, and the static one that other machines get.

use std::io;
use std::path::PathBuf;

use launcher_model::Problem;

const STATIC_NAME: &str = "launcher-static";

/// The path that this binary was started from. After an upgrade, the new binary is there.
pub fn own_binary() -> io::Result<PathBuf> {
    let binary = std::env::current_exe()?;
    // Linux adds this suffix once the file has been replaced.
    match binary.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(original) => Ok(PathBuf::from(original)),
        None => Ok(binary),
    }
}

/// The build that runs on any Linux. Every way of installing puts it beside the other.
pub fn static_binary() -> Result<PathBuf, Problem> {
    let own = own_binary().map_err(|error| Problem::new(format!("cannot find the launcher: {error}")))?;
    if is_static() {
        return Ok(own);
    }
    let file = own.with_file_name(STATIC_NAME);
    if let Err(error) = std::fs::File::open(&file) {
        let problem = Problem::new(format!("cannot read {}, which clusters run: {error}", file.display()));
        return Err(problem.hint("keep it beside `launcher`; in a checkout, `cargo build` makes both"));
    }
    Ok(file)
}

/// The content of [`static_binary`].
pub fn read_static_binary() -> Result<Vec<u8>, Problem> {
    let file = static_binary()?;
    std::fs::read(&file).map_err(|error| Problem::new(format!("cannot read {}: {error}", file.display())))
}

pub fn is_static() -> bool {
    // SAFETY: this only reads a value that the kernel gave the process: the address of its loader, if it has one.
    #[allow(unsafe_code, reason = "the standard library does not tell how a program is linked")]
    unsafe {
        libc::getauxval(libc::AT_BASE) == 0
    }
}

/// The binary's architecture, by the name that images and Kubernetes' nodes have for it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        same => same,
    }
}

/// Has a static binary look names up in files and DNS alone. Call it before any thread starts.
///
/// glibc would load each module that the host's `nsswitch.conf` names, such as Fedora's `myhostname`. Those are built
/// for the host's own glibc, and crash a process that has another.
pub fn avoid_name_service_modules() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code, reason = "the libc crate lacks this function of <nss.h>")]
    if is_static() {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        let databases =
            [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files"), (c"services", c"files")];
        for (database, services) in databases {
            // SAFETY: both are C strings that live for ever, and no other thread looks anything up.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
