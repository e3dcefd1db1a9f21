//! Which task goes to which TaskManager.

use std::collections::BTreeMap;

use launcher_model::{AttemptId, RunningAttempt, StageId};

use crate::{Action, Attempt, Launch, Scheduler, TaskManagerId};

impl Scheduler {
    /// Yields relays first, since they free costly TaskManagers, and then all stages by id. A relay comes twice.
    pub(crate) fn stages_with_queued_tasks(&self) -> impl Iterator<Item = StageId> {
        let queueing = self.running_stages.iter().copied().filter(|&id| self.stages[id].queued > 0);
        let relays = queueing.clone().filter(|&id| self.stages[id].is_relay);
        relays.chain(queueing)
    }

    /// The first stage that has both a queued task and a free slot, with the emptiest TaskManager of its pool.
    fn next_placement(&self) -> Option<(StageId, TaskManagerId)> {
        self.stages_with_queued_tasks().find_map(|id| {
            let emptiest = self.task_managers.free(self.stages[id].pool).next()?;
            Some((id, emptiest))
        })
    }

    /// Fills free slots. A task never waits for the TaskManager that it prefers while another has a free slot.
    pub(crate) fn place_tasks(&mut self) {
        while let Some((id, emptiest)) = self.next_placement() {
            let stage = &mut self.stages[id];
            if let Some(task) = stage.dequeue_local(emptiest) {
                self.launch(id, task, emptiest);
            } else if let Some(task) = stage.dequeue() {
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
        // The largest share is assigned last, so it wins.
        let mut ascending: Vec<_> = bytes.into_iter().collect();
        ascending.sort_by_key(|&(_, bytes)| bytes);
        for ((task, task_manager), _) in ascending {
            self.stages[id].tasks[task as usize].preferred = Some(task_manager);
        }
    }

    pub(crate) fn launch(&mut self, stage: StageId, task: u32, task_manager: TaskManagerId) {
        let attempt = RunningAttempt {
            attempt: AttemptId::new(self.epoch, self.next_attempt_serial),
            stage,
            task,
            number: self.stages[stage].tasks[task as usize].launches,
            lineage: self.lineage(stage, task).expect("a task is queued only while its parents are whole"),
        };
        self.next_attempt_serial += 1;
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
        let attempt =
            Attempt { stage, task, number, stage_attempt, task_manager, started: self.now, killed: false };
        self.attempts.insert(id, attempt);
        self.task_managers.update(task_manager, |task_manager| task_manager.add_attempt(id));
    }
}
