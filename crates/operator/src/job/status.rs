//! The changes that a LauncherJob's status goes through.

use jiff::Timestamp;
use launcher_model::{Record, text};

use crate::conditions::{ConditionType, whole_seconds};
use crate::resources::{LauncherJob, LauncherJobStatus, State};

const OUTPUT_BYTES: usize = 4096;
const REASON_BYTES: usize = 8192;
const FAILURES: usize = 3;
const WITHHELD: &str = "[launcher: the output holds a secret; `launcher logs --printed` shows it]";

impl LauncherJobStatus {
    /// The job waits for an edit, so whoever waits for its end is told too.
    pub fn refuse(&mut self, reason: &str) {
        self.hold_back(State::Refused, "Invalid", reason);
        self.conditions.set(
            ConditionType::Ended,
            true,
            "Refused",
            self.reason.as_deref().unwrap_or_default(),
        );
    }

    /// Something that the job needs is missing for now.
    pub fn postpone(&mut self, reason: &str) {
        self.hold_back(State::Pending, "Unavailable", reason);
    }

    fn hold_back(&mut self, state: State, cause: &str, reason: &str) {
        let reason = &text::head(&text::without_credentials(reason), REASON_BYTES);
        self.state = state;
        self.reason = Some(reason.to_owned());
        self.conditions.set(ConditionType::Accepted, false, cause, reason);
        self.conditions.remove(ConditionType::Queued);
        if state != State::Refused {
            self.conditions.remove(ConditionType::Ended);
        }
    }

    pub fn queue(&mut self, reason: &str) {
        self.leave_refusal();
        self.reason = Some(reason.to_owned());
        self.conditions.remove(ConditionType::Accepted);
        self.conditions.set(ConditionType::Queued, true, "Queued", reason);
    }

    pub fn take_turn(&mut self) {
        self.leave_refusal();
        self.conditions.set(ConditionType::Queued, false, "Admitted", "its turn has come");
    }

    /// Whether the job counts among those of its namespace that run.
    pub fn has_turn(&self) -> bool {
        self.run.is_some() || self.conditions.is_false(ConditionType::Queued)
    }

    fn leave_refusal(&mut self) {
        self.state = State::Pending;
        self.conditions.remove(ConditionType::Ended);
    }

    pub fn accept(&mut self, run: &str) {
        self.leave_refusal();
        self.state = State::Created;
        self.reason = None;
        self.run = Some(run.to_owned());
        self.conditions.set(ConditionType::Accepted, true, "Submitted", "the job's cluster has been created");
    }

    pub fn begin_suspension(&mut self) {
        self.conditions.set(ConditionType::Suspended, true, "Suspended", "`suspend` is set");
    }

    /// Forgets the run, if there was one.
    pub fn suspend(&mut self) {
        let conditions = std::mem::take(&mut self.conditions);
        *self = Self { state: State::Suspended, conditions, ..Self::default() };
        self.begin_suspension();
        self.conditions.remove(ConditionType::Queued);
        self.conditions.remove(ConditionType::Ended);
        self.conditions.end(ConditionType::Running, "Suspended", "the job has been stopped");
    }

    /// Copies the job's state and progress from its record.
    pub fn mirror(&mut self, record: &Record) {
        let job = &record.status;
        let finished: u32 = job.stages.iter().map(|stage| stage.tasks.finished).sum();
        let total: u32 = job.stages.iter().map(|stage| stage.tasks.total).sum();
        self.state = job.state.into();
        self.reason = job.reason.clone();
        self.submitted_at = Some(whole_seconds(job.submitted_at));
        self.stages_finished = Some(format!("{}/{}", job.finished_stages(), job.stages.len()));
        self.tasks_finished = Some(format!("{finished}/{total}"));
        self.stages.clone_from(&job.stages);
        self.failures = job.failures[job.failures.len().saturating_sub(FAILURES)..].to_vec();
        let printed = String::from_utf8_lossy(&record.printed.bytes);
        self.output = match self.state {
            State::Finished if record.printed.holds_secret => Some(WITHHELD.to_owned()),
            State::Finished if !printed.is_empty() => Some(text::head(&printed, OUTPUT_BYTES)),
            _ => None,
        };
        if self.state == State::Running {
            self.conditions.set(ConditionType::Running, true, "Started", "the job is running");
        }
        if let Some(time) = job.ended_at {
            self.end(time);
        }
    }

    pub fn fail(&mut self, reason: &str) {
        self.state = State::Failed;
        self.reason = Some(text::without_credentials(reason));
        self.end(Timestamp::now());
    }

    /// Ends a job that was never submitted.
    pub fn cancel(&mut self) {
        self.state = State::Canceled;
        self.reason = Some(Record::CANCELLED.to_owned());
        self.end(Timestamp::now());
    }

    /// Gives an ended job all the conditions of its end, which an earlier release may not have known.
    pub fn note_end(&mut self) {
        if let Some(time) = self.ended_at {
            self.end(time);
        }
    }

    fn end(&mut self, time: Timestamp) {
        let (kind, cause) = match self.state {
            State::Finished => (ConditionType::Complete, "Finished"),
            State::Canceled => (ConditionType::Failed, "Canceled"),
            _ => (ConditionType::Failed, "Failed"),
        };
        self.ended_at = Some(whole_seconds(time));
        self.conditions.end(ConditionType::Running, cause, "the job has ended");
        self.conditions.end(ConditionType::Suspended, "Ended", "the job ended before it could be stopped");
        self.conditions.end(ConditionType::Queued, cause, "the job has ended");
        for kind in [kind, ConditionType::Ended] {
            self.conditions.set(kind, true, cause, self.reason.as_deref().unwrap_or("the job has finished"));
        }
    }

    /// Notes whether the spec has been edited since the job was submitted.
    pub fn observe(&mut self, resource: &LauncherJob) {
        self.observed_generation = resource.metadata.generation;
        if self.run.is_some() && self.spec_digest != Some(resource.spec.digest()) {
            let advice = if self.state.has_ended() {
                "the spec was edited after the job was submitted; to run it, create the resource again"
            } else {
                "the spec was edited after the job was submitted; to start afresh with it, set and unset `suspend`"
            };
            self.conditions.set(ConditionType::UpToDate, false, "EditIgnored", advice);
        } else {
            self.conditions.set(ConditionType::UpToDate, true, "Current", "no edit has been ignored");
        }
    }
}
