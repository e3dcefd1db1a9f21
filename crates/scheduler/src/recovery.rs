//! Learning what TaskManagers have: after a broken connection, and after a JobManager's death.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use launcher_model::{Inventory, Outcome, PoolId, Receipt, RunningAttempt, StageId, StageState, StageStatus};

use crate::{Action, Scheduler, TaskManagerId};

/// A receipt that a TaskManager has reported, and that may or may not still count.
struct Candidate {
    receipt: Receipt,
    keeper: TaskManagerId,
    has_data: bool,
}

impl Scheduler {
    /// Takes over from an earlier JobManager, before any other input.
    ///
    /// An output or a running attempt is adopted only if its lineage matches the outputs adopted for its parents.
    /// The rest is discarded or killed later, on [`Input::TaskManagerReady`](crate::Input::TaskManagerReady).
    pub fn recover(&mut self, recorded: &[StageStatus], inventories: &[(TaskManagerId, Inventory)]) {
        let mut candidates: Vec<Vec<Candidate>> = self.stages.iter().map(|_| Vec::new()).collect();
        for &(keeper, ref inventory) in inventories {
            self.task_managers.add(keeper);
            let held = inventory.outputs.iter().map(|receipt| (receipt, true));
            let entrusted = inventory.entrusted.iter().map(|receipt| (receipt, false));
            for (receipt, has_data) in held.chain(entrusted) {
                if let Some(of_stage) = candidates.get_mut(receipt.stage) {
                    of_stage.push(Candidate { receipt: receipt.clone(), keeper, has_data });
                }
            }
        }
        for id in self.order.clone() {
            self.size(id);
            self.recover_outputs(id, std::mem::take(&mut candidates[id]));
            self.recover_state(id, &recorded[id]);
        }
        for (task_manager, inventory) in inventories {
            for &running in &inventory.running {
                if self.has_task(running.stage, running.task)
                    && self.stages[running.stage].is_missing(running.task)
                    && self.lineage(running.stage, running.task) == Some(running.lineage)
                {
                    self.track(running, *task_manager, 0);
                } else {
                    self.book_stray(running, *task_manager);
                }
            }
        }
        for id in 0..self.stages.len() {
            for task in 0..self.tasks(id) {
                self.check_tolerance(id, task);
            }
        }
    }

    /// An attempt that is of no use, and is about to be killed, still counts against its stage's `concurrency`.
    fn book_stray(&mut self, running: RunningAttempt, task_manager: TaskManagerId) {
        if running.stage < self.stages.len() && !self.attempts.contains_key(&running.attempt) {
            self.book_slot(running, task_manager, 0, true);
        }
    }

    fn has_task(&self, stage: StageId, task: u32) -> bool {
        stage < self.stages.len() && task < self.tasks(stage)
    }

    fn recover_outputs(&mut self, id: StageId, mut candidates: Vec<Candidate>) {
        candidates.retain(|candidate| self.has_task(id, candidate.receipt.task));
        // The latest attempt wins, and among copies of its receipt the one that comes with the data.
        candidates.sort_by_key(|candidate| Reverse((candidate.receipt.attempt, candidate.has_data)));
        for Candidate { receipt, keeper, has_data } in candidates {
            let task = &mut self.stages[id].tasks[receipt.task as usize];
            task.launches = task.launches.max(receipt.number + 1);
            if task.receipt.is_none() && self.lineage(id, receipt.task) == Some(receipt.lineage) {
                self.register(receipt, keeper, has_data);
            }
        }
    }

    fn recover_state(&mut self, id: StageId, recorded: &StageStatus) {
        let stage = &mut self.stages[id];
        stage.failed_attempts = recorded.tasks.failed;
        match recorded.state {
            StageState::Waiting => {
                stage.reported = StageState::Waiting;
                stage.attempts_started = 0;
            }
            // A stage that was running is submitted again, and so goes on under the same attempt number.
            StageState::Running if !stage.has_all_receipts() => {
                stage.reported = StageState::Waiting;
                stage.attempts_started = recorded.attempt;
            }
            state => {
                stage.reported = state;
                stage.attempts_started = recorded.attempt + 1;
            }
        }
        if stage.has_all_receipts() {
            self.notify_state(id, StageState::Finished);
        }
    }

    /// Reconciles the scheduler's view with the TaskManager's inventory, since messages may have been lost.
    pub(crate) fn on_task_manager_ready(
        &mut self,
        id: TaskManagerId,
        pool: PoolId,
        slots: u32,
        inventory: Inventory,
    ) {
        self.task_managers.add(id);
        self.forget_adoptions_by(id);
        self.task_managers.update(id, |task_manager| {
            task_manager.pool = pool;
            task_manager.slots = slots;
            task_manager.reachable = true;
        });
        for &running in &inventory.running {
            self.book_stray(running, id);
        }
        let running: BTreeSet<_> = inventory.running.iter().map(|running| running.attempt).collect();
        let mut outputs: BTreeMap<_, _> =
            inventory.outputs.into_iter().map(|output| (output.attempt, output)).collect();
        let mut entrusted: BTreeSet<_> = inventory.entrusted.iter().map(|receipt| receipt.attempt).collect();
        let Some(task_manager) = self.task_managers.get(id) else { return };
        let expected: BTreeSet<_> = task_manager.attempts.iter().copied().collect();

        // Receipts that the TaskManager should keep, but lacks, are sent again.
        let mut unsent = Vec::new();
        for &(stage, task) in &task_manager.kept {
            let Some(receipt) = &self.stages[stage].tasks[task as usize].receipt else { continue };
            let has_output = outputs.remove(&receipt.attempt).is_some();
            let has_receipt = entrusted.remove(&receipt.attempt);
            if !has_output && !has_receipt {
                unsent.push(receipt.clone());
            }
        }
        if !unsent.is_empty() {
            self.actions.push_back(Action::Entrust { task_manager: id, receipts: unsent });
        }
        // Attempts that should not be running are killed.
        for &attempt in &running {
            if self.attempts.get(&attempt).is_none_or(|known| known.killed) {
                self.actions.push_back(Action::Kill { task_manager: id, attempt });
            }
        }
        // An expected attempt that does not run has either left an output, or must run again.
        for &attempt in expected.difference(&running) {
            let outcome = match outputs.remove(&attempt) {
                Some(receipt) => Outcome::Succeeded(Box::new(receipt)),
                None => Outcome::Aborted,
            };
            self.on_attempt_ended(attempt, outcome);
        }
        // Whatever is left over counts for no task.
        let unwanted = outputs.into_keys().chain(entrusted);
        self.actions.extend(unwanted.map(|attempt| Action::Discard { task_manager: id, attempt }));
    }
}
