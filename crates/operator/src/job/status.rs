//! The changes that a LauncherJob's status goes through.

use jiff::Timestamp;
use launcher_model::{Record, text};

use crate::conditions::{Kind, whole_seconds};
use crate::resources::{LauncherJob, LauncherJobStatus, State};

const OUTPUT_BYTES: usize = 4096;
const FAILURES: usize = 3;
const WITHHELD: &str = "[launcher: the output holds a secret; `launcher logs --printed` shows it]";

impl LauncherJobStatus {
    pub fn refuse(&mut self, cause: &str, reason: &str) {
        let reason = &text::without_credentials(reason);
        (self.state, self.reason) = (State::Pending, Some(reason.to_owned()));
        self.conditions.set(Kind::Accepted, false, cause, reason);
    }

    pub fn accept(&mut self, run: &str) {
        (self.state, self.reason, self.run) = (State::Created, None, Some(run.to_owned()));
        self.conditions.set(Kind::Accepted, true, "Submitted", "the job's cluster has been created");
    }

    pub fn begin_suspension(&mut self) {
        self.conditions.set(Kind::Suspended, true, "Suspended", "`suspend` is set");
    }

    /// Forgets the run, if there was one.
    pub fn suspend(&mut self) {
        let conditions = std::mem::take(&mut self.conditions);
        *self = Self { state: State::Suspended, conditions, ..Self::default() };
        self.begin_suspension();
        self.conditions.end(Kind::Running, "Suspended", "the job has been stopped");
    }

    pub fn mirror(&mut self, record: &Record) {
        let job = &record.status;
        let (finished, total) =
            job.stages.iter().fold((0, 0), |sums, it| (sums.0 + it.tasks.finished, sums.1 + it.tasks.total));
        (self.state, self.reason) = (job.state.into(), job.reason.clone());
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
            self.conditions.set(Kind::Running, true, "Started", "the job is running");
        }
        if let Some(time) = job.ended_at {
            self.end(time);
        }
    }

    pub fn fail(&mut self, reason: &str) {
        (self.state, self.reason) = (State::Failed, Some(text::without_credentials(reason)));
        self.end(Timestamp::now());
    }

    fn end(&mut self, time: Timestamp) {
        let (kind, cause) = match self.state {
            State::Finished => (Kind::Complete, "Finished"),
            State::Canceled => (Kind::Failed, "Canceled"),
            _ => (Kind::Failed, "Failed"),
        };
        self.ended_at = Some(whole_seconds(time));
        self.conditions.end(Kind::Running, cause, "the job has ended");
        self.conditions.end(Kind::Suspended, "Ended", "the job ended before it could be stopped");
        self.conditions.set(kind, true, cause, self.reason.as_deref().unwrap_or("the job has finished"));
    }

    /// Says whether the job is the one that the spec describes by now.
    pub fn observe(&mut self, resource: &LauncherJob) {
        self.observed_generation = resource.metadata.generation;
        if self.run.is_some() && self.spec_digest != Some(resource.spec.digest()) {
            let advice = match self.state.has_ended() {
                true => {
                    "the spec was edited after the job was submitted; to run it, create the resource again"
                }
                false => {
                    "the spec was edited after the job was submitted; to start afresh with it, set and unset `suspend`"
                }
            };
            self.conditions.set(Kind::UpToDate, false, "EditIgnored", advice);
        } else {
            self.conditions.set(Kind::UpToDate, true, "Current", "no edit has been ignored");
        }
    }
}
