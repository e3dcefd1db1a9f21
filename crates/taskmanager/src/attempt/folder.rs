//! An attempt's folder. Whatever needs it makes it, so many attempts have none.

use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags, RawDir};

use super::Attempt;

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
    pub fn leave_folder(&self, next: Option<&Self>) {
        let folder = self.folder();
        let Ok(made) = folder.metadata() else { return };
        let holds = |folder: &Path, count| holds_at_most(folder, count).unwrap_or(false);
        let is_new = |inner: PathBuf| {
            inner.symlink_metadata().is_ok_and(|it| it.permissions() == made.permissions())
                && holds(&inner, 0)
        };
        let is_passed_on = next.is_some_and(|next| {
            next.running.stage == self.running.stage
                && holds(&folder, 2)
                && is_new(self.work_folder())
                && is_new(self.output_folder())
                && fs::rename(&folder, next.folder()).is_ok()
        });
        if !is_passed_on {
            self.node.attempts.spawn_blocking(|| fs::remove_dir_all(folder));
        }
    }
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
