//! How many slots the job could use, which decides how many TaskManagers it has.

use std::collections::BTreeMap;
use std::time::Duration;

use launcher_model::{PoolId, StageId};

use crate::Scheduler;

/// A retry that is due within this time keeps its claim on a slot, so that its TaskManager is not released meanwhile.
const BRIEF_PAUSE: Duration = Duration::from_secs(60);

impl Scheduler {
    /// The slots of a pool that the job could use right now.
    pub fn demand(&self, pool: PoolId) -> usize {
        let mut wanted: BTreeMap<StageId, usize> = BTreeMap::new();
        for &id in &self.running_stages {
            let stage = &self.stages[id];
            let stragglers = if stage.pools[0] == pool { stage.stragglers } else { 0 };
            let queued = stage.step_of(pool).map_or(0, |step| stage.queue.len_at(step));
            wanted.insert(id, queued + stragglers);
        }
        for &(_, id, task) in self.paused.range(..(self.now + BRIEF_PAUSE, 0, 0)) {
            let stage = &self.stages[id];
            if stage.pools[stage.tasks[task as usize].memory_step as usize] == pool {
                *wanted.entry(id).or_default() += 1;
            }
        }
        for attempt in self.attempts.values() {
            if self.stages[attempt.stage].pools[attempt.memory_step as usize] == pool {
                *wanted.entry(attempt.stage).or_default() += 1;
            }
        }
        wanted.into_iter().map(|(id, slots)| slots.min(self.stages[id].concurrency as usize)).sum()
    }
}
