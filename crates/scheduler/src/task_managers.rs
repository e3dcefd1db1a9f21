use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use launcher_model::{AttemptId, PoolId, StageId};
use rustc_hash::FxHashMap;

use crate::TaskManagerId;
use crate::line::Allowance;

#[derive(Debug, Default)]
pub struct TaskManager {
    pub pool: PoolId,
    pub slots: u32,
    pub reachable: bool,
    /// In the order of their launch.
    pub attempts: VecDeque<AttemptId>,
    pub allowance: Allowance,
    /// The tasks whose receipt it keeps.
    pub kept: Vec<(StageId, u32)>,
}

impl TaskManager {
    /// Its latest attempts, as far as they outnumber its slots.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &AttemptId> {
        self.attempts.iter().rev().take(self.attempts.len().saturating_sub(self.slots as usize))
    }

    pub fn add_attempt(&mut self, id: AttemptId) {
        self.attempts.insert(self.attempts.partition_point(|&other| other < id), id);
    }

    pub fn remove_attempt(&mut self, id: AttemptId) {
        if let Ok(place) = self.attempts.binary_search(&id) {
            self.attempts.remove(place);
        }
    }

    fn free_slots(&self) -> u32 {
        if self.reachable { self.slots.saturating_sub(self.attempts.len() as u32) } else { 0 }
    }
}

/// The TaskManagers, indexed by their pool and their free slots.
#[derive(Debug, Default)]
pub struct TaskManagers {
    all: FxHashMap<TaskManagerId, TaskManager>,
    free: BTreeSet<(PoolId, Reverse<u32>, TaskManagerId)>,
}

impl TaskManagers {
    pub fn add(&mut self, id: TaskManagerId) {
        self.all.entry(id).or_default();
    }

    pub fn remove(&mut self, id: TaskManagerId) -> Option<TaskManager> {
        self.set_reachable(id, false);
        self.all.remove(&id)
    }

    pub fn get(&self, id: TaskManagerId) -> Option<&TaskManager> {
        self.all.get(&id)
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &TaskManager> {
        self.all.values()
    }

    /// Does nothing for a TaskManager that is gone.
    pub fn change(&mut self, id: TaskManagerId, change: impl FnOnce(&mut TaskManager)) {
        let Some(task_manager) = self.all.get_mut(&id) else { return };
        let before = task_manager.free_slots();
        change(task_manager);
        let after = task_manager.free_slots();
        if before != after {
            self.free.remove(&(task_manager.pool, Reverse(before), id));
            self.free.extend((after > 0).then_some((task_manager.pool, Reverse(after), id)));
        }
    }

    pub fn set_reachable(&mut self, id: TaskManagerId, reachable: bool) {
        self.change(id, |task_manager| task_manager.reachable = reachable);
    }

    /// The pool's TaskManagers with a free slot, the emptiest first.
    pub fn free(&self, pool: PoolId) -> impl Iterator<Item = TaskManagerId> {
        let start = |pool| (pool, Reverse(u32::MAX), TaskManagerId(0));
        self.free.range(start(pool)..start(pool + 1)).map(|&(_, _, id)| id)
    }

    pub fn is_free(&self, id: TaskManagerId, pool: PoolId) -> bool {
        self.get(id).is_some_and(|task_manager| task_manager.pool == pool && task_manager.free_slots() > 0)
    }

    /// One of pool 0 if there is one, since those stay longest.
    pub fn any_reachable(&self) -> Option<TaskManagerId> {
        let reachable = self.all.iter().filter(|(_, task_manager)| task_manager.reachable);
        reachable.min_by_key(|&(&id, task_manager)| (task_manager.pool, id)).map(|(&id, _)| id)
    }
}
