//! An attempt's folder. It is made only when something needs it, so many attempts have none.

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
        let of_attempt = self.task_manager.attempt_folder(self.running.attempt);
        if self.piece.is_some() { of_attempt.join("piece") } else { of_attempt }
    }

    /// The file for the blocks of the output. A piece's must outlast the piece's folder, but not the attempt's.
    pub(super) fn output_file(&self) -> PathBuf {
        match &self.piece {
            Some(items) => self.folder().with_file_name(format!("piece-{}-{}", items.start, items.end)),
            None => self.task_manager.output_file(self.running.attempt),
        }
    }

    pub(crate) fn work_folder(&self) -> PathBuf {
        self.folder().join("work")
    }

    /// The task knows this folder as `$LAUNCHER_INPUTS`.
    pub(crate) fn inputs_folder(&self) -> PathBuf {
        self.folder().join("inputs")
    }

    /// The task knows this folder as `$LAUNCHER_OUTPUT`.
    pub(crate) fn output_folder(&self) -> PathBuf {
        self.folder().join("output")
    }

    pub(super) fn may_have_output_files(&self) -> bool {
        match holds_at_most(&self.output_folder(), 0) {
            Ok(is_empty) => !is_empty,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// Hands the folder to the `next` attempt in this slot if it is as good as new, and otherwise removes it.
    ///
    /// Making and removing folders can cost more than a brief command. The folder is renamed, so that no path of this
    /// attempt leads there any more.
    pub(crate) fn release_folder(&self, has_succeeded: bool, next: Option<&mut Self>) {
        let folder = self.folder();
        self.task_manager.partition_folders.take_back(&folder, has_succeeded);
        let Ok(metadata) = folder.metadata() else { return };
        if has_succeeded
            && let Some(next) = next
            && next.running.stage == self.running.stage
            && self.is_reusable(metadata).unwrap_or(false)
            && fs::rename(&folder, next.folder()).is_ok()
        {
            next.has_folders = true;
        } else {
            self.task_manager.attempts.spawn_blocking(move || remove_tree(&folder));
        }
    }

    fn is_reusable(&self, outer: Metadata) -> io::Result<bool> {
        let work = self.work_folder();
        let output = self.output_folder();
        let original_mode = outer.mode();
        let all = [work.symlink_metadata()?, output.symlink_metadata()?, outer];
        Ok(all.iter().all(|folder| folder.mode() == original_mode)
            && holds_at_most(&self.folder(), 2)?
            && holds_at_most(&work, 0)?
            && holds_at_most(&output, 0)?
            && self.first_process.get().is_some_and(|&first| no_process_is_inside(first, &all)))
    }
}

/// Whether it is certain that no process started after `first` has its working directory in one of these folders.
///
/// If there are many such processes the answer is no, because looking at them all costs more than new folders.
fn no_process_is_inside(first: Pid, folders: &[Metadata]) -> bool {
    let is_ours =
        |place: Metadata| folders.iter().any(|ours| (ours.dev(), ours.ino()) == (place.dev(), place.ino()));
    let is_inside = |id: i32| fs::metadata(format!("/proc/{id}/cwd")).is_ok_and(is_ours);
    leftovers::few_ids_after(first).is_some_and(|mut ids| !ids.any(is_inside))
}

/// Whether the folder has at most so many entries. Unlike `read_dir`, this allocates nothing.
fn holds_at_most(folder: &Path, entries: usize) -> io::Result<bool> {
    let folder = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 1 << 10];
    let mut listing = RawDir::new(folder, &mut buffer);
    let mut seen = 0;
    while seen <= entries
        && let Some(entry) = listing.next()
    {
        if !matches!(entry?.file_name().to_bytes(), b"." | b"..") {
            seen += 1;
        }
    }
    Ok(seen <= entries)
}

/// Gives an attempt a tree of its own, with hard links to the read-only `files`. Root gets copies instead, because
/// it could write through the links.
///
/// The `shared` names at the top become symbolic links, since `setup` may have put many files below them.
pub fn link_files(files: &Path, shared: &[OsString], work_folder: &Path) -> io::Result<()> {
    fs::create_dir_all(work_folder)?;
    for name in shared {
        symlink(files.join(name), work_folder.join(name))?;
    }
    if !files.exists() {
        return Ok(());
    }
    let is_own = |entry: &DirEntry| entry.depth() > 1 || !shared.iter().any(|name| name == entry.file_name());
    for entry in WalkDir::new(files).min_depth(1).into_iter().filter_entry(is_own) {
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
