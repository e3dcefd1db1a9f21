//! Which stages run: from each goal, missing parents are submitted recursively, in id order.

use std::time::Duration;

use launcher_model::{StageId, StageState};

use crate::queue::QueueEnd;
use crate::stage::Phase;
use crate::{FailureCause, Notice, Scheduler};

/// Lets the other fetch failures of one cause arrive, so that one resubmission covers them all.
const RESUBMIT_DELAY: Duration = Duration::from_millis(200);

impl Scheduler {
    pub(crate) fn submit_goals(&mut self) {
        self.needs_submission = false;
        let unmet: Vec<_> = self.goals.iter().copied().filter(|&id| !self.stages[id].meets_goal()).collect();
        self.complete = unmet.is_empty();
        if self.complete {
            return self.wind_down(StageState::Finished);
        }
        // A stage keeps running even if no goal waits for it any more, so its missing parents are submitted too.
        let reruns: Vec<_> = self.running_stages.iter().copied().collect();
        let mut visited = vec![false; self.stages.len()];
        for id in unmet.into_iter().chain(reruns) {
            self.submit_stage(id, &mut visited);
        }
    }

    fn submit_stage(&mut self, id: StageId, visited: &mut [bool]) {
        if visited[id] || self.stopped {
            return;
        }
        visited[id] = true;
        let missing = self.missing_parents(id);
        let stage = &self.stages[id];
        match stage.phase {
            Phase::Failed => {}
            // Running tasks may have fetched their input already, so a loss matters only if a task is queued.
            Phase::Running if missing.is_empty() || stage.queue.len() == 0 => {}
            _ if missing.is_empty() => self.submit_missing_tasks(id),
            _ => {
                self.enter_phase(id, Phase::Waiting);
                for parent in missing {
                    self.submit_stage(parent, visited);
                }
            }
        }
    }

    /// A parent that the stage reads must still have its data. One that it only runs after must just have finished.
    pub(crate) fn missing_parents(&self, id: StageId) -> Vec<StageId> {
        let stage = &self.stages[id];
        let is_missing = |&parent: &StageId| {
            let is_read = stage.inputs.iter().any(|input| input.parent == parent);
            let parent = &self.stages[parent];
            if is_read { !parent.is_available() } else { !parent.has_all_receipts() }
        };
        stage.parents.iter().copied().filter(is_missing).collect()
    }

    fn submit_missing_tasks(&mut self, id: StageId) {
        let limit = self.policy.max_stage_attempts;
        if self.stages[id].attempts_started >= limit {
            let name = &self.stages[id].name;
            let reason = format!("stage {name} was started {limit} times, which is `stage.max-attempts`");
            return self.fail(id, reason, FailureCause::Limit);
        }
        self.size(id);
        if self.stopped {
            return;
        }
        self.enter_phase(id, Phase::Running);
        self.running_stages.insert(id);
        self.find_preferred_task_managers(id);
        let stage = &mut self.stages[id];
        stage.attempts_started += 1;
        for task in 0..stage.total() {
            stage.enqueue(task, QueueEnd::Back);
        }
        self.notify_state(id, StageState::Running);
        if self.stages[id].total() == 0 {
            self.finish_if_available(id);
        }
    }

    /// Ends the stage's attempt, if it has one, and sets its phase. Running tasks go on, and their results count.
    pub(crate) fn enter_phase(&mut self, id: StageId, next: Phase) {
        self.running_stages.remove(&id);
        self.stages[id].clear_queue();
        self.stages[id].phase = next;
        let has_run = matches!(self.stages[id].reported, StageState::Running | StageState::Finished);
        if has_run && next != Phase::Idle {
            self.notify_state(id, StageState::Resubmitting);
        }
    }

    pub(crate) fn finish_if_available(&mut self, id: StageId) {
        if self.stages[id].is_available() {
            self.enter_phase(id, Phase::Idle);
            self.stages[id].consecutive_failures = 0;
            self.notify_state(id, StageState::Finished);
            self.needs_submission = true;
        }
    }

    /// Puts a stage in the failed set.
    pub(crate) fn resubmit_later(&mut self, id: StageId) {
        self.enter_phase(id, Phase::Failed);
        self.resubmit_at.get_or_insert(self.now + RESUBMIT_DELAY);
    }

    pub(crate) fn resubmit_if_due(&mut self) {
        if self.resubmit_at.is_some_and(|due| due <= self.now) {
            self.resubmit_at = None;
            for stage in self.stages.iter_mut().filter(|stage| stage.phase == Phase::Failed) {
                stage.phase = Phase::Idle;
            }
            self.needs_submission = true;
        }
    }

    /// Fails the job because of this stage. Only the first failure is reported.
    pub(crate) fn fail(&mut self, id: StageId, reason: String, cause: FailureCause) {
        if self.stopped {
            return;
        }
        self.notify_state(id, StageState::Failed);
        self.wind_down(StageState::Canceled);
        self.stopped = true;
        self.notify(Notice::JobFailed { reason, cause });
    }

    /// Kills what still runs, and leaves the stages that were under way in `state`.
    fn wind_down(&mut self, state: StageState) {
        for attempt in self.attempts.keys().copied().collect::<Vec<_>>() {
            self.kill(attempt);
        }
        for id in 0..self.stages.len() {
            self.enter_phase(id, Phase::Idle);
            if matches!(self.stages[id].reported, StageState::Running | StageState::Resubmitting) {
                self.notify_state(id, state);
            }
        }
        for (_, id, task) in std::mem::take(&mut self.paused) {
            self.stages[id].tasks[task as usize].paused_until = None;
        }
        self.resubmit_at = None;
        self.speculate_at = None;
    }

    pub(crate) fn notify_state(&mut self, id: StageId, state: StageState) {
        let stage = &mut self.stages[id];
        if stage.reported != state {
            stage.reported = state;
            let attempt = stage.attempt();
            self.notify(Notice::Stage { stage: id, state, attempt });
        }
    }
}
