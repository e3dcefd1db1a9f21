//! Links `launcher-static` statically, and for a release `launcher` against an old glibc.
//!
//! Rust's own switch for static linking, `crt-static`, holds for a whole build and comes from the environment. This works for
//! one binary, and however the build was started: by Cargo, by `cargo install --git` or by pip.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const SYSROOT_VARIABLE: &str = "LAUNCHER_GLIBC_SYSROOT";

/// The standard library forks unless this function is linked, and a static build drops it unless it is named.
/// A fork copies the TaskManager's page tables, which takes longer than a brief command runs.
const SPAWN_WITHOUT_FORK: &str = "-Wl,--undefined=posix_spawn_file_actions_addchdir_np";

/// Rust asks the linker for these shared libraries. Under each name it finds a script that names archives instead.
const ARCHIVES: [(&str, &str); 7] = [
    ("c", "-l:libc.a -l:libgcc.a -l:libgcc_eh.a"),
    ("dl", "-l:libdl.a"),
    ("gcc_s", "-l:libgcc_eh.a"),
    ("m", "-l:libm.a"),
    ("pthread", "-l:libpthread.a"),
    ("rt", "-l:librt.a"),
    ("util", "-l:libutil.a"),
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    link_with("-Wl,--wrap=dlopen");
    // Other C libraries, such as musl, are linked statically anyway.
    if variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        return Ok(());
    }
    link_with(SPAWN_WITHOUT_FORK);
    if variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bin=launcher={SPAWN_WITHOUT_FORK}");
    }
    use_old_glibc();
    if ask_compiler(&["-print-file-name=libc.a"])?.trim() == "libc.a" {
        println!("cargo::warning=`launcher-static` needs libc.a; on Fedora and RHEL, install glibc-static");
    }
    match glibc_minor_version()? {
        ..34 => println!(
            "cargo::warning=with a glibc before 2.34, `launcher-static` can look up host names only on systems like this one"
        ),
        34..36 => {}
        // Each process reads all relocations at its start, and packing them saves it 1.6 MB.
        36.. => link_with("-Wl,-z,pack-relative-relocs"),
    }
    let scripts = PathBuf::from(variable("OUT_DIR"));
    for (library, archives) in ARCHIVES {
        fs::write(scripts.join(format!("lib{library}.so")), format!("GROUP({archives})\n"))?;
    }
    link_with(&format!("-L{}", scripts.display()));
    link_with("-static-pie");
    Ok(())
}

/// A program needs a glibc as new as the one it is linked against. `scripts/release` names an old one.
fn use_old_glibc() {
    println!("cargo::rerun-if-env-changed={SYSROOT_VARIABLE}");
    let Ok(root) = env::var(SYSROOT_VARIABLE) else { return };
    let arguments = [
        format!("--sysroot={root}"),
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        format!("-L{root}/lib64"),
        // This machine's libgcc needs this machine's glibc. Another machine has its own of both.
        "-Wl,--allow-shlib-undefined".to_owned(),
    ];
    for argument in arguments {
        println!("cargo::rustc-link-arg-bin=launcher={argument}");
    }
}

fn link_with(argument: &str) {
    println!("cargo::rustc-link-arg-bin=launcher-static={argument}");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn ask_compiler(arguments: &[&str]) -> io::Result<String> {
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".to_owned());
    Ok(String::from_utf8_lossy(&Command::new(compiler).args(arguments).output()?.stdout).into_owned())
}

fn glibc_minor_version() -> io::Result<u32> {
    let macros = ask_compiler(&["-E", "-dM", "-include", "features.h", "-x", "c", "/dev/null"])?;
    let version = macros.lines().find_map(|line| line.strip_prefix("#define __GLIBC_MINOR__ ")?.parse().ok());
    version.ok_or_else(|| io::Error::other("the C compiler has no headers of glibc"))
}
