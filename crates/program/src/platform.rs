//! Checks that a program was built for this machine, and finds the shared libraries that were shipped with it.

use std::collections::BTreeSet;
use std::env::consts::ARCH;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use launcher_model::Problem;
use tokio::process::Command;

/// These are ELF's machine numbers, each with Rust's name for the processor.
const PROCESSORS: [(u16, &str); 8] = [
    (3, "x86"),
    (21, "powerpc64"),
    (22, "s390x"),
    (40, "arm"),
    (62, "x86_64"),
    (183, "aarch64"),
    (243, "riscv64"),
    (258, "loongarch64"),
];

/// Refuses a binary for another platform. The system would hand it to a shell, whose errors explain nothing.
pub fn check_platform(file: &Path) -> Result<(), Problem> {
    let mut start = [0; 20];
    let read = File::open(file).and_then(|mut file| file.read_exact(&mut start));
    if read.is_err() {
        // A short file may be a script, and starting an unreadable one gives an error of its own.
        return Ok(());
    }
    match platform_of(&start) {
        Some(platform) if platform != format!("Linux on {ARCH}") => Err(Problem::new(format!(
            "the program is built for {platform}, and this machine is Linux on {ARCH}"
        ))
        .hint(format!("build it with `--target {ARCH}-unknown-linux-musl`"))),
        _ => Ok(()),
    }
}

fn platform_of(start: &[u8; 20]) -> Option<String> {
    match *start {
        [0x7f, b'E', b'L', b'F', _, byte_order, .., first, second] => {
            let number = u16::from_le_bytes(if byte_order == 1 { [first, second] } else { [second, first] });
            let known = PROCESSORS.iter().find(|(known, _)| *known == number);
            Some(format!("Linux on {}", known.map_or("another processor", |(_, name)| name)))
        }
        [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => Some("macOS".to_owned()),
        [b'M', b'Z', ..] => Some("Windows".to_owned()),
        _ => None,
    }
}

/// Lets the command load the shared libraries among these files, folders and globs.
pub fn find_libraries(command: &mut Command, base: &Path, patterns: &[String]) -> Result<(), Problem> {
    const VARIABLE: &str = "LD_LIBRARY_PATH";
    let mut folders = BTreeSet::<PathBuf>::new();
    for pattern in patterns {
        for file in launcher_storage::list(base, pattern, |_| false)? {
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            let is_library = name.ends_with(".so") || name.contains(".so.");
            if is_library && let Some(folder) = file.path.parent() {
                folders.insert(launcher_storage::normalize(&Path::new(".").join(folder)));
            }
        }
    }
    if !folders.is_empty() {
        let inherited = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
        let all = folders.into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
        let path = std::env::join_paths(all).map_err(|_| {
            Problem::new("the path of a shipped library holds a colon").hint("rename its folder")
        })?;
        command.env(VARIABLE, path);
    }
    Ok(())
}
