//! An attempt's folder. Whatever needs it makes it, so many attempts have none.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use launcher_storage::remove_tree;
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::Pid;
use walkdir::{DirEntry, WalkDir};

use super::Attempt;
use crate::leftovers;

impl Attempt {
    pub fn folder(&self) -> PathBuf {
        self.node.attempt_folder(self.running.attempt)
    }

    pub(crate) fn work_folder(&self) -> PathBuf {
        self.folder().join("work")
    }

    /// `$LAUNCHER_INPUTS`.
    pub(crate) fn inputs_folder(&self) -> PathBuf {
        self.folder().join("inputs")
    }

    /// `$LAUNCHER_OUTPUT`.
    pub(crate) fn output_folder(&self) -> PathBuf {
        self.folder().join("output")
    }

    pub(super) fn may_have_left_files(&self) -> bool {
        holds_at_most(&self.output_folder(), 0)
            .map_or_else(|error| error.kind() != io::ErrorKind::NotFound, |is_empty| !is_empty)
    }

    /// Making and removing folders can cost more than a brief command, so the next in line gets them if they are as
    /// good as new. It gets them under its own name, so that no path of this attempt leads there.
    pub(crate) fn leave_folder(&self, next: Option<&mut Self>) {
        let folder = self.folder();
        let Ok(made) = folder.metadata() else { return };
        if let Some(next) = next
            && next.running.stage == self.running.stage
            && self.is_as_new(made).unwrap_or(false)
            && fs::rename(&folder, next.folder()).is_ok()
        {
            next.has_folders = true;
        } else {
            self.node.attempts.spawn_blocking(move || remove_tree(&folder));
        }
    }

    fn is_as_new(&self, outer: Metadata) -> io::Result<bool> {
        let (work, output) = (self.work_folder(), self.output_folder());
        let all = [work.symlink_metadata()?, output.symlink_metadata()?, outer];
        Ok(all.iter().all(|folder| folder.mode() == all[2].mode())
            && holds_at_most(&self.folder(), 2)?
            && holds_at_most(&work, 0)?
            && holds_at_most(&output, 0)?
            && self.first_process.get().is_some_and(|&first| have_all_left(first, &all)))
    }
}

/// Whether it is sure that no daemon has stayed in these folders. Looking at many processes costs more than new folders.
fn have_all_left(first: Pid, folders: &[Metadata]) -> bool {
    let is_ours =
        |place: Metadata| folders.iter().any(|ours| (ours.dev(), ours.ino()) == (place.dev(), place.ino()));
    let is_inside = |id: i32| fs::metadata(format!("/proc/{id}/cwd")).is_ok_and(is_ours);
    leftovers::few_ids_after(first).is_some_and(|mut ids| !ids.any(is_inside))
}

/// Unlike `read_dir`, it allocates nothing.
fn holds_at_most(folder: &Path, entries: usize) -> io::Result<bool> {
    let folder = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 1 << 10];
    let (mut listing, mut seen) = (RawDir::new(folder, &mut buffer), 0);
    while seen <= entries
        && let Some(entry) = listing.next()
    {
        seen += usize::from(!matches!(entry?.file_name().to_bytes(), b"." | b".."));
    }
    Ok(seen <= entries)
}

/// Gives an attempt a tree of its own. The files are read-only links, but copies for root, whom no mode stops.
///
/// The `shared` names at the top are not copied but pointed to, since `setup` may have put many files there.
pub fn link_files(files: &Path, shared: &[OsString], work_folder: &Path) -> io::Result<()> {
    fs::create_dir_all(work_folder)?;
    shared.iter().try_for_each(|name| symlink(files.join(name), work_folder.join(name)))?;
    let is_own = |entry: &DirEntry| entry.depth() > 1 || !shared.iter().any(|name| name == entry.file_name());
    let walk = files.exists().then(|| WalkDir::new(files).min_depth(1).into_iter().filter_entry(is_own));
    for entry in walk.into_iter().flatten() {
        let entry = entry?;
        let target = work_folder.join(entry.path().strip_prefix(files).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else if entry.file_type().is_file() && rustix::process::geteuid().is_root() {
            fs::copy(entry.path(), target)?;
        } else {
            fs::hard_link(entry.path(), target)?;
        }
    }
    Ok(())
}
