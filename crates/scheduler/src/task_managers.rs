//! The TaskManagers that the scheduler knows, with an index for finding a free slot.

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
    pub is_leaving: bool,
    /// The attempts that run or wait here, in the order of their launch.
    pub attempts: VecDeque<AttemptId>,
    pub allowance: Allowance,
    /// The tasks whose receipt this TaskManager keeps.
    pub kept: Vec<(StageId, u32)>,
}

impl TaskManager {
    /// The attempts that wait in line: the latest ones, for which no slot is left.
    pub fn line(&self) -> impl ExactSizeIterator<Item = &AttemptId> {
        let length = self.attempts.len().saturating_sub(self.slots as usize);
        self.attempts.iter().rev().take(length)
    }

    pub fn add_attempt(&mut self, id: AttemptId) {
        let place = self.attempts.partition_point(|&other| other < id);
        self.attempts.insert(place, id);
    }

    pub fn remove_attempt(&mut self, id: AttemptId) {
        if let Ok(place) = self.attempts.binary_search(&id) {
            self.attempts.remove(place);
        }
    }

    pub fn takes_work(&self) -> bool {
        self.reachable && !self.is_leaving
    }

    fn free_slots(&self) -> u32 {
        if self.takes_work() { self.slots.saturating_sub(self.attempts.len() as u32) } else { 0 }
    }
}

/// A TaskManager with a free slot. Vacancies sort by pool, and within a pool the emptiest comes first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Vacancy {
    pool: PoolId,
    free_slots: Reverse<u32>,
    id: TaskManagerId,
}

/// The TaskManagers, indexed by their pool and their free slots.
#[derive(Debug, Default)]
pub struct TaskManagers {
    all: FxHashMap<TaskManagerId, TaskManager>,
    vacancies: BTreeSet<Vacancy>,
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

    /// Changes a TaskManager, unless it is gone, and keeps the index of free slots up to date.
    pub fn update(&mut self, id: TaskManagerId, change: impl FnOnce(&mut TaskManager)) {
        let Some(task_manager) = self.all.get_mut(&id) else { return };
        let before = task_manager.free_slots();
        change(task_manager);
        let after = task_manager.free_slots();
        if before == after {
            return;
        }
        let pool = task_manager.pool;
        self.vacancies.remove(&Vacancy { pool, free_slots: Reverse(before), id });
        if after > 0 {
            self.vacancies.insert(Vacancy { pool, free_slots: Reverse(after), id });
        }
    }

    pub fn set_reachable(&mut self, id: TaskManagerId, reachable: bool) {
        self.update(id, |task_manager| task_manager.reachable = reachable);
    }

    /// The pool's TaskManagers with a free slot, the emptiest first.
    pub fn free(&self, pool: PoolId) -> impl Iterator<Item = TaskManagerId> {
        let start = |pool| Vacancy { pool, free_slots: Reverse(u32::MAX), id: TaskManagerId(0) };
        self.vacancies.range(start(pool)..start(pool + 1)).map(|vacancy| vacancy.id)
    }

    pub fn is_free(&self, id: TaskManagerId, pool: PoolId) -> bool {
        self.get(id).is_some_and(|task_manager| task_manager.pool == pool && task_manager.free_slots() > 0)
    }

    /// The TaskManager that should keep what another leaves. One of pool 0 comes first, since that pool lives longest.
    pub fn least_loaded(&self) -> Option<TaskManagerId> {
        let staying = self.all.iter().filter(|(_, task_manager)| task_manager.takes_work());
        staying
            .min_by_key(|&(&id, task_manager)| (task_manager.pool, task_manager.kept.len(), id))
            .map(|(&id, _)| id)
    }
}
