//! Flink's REST API, by way of the TaskManager that holds its JobManager.

use std::collections::HashMap;
use std::time::Duration;

use launcher_rpc::TaskManagerClient;
use launcher_rpc::proto::RunnerCall;
use launcher_scheduler::TaskManagerId;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::SavepointRequest;
use crate::job::{FlinkRole, Savepoint};
use crate::messages::{FlinkReply, FlinkRequest};

/// Begins each inner exception of a Java stack trace.
pub const CAUSE: &str = "Caused by: ";
const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Rest {
    holder: TaskManagerId,
    client: TaskManagerClient,
    job_path: String,
}

pub struct Observation {
    pub holder: TaskManagerId,
    pub rpc_port: u32,
    pub rest_port: u32,
    pub job: Option<JobDetails>,
    /// The latest first.
    pub exceptions: Vec<Exception>,
    pub savepoint: Option<Savepoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct JobDetails {
    pub name: String,
    pub state: String,
    job_type: Option<String>,
    /// Parents first.
    pub vertices: Vec<Vertex>,
    pub plan: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub id: String,
    pub name: String,
    /// -1 until Flink has decided it.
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

impl Rest {
    pub fn new(holder: TaskManagerId, client: TaskManagerClient, job_id: &str) -> Self {
        Self { holder, client, job_path: format!("/jobs/{job_id}") }
    }

    /// `None` if the TaskManager does not answer. What Flink does not answer is left empty.
    pub async fn observe(mut self, cancel: bool, savepoint: Option<SavepointRequest>) -> Option<Observation> {
        if cancel {
            self.call("PATCH", "?mode=cancel", None).await;
        }
        // These come first, so that the job has every vertex that they name.
        let mut history =
            self.call("GET", "/exceptions?maxExceptions=10", None).await.map(parse).unwrap_or_default();
        let exceptions = serde_json::from_value(
            history.pointer_mut("/exceptionHistory/entries").map(Value::take).unwrap_or_default(),
        );
        let reply = self.call("GET", "", None).await?;
        let job: Option<JobDetails> = serde_json::from_str(&reply.body).ok();
        let savepoint = match savepoint {
            Some(request) => self.savepoint(request, job.is_some()).await,
            None => None,
        };
        let (holder, FlinkReply { rpc_port, rest_port, .. }) = (self.holder, reply);
        Some(Observation {
            holder,
            rpc_port,
            rest_port,
            job,
            exceptions: exceptions.unwrap_or_default(),
            savepoint,
        })
    }

    /// Triggers it unless Flink knows of it. `None` until it has ended.
    async fn savepoint(&mut self, request: SavepointRequest, job_exists: bool) -> Option<Savepoint> {
        let SavepointRequest { trigger, folder, format, stop, drain } = request;
        let reply = self.call("GET", &format!("/savepoints/{trigger}"), None).await?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        if reply.status == 404 && job_exists {
            let (path, mut body) = match stop {
                true => ("/stop", json!({"targetDirectory": folder, "drain": drain})),
                false => ("/savepoints", json!({"target-directory": folder})),
            };
            (body["triggerId"], body["formatType"]) = (json!(trigger), json!(format));
            let refusal = self
                .call("POST", path, Some(body))
                .await
                .filter(|reply| (400..=500).contains(&reply.status))?;
            let error =
                parse(refusal)["errors"].as_array()?.last().and_then(text).map(|trace| root_cause(&trace));
            return Some(Savepoint { trigger, path: None, error });
        }
        let state = Some(parse(reply)).filter(|state| state["status"]["id"] == "COMPLETED")?;
        let error = text(&state["operation"]["failure-cause"]["stack-trace"]).map(|trace| root_cause(&trace));
        Some(Savepoint { trigger, path: text(&state["operation"]["location"]), error })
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
        let reply = tokio::time::timeout(TIMEOUT, self.client.call_runner(call)).await.ok()?.ok()?;
        serde_json::from_slice(&reply.into_inner().data).ok()
    }
}

fn parse(reply: FlinkReply) -> Value {
    serde_json::from_str(&reply.body).unwrap_or_default()
}

fn root_cause(trace: &str) -> String {
    let innermost = trace.lines().rev().find_map(|line| line.strip_prefix(CAUSE));
    innermost.or(trace.lines().next()).unwrap_or_default().to_owned()
}

impl Exception {
    /// The one that ends a job names no task, but comes with the task's own.
    pub fn task_name(&self) -> Option<&str> {
        self.task_name.as_deref().or_else(|| self.concurrent_exceptions.iter().find_map(Self::task_name))
    }

    pub fn root_cause(&self) -> String {
        root_cause(&self.stacktrace)
    }

    /// From the innermost exception on.
    pub fn root_trace(&self) -> &str {
        self.stacktrace.rsplit(&format!("\n{CAUSE}")).next().unwrap_or_default()
    }
}

impl JobDetails {
    pub fn is_batch(&self) -> bool {
        self.job_type.as_deref() == Some("BATCH")
    }

    pub fn is_working(&self) -> bool {
        self.state == "RUNNING" && self.vertices.iter().any(|vertex| vertex.status == "RUNNING")
    }

    /// How many it can use. A stream needs all its groups of vertices at once, and a batch one after another.
    pub fn slots(&self) -> u32 {
        let mut groups = HashMap::new();
        for vertex in &self.vertices {
            let widest = groups.entry(&vertex.slot_sharing_group_id).or_insert(0);
            *widest = vertex.total().max(*widest);
        }
        groups.into_values().fold(0, if self.is_batch() { u32::max } else { u32::saturating_add })
    }
}

impl Vertex {
    pub fn total(&self) -> u32 {
        self.parallelism.try_into().unwrap_or(0)
    }

    pub fn count(&self, states: &[&str]) -> u32 {
        states
            .iter()
            .filter_map(|state| self.tasks.get(*state))
            .fold(0, |sum, &tasks| sum.saturating_add(tasks))
    }
}
