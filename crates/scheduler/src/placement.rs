//! Which task goes to which TaskManager.

use std::collections::BTreeMap;

use launcher_model::{AttemptId, RunningAttempt, StageId};

use crate::{Action, Attempt, Launch, Scheduler, TaskManagerId};

impl Scheduler {
    /// In the order of their turn: relays first, since they free costly TaskManagers, then earlier stages.
    pub(crate) fn queueing_stages(&self) -> impl Iterator<Item = StageId> {
        let queueing = self.running_stages.iter().copied().filter(|&id| self.stages[id].queued > 0);
        queueing.clone().filter(|&id| self.stages[id].is_relay).chain(queueing)
    }

    /// Fills free slots. None stays empty for the sake of locality.
    pub(crate) fn place_tasks(&mut self) {
        loop {
            let with_slot = |id: StageId| Some((id, self.task_managers.free(self.stages[id].pool).next()?));
            let Some((id, emptiest)) = self.queueing_stages().find_map(with_slot) else { return };
            let stage = &mut self.stages[id];
            if let Some(task) = stage.dequeue(Some(emptiest)) {
                self.launch(id, task, emptiest);
            } else if let Some(task) = stage.dequeue(None) {
                let preferred = stage.tasks[task as usize]
                    .preferred
                    .filter(|&task_manager| self.task_managers.is_free(task_manager, stage.pool));
                self.launch(id, task, preferred.unwrap_or(emptiest));
            }
        }
    }

    /// A task prefers the TaskManager that holds the most of its input.
    pub(crate) fn find_preferred_task_managers(&mut self, id: StageId) {
        let mut bytes: BTreeMap<(u32, TaskManagerId), u64> = BTreeMap::new();
        for output in self.stages[id].inputs.iter().flat_map(|input| &self.stages[input.parent].tasks) {
            let (Some(receipt), Some(holder)) = (&output.receipt, output.holder) else { continue };
            for share in receipt.shares.iter().filter(|share| share.stage == id) {
                *bytes.entry((share.task, holder)).or_default() += share.bytes;
            }
        }
        let mut ascending: Vec<_> = bytes.into_iter().collect();
        ascending.sort_by_key(|&(_, bytes)| bytes);
        for ((task, task_manager), _) in ascending {
            self.stages[id].tasks[task as usize].preferred = Some(task_manager);
        }
    }

    pub(crate) fn launch(&mut self, stage: StageId, task: u32, task_manager: TaskManagerId) {
        let attempt = RunningAttempt {
            attempt: AttemptId::new(self.epoch, self.launched),
            stage,
            task,
            number: self.stages[stage].tasks[task as usize].launches,
            lineage: self.lineage(stage, task).expect("a task is queued only while its parents are whole"),
        };
        self.launched += 1;
        let waits = !self.task_managers.is_free(task_manager, self.stages[stage].pool);
        self.track(attempt, task_manager);
        self.actions.push_back(Action::Launch(Launch { task_manager, attempt, waits }));
    }

    /// Books a slot for an attempt: a new one, or one that an earlier JobManager launched.
    pub(crate) fn track(&mut self, running: RunningAttempt, task_manager: TaskManagerId) {
        let RunningAttempt { attempt: id, stage, task, number, .. } = running;
        let stage_attempt = self.stages[stage].attempt();
        self.stages[stage].running += 1;
        let state = &mut self.stages[stage].tasks[task as usize];
        state.attempts.push(id);
        state.launches = state.launches.max(number + 1);
        self.attempts.insert(
            id,
            Attempt { stage, task, number, stage_attempt, task_manager, started: self.now, killed: false },
        );
        self.task_managers.change(task_manager, |task_manager| task_manager.add_attempt(id));
    }
}
