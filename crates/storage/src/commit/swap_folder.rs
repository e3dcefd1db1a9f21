//! Where the new and the earlier output lie, under their real names, in the moments around the commit's renames.
//!
//! That is the staging folder. But for an output such as `table/day=1`, the staging folder is within the table, where
//! a reader of `table/**/*.parquet` would find them. So those go beside the table, if the file system allows it.

use std::io;

use launcher_formats::is_partition_folder;
use launcher_model::Location;
use xxhash_rust::xxh3::xxh3_64;

use super::{Staging, beside};
use crate::store::Renamer;
use crate::unless_missing;

const SWAP: &str = "swap";

impl Staging {
    /// The hidden folder beside the table of which the output is a partition.
    pub(super) fn outer_folder(&self) -> Option<Location> {
        let mut table = self.output.clone();
        while is_partition_folder(table.name()) {
            table = table.parent();
        }
        if table == self.output || table.name().is_empty() || self.store().renamer().is_none() {
            return None;
        }
        // Clients and the JobManager spell an output alike, and the staging folder's name holds the run.
        Some(beside(&table, &format!("{:016x}", xxh3_64(self.folder.to_string().as_bytes()))))
    }

    /// Moving a folder out of the staging folder shows that renames between the two work, and gives it the same access.
    /// If that fails, as for a table that is a volume of its own, the staging folder serves.
    pub(super) fn make_swap_folder(&self, store: &dyn Renamer) -> io::Result<()> {
        let Some(outer) = self.outer_folder() else { return Ok(()) };
        if !store.exists(&outer.join(SWAP))? && store.make_private_folder(&outer).is_ok() {
            store.make_folders(&self.folder.join(SWAP))?;
            _ = store.rename(&self.folder.join(SWAP), &outer.join(SWAP));
        }
        Ok(())
    }

    pub(super) fn swap_folder(&self) -> io::Result<Location> {
        match self.outer_folder().map(|outer| outer.join(SWAP)) {
            Some(swap) if self.store().exists(&swap)? => Ok(swap),
            _ => Ok(self.folder.clone()),
        }
    }

    pub(super) fn remove_outer_folder(&self) -> io::Result<()> {
        if let Some(outer) = self.outer_folder()
            && self.store().exists(&outer)?
        {
            unless_missing(self.store().remove_folder(&outer))?;
        }
        Ok(())
    }
}
