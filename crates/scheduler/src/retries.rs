//! What follows when an attempt fails: more memory, a retry after a pause, a salvage, or the job's failure.

use launcher_model::{FailureKind, StageId, TaskError, text};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::queue::QueueEnd;
use crate::{Attempt, FailureCause, Notice, Scheduler};

enum Verdict {
    /// Another attempt at the task is running, and may still succeed.
    AwaitTwin,
    MoreMemory,
    Retry,
    Salvage,
    FailJob,
}

impl Scheduler {
    /// A `fatal` failure is one that neither a retry nor `tolerate` can make good.
    pub(crate) fn on_failure(&mut self, attempt: &Attempt, error: TaskError, is_fatal: bool) {
        let &Attempt { stage: id, task, number, .. } = attempt;
        let verdict = self.judge(attempt, error.kind, is_fatal);
        self.notify(Notice::TaskFailed { stage: id, task, number, error: error.clone() });
        let stage = &mut self.stages[id];
        stage.failed_attempts += 1;
        let state = &mut stage.tasks[task as usize];
        state.failures += 1;
        match verdict {
            Verdict::AwaitTwin => {}
            Verdict::MoreMemory => {
                state.failures -= 1;
                state.memory_step = state.memory_step.max(attempt.memory_step + 1);
            }
            Verdict::Retry => self.pause(id, task),
            Verdict::Salvage => {
                state.failures = 0;
                state.given_up = Some(Box::new(error));
            }
            Verdict::FailJob => {
                let mut reason = format!("task {task} of stage {} {}", stage.name, error.cause);
                // The count of a salvage starts over, and would mislead.
                if state.given_up.is_none() {
                    reason += &format!(" ({})", text::count(state.failures as usize, "failed attempt"));
                }
                self.fail(id, reason, FailureCause::Task);
            }
        }
    }

    fn judge(&self, attempt: &Attempt, kind: FailureKind, is_fatal: bool) -> Verdict {
        let stage = &self.stages[attempt.stage];
        let task = &stage.tasks[attempt.task as usize];
        if !task.attempts.is_empty() {
            Verdict::AwaitTwin
        } else if is_fatal {
            Verdict::FailJob
        } else if kind.is_about_memory() && (attempt.memory_step as usize) + 1 < stage.pools.len() {
            Verdict::MoreMemory
        } else if task.failures < stage.retries && kind != FailureKind::Permanent {
            Verdict::Retry
        } else if stage.tolerate.is_some() && task.given_up.is_none() && kind != FailureKind::Environment {
            Verdict::Salvage
        } else {
            Verdict::FailJob
        }
    }

    fn pause(&mut self, id: StageId, task: u32) {
        let stage = &mut self.stages[id];
        let state = &mut stage.tasks[task as usize];
        let random = xxh3_64_with_seed(&self.now.as_nanos().to_le_bytes(), task.into());
        let pause = stage.backoff.pause_after(state.failures, random);
        if !pause.is_zero() {
            state.paused_until = Some(self.now + pause);
            self.paused.insert((self.now + pause, id, task));
        }
    }

    pub(crate) fn end_due_pauses(&mut self) {
        while let Some(&(due, id, task)) = self.paused.first()
            && due <= self.now
        {
            self.paused.pop_first();
            self.end_pause(id, task);
            self.stages[id].enqueue(task, QueueEnd::Front);
            // The task's input may have been lost meanwhile.
            self.needs_submission = true;
        }
    }

    fn end_pause(&mut self, id: StageId, task: u32) {
        if let Some(due) = self.stages[id].tasks[task as usize].paused_until.take() {
            self.paused.remove(&(due, id, task));
        }
    }

    /// Lets a task start with a clean slate, after its success or a change of its input.
    pub(crate) fn forget_failures(&mut self, id: StageId, task: u32) {
        self.end_pause(id, task);
        let state = &mut self.stages[id].tasks[task as usize];
        state.failures = 0;
        state.given_up = None;
    }

    /// The stage whose retry is the next thing to happen, if no attempt runs.
    pub fn awaited_retry(&self) -> Option<StageId> {
        let &(_, stage, _) = self.paused.first()?;
        if self.attempts.is_empty() { Some(stage) } else { None }
    }
}
