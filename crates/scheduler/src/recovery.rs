//! Learning what TaskManagers have: after a broken connection, and after a JobManager's death.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use launcher_model::{Inventory, Outcome, PoolId, Receipt, StageId, StageState, StageStatus};

use crate::{Action, Scheduler, TaskManagerId};

struct Candidate {
    receipt: Receipt,
    keeper: TaskManagerId,
    has_data: bool,
}

impl Scheduler {
    /// Takes over from an earlier JobManager, before any other input.
    ///
    /// An output counts only if it was made from the very inputs that count. All else is left
    /// for [`Input::WorkerReady`](crate::Input::WorkerReady) to clear away.
    pub fn recover(&mut self, recorded: &[StageStatus], inventories: &[(TaskManagerId, Inventory)]) {
        let mut candidates: Vec<Vec<Candidate>> = self.stages.iter().map(|_| Vec::new()).collect();
        for &(keeper, ref inventory) in inventories {
            self.task_managers.add(keeper);
            let held = inventory.outputs.iter().map(|receipt| (receipt, true));
            for (receipt, has_data) in held.chain(inventory.entrusted.iter().map(|receipt| (receipt, false)))
            {
                if self.has_task(receipt.stage, receipt.task) {
                    candidates[receipt.stage].push(Candidate { receipt: receipt.clone(), keeper, has_data });
                }
            }
        }
        for id in self.order.clone() {
            self.recover_outputs(id, std::mem::take(&mut candidates[id]));
            self.recover_state(id, &recorded[id]);
        }
        for (task_manager, inventory) in inventories {
            for &running in &inventory.running {
                if self.has_task(running.stage, running.task)
                    && self.stages[running.stage].is_missing(running.task)
                    && self.lineage(running.stage, running.task) == Some(running.lineage)
                {
                    self.track(running, *task_manager);
                }
            }
        }
    }

    fn has_task(&self, stage: StageId, task: u32) -> bool {
        self.stages.get(stage).is_some_and(|stage| task < stage.total())
    }

    fn recover_outputs(&mut self, id: StageId, mut candidates: Vec<Candidate>) {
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
        // A stage that was running goes on under the same attempt number.
        (stage.reported, stage.attempts_started) = match recorded.state {
            StageState::Waiting => (StageState::Waiting, 0),
            StageState::Running if !stage.has_all_receipts() => (StageState::Waiting, recorded.attempt),
            state => (state, recorded.attempt + 1),
        };
        if stage.has_all_receipts() {
            self.report(id, StageState::Finished);
        }
    }

    /// Brings both sides in line, since orders and reports may have been lost on the way.
    pub(crate) fn on_task_manager_ready(
        &mut self,
        id: TaskManagerId,
        pool: PoolId,
        slots: u32,
        inventory: Inventory,
    ) {
        self.task_managers.add(id);
        self.task_managers.change(id, |task_manager| {
            (task_manager.pool, task_manager.slots, task_manager.reachable) = (pool, slots, true)
        });
        let running: BTreeSet<_> = inventory.running.iter().map(|running| running.attempt).collect();
        let mut outputs: BTreeMap<_, _> =
            inventory.outputs.into_iter().map(|output| (output.attempt, output)).collect();
        let mut entrusted: BTreeSet<_> = inventory.entrusted.iter().map(|receipt| receipt.attempt).collect();
        let Some(task_manager) = self.task_managers.get(id) else { return };
        let expected: BTreeSet<_> = task_manager.attempts.iter().copied().collect();

        let mut unsent = Vec::new();
        for &(stage, task) in &task_manager.kept {
            let Some(receipt) = &self.stages[stage].tasks[task as usize].receipt else { continue };
            if outputs.remove(&receipt.attempt).is_none() && !entrusted.remove(&receipt.attempt) {
                unsent.push(receipt.clone());
            }
        }
        if !unsent.is_empty() {
            self.actions.push_back(Action::Entrust { task_manager: id, receipts: unsent });
        }
        for &attempt in &running {
            if self.attempts.get(&attempt).is_none_or(|known| known.killed) {
                self.actions.push_back(Action::Kill { task_manager: id, attempt });
            }
        }
        for &attempt in expected.difference(&running) {
            self.on_attempt_ended(
                attempt,
                outputs.remove(&attempt).map(Box::new).map_or(Outcome::Aborted, Outcome::Succeeded),
            );
        }
        let unwanted = outputs.into_keys().chain(entrusted);
        self.actions.extend(unwanted.map(|attempt| Action::Discard { task_manager: id, attempt }));
    }
}
