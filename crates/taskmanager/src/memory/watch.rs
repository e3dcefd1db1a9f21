//! Measuring the memory of running tasks, and stopping the largest before the TaskManager reaches its limit.
//!
//! At the limit the kernel or the cluster may end the whole TaskManager, with all the output that it holds.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use launcher_model::Pool;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, getpid};

use super::cgroup::Cgroup;
use crate::groups;
use crate::meter::Meter;

const MIB: u64 = 1 << 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// Tasks are taken to fill at most this much in a millisecond. The next look comes before they could reach the limit.
const FASTEST_GROWTH: u64 = 4 * MIB;
/// The pause between two listings of all processes is this many times as long as one takes.
const LISTING_PAUSE_FACTOR: u32 = 50;
/// Tasks that are younger do not make a listing worth its cost.
const BRIEF_TASK: Duration = Duration::from_millis(20);

pub struct MemoryWatch {
    shared: Arc<Shared>,
    granted: Option<u64>,
    thread: Once,
}

struct Shared {
    cgroup: Option<Cgroup>,
    /// The running tasks, by their process groups.
    tasks: Mutex<HashMap<Pid, Task>>,
}

struct Task {
    meter: Meter,
    since: Instant,
    /// The TaskManager's memory, if it must keep to that with no cgroup's help.
    pool_limit: Option<u64>,
    is_stopped: bool,
}

/// A task is watched for as long as this exists.
pub struct Watched<'a> {
    shared: &'a Shared,
    group: Pid,
    kills_before: u64,
}

impl MemoryWatch {
    pub fn new(cgroup: Option<&str>, granted: Option<u64>) -> Self {
        let cgroup = cgroup.and_then(|name| Cgroup::find(Path::new("/sys/fs/cgroup"), name));
        Self { shared: Arc::new(Shared { cgroup, tasks: Mutex::default() }), granted, thread: Once::new() }
    }

    pub fn watch(&self, group: Pid, meter: &Meter, pool: &Pool, may_stop: bool) -> Watched<'_> {
        let watched = Watched { shared: &self.shared, group, kills_before: self.shared.kernel_kills() };
        if !may_stop {
            return watched;
        }
        self.thread.call_once(|| {
            let shared = Arc::downgrade(&self.shared);
            std::thread::spawn(move || keep_watching(&shared));
        });
        let pool_limit =
            if pool.enforces_memory { Some(pool.memory) } else { self.granted.map(less_own_files) };
        let task = Task { meter: meter.clone(), since: Instant::now(), pool_limit, is_stopped: false };
        self.shared.tasks.lock().insert(group, task);
        watched
    }
}

impl Watched<'_> {
    pub fn is_stopped(&self) -> bool {
        self.shared.tasks.lock().get(&self.group).is_some_and(|task| task.is_stopped)
    }

    /// Whether memory explains that the task has failed. It can grow so fast that the kernel acts first.
    pub fn has_run_out(&self) -> bool {
        self.is_stopped() || self.shared.kernel_kills() > self.kills_before
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        self.shared.tasks.lock().remove(&self.group);
    }
}

impl Shared {
    fn kernel_kills(&self) -> u64 {
        self.cgroup.as_ref().map_or(0, Cgroup::kills)
    }
}

fn keep_watching(shared: &Weak<Shared>) {
    let mut watcher = Watcher { members: HashMap::new(), next_listing: Instant::now() };
    while let Some(shared) = shared.upgrade() {
        let began = Instant::now();
        let pause = watcher.look(&shared);
        drop(shared);
        std::thread::sleep(pause.max(began.elapsed()));
    }
}

struct Watcher {
    /// The processes of each task, as of the last listing.
    members: HashMap<Pid, Vec<Pid>>,
    next_listing: Instant,
}

