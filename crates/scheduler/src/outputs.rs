//! Which output counts for each task, and what follows when one is lost or comes back different.

use std::collections::BTreeSet;

use launcher_model::{AttemptId, Exchange, Receipt, Sizing, StageId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::queue::QueueEnd;
use crate::stage::Phase;
use crate::{Action, Notice, Scheduler, TaskManagerId};

impl Scheduler {
    /// A digest of the input that the task would read now, if all of that input has a receipt.
    pub(crate) fn lineage(&self, stage: StageId, task: u32) -> Option<u64> {
        let mut lineage = self.plan_digest;
        // A rerun may combine the same records into other bytes. A successor may then choose another size, under which
        // the same task has other keys.
        if let Some(Sizing::Bytes { .. }) = self.stages[stage].sizing {
            lineage = xxh3_64_with_seed(&self.stages[stage].total().to_le_bytes(), lineage);
        }
        for input in &self.stages[stage].inputs {
            let parent = &self.stages[input.parent];
            let version = match input.exchange {
                Exchange::Forward => parent.tasks.get(task as usize)?.receipt.as_ref()?.checksum,
                _ if parent.has_all_receipts() => parent.digest,
                _ => return None,
            };
            lineage = xxh3_64_with_seed(&version.to_le_bytes(), lineage);
        }
        Some(lineage)
    }

    /// The first success of a task wins; its other attempts are killed.
    pub(crate) fn accept(&mut self, receipt: Receipt, task_manager: TaskManagerId) {
        let Receipt { stage, task, checksum, .. } = receipt;
        self.kill_attempts_of(stage, task);
        let old = self.forget(stage, task);
        self.register(receipt, task_manager, true);
        self.forget_failures(stage, task);
        self.stages[stage].tasks[task as usize].interruptions = 0;
        self.notify(Notice::TaskFinished { stage, task });
        if old.is_some_and(|old| old.checksum != checksum) {
            self.roll_back(stage, task);
        }
        self.check_tolerance(stage, task);
        if !self.stopped {
            self.finish_if_available(stage);
        }
    }

    /// Makes a receipt the one that counts for its task. `has_data` says whether the keeper also has the data.
    pub(crate) fn register(&mut self, receipt: Receipt, keeper: TaskManagerId, has_data: bool) {
        let Receipt { stage: id, task, .. } = receipt;
        let stage = &mut self.stages[id];
        let holder = if has_data && stage.leaves_data() { Some(keeper) } else { None };
        stage.set_output(task, Some(receipt), holder);
        self.keep(id, task, keeper);
    }

    /// Records the keeper of a task that has none.
    pub(crate) fn keep(&mut self, stage: StageId, task: u32, keeper: TaskManagerId) {
        let state = &mut self.stages[stage].tasks[task as usize];
        self.task_managers.update(keeper, |task_manager| {
            state.keeper = Some(keeper);
            state.kept_index = task_manager.kept.len() as u32;
            task_manager.kept.push((stage, task));
        });
    }

    /// Drops a task's receipt, here and on its keeper.
    fn forget(&mut self, stage: StageId, task: u32) -> Option<Receipt> {
        let old = self.stages[stage].set_output(task, None, None)?;
        if let Some(keeper) = self.unkeep(stage, task) {
            self.actions.push_back(Action::Discard { task_manager: keeper, attempt: old.attempt });
        }
        Some(old)
    }

    /// Leaves a task with no keeper, and returns the one that it had.
    pub(crate) fn unkeep(&mut self, stage: StageId, task: u32) -> Option<TaskManagerId> {
        let state = &mut self.stages[stage].tasks[task as usize];
        let keeper = state.keeper.take()?;
        let index = state.kept_index;
        self.task_managers.update(keeper, |task_manager| {
            task_manager.kept.swap_remove(index as usize);
            if let Some(&(moved_stage, moved_task)) = task_manager.kept.get(index as usize) {
                self.stages[moved_stage].tasks[moved_task as usize].kept_index = index;
            }
        });
        Some(keeper)
    }

    /// Undoes all that was built, however indirectly, on the task's previous output.
    fn roll_back(&mut self, stage: StageId, task: u32) {
        // `None` stands for every task of the stage.
        let mut changed = vec![(stage, Some(task))];
        let mut seen = BTreeSet::new();
        let mut undid_work = false;
        while let Some((parent, task)) = changed.pop() {
            for (reader, exchange) in self.stages[parent].readers.clone() {
                // Behind a `forward` exchange only one task has read the output. Behind any other, all have.
                let task = if exchange == Exchange::Forward { task } else { None };
                if seen.insert((reader, task)) {
                    undid_work |= self.undo(reader, task);
                    changed.push((reader, task));
                }
            }
        }
        if undid_work {
            self.notify(Notice::RolledBack { stage, task });
        }
    }

    /// Undoes one task, or with `None` the whole stage. Returns false if the stage had not begun.
    fn undo(&mut self, id: StageId, only: Option<u32>) -> bool {
        let stage = &self.stages[id];
        let has_work = stage.receipts > 0 || stage.running > 0;
        if !stage.is_sized || (!has_work && stage.attempts_started == 0 && !stage.is_sized_by_parents()) {
            return false;
        }
        let tasks = match only {
            Some(task) => task..task + 1,
            None => 0..stage.total(),
        };
        for task in tasks {
            self.kill_attempts_of(id, task);
            self.forget(id, task);
            self.forget_failures(id, task);
            self.stages[id].enqueue(task, QueueEnd::Back);
        }
        self.needs_submission = true;
        let had_size = only.is_none() && self.unsize(id);
        has_work || had_size
    }

    pub(crate) fn holder_of(&self, stage: StageId, output: AttemptId) -> Option<TaskManagerId> {
        let tasks = &self.stages.get(stage)?.tasks;
        let producer = tasks
            .iter()
            .find(|task| task.receipt.as_ref().is_some_and(|receipt| receipt.attempt == output))?;
        producer.holder
    }

    pub(crate) fn on_output_unreadable(&mut self, stage: StageId, output: AttemptId) {
        if let Some(holder) = self.holder_of(stage, output) {
            self.drop_outputs_of(holder);
        }
    }

    /// Marks all data on a TaskManager as lost, but keeps the receipts.
    ///
    /// A running stage queues the lost tasks at once. A finished one reruns only when a reader needs the data.
    pub(crate) fn drop_outputs_of(&mut self, id: TaskManagerId) {
        let Some(task_manager) = self.task_managers.get(id) else { return };
        for &(stage, task) in &task_manager.kept {
            let stage = &mut self.stages[stage];
            if stage.tasks[task as usize].holder == Some(id) {
                stage.set_holder(task, None);
                stage.enqueue(task, QueueEnd::Back);
            }
        }
        self.needs_submission = true;
    }

    /// Hands the receipts of departed TaskManagers to one that stays, for a later JobManager to find.
    pub(crate) fn entrust_receipts(&mut self) {
        if self.unkept.is_empty() {
            return;
        }
        let Some(task_manager) = self.task_managers.least_loaded() else { return };
        let mut receipts = Vec::new();
        for (stage, task) in std::mem::take(&mut self.unkept) {
            // The stage may have become smaller meanwhile.
            if let Some(state) = self.stages[stage].tasks.get(task as usize)
                && state.keeper.is_none()
                && let Some(receipt) = &state.receipt
            {
                receipts.push(receipt.clone());
                self.keep(stage, task, task_manager);
            }
        }
        if !receipts.is_empty() {
            self.actions.push_back(Action::Entrust { task_manager, receipts });
        }
    }

    /// Whether the TaskManager runs nothing, and holds nothing that the job still has to read.
    pub fn can_release(&self, id: TaskManagerId) -> bool {
        let Some(task_manager) = self.task_managers.get(id) else { return true };
        task_manager.attempts.is_empty() && self.needed_outputs(id).next().is_none()
    }

    /// The outputs on a TaskManager that the job still has to read.
    pub(crate) fn needed_outputs(&self, id: TaskManagerId) -> impl Iterator<Item = AttemptId> {
        let kept = self.task_managers.get(id).into_iter().flat_map(|task_manager| &task_manager.kept);
        kept.filter_map(move |&(stage, task)| {
            let stage = &self.stages[stage];
            let task = &stage.tasks[task as usize];
            let is_unfinished = |&(reader, _): &(StageId, Exchange)| {
                let reader = &self.stages[reader];
                !reader.has_all_receipts() || reader.phase != Phase::Idle
            };
            if task.holder == Some(id) && (stage.holds_result || stage.readers.iter().any(is_unfinished)) {
                task.receipt.as_ref().map(|receipt| receipt.attempt)
            } else {
                None
            }
        })
    }
}
