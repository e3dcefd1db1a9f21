//! What can be known about an output before any task runs.

use std::io::ErrorKind;

use launcher_model::{Location, Problem};

use crate::Stores;

/// Refuses an output folder that the job could not replace, or that holds files and may not be overwritten.
pub fn check_output(stores: &Stores, output: &Location, overwrite: bool) -> Result<(), Problem> {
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
        file_system.check_replaceable(output, overwrite).map_err(unusable)?;
    }
    if is_free || overwrite {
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
