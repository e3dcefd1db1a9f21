//! The record: the one stored document in which a job's clients and JobManagers meet.

mod client;
mod commit;
#[cfg(test)]
mod tests;
mod wait;

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::client::{ClientFields, ClientRequest};
pub use self::commit::Commit;
pub use self::wait::Wait;
use crate::serde_helpers::{as_base64, is_default};
use crate::text::fit_to_show;
use crate::{
    EngineData, Event, EventLog, Failure, JobId, JobState, JobStatus, Location, LogLine, Plan, Printed,
    Problem, SkippedList, StageId, StageState, StageStatus, Usage, limits, text,
};

/// All that is stored about a job. It changes only by compare-and-swap.
///
/// Clients write [`client`](Self::client), and the JobManager writes the rest. A client writes the rest only
/// while there is no JobManager: to create the record, to say what holds one up, and to end the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format_version: u32,
    /// This rises with every write, so that a reader can tell the newer of two copies.
    pub revision: u64,
    /// A digest of the plan, the parameters and the shipped files.
    pub digest: String,
    /// A name that tells this run from another under the same id.
    pub run: String,
    pub retention_seconds: u64,
    pub status: JobStatus,
    /// The cause of the status's `reason`, until the job ends.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "Wait::deserialize_if_known")]
    pub wait: Option<Wait>,
    /// Which of the status's `failures` ended the job, if one did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fatal_failure: Option<usize>,
    /// That failure's [`detail`](crate::TaskError::detail).
    #[serde(default, skip_serializing_if = "is_default", with = "as_base64")]
    pub fatal_detail: Vec<u8>,
    pub events: EventLog,

    /// The number of JobManagers that have claimed the job. Only the last may act.
    pub epoch: u32,
    pub job_manager_port: Option<u16>,
    pub request: Option<ClientRequest>,
    /// Whether the job no longer depends on the client for its files.
    pub holds_files: bool,
    /// Output folders on the cluster that have a staging folder beside them.
    pub staged: Vec<Location>,
    #[serde(flatten)]
    pub commit: Commit,
    pub printed: Printed,
    /// It is filled in once all tasks have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: SkippedList,
    /// A digest of which files each task reads, by which a replay notices that they have changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_digest: Option<String>,
    /// The slots of each pool for which stages were sized. A replay uses them to divide the input in the same way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool_slots: Vec<u32>,
    /// This has a digest of each list of items that a stage has printed, in the order of the stages that take them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub item_digests: Vec<u32>,
    pub log_tail: VecDeque<LogLine>,
    /// How many lines the tasks have logged in all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log_lines: u64,
    /// How many JobManagers have not stored their last lines there: any that runs, and those that were killed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open_logs: u32,
    /// The job's parameters, with any secret masked.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub params: IndexMap<String, String>,
    /// Where each stage with a `write` puts its output, by the stage's name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub outputs: IndexMap<String, String>,

    /// The usage of each stage. A task counts once, however often it ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Vec<Usage>,
    /// The stages that have a single task only because they set no `parallelism`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undivided_stages: Vec<crate::StageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Vec<ShownOption>,
    /// A compressed sample of the job's attempts. It is stored at the job's end, for when the log is gone.
    #[serde(default, skip_serializing_if = "is_default", with = "as_base64")]
    pub profile: Vec<u8>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Option<History>,

    #[serde(flatten)]
    pub client: ClientFields,
    /// What another engine must remember through a failover. It comes last, since it takes all keys that are left.
    #[serde(flatten)]
    pub engine: EngineData,
}

/// An option as the job had it, with any secret masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownOption {
    pub key: String,
    pub value: String,
    /// Where the value was set. A default has no origin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// `history.dir`, as the JobManager reaches it.
    pub folder: Location,
    /// Why some of the history is not there.
    pub error: Option<String>,
}

impl Record {
    pub const FORMAT_VERSION: u32 = 1;
    pub const CANCELLED: &str = "cancelled on request";

    pub fn new<Tasks: Copy + Into<u32>>(id: JobId, target: &str, plan: &Plan<Tasks>, now: Timestamp) -> Self {
        let mut record = Self {
            format_version: Self::FORMAT_VERSION,
            revision: 0,
            digest: String::new(),
            run: String::new(),
            retention_seconds: 0,
            status: JobStatus {
                id,
                name: plan.name.clone(),
                target: target.to_owned(),
                application_id: None,
                state: JobState::Created,
                reason: Some(Wait::JobManagerStarting.to_string()),
                submitted_at: now,
                ended_at: None,
                stages: StageStatus::all_waiting(plan),
                failures: Vec::new(),
                counters: Default::default(),
                engine: EngineData::default(),
                metrics: None,
            },
            wait: Some(Wait::JobManagerStarting),
            fatal_failure: None,
            fatal_detail: Vec::new(),
            events: EventLog::default(),
            epoch: 0,
            job_manager_port: None,
            request: None,
            holds_files: false,
            staged: Vec::new(),
            commit: Commit::Open,
            printed: Printed::default(),
            skipped: SkippedList::default(),
            input_digest: None,
            pool_slots: Vec::new(),
            item_digests: Vec::new(),
            log_tail: VecDeque::new(),
            log_lines: 0,
            open_logs: 0,
            params: IndexMap::new(),
            outputs: IndexMap::new(),
            engine: EngineData::default(),
            usage: Vec::new(),
            undivided_stages: Vec::new(),
            config: Vec::new(),
            profile: Vec::new(),
            history: None,
            client: ClientFields::default(),
        };
        let reason = record.status.reason.clone();
        record.events.push(now, Event::Job { state: JobState::Created, reason });
        for stage in &record.status.stages {
            let waiting = Event::Stage { stage: stage.name.clone(), state: StageState::Waiting, attempt: 0 };
            record.events.push(now, waiting);
        }
        record
    }

