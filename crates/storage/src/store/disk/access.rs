//! Who may read what the launcher makes on a disk.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown};
use std::path::Path;

use rustix::fs::XattrFlags;

const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];
/// Linux allows no longer attribute.
const ACL_BYTES: usize = 64 << 10;
const OTHERS_READ: u32 = 0o004;

/// Describes the nearest folder above `path` that exists.
pub fn folder_around(path: &Path) -> io::Result<Metadata> {
    let mut folders = path.ancestors().skip(1);
    match folders.find_map(|folder| folder.metadata().ok()) {
        Some(metadata) => Ok(metadata),
        None => fs::metadata("."),
    }
}

/// In a folder that others cannot read, a new file is not readable by others either, even if `wanted_mode` asks for
/// that. The folder's own readers must still read it, so it takes the folder's owner and group where that is allowed.
pub fn keep_readers(path: &Path, wanted_mode: u32, folder: &Metadata) {
    let others_lost_access = wanted_mode & !folder.mode() & OTHERS_READ != 0;
    if !others_lost_access {
        return;
    }
    if lchown(path, Some(folder.uid()), Some(folder.gid())).is_err() {
        _ = lchown(path, None, Some(folder.gid()));
    }
}

/// Gives the folder `to` the group, the ACLs and the mode of `from`, and never more readers than that has.
pub fn copy_access(from: &Path, to: &Path) -> io::Result<()> {
    let model = from.metadata()?;
    keep_readers(to, 0o777, &model);
    let mut mode = (model.mode() & 0o7777) | 0o700;
    if to.metadata()?.gid() != model.gid() && chown(to, None, Some(model.gid())).is_err() {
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
