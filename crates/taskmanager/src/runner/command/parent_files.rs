//! Finds out whether a command ignores the files that hold its parents' records.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use launcher_model::{FailureKind, Outcome, TaskError};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::Attempt;

const CANNOT_WATCH: &str = "cannot see whether it reads its parents' files (to do without that check, name each as $LAUNCHER_INPUTS/<parent> in `run`; a comment will do)";

pub struct ParentFiles {
    inotify: OwnedFd,
    /// Each watch, with the name of its parent.
    watches: Vec<(i32, String)>,
}

impl ParentFiles {
    /// Watches each file that has records. Access times would not do, since many disks keep none.
    pub fn watch(attempt: &Attempt) -> Result<Self, Outcome> {
        let stages = &attempt.plan().stages;
        let parents = attempt.stage().inputs.iter().map(|input| stages[input.parent].name.as_str());
        Self::watch_in(&attempt.inputs_folder(), parents).map_err(attempt.failed(CANNOT_WATCH))
    }

    fn watch_in<'a>(folder: &Path, parents: impl Iterator<Item = &'a str>) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC)?;
        let mut watches = Vec::new();
        for parent in parents {
            let file = folder.join(parent);
            if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
                let watch = inotify::add_watch(&inotify, &file, WatchFlags::OPEN | WatchFlags::ONESHOT)?;
                watches.push((watch, parent.to_owned()));
            }
        }
        Ok(Self { inotify, watches })
    }

    pub fn check_all_were_opened(self) -> Result<(), Outcome> {
        for (watch, parent) in self.watches {
            // The kernel drops a one-shot watch when it fires, so one that can still be removed never did.
            if inotify::remove_watch(&self.inotify, watch).is_ok() {
                let cause = format!(
                    "never opened $LAUNCHER_INPUTS/{parent}, which has the records of `{parent}`, since stdin has the stage's own input; \
                     read that file too, or write `after: {parent}` if you need only the order"
                );
                return Err(Outcome::Fatal(TaskError::of_kind(FailureKind::Environment, cause)));
            }
        }
        Ok(())
    }
}
