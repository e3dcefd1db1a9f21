//! An attempt's folder. Whatever needs it makes it, so many attempts have none.

use std::fs::{self, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use launcher_storage::remove_tree;
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::Pid;

use super::Attempt;
use crate::leftovers;

impl Attempt {
    pub(super) fn folder(&self) -> PathBuf {
        self.node.attempt_folder(self.running.attempt)
    }

    pub(super) fn work_folder(&self) -> PathBuf {
        self.folder().join("work")
    }

    /// `$LAUNCHER_INPUTS`.
    pub(super) fn inputs_folder(&self) -> PathBuf {
        self.folder().join("inputs")
    }

    /// `$LAUNCHER_OUTPUT`.
    pub(super) fn output_folder(&self) -> PathBuf {
        self.folder().join("output")
    }

    pub(super) fn may_have_left_files(&self) -> bool {
        holds_at_most(&self.output_folder(), 0)
            .map_or_else(|error| error.kind() != io::ErrorKind::NotFound, |is_empty| !is_empty)
    }

    /// Making and removing folders can cost more than a brief command, so the next in line gets them if they are as
    /// good as new. It gets them under its own name, so that no path of this attempt leads there.
    pub fn leave_folder(&self, next: Option<&mut Self>) {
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
