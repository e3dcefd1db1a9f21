//! Which task goes to which TaskManager.

use std::collections::BTreeMap;

use launcher_model::{AttemptId, RunningAttempt, StageId};

use crate::{Action, Attempt, Launch, Scheduler, TaskManagerId};

/// A free slot, and the queue from which it is to be filled.
struct Placement {
    stage: StageId,
    /// The memory step that the task needs.
    needed_step: u32,
    /// The memory step of the TaskManager's pool, which may be higher.
    step: u32,
    task_manager: TaskManagerId,
}

impl Scheduler {
    /// Yields the stages that could launch a task: relays first, since they free costly TaskManagers, and then all by
    /// id. A relay comes twice.
    pub(crate) fn stages_with_queued_tasks(&self) -> impl Iterator<Item = StageId> {
        let could_launch = |&id: &StageId| self.stages[id].queue.len() > 0 && self.stages[id].may_launch();
        let queueing = self.running_stages.iter().copied().filter(could_launch);
        let relays = queueing.clone().filter(|&id| self.stages[id].is_relay);
        relays.chain(queueing)
    }

    /// Tasks that need more memory go first. A task takes the emptiest TaskManager of the smallest pool that has room.
    fn find_placement(&self, id: StageId) -> Option<Placement> {
        let stage = &self.stages[id];
        let steps = stage.pools.len() as u32;
        for needed_step in (0..steps).rev().filter(|&step| stage.queue.len_at(step) > 0) {
            for step in needed_step..steps {
                if let Some(task_manager) = self.task_managers.free(stage.pools[step as usize]).next() {
                    return Some(Placement { stage: id, needed_step, step, task_manager });
                }
            }
        }
        None
    }

    fn next_placement(&self) -> Option<Placement> {
        self.stages_with_queued_tasks().find_map(|id| self.find_placement(id))
    }

    /// Fills free slots. A task never waits for the TaskManager that it prefers while another has a free slot.
    pub(crate) fn place_tasks(&mut self) {
        while let Some(Placement { stage: id, needed_step, step, task_manager: emptiest }) =
            self.next_placement()
        {
            let stage = &mut self.stages[id];
            if let Some(task) =
                stage.queue.pop_larger(needed_step).or_else(|| stage.queue.pop_local(emptiest))
            {
                self.launch(id, task, emptiest, step);
            } else if let Some(task) = stage.queue.pop() {
                let preferred = stage.tasks[task as usize].preferred.filter(|&task_manager| {
                    self.task_managers.is_free(task_manager, stage.pools[step as usize])
                });
                self.launch(id, task, preferred.unwrap_or(emptiest), step);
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

    pub(crate) fn launch(
        &mut self,
        stage: StageId,
        task: u32,
        task_manager: TaskManagerId,
        memory_step: u32,
    ) {
        let attempt = RunningAttempt {
            attempt: AttemptId::new(self.epoch, self.next_attempt_serial),
            stage,
            task,
            number: self.stages[stage].tasks[task as usize].launches,
            lineage: self.lineage(stage, task).expect("a task is queued only while its parents are whole"),
        };
        self.next_attempt_serial += 1;
        let waits = !self.task_managers.is_free(task_manager, self.stages[stage].pools[memory_step as usize]);
        self.track(attempt, task_manager, memory_step);
        self.actions.push_back(Action::Launch(Launch { task_manager, attempt, waits, memory_step }));
    }

    /// Counts an attempt as running: a new one, or one that an earlier JobManager launched.
    pub(crate) fn track(&mut self, running: RunningAttempt, task_manager: TaskManagerId, memory_step: u32) {
        let RunningAttempt { attempt: id, stage, task, number, .. } = running;
        self.stages[stage].running += 1;
        let state = &mut self.stages[stage].tasks[task as usize];
        state.attempts.push(id);
        state.launches = state.launches.max(number + 1);
        self.book_slot(running, task_manager, memory_step, false);
    }

    /// An attempt takes a slot and a part of its stage's `concurrency` until it has ended, even if it was killed.
    pub(crate) fn book_slot(
        &mut self,
        running: RunningAttempt,
        task_manager: TaskManagerId,
        memory_step: u32,
        killed: bool,
    ) {
        let RunningAttempt { attempt: id, stage, task, number, .. } = running;
        let stage_attempt = self.stages[stage].attempt();
        self.stages[stage].launched += 1;
        let started = self.now;
        self.attempts.insert(
            id,
            Attempt { stage, task, number, stage_attempt, task_manager, memory_step, started, killed },
        );
        self.task_managers.update(task_manager, |task_manager| task_manager.add_attempt(id));
    }
}
