//! Finds the launcher's configuration and state directories.

use std::env;
use std::path::PathBuf;

use launcher_model::Problem;

/// The configuration directory, if there is one.
pub fn find_directory() -> Result<Option<PathBuf>, Problem> {
    for name in ["LAUNCHER_CONF_DIR", "FLINK_CONF_DIR"] {
        match variable(name) {
            Some(directory) if directory.is_dir() => return Ok(Some(directory)),
            Some(missing) => {
                let message = format!("${name} is {}, which is not a directory", missing.display());
                return Err(Problem::new(message).hint(format!("correct {name}, or unset it")));
            }
            None => {}
        }
    }
    let beside_binary =
        env::current_exe().ok().and_then(|binary| Some(binary.parent()?.parent()?.join("conf")));
    Ok([beside_binary, user_directory()].into_iter().flatten().find(|directory| directory.is_dir()))
}

/// `launcher` in the XDG configuration directory.
pub fn user_directory() -> Option<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

/// This directory holds local jobs, and remembers where other jobs were submitted.
pub fn state_directory() -> Result<PathBuf, Problem> {
    variable("LAUNCHER_STATE_DIR")
        .or_else(|| xdg("XDG_STATE_HOME", ".local/state"))
        .and_then(|directory| std::path::absolute(directory).ok())
        .ok_or_else(|| {
            Problem::new("there is no home directory to keep jobs in").hint("set LAUNCHER_STATE_DIR")
        })
}

fn xdg(name: &str, under_home: &str) -> Option<PathBuf> {
    let base = match variable(name) {
        Some(base) => base,
        None => env::home_dir()?.join(under_home),
    };
    Some(base.join("launcher"))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
