//! Does what the entry point of Flink's official image would. That cannot run, since the image's files are read-only.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::installation::{files_in, name_of};

/// Returns the variables that turn on the image's allocator and the plugins that were asked for.
pub fn variables(
    home: &Path,
    folder: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> io::Result<Vec<(&'static str, String)>> {
    let mut variables = Vec::new();
    // With glibc's own allocator, RocksDB outgrows its memory.
    let jemalloc = format!("/usr/lib/{}-linux-gnu/libjemalloc.so", std::env::consts::ARCH);
    if Path::new(&jemalloc).exists() && variable("DISABLE_JEMALLOC").is_none_or(|value| value == "false") {
        variables.push(("LD_PRELOAD", format!("{}:{jemalloc}", variable("LD_PRELOAD").unwrap_or_default())));
    }
    if let Some(names) = variable("ENABLE_BUILT_IN_PLUGINS") {
        let plugins = link_plugins(home, &names, folder)?;
        variables.push(("FLINK_PLUGINS_DIR", plugins.display().to_string()));
    }
    Ok(variables)
}

/// Returns a folder with the installation's plugins, and with one more for each of these jars in its `opt`.
fn link_plugins(home: &Path, names: &str, folder: &Path) -> io::Result<PathBuf> {
    let plugins = folder.join("plugins");
    let link = |file: &Path, name: &Path| {
        let link = plugins.join(name);
        fs::create_dir_all(link.parent().unwrap_or(&plugins))?;
        if link.exists() { Ok(()) } else { symlink(file, link) }
    };
    let installed = home.join("plugins");
    for file in files_in(&installed)? {
        link(&file, file.strip_prefix(&installed).unwrap_or(&file))?;
    }
    for name in names.split(';').map(str::trim).filter(|name| !name.is_empty()) {
        let jar = home.join("opt").join(name);
        if !jar.is_file() {
            return Err(io::Error::other(format!(
                "ENABLE_BUILT_IN_PLUGINS names {}, which the image lacks",
                jar.display()
            )));
        }
        link(&jar, &Path::new(name_of(&jar).trim_end_matches(".jar")).join(name_of(&jar)))?;
    }
    Ok(plugins)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installation::tests::with_jars;

    #[test]
    fn a_built_in_plugin_gets_a_folder_beside_the_installed_ones() {
        let root = tempfile::tempdir().unwrap();
        let jars = ["flink-dist-2.3.0.jar", "../opt/s3.jar", "../plugins/jmx/jmx.jar"];
        let home = with_jars(&root.path().join("home"), &jars).unwrap().home;
        let plugins = link_plugins(&home, "s3.jar;", root.path()).unwrap();
        assert_eq!(files_in(&plugins).unwrap(), [plugins.join("jmx/jmx.jar"), plugins.join("s3/s3.jar")]);
        assert!(link_plugins(&home, "gs.jar", root.path()).unwrap_err().to_string().contains("opt/gs.jar"));
    }
}
