//! Removing a tree that tasks or users have filled.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

/// Unlike `fs::remove_dir_all`, it gets through read-only folders, such as Go's module cache, and it leaves
/// alone whatever is mounted within the tree. It removes all that it can, and succeeds if the tree is gone already.
pub fn remove_tree(tree: &Path) -> io::Result<()> {
    let device = match rustix::fs::lstat(tree) {
        Err(Errno::NOENT) => return Ok(()),
        found => found?.st_dev,
    };
    Ok(remove(CWD, &CString::new(tree.as_os_str().as_bytes())?, device)?)
}

fn remove(parent: BorrowedFd<'_>, name: &CString, device: u64) -> Result<(), Errno> {
    let removed = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).and_then(|found| {
        if FileType::from_raw_mode(found.st_mode) != FileType::Directory {
            return rustix::fs::unlinkat(parent, name, AtFlags::empty());
        }
        if found.st_dev != device || is_mount_point(parent, name) {
            return Err(Errno::BUSY);
        }
        if !Mode::from_raw_mode(found.st_mode).contains(Mode::RWXU) {
            // If the folder is another user's, the next step says what is wrong.
            _ = rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty());
        }
        let emptied = remove_children(parent, name, device);
        emptied.and(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR))
    });
    match removed {
        Err(Errno::NOENT) => Ok(()),
        other => other,
    }
}

fn remove_children(parent: BorrowedFd<'_>, name: &CString, device: u64) -> Result<(), Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    let mut outcome = Ok(());
    for child in Dir::read_from(&folder)? {
        let name = child?.file_name().to_owned();
        if !matches!(name.as_bytes(), b"." | b"..") {
            outcome = outcome.and(remove(folder.as_fd(), &name, device));
        }
    }
    outcome
}

/// A bind mount has the device of its surroundings, so only this tells it apart.
fn is_mount_point(parent: BorrowedFd<'_>, name: &CString) -> bool {
    rustix::fs::statx(parent, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn locked_folders_go_and_what_a_link_points_to_stays() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir_all(at("tree/read-only/locked")).unwrap();
        fs::create_dir(at("outside")).unwrap();
        fs::write(at("tree/read-only/locked/file"), "").unwrap();
        fs::write(at("outside/file"), "").unwrap();
        symlink(at("outside"), at("tree/link")).unwrap();
        fs::set_permissions(at("tree/read-only/locked"), Permissions::from_mode(0o000)).unwrap();
        fs::set_permissions(at("tree/read-only"), Permissions::from_mode(0o555)).unwrap();

        remove_tree(&at("tree")).unwrap();
        assert!(!at("tree").exists() && at("outside/file").exists());
        remove_tree(&at("tree")).unwrap();
    }
}
