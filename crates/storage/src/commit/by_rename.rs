//! The commit on a file system: the winners move into one folder, and one rename makes that the output.
//!
//! With `replace: partitions`, that happens for each partition.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io;

use launcher_model::Location;

use super::Staging;
use super::manifest::{Manifest, Move, SUCCESS, first_missing, targets};
use crate::store::Renamer;
use crate::{at, unless_missing};

/// A folder of this name keeps `replaced` from being empty, so no second committer can rename onto it.
const GUARD: &str = ".launcher";

/// This file in the guard says that a partition was published, even if another job has replaced it since.
const PUBLISHED: &str = "published";
/// Partitions may have fewer readers than their table, so they are swapped in this private folder.
const PARTITIONS: &str = "partitions";

/// The exchange of one folder for a new one.
struct Swap<'a> {
    staging: &'a Staging,
    store: &'a dyn Renamer,
    moves: &'a [Move],
    /// The new folder is assembled here. It exists from the preparation until it is renamed to `place`.
    ready: Location,
    place: Location,
    /// What was in `place` goes here.
    replaced: Location,
    is_partition: bool,
}

impl Staging {
    fn swaps<'a>(
        &'a self,
        store: &'a dyn Renamer,
        ticket: &str,
        manifest: &'a Manifest,
    ) -> io::Result<Vec<Swap<'a>>> {
        let swap_folder =
            if manifest.has_partitions { self.swap_folder()?.join(PARTITIONS) } else { self.swap_folder()? };
        let mut swaps = Vec::new();
        for (index, folder) in manifest.folders.iter().enumerate() {
            let number = if manifest.has_partitions { format!(".{index}") } else { String::new() };
            swaps.push(Swap {
                staging: self,
                store,
                moves: &folder.moves,
                ready: swap_folder.join(&format!("ready-{ticket}{number}")),
                place: self.place_of(folder),
                replaced: swap_folder.join(&format!("replaced{number}")),
                is_partition: manifest.has_partitions,
            });
        }
        Ok(swaps)
    }

    pub(super) fn prepare_renames(
        &self,
        store: &dyn Renamer,
        ticket: &str,
        manifest: &Manifest,
    ) -> io::Result<()> {
        self.make_swap_folder(store)?;
        if manifest.has_partitions {
            store.make_private_folder(&self.swap_folder()?.join(PARTITIONS))?;
        }
        for (swap, folder) in self.swaps(store, ticket, manifest)?.iter().zip(&manifest.folders) {
            store.make_folders(&swap.ready)?;
            if swap.is_partition {
                self.check_partition(store, &folder.path).map_err(at(&swap.place))?;
                store.copy_access(&self.nearest_folder(&swap.place)?, &swap.ready)?;
            }
        }
        Ok(())
    }

    fn check_partition(&self, store: &dyn Renamer, partition: &str) -> io::Result<()> {
        let place = self.output.join(partition);
        store.check_replaceable(&place, true)?;
        if store.exists(&place)? && store.canonical(&place)? != store.canonical(&self.output)?.join(partition)
        {
            return Err(io::Error::other("it is a link, or lies in one; put the folder itself there"));
        }
        Ok(())
    }

    /// The partition or the nearest folder above it, whose access a new one takes. A new table has the staging folder's.
    fn nearest_folder(&self, partition: &Location) -> io::Result<Location> {
        let mut folder = partition.clone();
        while folder.is_within(&self.output) {
            if self.store().exists(&folder)? {
                return Ok(folder);
            }
            folder = folder.parent();
        }
        Ok(self.folder.clone())
    }

    /// Gathers the winners, and checks that they are whole. The output is not touched.
    pub(super) fn assemble(&self, store: &dyn Renamer, ticket: &str) -> io::Result<()> {
        self.swaps(store, ticket, &self.read_manifest(ticket)?)?
            .iter()
            .try_for_each(|swap| swap.unless_published(swap.assemble()))
    }

    pub(super) fn rename_into_place(
        &self,
        store: &dyn Renamer,
        ticket: &str,
        overwrite: bool,
    ) -> io::Result<()> {
        let manifest = self.read_manifest(ticket)?;
        if manifest.has_partitions && !store.exists(&self.output)? {
            store.make_folders(&self.output)?;
        }
        for swap in self.swaps(store, ticket, &manifest)? {
            swap.unless_published(swap.rename_into_place(overwrite || swap.is_partition))?;
        }
        Ok(())
    }

    /// A table's marker is not withdrawn, so it comes once all of the job's outputs are in place.
    pub(super) fn mark_table(&self, store: &dyn Renamer, ticket: &str) -> io::Result<()> {
        if self.read_manifest(ticket)?.has_partitions {
            store.replace(&self.output.join(SUCCESS), &[])?;
        }
        Ok(())
    }

    pub(super) fn rename_back(&self, store: &dyn Renamer, ticket: &str) -> io::Result<()> {
        // Without a manifest, nothing has been renamed.
        let Some(manifest) = unless_missing(self.read_manifest(ticket))? else { return Ok(()) };
        let mut outcome = Ok(());
        for swap in self.swaps(store, ticket, &manifest)? {
            // One partition that cannot go back must not hold the others up.
            outcome = outcome.and(swap.rename_back());
        }
        outcome
    }
}

