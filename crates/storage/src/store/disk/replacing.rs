//! Whether a folder on a disk can be replaced.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use launcher_formats::mounts;
use rustix::fs::Access;

use crate::store::STICKY;
use crate::unless_missing;

/// The error says what is in the way.
pub fn check_replaceable(folder: &Path, overwrite: bool) -> io::Result<()> {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(folder);
    if !nearest.try_exists()? {
        return Err(io::Error::other(format!("{} is a link to nothing", nearest.display())));
    }
    if nearest != folder {
        return check_writable(nearest);
    }
    // Moving a folder aside changes its `..` entry. An empty one is simply renamed over.
    if overwrite {
        check_writable(folder)?;
    }
    check_no_mounts(&folder.canonicalize()?)?;
    let parent = folder.parent().unwrap_or(folder);
    check_writable(parent)?;

    let user = rustix::process::geteuid().as_raw();
    let around = parent.metadata()?;
    if around.mode() & STICKY != 0 && ![0, around.uid(), folder.metadata()?.uid()].contains(&user) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "only its owner may replace it"));
    }
    Ok(())
}

fn check_writable(folder: &Path) -> io::Result<()> {
    rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK)
        .map_err(|error| crate::at(format!("cannot write in {}", folder.display()))(error.into()))
}

/// A mount point cannot be renamed, and one within the folder would be carried off with the old output.
fn check_no_mounts(folder: &Path) -> io::Result<()> {
    let table = unless_missing(fs::read(mounts::TABLE))?.unwrap_or_default();
    for mount_point in mounts::mount_points(&table) {
        if mount_point == folder {
            return Err(io::Error::other("it is a mount point, and only a folder within it can be replaced"));
        }
        if mount_point.starts_with(folder) {
            return Err(io::Error::other(format!("it holds the mount point {}", mount_point.display())));
        }
    }
    Ok(())
}
