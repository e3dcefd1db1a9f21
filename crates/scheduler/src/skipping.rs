//! Going on without items that keep failing.
//!
//! A task that has used up its retries gets one more attempt, a *salvage*. That succeeds with the output of the task's
//! good items, and its receipt lists the others. So skipped items pass through failover and rollback as any output does.

use std::collections::BTreeSet;

use launcher_model::{Plan, StageId, TaskError};

use crate::{FailureCause, Notice, Scheduler};

impl Scheduler {
    /// How many items the stage may skip. Where its tasks have no items, each task is one.
    pub fn tolerated(&self, id: StageId) -> u32 {
        let stage = &self.stages[id];
        stage.tolerate.map_or(0, |tolerance| tolerance.of(stage.items.unwrap_or(stage.total().into())))
    }

    /// The error with which the task used up its retries, if its attempts are now salvages.
    pub fn given_up(&self, stage: StageId, task: u32) -> Option<&TaskError> {
        self.stages[stage].tasks[task as usize].given_up.as_deref()
    }

    /// Whether some of the side effects that the stage runs `after` are missing.
    pub fn follows_skips(&self, id: StageId) -> bool {
        self.stages[id].tolerant_predecessors.iter().any(|&earlier| self.stages[earlier].skipped > 0)
    }

    /// Fails the job if this task's receipt has taken its stage past what that tolerates.
    pub(crate) fn check_tolerance(&mut self, id: StageId, task: u32) {
        let tolerated = self.tolerated(id);
        let stage = &self.stages[id];
        let Some(receipt) = &stage.tasks[task as usize].receipt else { return };
        let Some(last) = receipt.skipped.last() else { return };
        if stage.skipped <= tolerated || self.stopped {
            return;
        }
        let error = last.to_excess_error(tolerated);
        let reason = format!("task {task} of stage {} {}", stage.name, error.cause);
        self.notify(Notice::TaskFailed { stage: id, task, number: receipt.number, error });
        self.fail(id, reason, FailureCause::Task);
    }
}

/// The stages with `tolerate` among those that a stage runs `after`, and among their ancestors.
pub fn tolerant_predecessors(plan: &Plan, id: StageId) -> Vec<StageId> {
    let mut unvisited = plan.stages[id].after.clone();
    let mut predecessors = BTreeSet::new();
    while let Some(earlier) = unvisited.pop() {
        if predecessors.insert(earlier) {
            unvisited.extend(plan.stages[earlier].parents());
        }
    }
    predecessors.into_iter().filter(|&earlier| plan.stages[earlier].tolerate.is_some()).collect()
}
