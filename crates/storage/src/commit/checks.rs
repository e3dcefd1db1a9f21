//! What can be known about an output before its commit.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::Path;

use launcher_formats::{is_hidden_input, outer_folders, partition_of};
use launcher_model::{Location, Problem, WriteOptions};

use super::manifest::{Replacement, SKIPPED, is_marker};
use crate::{Store, Stores, unless_missing};

/// Refuses an output folder that the job could not replace, or that holds files and may not be overwritten.
pub fn check_output(
    stores: &Stores,
    output: &Location,
    options: WriteOptions,
    overwrite: bool,
) -> Result<(), Problem> {
    let store = stores.of(output);
    let unusable = |error| {
        Problem::new(format!("{} cannot be an output folder: {error}", output))
            .hint("check the path and your access to it, or write to another")
    };
    let is_free = match store.is_empty(output) {
        Ok(is_empty) => is_empty,
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        Err(error) => return Err(unusable(error)),
    };
    if let Some(file_system) = store.renamer() {
        file_system
            .check_replaceable(output, overwrite || options.replaces_partitions())
            .map_err(unusable)?;
    }
    if is_free || overwrite || options.replaces_partitions() {
        return Ok(());
    }
    Err(Problem::new(format!("the output {} already exists", output))
        .hint("write to another folder, or replace it with -Doutput.overwrite=true"))
}

/// Refuses an output folder whose replacement would take one of the job's `own` files with it.
pub fn check_overlap<'a>(
    stores: &Stores,
    output: &Location,
    own: impl IntoIterator<Item = &'a Location>,
) -> Result<(), Problem> {
    let Ok(folder) = stores.of(output).canonical(output) else { return Ok(()) };
    let is_inside = |path: &&Location| {
        path.is_within(&folder) || stores.of(path).canonical(path).is_ok_and(|real| real.is_within(&folder))
    };
    match own.into_iter().find(is_inside) {
        None => Ok(()),
        Some(path) => Err(Problem::new(format!("the output {} holds {}, which the job uses", output, path))
            .hint("write to a folder of its own")),
    }
}

/// Refuses to replace data with nothing. Tasks that leave no file at all have most likely written to the wrong place.
pub(super) fn check_holds_no_data(store: &dyn Store, output: &Location) -> io::Result<()> {
    let files = unless_missing(store.files_in(output))?.unwrap_or_default();
    if files.iter().all(|(name, _)| is_marker(name) || name == SKIPPED) {
        return Ok(());
    }
    Err(io::Error::other(
        "no task left a file in $LAUNCHER_OUTPUT, so its earlier files are kept; if it should be empty, remove it first",
    ))
}

/// A job may read a table's other partitions. It may not replace one that it reads, since a commit can fail half-way.
pub(super) fn check_partitions_unread(
    stores: &Stores,
    table: &Location,
    partitions: &[Replacement],
    inputs: &[Location],
) -> io::Result<()> {
    let Ok(table) = stores.of(table).canonical(table) else { return Ok(()) };
    let replaced: HashSet<_> = partitions.iter().map(|partition| Path::new(&partition.path)).collect();
    for input in inputs {
        let real = stores.of(input).canonical(input).unwrap_or_else(|_| input.clone());
        for spelling in [input, &real].into_iter().filter(|spelling| spelling.is_within(&table)) {
            let within = spelling.path().strip_prefix(table.path()).map_err(io::Error::other)?;
            if let Some(partition) = within.ancestors().find(|folder| replaced.contains(folder)) {
                return Err(io::Error::other(format!(
                    "its partition `{}` holds {input}, which the job reads; write that partition from a copy",
                    partition.display()
                )));
            }
        }
    }
    Ok(())
}

/// Refuses partitions with more or fewer keys than those in their place. More would leave the old rows beside the new,
/// and fewer would remove partitions that the job has not written.
pub(super) fn check_partitions_alike(
    store: &dyn Store,
    table: &Location,
    partitions: &[Replacement],
) -> io::Result<()> {
    let replaced: HashSet<_> = partitions.iter().map(|partition| partition.path.as_str()).collect();
    let around: HashSet<_> = replaced.iter().flat_map(|partition| outer_folders(partition)).collect();
    // Returns whether the folder has any data.
    let check_folder = |folder: &str| -> io::Result<bool> {
        let mut files = unless_missing(store.files_in(&table.join(folder)))?.unwrap_or_default();
        files.retain(|(name, _)| !name.split('/').any(|part| is_hidden_input(part.as_ref())));
        for (name, _) in &files {
            let file = format!("{folder}/{name}");
            let existing = partition_of(&file)?;
            if around.contains(existing) || outer_folders(existing).any(|outer| replaced.contains(outer)) {
                return Err(io::Error::other(format!(
                    "its partition `{existing}` has other keys than the job's; write the same keys, or remove that partition first"
                )));
            }
        }
        Ok(!files.is_empty())
    };
    let mut has_data = HashMap::new();
    for &partition in &replaced {
        let mut folders: Vec<_> = outer_folders(partition).rev().collect();
        if folders.is_empty() {
            folders.push(partition);
        }
        // The nearest folder with data shows the table's keys, so the larger ones around it need no listing.
        for folder in folders {
            if !has_data.contains_key(folder) {
                has_data.insert(folder, check_folder(folder)?);
            }
            if has_data[folder] {
                break;
            }
        }
    }
    Ok(())
}

/// Refuses a task's file that the commit could not place, so that the job need not run to its end first.
pub fn check_file_name(name: &Path, options: WriteOptions) -> io::Result<()> {
    let name = name.to_string_lossy();
    if options.replaces_partitions() && !is_marker(&name) {
        partition_of(&name)?;
    }
    Ok(())
}
