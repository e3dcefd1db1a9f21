//! A second attempt for tasks that are much slower than their peers.

use std::time::Duration;

use launcher_model::{Speculation, StageId};

use crate::{Scheduler, TaskManagerId};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Scheduler {
    pub(crate) fn speculate_if_due(&mut self) {
        let Some(rule) = self.policy.speculation else { return };
        if self.speculate_at.is_some_and(|due| due <= self.now) {
            self.speculate_at = None;
            for id in self.running_stages.clone() {
                self.speculate(id, rule);
            }
        }
        if !self.attempts.is_empty() && !self.complete {
            self.speculate_at.get_or_insert(self.now + CHECK_INTERVAL);
        }
    }

    fn speculate(&mut self, id: StageId, rule: Speculation) {
        self.stages[id].stragglers = 0;
        let Some(threshold) = self.slow_threshold(id, rule) else { return };
        if !self.missing_parents(id).is_empty() {
            return;
        }
        for (task, slow_task_manager) in self.slow_tasks(id, threshold) {
            let stage = &self.stages[id];
            let state = &stage.tasks[task as usize];
            if state.failures > stage.retries || state.given_up.is_some() || !stage.may_launch() {
                continue;
            }
            let step = state.memory_step;
            let mut free = self.task_managers.free(stage.pools[step as usize]);
            let other = free.find(|&task_manager| task_manager != slow_task_manager);
            drop(free);
            match other {
                Some(task_manager) => self.launch(id, task, task_manager, step),
                None => self.stages[id].stragglers += 1,
            }
        }
    }

    /// The tasks whose only attempt has run for longer than `threshold`, each with that attempt's TaskManager.
    fn slow_tasks(&self, id: StageId, threshold: Duration) -> Vec<(u32, TaskManagerId)> {
        self.attempts
            .values()
            .filter(|attempt| {
                attempt.stage == id && !attempt.killed && self.now - attempt.started > threshold
            })
            .filter(|attempt| self.stages[id].tasks[attempt.task as usize].attempts.len() == 1)
            .map(|attempt| (attempt.task, attempt.task_manager))
            .collect()
    }

    /// How long a task must run to count as slow. It is `None` while tasks are queued or too few have finished.
    fn slow_threshold(&mut self, id: StageId, rule: Speculation) -> Option<Duration> {
        let stage = &mut self.stages[id];
        let needed = (rule.finished_ratio * f64::from(stage.total())).floor().max(1.0) as usize;
        if stage.queue.len() > 0 || stage.durations.len() < needed {
            return None;
        }
        let middle = stage.durations.len() / 2;
        let (_, median, _) = stage.durations.select_nth_unstable(middle);
        Some(median.mul_f64(rule.multiplier).max(rule.lower_bound))
    }
}
