//! Calls Flink's REST API, through the TaskManager on which Flink's JobManager runs.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use launcher_platform::PageSource;
use launcher_rpc::TaskManagerClient;
use launcher_rpc::proto::{Page, RunnerCall};
use launcher_scheduler::TaskManagerId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::FlinkJobState;
use crate::exception::{CAUSED_BY, root_cause};
use crate::job::{FlinkRole, Savepoint};
use crate::messages::{FlinkReply, FlinkRequest};
use crate::savepoint::SavepointRequest;

const CALL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct RestClient {
    pub task_manager: TaskManagerId,
    pub client: TaskManagerClient,
}

/// What one poll is to do.
pub struct Poll {
    /// These are the jobs that are known, each with whether it needs no further look.
    pub jobs: IndexMap<String, bool>,
    pub cancels: bool,
    /// The request comes with the id of its job.
    pub savepoint: Option<(String, SavepointRequest)>,
}

/// What one poll has learned from Flink.
pub struct Observation {
    pub task_manager: TaskManagerId,
    pub rpc_port: u32,
    pub rest_port: u32,
    pub jobs: Vec<ObservedJob>,
    pub savepoint: Option<Savepoint>,
}

pub struct ObservedJob {
    pub id: String,
    pub details: JobDetails,
    /// The latest exception comes first.
    pub exceptions: Vec<Exception>,
}

#[derive(Default, Deserialize)]
struct Overview {
    jobs: Vec<ListedJob>,
}

#[derive(Deserialize)]
struct ListedJob {
    jid: String,
    #[serde(rename = "start-time")]
    start_time: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct JobDetails {
    pub name: String,
    pub state: FlinkJobState,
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
    /// Returns `None` if the TaskManager does not answer. What Flink does not answer is left out.
    pub async fn observe(self, poll: Poll) -> Option<Observation> {
        let FlinkReply { body, rpc_port, rest_port, .. } = self.call("GET", "/jobs/overview", None).await?;
        let mut listed = serde_json::from_slice::<Overview>(&body).unwrap_or_default().jobs;
        listed.sort_by_key(|job| job.start_time);
        let mut known = poll.jobs;
        for job in listed {
            known.entry(job.jid).or_insert(false);
        }
        let mut jobs = Vec::new();
        for (id, _) in known.iter().filter(|(_, is_settled)| !**is_settled) {
            if poll.cancels {
                self.call("PATCH", &format!("/jobs/{id}?mode=cancel"), None).await;
            }
            jobs.extend(self.observe_job(id.clone()).await);
        }
        let mut savepoint = None;
        if let Some((id, request)) = poll.savepoint {
            // Flink refuses a savepoint of a job that has ended, and that is the answer then.
            let job_exists = known.get(&id) == Some(&true) || jobs.iter().any(|job| job.id == id);
            savepoint = self.savepoint(&id, request, job_exists).await;
        }
        Some(Observation { task_manager: self.task_manager, rpc_port, rest_port, jobs, savepoint })
    }

    async fn observe_job(&self, id: String) -> Option<ObservedJob> {
        // The exceptions are read before the job, so that the job has every vertex that they name.
        let mut exceptions = self.exceptions(&id).await.unwrap_or_default();
        let reply = self.call("GET", &format!("/jobs/{id}"), None).await?;
        let details: JobDetails = serde_json::from_slice(&reply.body).ok()?;
        // A job that has ended is not looked at again, and it may have failed between the two calls.
        if details.state == FlinkJobState::Failed {
            exceptions = self.exceptions(&id).await?;
        }
        Some(ObservedJob { id, details, exceptions })
    }

    async fn exceptions(&self, job: &str) -> Option<Vec<Exception>> {
        let mut history =
            parse(self.call("GET", &format!("/jobs/{job}/exceptions?maxExceptions=10"), None).await?);
        let entries = history.pointer_mut("/exceptionHistory/entries")?.take();
        serde_json::from_value(entries).ok()
    }

    /// Triggers the savepoint unless Flink knows of it. Returns `None` until it has succeeded or failed.
    async fn savepoint(&self, job: &str, request: SavepointRequest, job_exists: bool) -> Option<Savepoint> {
        let reply = self.call("GET", &format!("/jobs/{job}/savepoints/{}", request.trigger), None).await?;
        if reply.status == 404 && job_exists {
            return self.trigger_savepoint(job, request).await;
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
    async fn trigger_savepoint(&self, job: &str, request: SavepointRequest) -> Option<Savepoint> {
        let SavepointRequest { trigger, folder, format, stop, drain } = request;
        let (path, mut body) = if stop {
            ("/stop", json!({"targetDirectory": folder, "drain": drain}))
        } else {
            ("/savepoints", json!({"target-directory": folder}))
        };
        body["triggerId"] = json!(trigger);
        body["formatType"] = json!(format);
        let reply = self.call("POST", &format!("/jobs/{job}{path}"), Some(body)).await?;
        let is_refused = (400..=500).contains(&reply.status);
        if !is_refused {
            return None;
        }
        let refusal = parse(reply);
        let trace = refusal["errors"].as_array()?.last().and_then(Value::as_str);
        Some(Savepoint { trigger, path: None, error: trace.map(root_cause) })
    }

    async fn call(&self, method: &str, path: &str, body: Option<Value>) -> Option<FlinkReply> {
        let request = FlinkRequest {
            method: method.to_owned(),
            path: path.to_owned(),
            body: body.map(|body| body.to_string()).unwrap_or_default(),
        };
        let call = RunnerCall {
            stage: FlinkRole::JobManager.stage() as u32,
            data: postcard::to_stdvec(&request).ok()?.into(),
        };
        let reply =
            tokio::time::timeout(CALL_TIMEOUT, self.client.clone().call_runner(call)).await.ok()?.ok()?;
        postcard::from_bytes(&reply.into_inner().data).ok()
    }
}

#[async_trait]
impl PageSource for RestClient {
    async fn get(&self, path: &str) -> Option<Page> {
        if !only_reads(path) {
            let body = "This page only shows the job. `launcher cancel` and `launcher stop` end it.\n".into();
            return Some(Page { status: 403, content_type: "text/plain".to_owned(), body });
        }
        let FlinkReply { status, content_type, body, .. } = self.call("GET", path, None).await?;
        (status != 0).then(|| Page { status, content_type, body: body.into() })
    }
}

/// Flink ends a job on a GET of `yarn-cancel` or `yarn-stop`. Escapes could spell those, so a path may have none.
fn only_reads(path_and_query: &str) -> bool {
    let path = path_and_query.split('?').next().unwrap_or_default();
    let is_plain = path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'%');
    is_plain && !path.contains("yarn-cancel") && !path.contains("yarn-stop")
}

fn parse(reply: FlinkReply) -> Value {
    serde_json::from_slice(&reply.body).unwrap_or_default()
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
        self.plan["type"] == "BATCH"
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
