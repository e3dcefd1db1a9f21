//! Which stages run: from each goal, missing parents are submitted recursively, in id order.

use std::time::Duration;

use launcher_model::{StageId, StageState};

use crate::stage::Phase;
use crate::{Notice, Scheduler};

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
        // A rerun that no goal waits for any more goes on, so its own parents must be looked after too.
        let reruns: Vec<_> = self.running_stages.iter().copied().collect();
        let mut visited = vec![false; self.stages.len()];
        for id in unmet.into_iter().chain(reruns) {
            self.submit_stage(id, &mut visited);
        }
    }

    fn submit_stage(&mut self, id: StageId, visited: &mut [bool]) {
        if std::mem::replace(&mut visited[id], true) || self.stopped {
            return;
        }
        let missing = self.missing_parents(id);
        let stage = &self.stages[id];
        match stage.phase {
            Phase::Failed => {}
            // Tasks that already run may have their input; a loss matters once another must start.
            Phase::Running if missing.is_empty() || stage.queued == 0 => {}
            _ if missing.is_empty() => self.submit_missing_tasks(id),
            _ => {
                self.suspend(id, Phase::Waiting);
                for parent in missing {
                    self.submit_stage(parent, visited);
                }
            }
        }
    }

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
            return self
                .fail(id, format!("stage {name} was started {limit} times, which is `stage.max-attempts`"));
        }
        self.suspend(id, Phase::Running);
        self.running_stages.insert(id);
        self.find_preferred_task_managers(id);
        let stage = &mut self.stages[id];
        stage.attempts_started += 1;
        (0..stage.total()).for_each(|task| stage.enqueue(task, false));
        self.report(id, StageState::Running);
    }

    /// Ends the stage's attempt, if it has one. Its running tasks go on, and their results count.
    pub(crate) fn suspend(&mut self, id: StageId, next: Phase) {
        self.running_stages.remove(&id);
        self.stages[id].clear_queue();
        self.stages[id].phase = next;
        if next != Phase::Idle
            && matches!(self.stages[id].reported, StageState::Running | StageState::Finished)
        {
            self.report(id, StageState::Resubmitting);
        }
    }

    pub(crate) fn finish_if_available(&mut self, id: StageId) {
        if self.stages[id].is_available() {
            self.suspend(id, Phase::Idle);
            self.stages[id].consecutive_failures = 0;
            self.report(id, StageState::Finished);
            self.needs_submission = true;
        }
    }

    /// Puts a stage in the failed set.
    pub(crate) fn resubmit_later(&mut self, id: StageId) {
        self.suspend(id, Phase::Failed);
        self.resubmit_at.get_or_insert(self.now + RESUBMIT_DELAY);
    }

    pub(crate) fn resubmit_if_due(&mut self) {
        if self.resubmit_at.take_if(|due| *due <= self.now).is_some() {
            for stage in self.stages.iter_mut().filter(|stage| stage.phase == Phase::Failed) {
                stage.phase = Phase::Idle;
            }
            self.needs_submission = true;
        }
    }

    pub(crate) fn fail(&mut self, id: StageId, reason: String) {
        if !self.stopped {
            self.report(id, StageState::Failed);
            self.stop();
            self.notify(Notice::JobFailed { reason });
        }
    }

    pub(crate) fn stop(&mut self) {
        self.wind_down(StageState::Canceled);
        self.stopped = true;
    }

    /// Kills what still runs, and leaves the stages that were under way in `state`.
    fn wind_down(&mut self, state: StageState) {
        for attempt in self.attempts.keys().copied().collect::<Vec<_>>() {
            self.kill(attempt);
        }
        for id in 0..self.stages.len() {
            self.suspend(id, Phase::Idle);
            if matches!(self.stages[id].reported, StageState::Running | StageState::Resubmitting) {
                self.report(id, state);
            }
        }
        (self.resubmit_at, self.speculate_at) = (None, None);
    }

    pub(crate) fn report(&mut self, id: StageId, state: StageState) {
        let stage = &mut self.stages[id];
        if std::mem::replace(&mut stage.reported, state) != state {
            let attempt = stage.attempt();
            self.notify(Notice::Stage { stage: id, state, attempt });
        }
    }
}
