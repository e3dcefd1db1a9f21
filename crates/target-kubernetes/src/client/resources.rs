//! LauncherJobs as a client sees them: before the operator has submitted them, and as the way for an author to end one.

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use launcher_deployer::Requests;
use launcher_model::{EventLog, JobId, JobState, Plan, Problem, Record, Wait};
use serde_json::json;

use crate::api::{ApiError, Cluster, unless_gone};

const PLURAL: &str = "launcherjobs";

pub struct Resources(pub Cluster);

fn kind() -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("launcher.dev", "v1alpha1", "LauncherJob"),
        PLURAL,
    )
}

/// A cluster may lack the operator, and a submitter the right to read its resources.
fn unless_hidden<T: Default>(result: Result<T, ApiError>) -> Result<T, ApiError> {
    match result {
        Err(error) if matches!(error.code, Some(403 | 404)) => Ok(T::default()),
        other => other,
    }
}

impl Resources {
    fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.0.client(), self.0.namespace(), &kind())
    }

    async fn get(&self, id: &JobId) -> Result<Option<DynamicObject>, ApiError> {
        unless_hidden(self.0.call("get", PLURAL, self.api().get(id.as_str())).await.map(Some))
    }

    /// Returns false if there is no such resource, or if someone else's job has its name.
    async fn stands_for_job(&self, id: &JobId) -> Result<bool, ApiError> {
        let Some(resource) = self.get(id).await? else { return Ok(false) };
        let Some(job) = self.0.get::<Job>(id.as_str()).await? else { return Ok(true) };
        Ok(job.owner_references().iter().any(|owner| Some(&owner.uid) == resource.metadata.uid.as_ref()))
    }

    pub async fn placeholders(&self, params: &ListParams) -> Result<Vec<Record>, ApiError> {
        unless_hidden(
            self.0.list_through(&self.api(), PLURAL, params, |resource| placeholder(&resource)).await,
        )
    }

    pub async fn namespaces(&self) -> Result<Vec<String>, ApiError> {
        let everywhere = Api::<DynamicObject>::all_with(self.0.client(), &kind());
        let all = ListParams::default();
        unless_hidden(self.0.list_through(&everywhere, PLURAL, &all, |resource| resource.namespace()).await)
    }
}

#[async_trait]
impl Requests for Resources {
    async fn placeholder(&self, id: &JobId) -> Result<Option<Record>, Problem> {
        Ok(self.get(id).await?.as_ref().and_then(placeholder))
    }

    async fn cancel(&self, id: &JobId) -> Result<bool, Problem> {
        if !self.stands_for_job(id).await? {
            return Ok(false);
        }
        let patch = Patch::Merge(json!({"spec": {"cancel": true}}));
        self.0.call("patch", PLURAL, self.api().patch(id.as_str(), &PatchParams::default(), &patch)).await?;
        Ok(true)
    }

    async fn delete(&self, id: &JobId) -> Result<bool, Problem> {
        if !self.stands_for_job(id).await? {
            return Ok(false);
        }
        unless_gone(
            self.0.call("delete", PLURAL, self.api().delete(id.as_str(), &DeleteParams::background())).await,
        )?;
        Ok(true)
    }
}

/// Returns `None` once the resource has been submitted, since only its record then has the whole truth.
fn placeholder(resource: &DynamicObject) -> Option<Record> {
    let status = &resource.data["status"];
    if !status["run"].is_null() {
        return None;
    }
    let id: JobId = resource.name_any().parse().ok()?;
    let name = resource.data["spec"]["job"]["name"].as_str().unwrap_or(id.as_str()).to_owned();
    let created = resource.creation_timestamp()?.0;
    let plan: Plan = Plan { name, ..Plan::default() };
    let mut record = Record {
        retention_seconds: u64::MAX,
        events: EventLog::default(),
        ..Record::new(id, crate::NAME, &plan, created)
    };
    // A status that is older than the spec may tell of a mistake that has been mended.
    let is_current = status["observedGeneration"].as_i64() == resource.metadata.generation;
    let reason = status["reason"].as_str();
    let ended_at =
        status["endedAt"].as_str().and_then(|time| time.parse::<Timestamp>().ok()).unwrap_or(created);
    let reason = match status["state"].as_str() {
        Some("CANCELED") => {
            record.end(JobState::Canceled, Some(Record::CANCELLED), ended_at);
            return Some(record);
        }
        Some(state @ ("FAILED" | "REFUSED")) if is_current || state == "FAILED" => {
            let reason = format!("the operator has refused it: {}", reason.unwrap_or_default());
            record.end(JobState::Failed, Some(&reason), ended_at);
            return Some(record);
        }
        Some("SUSPENDED") => "its resource is suspended".to_owned(),
        _ => match reason.filter(|_| is_current) {
            Some(reason) => format!("the operator has not submitted it: {reason}"),
            None => "waiting for the operator".to_owned(),
        },
    };
    record.status.reason = Some(reason.clone());
    record.wait = Some(Wait::Submission { reason });
    Some(record)
}
