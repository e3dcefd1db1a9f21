//! Notes on where this user submitted each job. They are a convenience: nothing fails for want of one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use launcher_config::{Config, Origin, options};
use launcher_deployer::Site;

use crate::output::note;

/// A note is dropped at this age.
const KEPT: Duration = Duration::from_secs(90 * 86_400);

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
    // Now and then is enough, and keeps a submission's cost independent of how many came before.
    if jiff::Timestamp::now().subsec_microsecond() % 100 == 0 {
        let is_old = |file: &PathBuf| {
            file.metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT))
        };
        notes().filter(is_old).for_each(|file| _ = fs::remove_file(file));
    }
}

pub fn recall(name: &str) -> Site {
    folder().and_then(|folder| read(folder.join(name))).unwrap_or_default()
}

/// Each place once, whatever history its jobs have.
pub fn all() -> Vec<Site> {
    let mut places = BTreeSet::new();
    for mut site in notes().filter_map(read) {
        site.shift_remove(options::HISTORY_DIR.0.key);
        places.insert(BTreeMap::from_iter(site));
    }
    places.into_iter().map(Site::from_iter).collect()
}

pub fn to_config(site: &Site) -> Config {
    let mut config = Config::default();
    site.iter().for_each(|(key, value)| _ = config.set(key, value, Origin::Submission));
    config
}

fn notes() -> impl Iterator<Item = PathBuf> {
    folder()
        .and_then(|folder| fs::read_dir(folder).ok())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn read(file: PathBuf) -> Option<Site> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}
