//! From `main` to an entry point.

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
        let chosen = entries.iter().find(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name));
        let (_, entry) = chosen.ok_or_else(|| {
            format!(
                "the program has no entry point `{}`; choose from {}",
                wanted.unwrap_or_default(),
                names.join(", ")
            )
        })?;
        entry(context)
    })
}

fn start(names: Vec<String>, enter: impl FnOnce(&Context, Option<String>) -> Result) -> ExitCode {
    let work = || {
        let (context, wanted) = match Launcher::greet(names).map_err(Error::of_channel)? {
            Some((launcher, wanted)) => (Context::new(launcher), wanted),
            None => (Context::local(), std::env::var("LAUNCHER_ENTRY").ok()),
        };
        enter(&context, wanted)?;
        let forgotten =
            |step| Err(format!("{step} was never executed; call `execute` on the context after it").into());
        context.unexecuted_write().map_or(Ok(()), forgotten)
    };
    let Err(error): Result = work() else { return ExitCode::SUCCESS };
    if !error.downcast_ref().is_some_and(|error: &Error| error.is_reported) {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        eprintln!("error: {error}{}", causes.map(|cause| format!(": {cause}")).collect::<String>());
    }
    ExitCode::FAILURE
}
