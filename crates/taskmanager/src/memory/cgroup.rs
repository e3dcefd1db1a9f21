//! What the kernel says of a cgroup's memory, under cgroup v2 or v1.

use std::fs;
use std::path::{Path, PathBuf};

/// Cgroup v1 has no word for "unlimited", and gives a number that is larger than this.
const UNLIMITED: u64 = 1 << 60;

/// The names that differ between the two versions.
struct Names {
    limit: &'static str,
    events: &'static str,
    /// The lines of `memory.stat` for memory that the kernel cannot take back. Cached files are not among them.
    held: &'static [&'static str],
}

const V2: Names = Names {
    limit: "memory.max",
    events: "memory.events",
    held: &["anon", "shmem", "slab_unreclaimable", "pagetables"],
};
const V1: Names = Names {
    limit: "memory.limit_in_bytes",
    events: "memory.oom_control",
    held: &["total_rss", "total_shmem"],
};

pub struct Cgroup {
    folder: PathBuf,
    names: Names,
}

impl Cgroup {
    /// `root` is where cgroups are mounted. Returns `None` if the cgroup has no memory controller.
    pub fn find(root: &Path, name: &str) -> Option<Self> {
        let name = name.trim_start_matches('/');
        let candidates = [
            Self { folder: root.join(name), names: V2 },
            Self { folder: root.join("memory").join(name), names: V1 },
        ];
        candidates.into_iter().find(|cgroup| cgroup.folder.join(cgroup.names.limit).exists())
    }

    pub fn limit(&self) -> Option<u64> {
        self.read(self.names.limit).trim().parse().ok().filter(|&limit| limit < UNLIMITED)
    }

    pub fn held(&self) -> u64 {
        sum_of(&self.read("memory.stat"), self.names.held)
    }

    /// Counts the processes that the kernel has killed for exceeding the limit.
    pub fn kills(&self) -> u64 {
        sum_of(&self.read(self.names.events), &["oom_kill"])
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap_or_default()
    }
}

fn sum_of(lines: &str, keys: &[&str]) -> u64 {
    let pairs = lines.lines().filter_map(|line| line.split_once(' '));
    pairs.filter(|(key, _)| keys.contains(key)).filter_map(|(_, number)| number.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(files: &[(&str, &str)]) -> Option<(Option<u64>, u64, u64)> {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("memory")).unwrap();
        for (name, content) in files {
            fs::write(root.path().join(name), content).unwrap();
        }
        Cgroup::find(root.path(), "/").map(|cgroup| (cgroup.limit(), cgroup.held(), cgroup.kills()))
    }

    #[test]
    fn both_versions_give_their_limit_and_leave_cached_files_out() {
        let stat = ("memory.stat", "anon 100\nfile 9000\nshmem 20\nanon_thp 64\npagetables 3\n");
        let events = ("memory.events", "oom 5\noom_kill 2\noom_group_kill 1\n");
        assert_eq!(facts(&[("memory.max", "1024\n"), stat, events]), Some((Some(1024), 123, 2)));
        assert_eq!(facts(&[("memory.max", "max\n"), stat]), Some((None, 123, 0)));

        let stat = ("memory/memory.stat", "rss 1\ntotal_cache 9000\ntotal_rss 100\ntotal_shmem 20\n");
        assert_eq!(
            facts(&[("memory/memory.limit_in_bytes", "9223372036854771712\n"), stat]),
            Some((None, 120, 0))
        );
        assert_eq!(facts(&[]), None);
    }
}
