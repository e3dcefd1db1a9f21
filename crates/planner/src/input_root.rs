//! The folder below which whole files keep their names in `$LAUNCHER_INPUTS`.
//!
//! It follows from the patterns alone, so a file's name never depends on what else they match.

use std::path::{Path, PathBuf};

use launcher_formats::glob::split_at_wildcard;
use launcher_formats::is_partition_folder;
use launcher_jobfile::JobPath;
use launcher_model::Location;

/// Returns `None` if the patterns are in different stores.
pub fn of<'a>(patterns: impl IntoIterator<Item = &'a JobPath>) -> Option<PathBuf> {
    let mut folders = patterns.into_iter().map(|pattern| fixed_folder(&pattern.base, &pattern.text));
    let mut shared = folders.next()?;
    for folder in folders {
        while !folder.is_within(&shared) {
            if shared.parent() == shared {
                return None;
            }
            shared = shared.parent();
        }
    }
    Some(shared.path().to_owned())
}

/// The part of a pattern before its first wildcard and its first `key=value` folder, spelled as its matches will be.
fn fixed_folder(base: &Path, pattern: &str) -> Location {
    let (fixed, _) = split_at_wildcard(pattern);
    let before_partitions: String =
        fixed.split_inclusive('/').take_while(|name| !is_partition_folder(name)).collect();
    match Location::parse(&before_partitions) {
        // Joining a dot keeps an empty path from being refused, and `absolute` drops it again.
        Location::Disk(path) => {
            Location::Disk(std::path::absolute(base.join(path).join(".")).unwrap_or_default())
        }
        url => url,
    }
}

#[cfg(test)]
mod tests {
    use launcher_config::yaml::Spot;

    use super::*;

    #[test]
    fn the_root_is_above_all_wildcards_and_partitions() {
        for (patterns, root) in [
            ("scans/**/*.png", Some("/a=b/job/scans")),
            ("*.png", Some("/a=b/job")),
            ("in/a.png", Some("/a=b/job/in/a.png")),
            ("t/year=1/month=*/*", Some("/a=b/job/t")),
            ("/t/day=1/raw/a.csv", Some("/t")),
            ("in/{a,b}/x", Some("/a=b/job/in")),
            ("in/a/* in/b/c/*", Some("/a=b/job/in")),
            ("s3://b/t/day=1/* s3://b/t/u/*", Some("t")),
            ("hdfs:///t/day=1", Some("/t")),
            ("s3://b/t/* s3://c/t/*", None),
        ] {
            let path =
                |text: &str| JobPath { text: text.into(), base: "/a=b/job".into(), spot: Spot::named("") };
            let patterns: Vec<_> = patterns.split(' ').map(path).collect();
            assert_eq!(of(&patterns), root.map(PathBuf::from), "{}", patterns[0].text);
        }
    }
}
