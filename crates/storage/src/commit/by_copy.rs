//! The commit in a bucket, which has no rename: the winners are copied, and `_SUCCESS` says when all are there.
//!
//! Nothing staged is removed before the manifest is, so a successor can do all of it again.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use super::Staging;
use super::manifest::{Move, SUCCESS};
use crate::store::Bucket;

impl Staging {
    /// Whether [`complete`](Self::complete) may succeed later, as after a store's outage.
    pub fn may_recover_from(&self, error: &io::Error) -> bool {
        self.store().renamer().is_none() && error.kind() == ErrorKind::Other
    }

    pub(super) fn copy_into_place(&self, ticket: &str, overwrite: bool) -> io::Result<()> {
        let (store, bucket, marker) = (self.store(), Bucket::of(&self.output)?, self.output.join(SUCCESS));
        let Some(moves) = self.read_manifest(ticket)? else {
            return store
                .exists(&marker)?
                .then_some(())
                .ok_or_else(|| io::Error::new(ErrorKind::NotFound, "the staged files are gone"));
        };
        let lens: HashMap<_, _> = moves.iter().map(|file| (file.to.as_str(), file.len)).collect();
        let present = store.files_in(&self.output)?;
        let is_foreign =
            |(name, len): &&(String, u64)| name != SUCCESS && lens.get(name.as_str()) != Some(len);
        if let Some((name, _)) = present.iter().find(is_foreign).filter(|_| !overwrite) {
            return Err(io::Error::new(
                ErrorKind::AlreadyExists,
                format!("`{name}` has appeared there meanwhile"),
            ));
        }
        if present.iter().any(|(name, _)| name == SUCCESS) {
            store.remove_file(&marker)?;
        }
        let copy = |file: &Move| (self.folder.join(&file.from), self.output.join(&file.to), file.len);
        match bucket.copy_all(moves.iter().map(copy)) {
            // A JobManager that stood still finds the work done, and puts back the marker that it took.
            Err(_) if !store.exists(&self.manifest(ticket))? => {}
            copied => copied?,
        }
        self.check_copies(&moves)?;
        let obsolete =
            present.iter().filter(|(name, _)| name != SUCCESS && !lens.contains_key(name.as_str()));
        bucket.remove_all(obsolete.map(|(name, _)| self.output.join(name)))?;
        store.write(&marker, &[])?;
        store.remove_file(&self.manifest(ticket))
    }

    /// Azure may answer a request to copy before it has done so.
    fn check_copies(&self, moves: &[Move]) -> io::Result<()> {
        let present: HashMap<_, _> = self.store().files_in(&self.output)?.into_iter().collect();
        match moves.iter().find(|file| present.get(&file.to) != Some(&file.len)) {
            Some(file) => Err(io::Error::other(format!("the copy of `{}` is not whole", file.to))),
            None => Ok(()),
        }
    }
}
