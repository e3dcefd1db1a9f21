//! The custom resources. Their doc comments are what `kubectl explain` shows.

#![expect(clippy::duplicated_attributes, reason = "several columns have the same type")]

mod schema;

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::{CustomResource, CustomResourceExt};
use launcher_model::{Failure, JobState, StageStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conditions::Conditions;

/// A job that runs once, on a cluster of its own. Its name is the job's id.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "launcher.dev",
    version = "v1alpha1",
    kind = "LauncherJob",
    namespaced,
    status = "LauncherJobStatus",
    shortname = "ljob",
    category = "launcher",
    doc = "A job that runs once, on a cluster of its own.",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Stages", type_ = "string", json_path = ".status.stagesFinished"),
    printcolumn(name = "Tasks", type_ = "string", json_path = ".status.tasksFinished"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason")
)]
#[serde(rename_all = "camelCase")]
pub struct LauncherJobSpec {
    #[schemars(schema_with = "schema::job")]
    pub job: Value,
    /// Values for the job's parameters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    /// The job's folder, from which relative paths start. Unless `job.files` chooses, tasks get all of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub files: Vec<File>,
    /// A pod from which TaskManagers start. The JobManager takes its metadata, placement and shared volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::pod")]
    pub pod_template: Option<Value>,
    /// Replaces `podTemplate` for the JobManager.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::pod")]
    pub job_manager_pod_template: Option<Value>,
    /// Keeps the job from running. One that is running stops, and starts afresh when this is unset.
    #[serde(default)]
    pub suspend: bool,
    /// Cancels the job for good. Its record and its logs stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancel: bool,
    /// Deletes this resource, with the job's record, so long after the job has ended. One that Argo CD or Flux holds loses only the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.content), has(self.configMap), has(self.url)].exists_one(it, it)",
    "message": "give exactly one of content, configMap and url",
}]))]
pub struct File {
    /// Relative to the job's folder.
    #[schemars(length(min = 1, max = 1024))]
    pub path: String,
    /// The file's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,
    /// An http or https address that the operator fetches.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^https?://"))]
    pub url: Option<String>,
    /// The digest that the file at `url` must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,
    /// Whether tasks can run the file.
    #[serde(default)]
    pub executable: bool,
}

/// A ConfigMap in the same namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapSource {
    #[schemars(pattern("^[a-z0-9][-.a-z0-9]*$"))]
    pub name: String,
    /// Without it, `path` is a folder with a file for each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LauncherJobStatus {
    pub observed_generation: Option<i64>,
    pub state: State,
    /// Why the job waits, or why it did not finish.
    pub reason: Option<String>,
    pub submitted_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub stages_finished: Option<String>,
    pub tasks_finished: Option<String>,
    pub stages: Vec<StageStatus>,
    /// The last failed attempts.
    pub failures: Vec<Failure>,
    /// The start of what the job printed.
    pub output: Option<String>,
    pub conditions: Conditions,
    /// Set once the job has been submitted.
    pub run: Option<String>,
    /// Of the spec that was submitted.
    pub spec_digest: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum State {
    #[default]
    Pending,
    Refused,
    Suspended,
    Created,
    Running,
    Finished,
    Failed,
    Canceled,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Pending,
        Self::Refused,
        Self::Suspended,
        Self::Created,
        Self::Running,
        Self::Finished,
        Self::Failed,
        Self::Canceled,
    ];

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Canceled)
    }
}

impl From<JobState> for State {
    fn from(state: JobState) -> Self {
        match state {
            JobState::Created => Self::Created,
            JobState::Running => Self::Running,
            JobState::Finished => Self::Finished,
            JobState::Failed => Self::Failed,
            JobState::Canceled => Self::Canceled,
        }
    }
}

impl LauncherJobSpec {
    /// Of all that cannot change once the job has been submitted.
    pub fn digest(&self) -> String {
        let fixed = Self { suspend: false, cancel: false, ttl_seconds_after_finished: None, ..self.clone() };
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(json!(fixed).to_string().as_bytes()))
    }
}

/// Creates a LauncherJob at each of a schedule's times.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "launcher.dev",
    version = "v1alpha1",
    kind = "ScheduledLauncherJob",
    namespaced,
    status = "ScheduleStatus",
    shortname = "sljob",
    category = "launcher",
    doc = "Creates a LauncherJob at each of a schedule's times.",
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Zone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(name = "Suspend", type_ = "boolean", json_path = ".spec.suspend"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastScheduleTime"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextScheduleTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason")
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    /// Minute, hour, day of the month, month and day of the week, or a name such as `@daily`.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// Such as `Europe/Berlin`.
    #[serde(default = "utc")]
    pub time_zone: String,
    /// What a run does if an earlier one has not ended: it runs too, is skipped, or deletes that one.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// Skips a run that could not start within this time. Unset: the last missed run is made up.
    #[schemars(range(min = 1))]
    pub starting_deadline_seconds: Option<i32>,
    /// Skips runs. Jobs that exist go on.
    #[serde(default)]
    pub suspend: bool,
    /// How many finished jobs are kept.
    #[serde(default = "number::<3>")]
    #[schemars(range(min = 0))]
    pub successful_jobs_history_limit: i32,
    /// How many failed or cancelled jobs are kept.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 0))]
    pub failed_jobs_history_limit: i32,
    /// Parameters that get the run's scheduled time, each in a strftime format such as `%Y-%m-%d`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub time_params: BTreeMap<String, String>,
    /// What is added to the time of `timeParams`. With `-1d`, a run gets the day before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_offset: Option<String>,
    pub job_template: JobTemplate,
}

fn utc() -> String {
    "UTC".to_owned()
}

fn number<const N: i32>() -> i32 {
    N
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Allow,
    Forbid,
    Replace,
}

/// The LauncherJob of each run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct JobTemplate {
    pub metadata: Option<TemplateMetadata>,
    pub spec: LauncherJobSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ScheduleStatus {
    pub observed_generation: Option<i64>,
    /// Why no job is created.
    pub reason: Option<String>,
    /// The jobs that have not ended.
    pub active: Vec<String>,
    pub last_schedule_time: Option<Timestamp>,
    pub last_successful_time: Option<Timestamp>,
    pub next_schedule_time: Option<Timestamp>,
    pub conditions: Conditions,
}

pub fn definitions() -> [Value; 2] {
    // A name becomes a job's id, and a schedule adds a dash and eight digits to its own.
    [(LauncherJob::crd(), 45), (ScheduledLauncherJob::crd(), 36)].map(|(definition, longest_name)| {
        let mut definition = json!(definition);
        schema::finish(&mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], longest_name);
        definition
    })
}
