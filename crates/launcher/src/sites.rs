//! Remembers where this user submitted each job, so that later commands find it without `-t` or `-D`.
//!
//! Each job has one small file in the state directory. No command fails because such a file is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use launcher_config::{Config, Origin, options};
use launcher_deployer::Site;

use crate::output::note;

/// A job's file is removed once it is older than this.
const RETENTION: Duration = Duration::from_secs(90 * 86_400);

fn folder() -> Option<PathBuf> {
    Some(launcher_config::state_directory().ok()?.join("sites"))
}

/// `name` is a job's id or its application's.
pub fn remember(name: &str, site: Site) {
    let Some(folder) = folder() else { return };
    let json = serde_json::json!(site).to_string();
    if let Err(error) = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), json)) {
        note(format!(
            "warning: cannot note the job in {}: {error}; give `-t` to later commands",
            folder.display()
        ));
    }
    remove_expired(&folder);
}

/// Only about one call in 100 cleans up, so that submitting stays quick when there are many files.
pub fn remove_expired(folder: &Path) {
    if jiff::Timestamp::now().subsec_microsecond() % 100 == 0 {
        for file in files_in(folder).filter(|file| has_expired(file)) {
            _ = fs::remove_file(file);
        }
    }
}

fn has_expired(file: &Path) -> bool {
    let Ok(modified) = file.metadata().and_then(|metadata| metadata.modified()) else { return false };
    modified.elapsed().is_ok_and(|age| age > RETENTION)
}

pub fn recall(name: &str) -> Site {
    folder().and_then(|folder| read(folder.join(name))).unwrap_or_default()
}

/// Returns each site once. Sites that differ only in `history.dir` count as one.
pub fn all() -> Vec<Site> {
    let mut distinct = BTreeSet::new();
    for mut site in folder().iter().flat_map(|folder| files_in(folder)).filter_map(read) {
        site.shift_remove(options::HISTORY_DIR.key);
        distinct.insert(BTreeMap::from_iter(site));
    }
    distinct.into_iter().map(Site::from_iter).collect()
}

pub fn to_config(site: &Site) -> Config {
    let mut config = Config::default();
    for (key, value) in site {
        _ = config.set(key, value, Origin::Submission);
    }
    config
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().filter_map(Result::ok).map(|entry| entry.path())
}

fn read(file: PathBuf) -> Option<Site> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}
