//! Finding the process groups that a task has started beside its own, as `timeout` and `set -m` do.

use std::fs;

use rustix::process::{Pid, Signal, kill_process_group};

/// `group`, and the group of every process that descends from one of its members.
pub fn with_offspring(group: Pid) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others: Vec<_> =
        entries.filter_map(|entry| parse(&fs::read_to_string(entry.path().join("stat")).ok()?)).collect();
    let (mut groups, mut members) = (vec![group], Vec::new());
    while let Some(found) =
        others.iter().position(|it| groups.contains(&it.group) || members.contains(&it.parent))
    {
        let process = others.swap_remove(found);
        members.push(process.id);
        if !groups.contains(&process.group) {
            groups.push(process.group);
        }
    }
    groups
}

pub fn signal(groups: &[Pid], signal: Signal) {
    groups.iter().for_each(|&group| _ = kill_process_group(group, signal));
}

struct Process {
    id: Pid,
    parent: Pid,
    group: Pid,
}

/// `id (name) state parent group …`, where the name may hold anything.
fn parse(stat: &str) -> Option<Process> {
    let pid = |text: &str| Pid::from_raw(text.parse().ok().filter(|&id| id > 0)?);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(1);
    Some(Process {
        id: pid(stat.split_once(' ')?.0)?,
        parent: pid(fields.next()?)?,
        group: pid(fields.next()?)?,
    })
}
