//! The commit in a bucket, which has no rename: the winners are copied, and `_SUCCESS` says when all are there.
//!
//! Nothing staged is removed before the outcome is on record, so a successor can do all of it again.

use std::collections::HashSet;
use std::io;

use xxhash_rust::xxh3::xxh3_128;

use super::Staging;
use super::lock::Lease;
use super::manifest::{Manifest, Move, Replacement, SUCCESS, first_missing, targets};
use crate::store::{ObjectCopy, check_usable_key};

/// This folder of a table has a note for each partition that is being replaced. One that a failed job has left keeps
/// other days' jobs from marking the table as whole.
const UNFINISHED: &str = ".launcher-unfinished";

impl Staging {
    /// Tries the rights that the commit will need. A bucket's policy can differ from one prefix to the next.
    pub fn probe(&self) -> io::Result<()> {
        if self.store().renamer().is_some() {
            return Ok(());
        }
        self.explain(self.bucket().and_then(|bucket| bucket.probe(&self.output)))
    }

    /// Earlier output that cannot be removed would stay among the new.
    pub(super) fn check_removable(&self, manifest: &Manifest) -> io::Result<()> {
        for folder in &manifest.folders {
            let place = self.place_of(folder);
            for (name, _) in self.store().files_in(&place)? {
                check_usable_key(&place.join(&name))?;
            }
        }
        Ok(())
    }

    pub(super) fn check_staged(&self, ticket: &str) -> io::Result<()> {
        let manifest = self.read_manifest(ticket)?;
        let moves = manifest.folders.iter().flat_map(|folder| &folder.moves);
        let wanted = moves.map(|file| (file.from.as_str(), file.len));
        match first_missing(self.store().files_in(&self.folder)?, wanted) {
            Some(_) => Err(self.gone()),
            None => Ok(()),
        }
    }

    pub(super) fn copy_into_place(&self, ticket: &str) -> io::Result<()> {
        let store = self.store();
        let manifest = self.read_manifest(ticket)?;
        let marker = self.output.join(SUCCESS);
        let mut lease = self.continue_turn()?;
        if store.exists(&marker)? {
            store.remove_file(&marker)?;
        }
        let unfinished = self.output.join(UNFINISHED);
        for folder in &manifest.folders {
            let note = unfinished.join(&format!("{:032x}", xxh3_128(folder.path.as_bytes())));
            if manifest.has_partitions {
                store.write(&note, &[])?;
            }
            self.replace_folder(folder, &mut lease)?;
            if manifest.has_partitions {
                store.remove_file(&note)?;
            }
        }
        if manifest.has_partitions && !store.files_in(&unfinished)?.is_empty() {
            return Ok(());
        }
        lease.keep()?;
        store.write(&marker, &[])
    }

    /// Replaces all that is in the folder. That is safe, since the job has held the lock since it checked the output.
    fn replace_folder(&self, folder: &Replacement, lease: &mut Lease<'_>) -> io::Result<()> {
        let bucket = self.bucket()?;
        let place = self.place_of(folder);
        let copy = |file: &Move| ObjectCopy {
            from: self.folder.join(&file.from),
            to: place.join(&file.to),
            len: file.len,
        };
        bucket.copy_all(folder.moves.iter().map(copy), || lease.keep())?;

        let present = self.store().files_in(&place)?;
        let kept: HashSet<_> = folder.moves.iter().map(|file| file.to.as_str()).collect();
        let obsolete: Vec<_> = present
            .iter()
            .map(|(name, _)| name.clone())
            .filter(|name| !kept.contains(name.as_str()))
            .collect();
        // Azure may answer a request to copy before it has done so.
        if let Some(name) = first_missing(present, targets(&folder.moves)) {
            return Err(io::Error::other(format!("the copy of `{name}` is not whole")));
        }
        lease.keep()?;
        bucket.remove_within(&place, &obsolete, &kept)
    }
}
