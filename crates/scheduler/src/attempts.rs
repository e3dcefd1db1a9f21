//! What the end of an attempt means, and how often a task may be tried.

use launcher_model::{AttemptId, Outcome, StageId, TaskError, text};

use crate::stage::Phase;
use crate::{Action, Attempt, Notice, Scheduler, TaskManagerId};

/// Bounds the reruns of a task that never fails itself, but never gets to finish either.
const MAX_INTERRUPTIONS: u32 = 50;

impl Scheduler {
    pub(crate) fn on_attempt_ended(&mut self, id: AttemptId, outcome: Outcome) {
        // Reports that are repeated, or that come from a TaskManager given up for lost, change nothing.
        let Some(attempt) = self.attempts.remove(&id) else { return };
        self.task_managers.change(attempt.task_manager, |task_manager| task_manager.remove_attempt(id));
        self.adjust_line(&attempt, &outcome);
        if attempt.killed {
            if matches!(outcome, Outcome::Succeeded(_)) {
                self.actions.push_back(Action::Discard { task_manager: attempt.task_manager, attempt: id });
            }
            return;
        }
        self.detach(attempt.stage, attempt.task, id);
        match outcome {
            Outcome::Succeeded(receipt) => {
                self.stages[attempt.stage].durations.push(self.now.saturating_sub(attempt.started));
                return self.accept(*receipt, attempt.task_manager);
            }
            Outcome::Failed(error) => self.on_failure(&attempt, error, self.stages[attempt.stage].retries),
            Outcome::Fatal(error) => self.on_failure(&attempt, error, 0),
            Outcome::FetchFailed { stage, output, cause } => {
                self.on_fetch_failure(&attempt, stage, output, &cause)
            }
            Outcome::Aborted => self.on_interruption(&attempt),
            Outcome::Declined => self.on_declined(&attempt),
        }
        self.stages[attempt.stage].enqueue(attempt.task, true);
        self.needs_submission = true;
    }

    fn on_failure(&mut self, attempt: &Attempt, error: TaskError, retries: u32) {
        let &Attempt { stage: id, task, number, .. } = attempt;
        let stage = &mut self.stages[id];
        stage.failed_attempts += 1;
        let state = &mut stage.tasks[task as usize];
        state.failures += 1;
        // A speculative twin that still runs may yet succeed.
        let verdict = (state.failures > retries && state.attempts.is_empty()).then(|| {
            let attempts = text::count(state.failures as usize, "failed attempt");
            format!("task {task} of stage {} {} ({attempts})", stage.name, error.cause)
        });
        self.notify(Notice::TaskFailed { stage: id, task, number, error });
        if let Some(reason) = verdict {
            self.fail(id, reason);
        }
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
            self.fail(attempt.stage, reason);
        }
    }

    fn on_fetch_failure(&mut self, attempt: &Attempt, parent: StageId, output: AttemptId, cause: &str) {
        let reader = &mut self.stages[attempt.stage];
        let is_current = attempt.stage_attempt == reader.attempt();
        let ends_attempt = reader.phase == Phase::Running;
        // A failure that a known loss explains, or one from an old attempt, says nothing new.
        let Some(holder) = self.holder_of(parent, output).filter(|_| is_current) else {
            return self.on_interruption(attempt);
        };
        self.drop_outputs_of(holder);
        if !ends_attempt {
            return;
        }
        let reader = &mut self.stages[attempt.stage];
        reader.consecutive_failures += 1;
        if reader.consecutive_failures >= self.policy.max_consecutive_stage_attempts {
            let (name, attempts) = (&reader.name, reader.consecutive_failures);
            let reason = format!(
                "stage {name} could not fetch its input in {attempts} attempts: {cause}; \
                 check that TaskManagers can reach each other"
            );
            return self.fail(attempt.stage, reason);
        }
        self.resubmit_later(attempt.stage);
    }

    pub(crate) fn on_task_manager_lost(&mut self, id: TaskManagerId, blame: Option<TaskError>) {
        self.drop_outputs_of(id);
        let Some(task_manager) = self.task_managers.remove(id) else { return };
        // Reports from a line lag, so the culprit is unknown. Its rerun does not wait in one.
        let blame = blame.filter(|_| task_manager.waiting().len() == 0);
        for &(stage, task) in &task_manager.kept {
            self.stages[stage].tasks[task as usize].keeper = None;
        }
        self.unkept.extend(task_manager.kept);
        for attempt in task_manager.attempts {
            self.on_attempt_ended(attempt, blame.clone().map_or(Outcome::Aborted, Outcome::Failed));
        }
    }

    pub(crate) fn kill(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id).filter(|attempt| !attempt.killed) else { return };
        attempt.killed = true;
        let (stage, task, task_manager) = (attempt.stage, attempt.task, attempt.task_manager);
        self.detach(stage, task, id);
        self.actions.push_back(Action::Kill { task_manager, attempt: id });
    }

    pub(crate) fn kill_attempts_of(&mut self, stage: StageId, task: u32) {
        while let Some(&attempt) = self.stages[stage].tasks[task as usize].attempts.last() {
            self.kill(attempt);
        }
    }

    fn detach(&mut self, stage: StageId, task: u32, attempt: AttemptId) {
        let stage = &mut self.stages[stage];
        let attempts = &mut stage.tasks[task as usize].attempts;
        attempts.retain(|&other| other != attempt);
        attempts.shrink_to_fit();
        stage.running -= 1;
    }
}
