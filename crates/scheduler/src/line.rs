//! Brief tasks wait in line at their TaskManager, so that its slots do not idle while each report and order travels.
//!
//! A TaskManager starts its attempts in the order of their launch, and declines any that have waited long.

use std::time::Duration;

use launcher_model::{Outcome, StageId};

use crate::{Attempt, Scheduler, TaskManagerId};

/// From launch to report, so with the wait. A line therefore holds about this much work.
const BRIEF: Duration = Duration::from_millis(60);
const LONGEST_LINE: u32 = 512;

/// How many tasks of a stage may wait at a TaskManager.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    stage: StageId,
    tasks: u32,
}

impl Scheduler {
    pub(crate) fn adjust_line(&mut self, attempt: &Attempt, outcome: &Outcome) {
        let is_brief = self.now.saturating_sub(attempt.started) < BRIEF;
        self.task_managers.change(attempt.task_manager, |task_manager| {
            let before =
                if task_manager.allowance.stage == attempt.stage { task_manager.allowance.tasks } else { 0 };
            let tasks = match outcome {
                Outcome::Succeeded(_) if is_brief => LONGEST_LINE.min(before + 1),
                Outcome::Succeeded(_) => before.saturating_sub(1),
                _ => 0,
            };
            task_manager.allowance = Allowance { stage: attempt.stage, tasks };
        });
        self.line_to_fill = Some(attempt.task_manager);
    }

    /// Comes after the free slots are filled.
    pub(crate) fn fill_line(&mut self, id: TaskManagerId) {
        let Some(task_manager) = self.task_managers.get(id).filter(|task_manager| task_manager.reachable)
        else {
            return;
        };
        let (Allowance { stage, tasks }, pool, waiting) =
            (task_manager.allowance, task_manager.pool, task_manager.waiting().len());
        if tasks == 0 || self.queueing_stages().find(|&next| self.stages[next].pool == pool) != Some(stage) {
            return;
        }
        // Near the stage's end, the lines shrink alike.
        let fair_share = self.stages[stage].queued as usize / self.task_managers.len();
        for _ in waiting..fair_share.min(tasks as usize) {
            let queue = &mut self.stages[stage];
            let Some(task) = queue.dequeue(Some(id)).or_else(|| queue.dequeue(None)) else { return };
            let state = &queue.tasks[task as usize];
            // If it takes its TaskManager down again, there must be no doubt that it was running.
            if state.failures + state.interruptions > 0 {
                return queue.enqueue(task, true);
            }
            self.launch(stage, task, id);
        }
    }

    /// It never ran, so the next attempt gets its number.
    pub(crate) fn on_declined(&mut self, attempt: &Attempt) {
        let task = &mut self.stages[attempt.stage].tasks[attempt.task as usize];
        task.launches -= u32::from(task.launches == attempt.number + 1);
    }

    pub(crate) fn waiting_attempts(&self, stage: StageId) -> u32 {
        let waiting = self
            .task_managers
            .iter()
            .flat_map(|task_manager| task_manager.waiting())
            .map(|id| &self.attempts[id]);
        waiting.filter(|attempt| attempt.stage == stage && !attempt.killed).count() as u32
    }
}
