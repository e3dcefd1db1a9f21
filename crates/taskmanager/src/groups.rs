//! Finding the process groups that a task has started beside its own, as `timeout` and `set -m` do.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal, kill_process_group};

/// Returns `group`, and the group of every process that descends from one of its members.
pub fn with_descendants(group: Pid) -> Vec<Pid> {
    let all = all_processes();
    let mut groups: HashSet<_> = family(group, &all).iter().map(|process| process.group).collect();
    groups.insert(group);
    groups.into_iter().collect()
}

/// The members of the groups that [`with_descendants`] returns.
pub fn family(group: Pid, all: &[ProcessInfo]) -> Vec<&ProcessInfo> {
    let mut others: Vec<_> = all.iter().collect();
    let mut groups = HashSet::from([group]);
    let mut ids = HashSet::new();
    let mut family = Vec::new();
    loop {
        let known = family.len();
        others.retain(|&other| {
            let is_related =
                groups.contains(&other.group) || other.parent.is_some_and(|parent| ids.contains(&parent));
            if is_related {
                groups.insert(other.group);
                ids.insert(other.id);
                family.push(other);
            }
            !is_related
        });
        if family.len() == known {
            return family;
        }
    }
}

/// A process and all that descend from it. This takes no time for the machine's other processes, but misses orphans.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = vec![root];
    let mut visited = 0;
    while let Some(parent) = found.get(visited) {
        visited += 1;
        for thread in
            fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid())).into_iter().flatten().flatten()
        {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)));
        }
    }
    found
}

pub fn signal(groups: &[Pid], signal: Signal) {
    for &group in groups {
        _ = kill_process_group(group, signal);
    }
}

pub struct ProcessInfo {
    pub id: Pid,
    pub name: String,
    pub is_zombie: bool,
    pub group: Pid,
    /// The parent and the session are `None` if they lie outside of this container.
    parent: Option<Pid>,
    pub session: Option<Pid>,
}

pub fn all_ids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn all_processes() -> Vec<ProcessInfo> {
    all_ids().filter_map(look_up).collect()
}

/// Reads `id (name) state parent group session …`, where the name may hold anything.
pub fn look_up(id: i32) -> Option<ProcessInfo> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let [state, parent, group, session] = *rest.split_whitespace().take(4).collect::<Vec<_>>() else {
        return None;
    };
    let pid = |text: &str| Pid::from_raw(text.parse().ok().filter(|&id| id > 0)?);
    Some(ProcessInfo {
        id: Pid::from_raw(id)?,
        name: name.to_owned(),
        is_zombie: state == "Z",
        group: pid(group)?,
        parent: pid(parent),
        session: pid(session),
    })
}
