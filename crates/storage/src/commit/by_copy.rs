//! The commit in a bucket, which has no rename: the winners are copied, and `_SUCCESS` says when all are there.
//!
//! Nothing staged is removed before the outcome is on record, so a successor can do all of it again.

use std::collections::HashSet;
use std::io;

use super::Staging;
use super::manifest::{Move, SUCCESS, first_missing, targets};
use crate::store::ObjectCopy;

impl Staging {
    /// Tries the rights that the commit will need. A bucket's policy can differ from one prefix to the next.
    pub fn probe(&self) -> io::Result<()> {
        if self.store().renamer().is_some() {
            return Ok(());
        }
        self.explain(self.bucket().and_then(|bucket| bucket.probe(&self.output)))
    }

    pub(super) fn check_staged(&self, ticket: &str) -> io::Result<()> {
        let moves = self.read_manifest(ticket)?;
        let wanted = moves.iter().map(|file| (file.from.as_str(), file.len));
        match first_missing(self.store().files_in(&self.folder)?, wanted) {
            Some(_) => Err(self.gone()),
            None => Ok(()),
        }
    }

    /// Replaces all that is in the output. That is safe, since the job has held the lock since it checked the output.
    pub(super) fn copy_into_place(&self, ticket: &str) -> io::Result<()> {
        let store = self.store();
        let bucket = self.bucket()?;
        let moves = self.read_manifest(ticket)?;
        let earlier = store.files_in(&self.output)?;
        let marker = self.output.join(SUCCESS);

        let mut lease = self.continue_turn()?;
        if earlier.iter().any(|(name, _)| name == SUCCESS) {
            store.remove_file(&marker)?;
        }
        let copy = |file: &Move| ObjectCopy {
            from: self.folder.join(&file.from),
            to: self.output.join(&file.to),
            len: file.len,
        };
        bucket.copy_all(moves.iter().map(copy), || lease.keep())?;
        // Azure may answer a request to copy before it has done so.
        if let Some(name) = first_missing(store.files_in(&self.output)?, targets(&moves)) {
            return Err(io::Error::other(format!("the copy of `{name}` is not whole")));
        }

        lease.keep()?;
        let kept: HashSet<_> = moves.iter().map(|file| file.to.as_str()).chain([SUCCESS]).collect();
        let obsolete = earlier.iter().filter(|(name, _)| !kept.contains(name.as_str()));
        bucket.remove_all(obsolete.map(|(name, _)| self.output.join(name)))?;
        lease.keep()?;
        store.write(&marker, &[])
    }
}
