//! Whether a folder on a disk can be replaced, and who may read its replacement.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Access, XattrFlags};

use crate::store::STICKY;
use crate::unless_missing;

const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];
/// Linux allows no longer attribute.
const ACL_BYTES: usize = 64 << 10;

/// The error says what is in the way.
pub fn check_replaceable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(folder);
    if !nearest.try_exists()? {
        return Err(io::Error::other(format!("{} is a link to nothing", nearest.display())));
    }
    check_writable(nearest)?;
    if nearest != folder {
        return Ok(());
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
    let table = unless_missing(fs::read("/proc/self/mountinfo"))?.unwrap_or_default();
    for line in String::from_utf8_lossy(&table).lines() {
        let Some(escaped) = line.split(' ').nth(4) else { continue };
        let mount_point = escaped
            .replace(r"\040", " ")
            .replace(r"\011", "\t")
            .replace(r"\012", "\n")
            .replace(r"\134", r"\");
        if Path::new(&mount_point) == folder {
            return Err(io::Error::other("it is a mount point, and only a folder within it can be replaced"));
        }
        if Path::new(&mount_point).starts_with(folder) {
            return Err(io::Error::other(format!("it holds the mount point {mount_point}")));
        }
    }
    Ok(())
}

/// Gives the folder `to` the group, the ACLs and the mode of `from`, and never more readers than that has.
pub fn copy_access(from: &Path, to: &Path) -> io::Result<()> {
    let model = from.metadata()?;
    let mut mode = (model.mode() & 0o7777) | 0o700;
    if to.metadata()?.gid() != model.gid() && std::os::unix::fs::chown(to, None, Some(model.gid())).is_err() {
        // The folder stays in another group, which must get no more than everyone does.
        mode &= !0o070 | (mode << 3);
    }
    let mut acl = vec![0; ACL_BYTES];
    for name in ACLS {
        match rustix::fs::getxattr(from, name, &mut acl[..]) {
            Ok(len) => rustix::fs::setxattr(to, name, &acl[..len], XattrFlags::empty())?,
            // The new folder may have inherited one that the old folder lacks.
            Err(_) => _ = rustix::fs::removexattr(to, name),
        }
    }
    let changed = fs::set_permissions(to, Permissions::from_mode(mode));
    // Some file systems give all folders one mode and refuse to change it, which does no harm.
    if to.metadata()?.mode() & 0o077 & !model.mode() == 0 { Ok(()) } else { changed }
}
