//! Paths that the environment names.

use std::path::PathBuf;

/// An empty variable counts as unset.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub fn java() -> PathBuf {
    path_variable("JAVA_HOME").map_or(PathBuf::from("java"), |home| home.join("bin/java"))
}
