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

/// The nearest folder above `path` that exists.
pub fn folder_around(path: &Path) -> io::Result<Metadata> {
    let mut folders = path.ancestors().skip(1);
    folders.find_map(|folder| folder.metadata().ok()).map_or_else(|| fs::metadata("."), Ok)
}

/// An entry that was meant for everyone has lost that right in a closed folder. The folder's own readers must not
/// lose it too, so the entry takes the folder's owner and group, as far as this user may give them.
pub fn keep_readers(entry: &Path, wanted_mode: u32, folder: &Metadata) {
    if wanted_mode & !folder.mode() & OTHERS_READ != 0
        && lchown(entry, Some(folder.uid()), Some(folder.gid())).is_err()
    {
        _ = lchown(entry, None, Some(folder.gid()));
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
