//! Moving the output of a TaskManager that has been told to stop, so that no finished task runs again.

use launcher_model::{AttemptId, RunningAttempt};

use crate::{Action, Adopted, AdoptionProgress, Scheduler, TaskManagerId};

impl Scheduler {
    pub(crate) fn on_task_manager_leaving(&mut self, id: TaskManagerId) {
        self.task_managers.add(id);
        self.task_managers.update(id, |task_manager| task_manager.is_leaving = true);
        self.leaving.entry(id).or_default();
    }

    /// Orders a copy for each leaving TaskManager that holds needed output, unless one is under way.
    pub(crate) fn hand_off_outputs(&mut self) {
        let waiting = self.leaving.iter().filter(|(_, adopter)| adopter.is_none());
        let sources: Vec<_> = waiting.map(|(&source, _)| source).collect();
        for source in sources {
            let Some(task_manager) = self.task_managers.least_loaded() else { return };
            if !self.task_managers.get(source).is_some_and(|source| source.reachable) {
                continue;
            }
            let outputs: Vec<_> = self.needed_outputs(source).collect();
            if !outputs.is_empty() {
                self.leaving.insert(source, Some(task_manager));
                self.actions.push_back(Action::Adopt { task_manager, source, outputs });
            }
        }
    }

    pub(crate) fn on_adopted(&mut self, Adopted { task_manager, source, outputs, progress }: Adopted) {
        let Some(adopter) = self.task_managers.get(task_manager) else { return };
        let is_leaving_too = adopter.is_leaving;
        for output in outputs {
            self.move_output(output, source, task_manager);
        }
        if progress == AdoptionProgress::UnderWay || self.leaving.get(&source) != Some(&Some(task_manager)) {
            return;
        }
        self.leaving.insert(source, None);
        // Another try would most likely fail too, and tasks would wait for it.
        if progress == AdoptionProgress::Failed && !is_leaving_too {
            self.drop_outputs_of(source);
        }
    }

    fn move_output(&mut self, output: RunningAttempt, source: TaskManagerId, adopter: TaskManagerId) {
        let RunningAttempt { attempt, stage, task, .. } = output;
        let state = self.stages[stage].tasks.get(task as usize);
        let state =
            state.filter(|state| state.receipt.as_ref().is_some_and(|receipt| receipt.attempt == attempt));
        match state {
            Some(state) if state.holder == Some(source) => {
                self.unkeep(stage, task);
                self.keep(stage, task, adopter);
                self.stages[stage].set_holder(task, Some(adopter));
                self.stages[stage].moved_before = AttemptId::new(self.epoch, self.next_attempt_serial);
            }
            // The data came too late, but discarding it would drop the receipt too.
            Some(state) if state.keeper == Some(adopter) => {}
            _ => self.actions.push_back(Action::Discard { task_manager: adopter, attempt }),
        }
    }

    /// A copy ends with the session in which it was ordered.
    pub(crate) fn forget_adoptions_by(&mut self, id: TaskManagerId) {
        for adopter in self.leaving.values_mut() {
            if *adopter == Some(id) {
                *adopter = None;
            }
        }
    }
}
