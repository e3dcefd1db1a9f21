use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use launcher_model::{AttemptId, StageId};

use crate::WorkerId;

#[derive(Debug, Default)]
pub struct Worker {
    pub slots: u32,
    pub reachable: bool,
    pub attempts: BTreeSet<AttemptId>,
    /// The tasks whose receipt it keeps.
    pub kept: BTreeSet<(StageId, u32)>,
}

impl Worker {
    fn free_slots(&self) -> u32 {
        if self.reachable { self.slots.saturating_sub(self.attempts.len() as u32) } else { 0 }
    }
}

/// The workers, indexed by their free slots.
#[derive(Debug, Default)]
pub struct Workers {
    all: BTreeMap<WorkerId, Worker>,
    free: BTreeSet<(Reverse<u32>, WorkerId)>,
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

    /// Does nothing for a worker that is gone.
    pub fn change(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        let Some(worker) = self.all.get_mut(&id) else { return };
        let before = worker.free_slots();
        change(worker);
        let after = worker.free_slots();
        if before != after {
            self.free.remove(&(Reverse(before), id));
            self.free.extend((after > 0).then_some((Reverse(after), id)));
        }
    }

    pub fn set_reachable(&mut self, id: WorkerId, reachable: bool) {
        self.change(id, |worker| worker.reachable = reachable);
    }

    /// Workers with a free slot, the emptiest first.
    pub fn free(&self) -> impl Iterator<Item = WorkerId> {
        self.free.iter().map(|&(_, id)| id)
    }

    pub fn is_free(&self, id: WorkerId) -> bool {
        self.get(id).is_some_and(|worker| worker.free_slots() > 0)
    }

    pub fn any_reachable(&self) -> Option<WorkerId> {
        self.all.iter().find(|(_, worker)| worker.reachable).map(|(&id, _)| id)
    }
}
