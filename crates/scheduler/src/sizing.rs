//! Learning how many tasks a stage has. That follows from its parents' receipts alone, so a successor can work it out too.

use launcher_model::{Sizing, StageId, limits};

use crate::stage::{Phase, ScheduledTask};
use crate::{FailureCause, Scheduler};

impl Scheduler {
    /// For each stage that takes a parent's lines as its items, a digest of that parent's output. It is zero until that is whole.
    pub fn item_digests(&self) -> Vec<u32> {
        let mut digests = Vec::new();
        for stage in &self.stages {
            if let Some(Sizing::Items { parent, .. }) = stage.sizing {
                let parent = &self.stages[parent];
                digests.push(if parent.has_all_receipts() { parent.digest as u32 } else { 0 });
            }
        }
        digests
    }

    /// Gives the stage its tasks, if it has none yet and its parents have come far enough.
    pub(crate) fn size(&mut self, id: StageId) {
        if self.stages[id].is_sized {
            return;
        }
        let Some((tasks, items)) = self.find_size(id) else { return };
        // The limit is on the tasks that the user has asked for.
        let shown = (0..self.stages.len()).filter(|&other| !self.stages[other].is_hidden);
        let of_others: u64 = shown.map(|other| u64::from(self.tasks(other))).sum();
        let stage = &mut self.stages[id];
        if !stage.is_hidden && of_others + tasks > limits::TASKS as u64 {
            let reason = format!(
                "stage {} would have {tasks} tasks, and a job can have {} in all; give its `each` a larger `batch`",
                stage.name,
                limits::TASKS
            );
            return self.fail(id, reason, FailureCause::Limit);
        }
        stage.tasks.resize_with(tasks as usize, ScheduledTask::default);
        stage.items = items;
        stage.is_sized = true;
        stage.outputs_version += 1;
    }

    /// Returns the number of tasks, and that of their items if they have any.
    fn find_size(&self, id: StageId) -> Option<(u64, Option<u64>)> {
        let stage = &self.stages[id];
        let (tasks, items) = match stage.sizing {
            Some(Sizing::Items { parent, batch }) if self.stages[parent].has_all_receipts() => {
                let receipts = self.stages[parent].tasks.iter().filter_map(|task| task.receipt.as_ref());
                let items: u64 = receipts.map(|receipt| receipt.items).sum();
                (items.div_ceil(batch.into()), Some(items))
            }
            Some(Sizing::Bytes { auto, buckets }) => (auto.tasks(self.bytes_for(id)?, buckets).into(), None),
            Some(Sizing::Like(parent)) if self.stages[parent].is_sized => {
                (self.stages[parent].total().into(), None)
            }
            Some(_) => return None,
            None => (0, None),
        };
        let have_parents_finished =
            stage.parents.iter().all(|&parent| self.stages[parent].has_all_receipts());
        if tasks == 0 && !have_parents_finished { None } else { Some((tasks, items)) }
    }

    /// How much the stage's parents have divided among its tasks, once they have all finished.
    fn bytes_for(&self, id: StageId) -> Option<u64> {
        let mut bytes = 0;
        for input in &self.stages[id].inputs {
            let parent = &self.stages[input.parent];
            if !parent.has_all_receipts() {
                return None;
            }
            if input.exchange.is_partitioned() {
                bytes += parent
                    .tasks
                    .iter()
                    .flat_map(|task| &task.receipt)
                    .map(|receipt| receipt.bytes)
                    .sum::<u64>();
            }
        }
        Some(bytes)
    }

    /// Forgets a size that followed from output which has changed. The stage's tasks must have been undone.
    /// Returns whether it had such a size.
    pub(crate) fn unsize(&mut self, id: StageId) -> bool {
        let stage = &mut self.stages[id];
        if !stage.is_sized_by_parents() || !stage.is_sized {
            return false;
        }
        stage.is_sized = false;
        if stage.phase == Phase::Running {
            self.enter_phase(id, Phase::Waiting);
        }
        true
    }
}
