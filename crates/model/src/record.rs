use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::plan::is_default;
use crate::text::fit_to_show;
use crate::{
    Event, EventLog, Failure, FlinkProgress, JobId, JobState, JobStatus, LogLine, Plan, Printed, Problem,
    SavepointRequest, StageId, StageState, StageStatus, Usage, limits, text,
};

/// All that is stored about a job. Clients and JobManagers change it by compare-and-swap only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format_version: u32,
    /// Rises with every write, so that a reader can tell the newer of two copies.
    pub revision: u64,
    /// Of the plan, the parameters and the shipped files.
    pub digest: String,
    /// Tells this run from another under the same id.
    pub run: String,
    pub retention_seconds: u64,
    pub status: JobStatus,
    pub events: EventLog,

    /// The number of JobManagers that have claimed the job. Only the last may act.
    pub epoch: u32,
    pub job_manager_port: Option<u16>,
    pub request: Option<ClientRequest>,
    /// Whether the job no longer depends on the client for its files.
    pub holds_files: bool,
    /// Output folders on the cluster that have a staging folder beside them.
    pub staged: Vec<PathBuf>,
    /// Names the version of the results that is ready to be committed.
    pub ticket: Option<String>,
    /// The decision to commit that version: a successor completes it, and `cancel` cannot undo it.
    pub committing: bool,
    /// Whether every output is in place. Until this is on record, the staging folders are the proof of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub published: bool,
    pub printed: Printed,
    pub log_tail: Vec<LogLine>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flink: FlinkProgress,
    /// Of each stage. A task counts once, however often it ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Vec<Usage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Vec<ShownOption>,
    /// From the job's end: some of its attempts, packed, for when its log is gone.
    #[serde(default, skip_serializing_if = "is_default", with = "as_base64")]
    pub profile: Vec<u8>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Option<History>,

    // Clients set the rest.
    pub attached: bool,
    /// Whether the attached clients all leave the printed result alone, as with `-o json`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignores_printed: bool,
    pub cancel_requested: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub savepoint_request: Option<SavepointRequest>,
    /// Whether a client has put the folders that it collected in place.
    pub delivered: bool,
}

/// An option as the job had it, with any secret masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownOption {
    pub key: String,
    pub value: String,
    /// Absent for a default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// `history.dir`, as the JobManager reaches it.
    pub folder: PathBuf,
    /// Why some of the history is not there.
    pub error: Option<String>,
}

/// What the JobManager needs from an attached client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum ClientRequest {
    SendFiles { epoch: u32 },
    CollectResults { ticket: String },
}

impl Record {
    pub const FORMAT_VERSION: u32 = 1;
    pub const CANCELLED: &str = "cancelled on request";

    pub fn new(id: JobId, target: &str, plan: &Plan, now: Timestamp) -> Self {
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
                reason: Some("waiting for the JobManager to start".to_owned()),
                submitted_at: now,
                ended_at: None,
                stages: StageStatus::all_waiting(plan),
                failures: Vec::new(),
                counters: Default::default(),
                flink: None,
                metrics: None,
            },
            events: EventLog::default(),
            epoch: 0,
            job_manager_port: None,
            request: None,
            holds_files: false,
            staged: Vec::new(),
            ticket: None,
            committing: false,
            published: false,
            ignores_printed: false,
            printed: Printed::default(),
            log_tail: Vec::new(),
            attached: false,
            flink: FlinkProgress::default(),
            usage: Vec::new(),
            config: Vec::new(),
            profile: Vec::new(),
            history: None,
            cancel_requested: false,
            savepoint_request: None,
            delivered: false,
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

    /// Whether a client waits to hand the printed result to its user.
    pub fn has_reader(&self) -> bool {
        self.attached && !self.ignores_printed
    }

    pub fn open_savepoint_request(&self) -> Option<&SavepointRequest> {
        let answered = self.status.flink.as_ref()?.savepoint.as_ref();
        self.savepoint_request
            .as_ref()
            .filter(|request| answered.is_none_or(|it| it.trigger != request.trigger))
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        let age = self.status.ended_at.and_then(|end| Duration::try_from(now.duration_since(end)).ok());
        age.is_some_and(|age| age.as_secs() >= self.retention_seconds)
    }

