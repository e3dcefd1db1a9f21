//! What the end of an attempt means.

use launcher_model::{AttemptId, FailureKind, Outcome, StageId, TaskError};

use crate::queue::QueueEnd;
use crate::stage::Phase;
use crate::{Action, Attempt, FailureCause, Scheduler, TaskManagerId};

/// Bounds the reruns of a task that never fails itself, but never gets to finish either.
const MAX_INTERRUPTIONS: u32 = 50;
/// A kill that nothing explains may have been anyone's, so it counts only against a task with so many interruptions.
const SUSPICIOUS_INTERRUPTIONS: u32 = 4;

impl Scheduler {
    pub(crate) fn on_attempt_ended(&mut self, id: AttemptId, outcome: Outcome) {
        // Reports that are repeated, or that come from a TaskManager given up for lost, change nothing.
        let Some(attempt) = self.attempts.remove(&id) else { return };
        self.task_managers.update(attempt.task_manager, |task_manager| task_manager.remove_attempt(id));
        self.stages[attempt.stage].launched -= 1;
        self.adjust_line(&attempt, &outcome);
        if attempt.killed {
            if matches!(outcome, Outcome::Succeeded(_)) {
                self.actions.push_back(Action::Discard { task_manager: attempt.task_manager, attempt: id });
            }
            return;
        }
        self.detach_from_task(attempt.stage, attempt.task, id);
        match outcome {
            Outcome::Succeeded(receipt) => {
                self.stages[attempt.stage].durations.push(self.now.saturating_sub(attempt.started));
                return self.accept(*receipt, attempt.task_manager);
            }
            Outcome::Failed(error) => self.on_failure(&attempt, error, false),
            Outcome::Fatal(error) => self.on_failure(&attempt, error, true),
            Outcome::FetchFailed { stage, output, cause } => {
                self.on_fetch_failure(id, &attempt, stage, output, &cause)
            }
            Outcome::Aborted => self.on_interruption(&attempt),
            Outcome::Declined => self.on_declined(&attempt),
        }
        self.stages[attempt.stage].enqueue(attempt.task, QueueEnd::Front);
        self.needs_submission = true;
    }

    fn on_interruption(&mut self, attempt: &Attempt) {
        let stage = &mut self.stages[attempt.stage];
        let task = &mut stage.tasks[attempt.task as usize];
        task.interruptions += 1;
        if task.interruptions >= MAX_INTERRUPTIONS {
            let reason = format!(
                "task {} of stage {} lost its TaskManager or its input {MAX_INTERRUPTIONS} times",
                attempt.task, stage.name
            );
            self.fail(attempt.stage, reason, FailureCause::Limit);
        }
    }

    fn on_fetch_failure(
        &mut self,
        id: AttemptId,
        attempt: &Attempt,
        parent: StageId,
        output: AttemptId,
        cause: &str,
    ) {
        let reader = &self.stages[attempt.stage];
        let is_current = attempt.stage_attempt == reader.attempt();
        let ends_stage_attempt = reader.phase == Phase::Running;
        // This JobManager does not know what has moved under an earlier one.
        let moved_before = self.stages[parent].moved_before.max(AttemptId::new(self.epoch, 0));
        let may_have_moved = id < moved_before;
        let holder = match self.holder_of(parent, output) {
            Some(holder) if is_current && !may_have_moved => holder,
            // The output is known to be lost or has moved, or the failure is from an old stage attempt.
            _ => return self.on_interruption(attempt),
        };
        self.drop_outputs_of(holder);
        if !ends_stage_attempt {
            return;
        }
        let reader = &mut self.stages[attempt.stage];
        reader.consecutive_failures += 1;
        if reader.consecutive_failures >= self.policy.max_consecutive_stage_attempts {
            let name = &reader.name;
            let attempts = reader.consecutive_failures;
            let reason = format!(
                "stage {name} could not fetch its input in {attempts} attempts: {cause}; \
                 check that TaskManagers can reach each other"
            );
            return self.fail(attempt.stage, reason, FailureCause::Limit);
        }
        self.resubmit_later(attempt.stage);
    }

    pub(crate) fn on_task_manager_lost(&mut self, id: TaskManagerId, blame: Option<TaskError>) {
        self.drop_outputs_of(id);
        self.leaving.remove(&id);
        self.forget_adoptions_by(id);
        let Some(task_manager) = self.task_managers.remove(id) else { return };
        // With attempts in line, the scheduler cannot know which ones were running, so it blames none.
        // Their reruns never wait in line, so a task that causes a second loss is blamed then.
        let has_line = task_manager.line().len() > 0;
        let blame = blame.filter(|_| !has_line);
        for &(stage, task) in &task_manager.kept {
            self.stages[stage].tasks[task as usize].keeper = None;
        }
        self.unkept.extend(task_manager.kept);
        for attempt in task_manager.attempts {
            let outcome = match &blame {
                Some(error) if self.is_to_blame(attempt, error.kind) => Outcome::Failed(error.clone()),
                _ => Outcome::Aborted,
            };
            self.on_attempt_ended(attempt, outcome);
        }
    }

    fn is_to_blame(&self, id: AttemptId, kind: FailureKind) -> bool {
        let Some(attempt) = self.attempts.get(&id).filter(|attempt| !attempt.killed) else { return false };
        let task = &self.stages[attempt.stage].tasks[attempt.task as usize];
        kind != FailureKind::LikelyOutOfMemory || task.interruptions >= SUSPICIOUS_INTERRUPTIONS
    }

    pub(crate) fn kill(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        if attempt.killed {
            return;
        }
        attempt.killed = true;
        let Attempt { stage, task, task_manager, .. } = *attempt;
        self.detach_from_task(stage, task, id);
        self.actions.push_back(Action::Kill { task_manager, attempt: id });
    }

    pub(crate) fn kill_attempts_of(&mut self, stage: StageId, task: u32) {
        while let Some(&attempt) = self.stages[stage].tasks[task as usize].attempts.last() {
            self.kill(attempt);
        }
    }

    /// Stops counting an attempt that has ended or was killed as running.
    fn detach_from_task(&mut self, stage: StageId, task: u32, attempt: AttemptId) {
        let stage = &mut self.stages[stage];
        let attempts = &mut stage.tasks[task as usize].attempts;
        attempts.retain(|&other| other != attempt);
        attempts.shrink_to_fit();
        stage.running -= 1;
    }
}
