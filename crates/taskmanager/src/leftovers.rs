//! Finding the processes that a command has left running.

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use launcher_runtime::blocking::block_in_place;
use rustix::process::Pid;

use crate::groups::{self, ProcessInfo};

/// Past this many ids, listing all processes is cheaper than asking for each.
const MAX_PROBED_IDS: i32 = 64;

/// Returns the process ids given out since the command's own, if they are few. All that it started is among them.
pub fn few_ids_after(command: Pid) -> Option<RangeInclusive<i32>> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let latest: i32 = load.split_whitespace().next_back()?.parse().ok()?;
    let first = command.as_raw_pid();
    if (0..MAX_PROBED_IDS).contains(&(latest - first)) { Some(first + 1..=latest) } else { None }
}

/// The name of a process of the command's that may still write into its output folder.
///
/// Any of its processes counts, except a daemon, which has a session of its own. A daemon counts only while it has a
/// file open there.
pub fn find_writer(command: Pid, output_folder: &Path) -> Option<String> {
    let may_write = |process: &ProcessInfo| {
        if process.is_zombie || !(process.group == command || has_inherited(process, output_folder)) {
            return false;
        }
        process.session == own_session() || has_file_open_in(process, output_folder)
    };
    let writer = match few_ids_after(command) {
        Some(ids) => ids.filter_map(groups::look_up).find(may_write),
        None => block_in_place(|| groups::all_processes().into_iter().find(may_write)),
    };
    Some(writer?.name)
}

/// `getsid` is of no use here. It gives 0 if the session's leader is outside of this container, and a `Pid` cannot hold that.
fn own_session() -> Option<Pid> {
    groups::look_up(std::process::id() as i32)?.session
}

/// `timeout` and `set -m` put processes in other groups, but those still have the attempt's variables.
fn has_inherited(process: &ProcessInfo, output_folder: &Path) -> bool {
    let wanted = [b"LAUNCHER_OUTPUT=", output_folder.as_os_str().as_bytes()].concat();
    let variables = fs::read(format!("/proc/{}/environ", process.id.as_raw_pid())).unwrap_or_default();
    variables.split(|&byte| byte == 0).any(|variable| variable == wanted)
}

fn has_file_open_in(process: &ProcessInfo, folder: &Path) -> bool {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let Ok(files) = fs::read_dir(format!("/proc/{}/fd", process.id.as_raw_pid())) else { return false };
    files.flatten().any(|file| fs::read_link(file.path()).is_ok_and(|target| target.starts_with(&folder)))
}
