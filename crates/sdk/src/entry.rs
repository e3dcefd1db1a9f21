//! What a program's `main` calls: it connects to the launcher, runs an entry point and reports its error.

use std::process::ExitCode;

use crate::engine::Launcher;
use crate::{Context, Error, Result};

/// A name for `launcher run -c NAME`, and what it runs.
pub type EntryPoint = (&'static str, fn(&Context) -> Result);

/// Calls `entry` with the context that the launcher has set, or with a [local](Context::local) one if no launcher
/// started the program. Return its result from `main`.
#[must_use]
pub fn run(entry: impl FnOnce(&Context) -> Result) -> ExitCode {
    start(Vec::new(), |context, _| entry(context))
}

/// Like [`run`], for a program with several entry points. The first is the default.
///
/// With no launcher, `$LAUNCHER_ENTRY` chooses.
#[must_use]
pub fn run_one_of(entries: &[EntryPoint]) -> ExitCode {
    let names: Vec<_> = entries.iter().map(|(name, _)| (*name).to_owned()).collect();
    start(names.clone(), |context, wanted| {
        let chosen = match &wanted {
            Some(wanted) => entries.iter().find(|(name, _)| name == wanted),
            None => entries.first(),
        };
        let Some((_, entry)) = chosen else {
            let wanted = wanted.unwrap_or_default();
            let choices = names.join(", ");
            return Err(format!("the program has no entry point `{wanted}`; choose from {choices}").into());
        };
        entry(context)
    })
}

fn start(names: Vec<String>, enter: impl FnOnce(&Context, Option<String>) -> Result) -> ExitCode {
    let Err(error) = connect_and_enter(names, enter) else { return ExitCode::SUCCESS };
    let is_reported = error.downcast_ref::<Error>().is_some_and(|error| error.is_reported);
    if !is_reported {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let causes: String = causes.map(|cause| format!(": {cause}")).collect();
        eprintln!("error: {error}{causes}");
    }
    ExitCode::FAILURE
}

fn connect_and_enter(names: Vec<String>, enter: impl FnOnce(&Context, Option<String>) -> Result) -> Result {
    let (context, wanted) = match Launcher::connect(names).map_err(Error::from_channel)? {
        Some((launcher, wanted)) => (Context::new(launcher), wanted),
        None => (Context::local(), std::env::var("LAUNCHER_ENTRY").ok()),
    };
    enter(&context, wanted)?;
    if let Some(step) = context.unexecuted_write() {
        return Err(format!("{step} was never executed; call `execute` on the context after it").into());
    }
    Ok(())
}
