//! What can be known about an output before any task runs.

use std::io::ErrorKind;
use std::path::Path;

use launcher_model::Problem;

use crate::store_of;

/// Refuses an output folder that the job could not replace, or would have to replace without leave.
pub fn check_output(output: &Path, overwrite: bool) -> Result<(), Problem> {
    let store = store_of(output);
    let unusable = |error| {
        Problem::new(format!("{} cannot be an output folder: {error}", output.display()))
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
    Err(Problem::new(format!("the output {} already exists", output.display()))
        .hint("write to another folder, or replace it with -Doutput.overwrite=true"))
}

/// Refuses an output folder whose replacement would take one of the job's `own` files with it.
pub fn check_overlap<'a>(output: &Path, own: impl IntoIterator<Item = &'a Path>) -> Result<(), Problem> {
    let Ok(folder) = store_of(output).canonical(output) else { return Ok(()) };
    let is_inside = |path: &&Path| {
        path.starts_with(&folder)
            || store_of(path).canonical(path).is_ok_and(|real| real.starts_with(&folder))
    };
    match own.into_iter().find(is_inside) {
        None => Ok(()),
        Some(path) => Err(Problem::new(format!(
            "the output {} holds {}, which the job uses",
            output.display(),
            path.display()
        ))
        .hint("write to a folder of its own")),
    }
}