impl Watcher {
    /// Returns the pause before the next look.
    fn look(&mut self, shared: &Shared) -> Duration {
        let (is_due, pool_limit) = {
            let tasks = shared.tasks.lock();
            if tasks.is_empty() {
                return LONGEST_PAUSE;
            }
            let has_lasting_task = tasks.values().any(|task| task.since.elapsed() > BRIEF_TASK);
            (
                has_lasting_task && Instant::now() >= self.next_listing,
                tasks.values().find_map(|task| task.pool_limit),
            )
        };
        let cgroup_limit = shared.cgroup.as_ref().and_then(|cgroup| Some((cgroup.limit()?, cgroup)));
        if is_due {
            self.list_members(shared, cgroup_limit.is_some() || pool_limit.is_some());
        }
        let of_tasks: u64 = self.measure(shared).iter().map(|&(_, bytes)| bytes).sum();
        let (limit, used) = match (cgroup_limit, pool_limit) {
            (Some((limit, cgroup)), _) => (limit, cgroup.held()),
            (None, Some(limit)) => (limit, self.used_without_cgroup(of_tasks, threshold(limit))),
            (None, None) => return LONGEST_PAUSE,
        };
        if used > threshold(limit) {
            self.stop_largest(shared);
        }
        Duration::from_millis(threshold(limit).saturating_sub(used) / FASTEST_GROWTH)
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    /// Only a limit is worth a look at all of the machine's processes. With many TaskManagers on it, that would take
    /// time for each pair of them.
    fn list_members(&mut self, shared: &Shared, has_limit: bool) {
        let began = Instant::now();
        let groups: Vec<_> = shared.tasks.lock().keys().copied().collect();
        let all = if has_limit { Some(groups::all_processes()) } else { None };
        let members = |group| match &all {
            Some(all) => groups::family(group, all).iter().map(|process| process.id).collect(),
            None => groups::descendants(group),
        };
        self.members = groups.into_iter().map(|group| (group, members(group))).collect();
        self.next_listing = Instant::now() + began.elapsed() * LISTING_PAUSE_FACTOR;
    }

    /// Notes each task's peak, and returns the private memory of each.
    fn measure(&self, shared: &Shared) -> Vec<(Pid, u64)> {
        let mut sizes = Vec::new();
        for (&group, members) in &self.members {
            let Some(meter) = shared.tasks.lock().get(&group).map(|task| task.meter.clone()) else {
                continue;
            };
            let processes: Vec<_> = members.iter().filter_map(|&id| Resident::of(id)).collect();
            let private = processes.iter().map(|process| process.private).sum();
            // A task's processes mostly map the same files.
            meter.note_memory(private + processes.iter().map(|process| process.mapped).max().unwrap_or(0));
            sizes.push((group, private));
        }
        sizes
    }

    /// Forked processes each count the pages that they share, so a sum past the threshold is made again, with more care.
    fn used_without_cgroup(&self, of_tasks: u64, threshold: u64) -> u64 {
        let own = Resident::of(getpid()).map_or(0, |own| own.private);
        if own + of_tasks <= threshold {
            return own + of_tasks;
        }
        let share = |&id: &Pid| proportional_share(id).or_else(|| Some(Resident::of(id)?.private));
        own + self.members.values().flatten().filter_map(share).sum::<u64>()
    }

    fn stop_largest(&mut self, shared: &Shared) {
        // The memory of a task that has just been stopped may not be free yet.
        if shared.tasks.lock().values().any(|task| task.is_stopped) {
            return;
        }
        self.list_members(shared, true);
        let Some((group, _)) = self.measure(shared).into_iter().max_by_key(|&(_, bytes)| bytes) else {
            return;
        };
        // The lock keeps the task from ending unmarked. It is halted first, since finding its other groups takes time.
        if let Some(task) = shared.tasks.lock().get_mut(&group) {
            task.is_stopped = true;
            groups::signal(&[group], Signal::STOP);
            groups::signal(&groups::with_descendants(group), Signal::KILL);
        }
    }
}

/// A cluster that grants memory with no cgroup also counts the pages of the TaskManager's own program.
fn less_own_files(granted: u64) -> u64 {
    granted.saturating_sub(Resident::of(getpid()).map_or(0, |own| own.mapped))
}

/// The margin below the limit covers what tasks can fill between two looks.
fn threshold(limit: u64) -> u64 {
    limit - (limit / 20).clamp(24 * MIB, 256 * MIB).min(limit / 4)
}

/// The bytes of a process that are in memory.
struct Resident {
    private: u64,
    /// Pages of files, which the kernel can take back, and of shared memory.
    mapped: u64,
}

impl Resident {
    /// Reads `size resident shared …`, which count pages.
    fn of(id: Pid) -> Option<Self> {
        let statm = fs::read_to_string(format!("/proc/{}/statm", id.as_raw_pid())).ok()?;
        let page = rustix::param::page_size() as u64;
        let mut sizes = statm.split(' ').skip(1).map(|pages| Some(pages.parse::<u64>().ok()? * page));
        let resident = sizes.next()??;
        let mapped = sizes.next()??;
        Some(Self { private: resident.saturating_sub(mapped), mapped })
    }
}

/// A process's private memory, with each page divided among the processes that share it.
fn proportional_share(id: Pid) -> Option<u64> {
    let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", id.as_raw_pid())).ok()?;
    let kibibytes =
        rollup.lines().find_map(|line| line.strip_prefix("Pss_Anon:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
