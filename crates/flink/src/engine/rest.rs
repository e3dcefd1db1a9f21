//! Calls Flink's REST API, through the TaskManager on which Flink's JobManager runs.

use std::collections::HashMap;
use std::time::Duration;

use launcher_rpc::TaskManagerClient;
use launcher_rpc::proto::RunnerCall;
use launcher_scheduler::TaskManagerId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::FlinkJobState;
use crate::job::{FlinkRole, Savepoint};
use crate::messages::{FlinkReply, FlinkRequest};
use crate::savepoint::SavepointRequest;

/// This begins each inner exception of a Java stack trace.
pub const CAUSED_BY: &str = "Caused by: ";
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

pub struct RestClient {
    task_manager: TaskManagerId,
    client: TaskManagerClient,
    job_path: String,
}

/// What one poll has learned from Flink.
pub struct Observation {
    pub task_manager: TaskManagerId,
    pub rpc_port: u32,
    pub rest_port: u32,
    pub job: Option<JobDetails>,
    /// The latest exception comes first.
    pub exceptions: Vec<Exception>,
    pub savepoint: Option<Savepoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct JobDetails {
    pub name: String,
    pub state: FlinkJobState,
    job_type: Option<String>,
    /// Each vertex comes after its parents.
    pub vertices: Vec<Vertex>,
    pub plan: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub id: String,
    pub name: String,
    /// This is -1 until Flink has decided it.
    pub parallelism: i64,
    pub status: String,
    #[serde(rename = "start-time")]
    pub start_time: i64,
    pub tasks: HashMap<String, u32>,
    slot_sharing_group_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    pub timestamp: i64,
    pub stacktrace: String,
    task_name: Option<String>,
    #[serde(default)]
    concurrent_exceptions: Vec<Exception>,
}

impl RestClient {
    pub fn new(task_manager: TaskManagerId, client: TaskManagerClient, job_id: &str) -> Self {
        Self { task_manager, client, job_path: format!("/jobs/{job_id}") }
    }

    /// Returns `None` if the TaskManager does not answer. What Flink does not answer is left empty.
    pub async fn observe(mut self, cancel: bool, savepoint: Option<SavepointRequest>) -> Option<Observation> {
        if cancel {
            self.call("PATCH", "?mode=cancel", None).await;
        }
        // The exceptions are read before the job, so that the job has every vertex that they name.
        let exceptions = self.exceptions().await.unwrap_or_default();
        let reply = self.call("GET", "", None).await?;
        let job: Option<JobDetails> = serde_json::from_str(&reply.body).ok();
        let savepoint = match savepoint {
            Some(request) => self.savepoint(request, job.is_some()).await,
            None => None,
        };
        let FlinkReply { rpc_port, rest_port, .. } = reply;
        Some(Observation { task_manager: self.task_manager, rpc_port, rest_port, job, exceptions, savepoint })
    }

    async fn exceptions(&mut self) -> Option<Vec<Exception>> {
        let mut history = parse(self.call("GET", "/exceptions?maxExceptions=10", None).await?);
        let entries = history.pointer_mut("/exceptionHistory/entries")?.take();
        serde_json::from_value(entries).ok()
    }

    /// Triggers the savepoint unless Flink knows of it. Returns `None` until it has succeeded or failed.
    async fn savepoint(&mut self, request: SavepointRequest, job_exists: bool) -> Option<Savepoint> {
        let reply = self.call("GET", &format!("/savepoints/{}", request.trigger), None).await?;
        if reply.status == 404 && job_exists {
            return self.trigger_savepoint(request).await;
        }
        let progress = parse(reply);
        if progress["status"]["id"] != "COMPLETED" {
            return None;
        }
        let operation = &progress["operation"];
        Some(Savepoint {
            trigger: request.trigger,
            path: operation["location"].as_str().map(str::to_owned),
            error: operation["failure-cause"]["stack-trace"].as_str().map(root_cause),
        })
    }

    /// Returns a failed savepoint if Flink refuses the request. Otherwise a later poll finds the result.
    async fn trigger_savepoint(&mut self, request: SavepointRequest) -> Option<Savepoint> {
        let SavepointRequest { trigger, folder, format, stop, drain } = request;
        let (path, mut body) = if stop {
            ("/stop", json!({"targetDirectory": folder, "drain": drain}))
        } else {
            ("/savepoints", json!({"target-directory": folder}))
        };
        body["triggerId"] = json!(trigger);
        body["formatType"] = json!(format);
        let reply = self.call("POST", path, Some(body)).await?;
        let is_refused = (400..=500).contains(&reply.status);
        if !is_refused {
            return None;
        }
        let refusal = parse(reply);
        let trace = refusal["errors"].as_array()?.last().and_then(Value::as_str);
        Some(Savepoint { trigger, path: None, error: trace.map(root_cause) })
    }

    async fn call(&mut self, method: &str, rest_of_path: &str, body: Option<Value>) -> Option<FlinkReply> {
        let request = FlinkRequest {
            method: method.to_owned(),
            path: format!("{}{rest_of_path}", self.job_path),
            body: body.map(|body| body.to_string()).unwrap_or_default(),
        };
        let call = RunnerCall {
            stage: FlinkRole::JobManager.stage() as u32,
            data: json!(request).to_string().into(),
        };
        let reply = tokio::time::timeout(CALL_TIMEOUT, self.client.call_runner(call)).await.ok()?.ok()?;
        serde_json::from_slice(&reply.into_inner().data).ok()
    }
}

fn parse(reply: FlinkReply) -> Value {
    serde_json::from_str(&reply.body).unwrap_or_default()
}

fn root_cause(trace: &str) -> String {
    let innermost = trace.lines().rev().find_map(|line| line.strip_prefix(CAUSED_BY));
    innermost.or(trace.lines().next()).unwrap_or_default().to_owned()
}

impl Exception {
    /// The exception that ends a job names no task, but one of its concurrent exceptions does.
    pub fn task_name(&self) -> Option<&str> {
        self.task_name.as_deref().or_else(|| self.concurrent_exceptions.iter().find_map(Self::task_name))
    }

    pub fn root_cause(&self) -> String {
        root_cause(&self.stacktrace)
    }

    /// Returns the stack trace of the innermost exception.
    pub fn root_trace(&self) -> &str {
        self.stacktrace.rsplit(&format!("\n{CAUSED_BY}")).next().unwrap_or_default()
    }
}

impl JobDetails {
    pub fn is_batch(&self) -> bool {
        self.job_type.as_deref() == Some("BATCH")
    }

    pub fn is_working(&self) -> bool {
        self.state == FlinkJobState::Running && self.vertices.iter().any(|vertex| vertex.status == "RUNNING")
    }

    /// Returns how many slots the job can use. A streaming job runs all its slot sharing groups at once, and a batch
    /// job can run one after another.
    pub fn slots(&self) -> u32 {
        let mut groups = HashMap::new();
        for vertex in &self.vertices {
            let widest = groups.entry(&vertex.slot_sharing_group_id).or_insert(0);
            *widest = vertex.total().max(*widest);
        }
        let widths = groups.into_values();
        if self.is_batch() { widths.max().unwrap_or(0) } else { widths.fold(0, u32::saturating_add) }
    }
}

impl Vertex {
    pub fn total(&self) -> u32 {
        self.parallelism.try_into().unwrap_or(0)
    }

    /// Returns how many of the vertex's tasks are in one of these execution states.
    pub fn count(&self, states: &[&str]) -> u32 {
        states
            .iter()
            .filter_map(|state| self.tasks.get(*state))
            .fold(0, |sum, &tasks| sum.saturating_add(tasks))
    }
}