impl Swap<'_> {
    /// A JobManager that has been replaced may still be making the same renames, and get to one of them first.
    fn unless_published(&self, step: io::Result<()>) -> io::Result<()> {
        let is_done = || Ok::<_, io::Error>(!self.store.exists(&self.ready)? && self.is_published()?);
        match step {
            Err(error) if is_lost_race(&error) && is_done().unwrap_or(false) => Ok(()),
            other => other,
        }
    }

    fn assemble(&self) -> io::Result<()> {
        let Self { staging, store, ready, .. } = self;
        if !store.exists(ready)? {
            let was_published =
                store.exists(&self.replaced.join(GUARD).join(PUBLISHED))? || self.is_published()?;
            return if was_published { Ok(()) } else { Err(staging.gone()) };
        }
        let mut folders = HashSet::from([ready.clone()]);
        for file in self.moves {
            let target = ready.join(&file.to);
            let mut folder = target.parent();
            if !folders.contains(&folder) {
                store.make_folders(&folder)?;
                // The loop ends at `ready` at the latest, which is known from the start.
                while folders.insert(folder.clone()) {
                    folder = folder.parent();
                }
            }
            // A predecessor may have moved it.
            unless_missing(store.rename(&staging.folder.join(&file.from), &target))?;
        }
        if first_missing(store.files_in(ready)?, targets(self.moves)).is_some() {
            return Err(staging.gone());
        }
        if !self.is_partition {
            store.write(&ready.join(SUCCESS), &[])?;
        }
        unless_missing(store.copy_access(&self.place, ready))?;
        folders.iter().try_for_each(|folder| store.sync_folder(folder))
    }

    fn rename_into_place(&self, overwrite: bool) -> io::Result<()> {
        let Self { store, ready, place, replaced, .. } = self;
        if !store.exists(ready)? {
            return self.assemble();
        }
        if self.is_partition {
            store.make_folders(&place.parent())?;
        }
        if overwrite && !store.exists(replaced)? {
            unless_missing(store.rename(place, replaced))?;
        }
        store.make_folders(&replaced.join(GUARD))?;
        store.rename(ready, place)?;
        if self.is_partition {
            store.write(&replaced.join(GUARD).join(PUBLISHED), &[])?;
        }
        // The rename has happened. A folder that may be written but not read cannot be opened for this.
        match store.sync_folder(&place.parent()) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            synced => synced,
        }
    }

    fn rename_back(&self) -> io::Result<()> {
        let Self { store, ready, place, replaced, .. } = self;
        if !store.exists(replaced)? {
            return Ok(());
        }
        if !store.exists(ready)? && self.is_published()? {
            store.rename(place, ready)?;
        }
        store.remove_folder(&replaced.join(GUARD))?;
        if store.is_empty(replaced)? { store.remove_folder(replaced) } else { store.rename(replaced, place) }
    }

    /// A missing `ready` folder does not prove the commit, since someone may have removed it. The guard, which is
    /// made just before the last rename, must exist, and the place must hold all of this job's files.
    fn is_published(&self) -> io::Result<bool> {
        if !self.store.exists(&self.replaced.join(GUARD))? {
            return Ok(false);
        }
        let present = unless_missing(self.store.files_in(&self.place))?.unwrap_or_default();
        let marker = if self.is_partition { None } else { Some((SUCCESS, 0)) };
        Ok(first_missing(present, targets(self.moves).chain(marker)).is_none())
    }
}

fn is_lost_race(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty
    )
}
