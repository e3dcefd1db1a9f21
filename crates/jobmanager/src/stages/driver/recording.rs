//! Keeping the job's record up to date with the scheduler's notices and task counts.

use jiff::Timestamp;
use launcher_history::TraceEvent;
use launcher_model::{Event, Failure, StageId, StageState, TaskError, limits, text};
use launcher_scheduler::{FailureCause, Notice};
use tokio::time::Instant;

use super::Driver;
use crate::Fatal;

impl Driver<'_> {
    pub(super) fn on_notice(&mut self, notice: Notice) -> Result<(), Fatal> {
        match notice {
            Notice::TaskFinished { stage, task } => {
                self.fleet.note_progress();
                self.announce_skipped(stage, task);
            }
            Notice::Stage { stage, state, attempt } => self.on_stage_changed(stage, state, attempt),
            Notice::TaskFailed { stage, task, number, error } => {
                self.on_task_failed(stage, task, number, error)
            }
            Notice::RolledBack { stage, task } => {
                let stage = self.plan.stages[stage].name.clone();
                tracing::warn!(stage, task, "a rerun gave different output");
                self.job.journal.event(Event::Rollback { stage, task });
            }
            Notice::JobFailed { reason, cause } => {
                if cause == FailureCause::Task {
                    self.job.journal.edit(|record| {
                        record.blame_last_failure();
                        record.fatal_detail = std::mem::take(&mut self.last_detail);
                    });
                }
                self.store_counts();
                return Err(Fatal(reason));
            }
        }
        Ok(())
    }

    fn announce_skipped(&self, stage: StageId, task: u32) {
        let Some((receipt, _)) = self.scheduler.output(stage, task) else { return };
        // The item that is one too many is not skipped. It ends the job.
        if receipt.skipped.is_empty()
            || self.scheduler.counts(stage).skipped > self.scheduler.tolerated(stage)
        {
            return;
        }
        for skipped in receipt.skipped.iter().take(limits::KEPT_SKIPPED_ITEMS) {
            let event = Event::Skipped {
                stage: skipped.stage.clone(),
                task,
                item: text::tail(&skipped.name(), limits::EVENT_TEXT_BYTES / 2),
                reason: text::head(&skipped.cause, limits::EVENT_TEXT_BYTES / 2),
            };
            self.job.journal.event(event);
        }
    }

    fn on_stage_changed(&mut self, id: StageId, state: StageState, attempt: u32) {
        let stage = &self.plan.stages[id];
        if state == StageState::Finished && stage.source.files().is_some() {
            self.input_check.is_due = true;
        }
        let Some(shown) = self.plan.shown_id(id) else {
            if state == StageState::Running {
                self.hidden_work.insert(id, Instant::now());
            } else {
                self.hidden_work.remove(&id);
            }
            return;
        };
        if state == StageState::Finished
            && let Some(tasks) = self.restored.remove(&id)
        {
            self.job.journal.event(Event::Restored { stage: stage.name.clone(), tasks: tasks.len() as u32 });
        }
        tracing::info!(stage = stage.name, %state, stage_attempt = attempt, "a stage has changed");
        self.job.journal.edit(|record| {
            record.status.stages[shown].tasks = self.scheduler.counts(id);
            record.item_digests = self.scheduler.item_digests();
            record.set_stage(shown, state, attempt, Timestamp::now());
        });
    }

    fn on_task_failed(&mut self, stage: StageId, task: u32, attempt: u32, error: TaskError) {
        self.last_detail = error.detail;
        let stage = &self.plan.stages[stage];
        // If the TaskManager has named the input, the plan does not know it, or knows more than was to blame.
        let (input, inputs) = match error.input {
            Some(input) => (Some(input), error.inputs),
            None => (stage.source.describe(task), stage.source.inputs(task)),
        };
        let failure = Failure {
            stage: stage.name.clone(),
            task,
            attempt,
            input,
            inputs,
            exit_code: error.exit_code,
            cause: error.cause,
            stderr: error.stderr,
            stdout: error.stdout,
        };
        tracing::warn!(stage = stage.name, task, attempt, cause = failure.cause, "an attempt has failed");
        self.job.journal.edit(|record| record.add_failure(failure, Timestamp::now()));
        // The record shortens the failure's texts, and the trace takes that copy.
        if let Some(shortened) = self.job.journal.read(|record| record.status.failures.last().cloned()) {
            self.job.trace.add(TraceEvent::Failure(shortened));
        }
    }

    /// The record is edited only if a number has changed.
    pub(super) fn store_counts(&mut self) {
        self.counted_at = Instant::now();
        let usage = self.attempts.usage(&self.scheduler);
        let counts = |shown| self.scheduler.counts(self.plan.working_stage(shown));
        let has_changed = self.job.journal.read(|record| {
            record.usage != usage || record.status.stages.iter().any(|stage| stage.tasks != counts(stage.id))
        });
        if has_changed {
            self.job.journal.note_progress(|record| {
                record.usage = usage;
                for stage in &mut record.status.stages {
                    stage.tasks = counts(stage.id);
                }
            });
        }
    }
}