    pub fn from_json(json: &[u8]) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            format_version: u32,
        }
        let damaged = |error| Problem::new(format!("the job's record is damaged: {error}"));
        let Versioned { format_version } = serde_json::from_slice(json).map_err(damaged)?;
        if format_version > Self::FORMAT_VERSION {
            let message = format!("the job's record has format {format_version}, from a later launcher");
            return Err(Problem::new(message).hint("upgrade this launcher"));
        }
        serde_json::from_slice(json).map_err(damaged)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record's paths were read as UTF-8")
    }

    pub fn has_ended(&self) -> bool {
        self.status.state.has_ended()
    }

    /// Whether this only stands for a job that someone has asked for, and that has not been submitted.
    pub fn is_placeholder(&self) -> bool {
        self.run.is_empty()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        let age = self.status.ended_at.and_then(|end| Duration::try_from(now.duration_since(end)).ok());
        age.is_some_and(|age| age.as_secs() >= self.retention_seconds)
    }

    /// Says why the job waits, or with `None` that it no longer does.
    pub fn set_waiting(&mut self, mut wait: Option<Wait>, now: Timestamp) {
        if self.has_ended() {
            return;
        }
        let reason = wait.as_ref().map(Wait::to_reason);
        if let Some(reason) = &reason
            && self.status.reason.as_ref() != Some(reason)
        {
            self.events.push(now, Event::Waiting { reason: reason.clone() });
        }
        if let Some(wait) = &mut wait {
            for text in wait.foreign_texts() {
                *text = bounded_reason(text);
            }
        }
        self.status.reason = reason;
        self.wait = wait;
    }

    /// Notes that the latest failure is the one that ends the job.
    pub fn blame_last_failure(&mut self) {
        self.fatal_failure = self.status.failures.len().checked_sub(1);
    }

    pub fn fatal_failure(&self) -> Option<&Failure> {
        self.status.failures.get(self.fatal_failure?)
    }

    pub fn set_running(&mut self, now: Timestamp) {
        if self.status.state == JobState::Created {
            self.status.state = JobState::Running;
            self.events.push(now, Event::Job { state: JobState::Running, reason: None });
        }
    }

    pub fn set_stage(&mut self, id: StageId, state: StageState, attempt: u32, now: Timestamp) {
        let stage = &mut self.status.stages[id];
        if (stage.state, stage.attempt) != (state, attempt) {
            stage.state = state;
            stage.attempt = attempt;
            self.events.push(now, Event::Stage { stage: stage.name.clone(), state, attempt });
        }
    }

    pub fn add_failure(&mut self, mut failure: Failure, now: Timestamp) {
        failure.stderr = text::tail(&fit_to_show(&failure.stderr), limits::KEPT_STDERR_BYTES);
        failure.stdout = text::tail(&fit_to_show(&failure.stdout), limits::KEPT_STDOUT_BYTES);
        failure.cause = bounded_reason(&failure.cause);
        failure.input = failure.input.map(|input| text::excerpt(&input));
        let reason = text::with_last_words(&failure.cause, &failure.stderr);
        let Failure { stage, task, attempt, .. } = failure.clone();
        self.events.push(now, Event::Failure { stage, task, attempt, reason });
        if self.status.failures.len() == limits::KEPT_FAILURES {
            self.status.failures.remove(0);
        }
        self.status.failures.push(failure);
        if let Some(older) = self.status.failures.iter_mut().nth_back(limits::KEPT_FAILURES_WITH_INPUTS) {
            older.inputs = None;
        }
    }

    /// Ends a job that will never have a JobManager again.
    pub fn abandon(&mut self, reason: &str, now: Timestamp) {
        if self.client.cancel_requested {
            self.end(JobState::Canceled, Some(Self::CANCELLED), now);
        } else if self.commit.is_decided() {
            let reason =
                format!("{reason}; output that was not yet in place is kept in a hidden folder beside it");
            self.end(JobState::Failed, Some(&reason), now);
        } else {
            self.end(JobState::Failed, Some(reason), now);
        }
    }

    /// Ends the job and cancels its unfinished stages. An ended job never changes.
    pub fn end(&mut self, state: JobState, reason: Option<&str>, now: Timestamp) {
        if self.has_ended() {
            return;
        }
        for id in 0..self.status.stages.len() {
            let stage = &mut self.status.stages[id];
            stage.tasks.running = 0;
            if !matches!(stage.state, StageState::Finished | StageState::Failed) {
                let attempt = stage.attempt;
                self.set_stage(id, StageState::Canceled, attempt, now);
            }
        }
        self.request = None;
        self.wait = None;
        self.status.metrics = None;
        self.status.state = state;
        self.status.reason = reason.map(bounded_reason);
        self.status.ended_at = Some(now);
        self.events.push(now, Event::Job { state, reason: self.status.reason.clone() });
    }
}

fn bounded_reason(reason: &str) -> String {
    text::head(&fit_to_show(reason), limits::REASON_BYTES)
}
