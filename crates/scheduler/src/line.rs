//! Launching brief tasks ahead of time, so that slots do not idle while reports and launches cross the network.
//!
//! The attempts that exceed a TaskManager's slots are its *line*. The TaskManager starts them in the order of their
//! launch, and declines any that have waited too long.

use std::time::Duration;

use launcher_model::{Outcome, StageId};

use crate::queue::QueueEnd;
use crate::{Attempt, Scheduler, TaskManagerId};

/// A task is brief if it reports within this time of its launch. That includes its wait in line, so a line holds
/// about this much work.
const BRIEF_TASK: Duration = Duration::from_millis(60);
const MAX_LINE_LENGTH: u32 = 512;

/// How many tasks of a stage may wait at a TaskManager.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    stage: StageId,
    tasks: u32,
}

impl Scheduler {
    /// A brief success lengthens the TaskManager's line by one, and a slow one shortens it. Any other outcome ends it.
    pub(crate) fn adjust_line(&mut self, attempt: &Attempt, outcome: &Outcome) {
        let is_brief = self.now.saturating_sub(attempt.started) < BRIEF_TASK;
        self.task_managers.update(attempt.task_manager, |task_manager| {
            let allowance = task_manager.allowance;
            let before = if allowance.stage == attempt.stage { allowance.tasks } else { 0 };
            let tasks = match outcome {
                Outcome::Succeeded(_) if is_brief => MAX_LINE_LENGTH.min(before + 1),
                Outcome::Succeeded(_) => before.saturating_sub(1),
                _ => 0,
            };
            task_manager.allowance = Allowance { stage: attempt.stage, tasks };
        });
        self.line_to_fill = Some(attempt.task_manager);
    }

    /// Launches tasks into a TaskManager's line, up to its allowance. Free slots must have been filled first.
    pub(crate) fn fill_line(&mut self, id: TaskManagerId) {
        let Some(task_manager) = self.task_managers.get(id) else { return };
        let Allowance { stage: stage_id, tasks: allowed } = task_manager.allowance;
        if !task_manager.takes_work() || allowed == 0 {
            return;
        }
        // A line must not delay a stage whose turn comes first.
        let next_stage =
            self.stages_with_queued_tasks().find(|&next| self.stages[next].pools[0] == task_manager.pool);
        if next_stage != Some(stage_id) {
            return;
        }
        // Near the stage's end, no TaskManager may take the tasks that the others could run.
        let fair_share = self.stages[stage_id].queue.len_at(0) / self.task_managers.len();
        let wanted = fair_share.min(allowed as usize);
        let in_line = task_manager.line().len();
        for _ in in_line..wanted {
            let stage = &mut self.stages[stage_id];
            if !stage.may_launch() {
                return;
            }
            let Some(task) = stage.queue.pop_local(id).or_else(|| stage.queue.pop()) else { return };
            let state = &stage.tasks[task as usize];
            // A rerun never waits in line, so that it can be blamed if it takes its TaskManager down.
            if state.failures + state.interruptions > 0 || state.given_up.is_some() {
                stage.enqueue(task, QueueEnd::Front);
                return;
            }
            self.launch(stage_id, task, id, 0);
        }
    }

    /// A declined attempt never ran, so the task's next attempt gets the same number.
    pub(crate) fn on_declined(&mut self, attempt: &Attempt) {
        let task = &mut self.stages[attempt.stage].tasks[attempt.task as usize];
        if task.launches == attempt.number + 1 {
            task.launches -= 1;
        }
    }

    pub(crate) fn attempts_in_line(&self, stage: StageId) -> u32 {
        let in_line = self.task_managers.iter().flat_map(|task_manager| task_manager.line());
        let attempts = in_line.map(|id| &self.attempts[id]);
        attempts.filter(|attempt| attempt.stage == stage && !attempt.killed).count() as u32
    }
}
