use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use launcher_model::{AttemptId, PoolId, StageId};
use rustc_hash::FxHashMap;

use crate::WorkerId;
use crate::line::Allowance;

#[derive(Debug, Default)]
pub struct Worker {
    pub pool: PoolId,
    pub slots: u32,
    pub reachable: bool,
    /// In the order of their launch.
    pub attempts: VecDeque<AttemptId>,
    pub allowance: Allowance,
    /// The tasks whose receipt it keeps.
    pub kept: Vec<(StageId, u32)>,
}

impl Worker {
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

/// The workers, indexed by their pool and their free slots.
#[derive(Debug, Default)]
pub struct Workers {
    all: FxHashMap<WorkerId, Worker>,
    free: BTreeSet<(PoolId, Reverse<u32>, WorkerId)>,
}

impl Workers {
    pub fn add(&mut self, id: WorkerId) {
        self.all.entry(id).or_default();
    }

    pub fn remove(&mut self, id: WorkerId) -> Option<Worker> {
        self.set_reachable(id, false);
        self.all.remove(&id)
    }

    pub fn get(&self, id: WorkerId) -> Option<&Worker> {
        self.all.get(&id)
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Worker> {
        self.all.values()
    }

    /// Does nothing for a worker that is gone.
    pub fn change(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        let Some(worker) = self.all.get_mut(&id) else { return };
        let before = worker.free_slots();
        change(worker);
        let after = worker.free_slots();
        if before != after {
            self.free.remove(&(worker.pool, Reverse(before), id));
            self.free.extend((after > 0).then_some((worker.pool, Reverse(after), id)));
        }
    }

    pub fn set_reachable(&mut self, id: WorkerId, reachable: bool) {
        self.change(id, |worker| worker.reachable = reachable);
    }

    /// The pool's workers with a free slot, the emptiest first.
    pub fn free(&self, pool: PoolId) -> impl Iterator<Item = WorkerId> {
        let start = |pool| (pool, Reverse(u32::MAX), WorkerId(0));
        self.free.range(start(pool)..start(pool + 1)).map(|&(_, _, id)| id)
    }

    pub fn is_free(&self, id: WorkerId, pool: PoolId) -> bool {
        self.get(id).is_some_and(|worker| worker.pool == pool && worker.free_slots() > 0)
    }

    /// One of pool 0 if there is one, since those stay longest.
    pub fn any_reachable(&self) -> Option<WorkerId> {
        let reachable = self.all.iter().filter(|(_, worker)| worker.reachable);
        reachable.min_by_key(|&(&id, worker)| (worker.pool, id)).map(|(&id, _)| id)
    }
}