    /// Says why the job waits, or with `None` that it no longer does.
    pub fn set_waiting(&mut self, reason: Option<&str>, now: Timestamp) {
        let reason = reason.map(bounded_reason);
        if self.has_ended() || self.status.reason == reason {
            return;
        }
        if let Some(reason) = reason.clone() {
            self.events.push(now, Event::Waiting { reason });
        }
        self.status.reason = reason;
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
            (stage.state, stage.attempt) = (state, attempt);
            self.events.push(now, Event::Stage { stage: stage.name.clone(), state, attempt });
        }
    }

    pub fn add_failure(&mut self, mut failure: Failure, now: Timestamp) {
        failure.stderr = text::tail(&fit_to_show(&failure.stderr), limits::KEPT_STDERR_BYTES);
        failure.stdout = text::tail(&fit_to_show(&failure.stdout), limits::KEPT_STDOUT_BYTES);
        failure.cause = bounded_reason(&failure.cause);
        failure.input = failure.input.map(|input| text::head(&fit_to_show(&input), limits::EVENT_TEXT_BYTES));
        let Failure { stage, task, attempt, cause: reason, .. } = failure.clone();
        self.events.push(now, Event::Failure { stage, task, attempt, reason });
        if self.status.failures.len() == limits::KEPT_FAILURES {
            self.status.failures.remove(0);
        }
        self.status.failures.push(failure);
    }

    /// Ends a job that will never have a JobManager again.
    pub fn abandon(&mut self, reason: &str, now: Timestamp) {
        if self.cancel_requested {
            self.end(JobState::Canceled, Some(Self::CANCELLED), now);
        } else if self.committing {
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
        (self.request, self.status.metrics) = (None, None);
        self.status.state = state;
        self.status.reason = reason.map(bounded_reason);
        self.status.ended_at = Some(now);
        self.events.push(now, Event::Job { state, reason: self.status.reason.clone() });
    }
}

fn bounded_reason(reason: &str) -> String {
    text::head(&fit_to_show(reason), limits::REASON_BYTES)
}

pub(crate) mod as_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Stage, TaskManagerState};

    fn record_of(stages: Vec<Stage>) -> Record {
        let plan = Plan { name: "job".into(), stages, ..Plan::default() };
        Record::new("job".parse().unwrap(), "local", &plan, Timestamp::now())
    }

    #[test]
    fn the_largest_record_fits_in_one_kubernetes_object() {
        let name = "s".repeat(limits::NAME_CHARS);
        let after: Vec<_> = (0..limits::STAGE_LINKS / limits::STAGES).map(|n| 400 + n).collect();
        let stage = Stage { name: name.clone(), after, tasks: 100_000, ..Stage::default() };
        let mut record = record_of(vec![stage; limits::STAGES]);
        let (now, quotes) = (Timestamp::now(), "\"".repeat(3_000));
        let failure = |stderr: String| Failure {
            stage: name.clone(),
            task: 99_999,
            attempt: 99,
            input: Some(quotes.clone()),
            exit_code: Some(1),
            cause: quotes.clone(),
            stdout: quotes.clone(),
            stderr,
        };
        for _ in 0..2 * limits::KEPT_FAILURES {
            record.add_failure(failure("\"".repeat(10_000)), now);
        }
        record.add_failure(failure("\x01".repeat(10 << 20)), now);
        for n in 0..5_000 {
            record.set_stage(n % limits::STAGES, StageState::Resubmitting, n as u32, now);
            let (host, reason) = (Some(name.clone()), Some(quotes[..400].to_owned()));
            let lost = Event::TaskManager { name: name.clone(), state: TaskManagerState::Lost, host, reason };
            record.events.push(now, lost);
        }
        record.status.counters =
            (0..limits::COUNTERS).map(|n| (format!("{n}{}", &quotes[..61]), i64::MIN)).collect();
        record.printed.bytes = vec![0; limits::KEPT_PRINTED_BYTES];
        record.end(JobState::Failed, Some(&quotes), now);

        let (records_in, bytes_in, records_out, bytes_out) = (1 << 40, 1 << 46, 1 << 40, 1 << 46);
        let usage = Usage { records_in, bytes_in, records_out, bytes_out, bytes_spilled: 1 << 46 };
        record.usage = vec![usage; limits::STAGES];

        let size = record.to_json().len() + limits::KEPT_LOG_BYTES + limits::KEPT_CONFIG_BYTES;
        assert!(size < limits::STORED_RECORD_BYTES, "{size} bytes");
    }

    #[test]
    fn an_ended_job_never_changes() {
        let mut record = record_of(vec![Stage::default()]);
        record.end(JobState::Canceled, Some("cancelled"), Timestamp::now());
        let ended = record.clone();
        record.end(JobState::Finished, None, Timestamp::now());
        record.set_waiting(Some("waiting"), Timestamp::now());
        record.set_running(Timestamp::now());
        assert_eq!(record, ended);
        assert_eq!(record.status.stages[0].state, StageState::Canceled);
    }

    #[test]
    fn a_record_from_a_later_release_is_refused_by_name() {
        let problem = Record::from_json(br#"{"formatVersion": 2, "status": 7}"#).unwrap_err();
        assert_eq!(problem.hint.as_deref(), Some("upgrade this launcher"));
    }
}
