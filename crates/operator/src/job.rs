//! Reconciles one LauncherJob. All state is in the cluster, so any replica can do the next reconciliation.

mod status;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::api::DeleteParams;
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};
use launcher_config::options;
use launcher_deployer::Error;
use launcher_deployer::client::{FileTransfer, JobClient, Update};
use launcher_model::{ClientRequest, JobState, Problem, ProblemKind, Record, between};
use launcher_runtime::Backoff;
use launcher_target_kubernetes::{
    ApiError, Cluster, KubernetesDeployer, RUN_ANNOTATION, delete_exactly, is_partly_submitted,
};

use crate::conditions::ConditionType;
use crate::context::Context;
use crate::refusal::Refusal;
use crate::resources::{LauncherJob, LauncherJobStatus, ScheduledLauncherJob};
use crate::submission::{self, TRANSFER_TIMEOUT};
use crate::turns;

/// A change of the record is seen at once. This interval is for what only the pods show.
const HEALTH_INTERVAL: Duration = Duration::from_secs(10);
/// The interval is at least this many times as long as a look takes, up to the longest.
const PAUSE_PER_LOOK: u32 = 100;
const LONGEST_HEALTH_INTERVAL: Duration = Duration::from_secs(60);
/// A job that needs a permit to move files asks for one this often.
const PERMIT_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Argo CD and Flux put one of these labels or annotations on what they apply, and write under one of these names.
const GIT_MARKS: [&str; 4] = [
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
];
const GIT_MANAGERS: [&str; 4] =
    ["argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller"];

struct Reconciler<'a> {
    context: &'a Context,
    cluster: Cluster,
    client: JobClient,
    /// The resource as it was last read or written.
    resource: LauncherJob,
    status: LauncherJobStatus,
}

pub async fn reconcile(context: &Context, resource: LauncherJob) -> Result<Action, ApiError> {
    let cluster = context.cluster_of(&resource);
    let id =
        resource.name_any().parse().map_err(|hint: String| Problem::new("the name is no id").hint(hint))?;
    let client = JobClient::new(Arc::new(KubernetesDeployer::at(cluster.clone())), id, cluster.timeout);
    let status = resource.status.clone().unwrap_or_default();
    let mut reconciler = Reconciler { context, cluster, client, resource, status };
    let action = reconciler.advance().await?;
    reconciler.save().await?;
    context.monitor.note_job(&reconciler.resource, reconciler.status.state);
    if reconciler.status.state.has_ended() { reconciler.expire().await } else { Ok(action) }
}

impl Reconciler<'_> {
    async fn advance(&mut self) -> Result<Action, ApiError> {
        if self.status.state.has_ended() {
            self.status.note_end();
            return Ok(Action::await_change());
        }
        let is_name_taken = self.status.run.is_none() && self.look_for_earlier_submission().await?;
        if self.resource.spec.cancel {
            self.cancel().await?;
            return Ok(Action::await_change());
        }
        // A stop that has begun is completed, even if `suspend` was unset since.
        if self.status.run.is_some()
            && (self.resource.spec.suspend || self.status.conditions.holds(ConditionType::Suspended))
        {
            self.stop().await?;
            if self.status.state.has_ended() {
                return Ok(Action::await_change());
            }
        }
        if self.status.run.is_some() {
            return self.follow().await;
        }
        if self.resource.spec.suspend {
            self.status.suspend();
            return Ok(Action::await_change());
        }
        self.status.conditions.end(ConditionType::Suspended, "Resumed", "the job starts afresh");
        if is_name_taken {
            let problem = Problem::new(format!("another Job is named `{}`", self.client.id));
            return Ok(self.refuse(Refusal::Unavailable(problem.hint("delete it, or rename this resource"))));
        }
        match self.await_turn().await? {
            Some(action) => Ok(action),
            None => self.submit().await,
        }
    }

    /// Returns `None` once the job may be submitted.
    async fn await_turn(&mut self) -> Result<Option<Action>, ApiError> {
        let rules = self.context.rules(self.cluster.namespace());
        let limit = rules.allowance.limits.running_jobs;
        if self.status.has_turn() || (limit.is_none() && !turns::is_serial(&self.resource)) {
            return Ok(None);
        }
        // Its author should not have to wait to hear of a mistake.
        if let Err(problem) = rules.admit(&self.resource.spec, self.client.id.as_str()) {
            return Ok(Some(self.refuse(Refusal::Invalid(problem))));
        }
        let mut turns = self.context.turns.lock().await;
        if let Some(delay) = turns.delay(&self.cluster, &self.resource, limit).await? {
            self.status.queue(&delay.reason);
            return Ok(Some(Action::requeue(delay.look_again_in)));
        }
        self.status.take_turn();
        self.save().await?;
        Ok(None)
    }

    async fn cancel(&mut self) -> Result<(), Problem> {
        match self.own_record().await? {
            Some(_) => self.status.mirror(&self.client.cancel().await.map_err(problem_of)?),
            None => self.status.cancel(),
        }
        Ok(())
    }

    /// Adopts or deletes the Job that an interrupted reconciliation left. Returns whether someone else's Job has the name.
    async fn look_for_earlier_submission(&mut self) -> Result<bool, ApiError> {
        let Some(job) = self.cluster.get::<Job>(self.client.id.as_str()).await? else { return Ok(false) };
        if job.owner_references().iter().all(|owner| Some(&owner.uid) != self.resource.meta().uid.as_ref()) {
            return Ok(true);
        }
        match job.annotations().get(RUN_ANNOTATION) {
            Some(run) if is_partly_submitted(&job) => {
                self.client.deployer.delete(&self.client.id, run).await?
            }
            Some(run) => self.status.accept(run),
            None => return Ok(true),
        }
        Ok(false)
    }

    async fn submit(&mut self) -> Result<Action, ApiError> {
        let fetches = self.resource.spec.files.iter().any(|file| file.url.is_some());
        let permits = if fetches { 1 } else { 0 };
        let Ok(_permit) = self.context.transfers.try_acquire_many(permits) else {
            self.status
                .reason
                .get_or_insert_with(|| "waiting while other jobs' files are fetched".to_owned());
            return Ok(Action::requeue(PERMIT_INTERVAL));
        };
        let prepared = match submission::prepare(self.context, &self.resource, self.client.id.clone()).await {
            Ok(prepared) => prepared,
            Err(refusal) => return Ok(self.refuse(refusal)),
        };
        // This write fails if the resource was edited or suspended in the meantime.
        self.status.spec_digest = Some(self.resource.spec.digest());
        self.save().await?;
        let submission = &prepared.submission;
        Ok(match self.client.deployer.deploy(submission).await {
            Ok(()) => {
                self.context.monitor.count_submission(self.cluster.namespace());
                self.status.accept(&submission.record.run);
                self.status.mirror(&submission.record);
                Action::requeue(HEALTH_INTERVAL)
            }
            // The next reconciliation finds out what was created.
            Err(Error::UnknownOutcome(problem)) => return Err(problem.into()),
            Err(Error::Usage(problem)) => self.refuse(Refusal::Invalid(problem)),
            Err(Error::Cluster(problem)) if problem.kind == ProblemKind::Inadmissible => {
                self.refuse(Refusal::Invalid(problem))
            }
            Err(error) => self.refuse(Refusal::Unavailable(error.problem().clone())),
        })
    }

    fn refuse(&mut self, refusal: Refusal) -> Action {
        // Nobody edits a schedule's job, and one that waited for ever would hold up the schedule.
        let is_scheduled = self
            .resource
            .owner_references()
            .iter()
            .any(|owner| owner.kind == ScheduledLauncherJob::kind(&()));
        match refusal {
            Refusal::Invalid(problem) => {
                self.status.refuse(&problem.to_reason());
                if is_scheduled {
                    self.status.fail(&problem.to_reason());
                }
                Action::await_change()
            }
            Refusal::Unavailable(problem) => {
                self.status.postpone(&problem.to_reason());
                // The time for which the job has waited its turn does not count.
                let since = self.status.conditions.changed_at(ConditionType::Accepted);
                let age = since.map(|since| between(since, Timestamp::now())).unwrap_or_default();
                if is_scheduled && age >= self.context.config.get(&options::START_TIMEOUT) {
                    self.status.fail(&problem.to_reason());
                }
                Action::requeue(Backoff::gentle(Duration::from_secs(1), LONGEST_RETRY).pause_after(age))
            }
        }
    }

    /// Returns `None` if the record has been deleted, or replaced by `run --rerun`.
    async fn own_record(&self) -> Result<Option<Record>, Problem> {
        Ok(self.client.find().await?.filter(|record| Some(&record.run) == self.status.run.as_ref()))
    }

    /// A record with a recent event is explanation enough, so the job's pods and their events are not listed for it.
    async fn lively_record(&self) -> Result<Option<Record>, Problem> {
        let is_lively = |record: &Record| {
            let last_event =
                record.events.since(0).last().map_or(record.status.submitted_at, |event| event.time);
            // A job whose clock is ahead must not count as lively for ever.
            let age = Timestamp::now().duration_since(last_event).unsigned_abs();
            Some(&record.run) == self.status.run.as_ref() && (record.has_ended() || age < HEALTH_INTERVAL / 2)
        };
        Ok(self.client.load().await?.filter(is_lively))
    }

    async fn follow(&mut self) -> Result<Action, ApiError> {
        let began = Instant::now();
        let (record, longest_pause) = match self.lively_record().await? {
            Some(record) => (Some(record), HEALTH_INTERVAL),
            None => (self.own_record().await?, LONGEST_HEALTH_INTERVAL),
        };
        let Some(record) = record else {
            self.status.fail("the job's objects were deleted before it was seen to end");
            return Ok(Action::await_change());
        };
        // A busy API server is asked less often. Otherwise slow starts would cause the load that slows them further.
        let pause = (began.elapsed() * PAUSE_PER_LOOK).clamp(HEALTH_INTERVAL, longest_pause);
        self.status.mirror(&record);
        if matches!(record.request, Some(ClientRequest::SendFiles { .. })) && !record.has_ended() {
            let Ok(_permit) = self.context.transfers.try_acquire() else {
                return Ok(Action::requeue(PERMIT_INTERVAL));
            };
            self.save().await?;
            self.send_files(record).await?;
        }
        Ok(Action::requeue(pause))
    }

    /// Sends files that did not fit in the job's Secret. They are gathered again, so that nothing is held meanwhile.
    async fn send_files(&mut self, record: Record) -> Result<(), Problem> {
        let prepared = match submission::prepare(self.context, &self.resource, self.client.id.clone()).await {
            Ok(prepared) if prepared.submission.record.digest == record.digest => prepared,
            Err(Refusal::Unavailable(problem)) => return Err(problem),
            Ok(_) | Err(Refusal::Invalid(_)) => {
                self.status.mirror(&self.client.cancel().await.map_err(problem_of)?);
                self.status.fail(
                    "the job or its files changed before its JobManager had them; create the resource again",
                );
                return Ok(());
            }
        };
        let mut follower = self.client.follow(record.clone());
        let request_ends = async {
            while let Ok(update) = follower.next().await {
                if matches!(update, Update::Changed(new) if new.request != record.request || new.has_ended())
                {
                    break;
                }
            }
        };

        let files = FileTransfer::new(&self.client, &prepared.submission, &self.context.stores);
        tokio::select! {
            sent = files.serve(record.clone()) => sent.map_err(problem_of),
            _ = tokio::time::timeout(TRANSFER_TIMEOUT, request_ends) => Ok(()),
        }
    }

    /// Stops the job for `suspend`. A job that ends by itself before that keeps its outcome.
    async fn stop(&mut self) -> Result<(), ApiError> {
        let ended = self.own_record().await?.filter(Record::has_ended);
        let is_stopping = self.status.conditions.holds(ConditionType::Suspended);
        if !is_stopping && let Some(record) = ended {
            self.status.mirror(&record);
            return Ok(());
        }
        // From here on, a cancelled record means this stop and not a user's `cancel`.
        self.status.begin_suspension();
        self.save().await?;
        if self.own_record().await?.is_some() {
            let record = self.client.cancel().await.map_err(problem_of)?;
            if record.status.state != JobState::Canceled {
                self.status.mirror(&record);
                return Ok(());
            }
            self.client.deployer.delete(&self.client.id, &record.run).await?;
        }
        self.status.suspend();
        self.save().await
    }

    async fn save(&mut self) -> Result<(), ApiError> {
        self.status.observe(&self.resource);
        if self.resource.status.as_ref() == Some(&self.status) {
            return Ok(());
        }
        let written = self.context.write_status(&self.resource, &self.status).await?;
        let old = std::mem::replace(&mut self.resource, written).status.unwrap_or_default();
        if self.status.state.has_ended() && !old.state.has_ended() {
            self.context.monitor.count_end(self.cluster.namespace(), self.status.state);
        }
        for notice in self.status.conditions.notices_since(&old.conditions) {
            self.context.publish_event(&self.resource, notice).await;
        }
        Ok(())
    }

    /// Deletes the resource once its `ttlSecondsAfterFinished` have passed.
    async fn expire(&self) -> Result<Action, ApiError> {
        let Some((ttl, end)) = self.resource.spec.ttl_seconds_after_finished.zip(self.status.ended_at) else {
            return Ok(Action::await_change());
        };
        let seconds_left = end.as_second() + i64::from(ttl) - Timestamp::now().as_second();
        if seconds_left > 0 {
            return Ok(Action::requeue(Duration::from_secs(seconds_left.unsigned_abs())));
        }
        if !is_held_by_git(&self.resource) {
            delete_exactly(&self.cluster, &self.resource, DeleteParams::background()).await?;
        } else if let Some(run) = &self.status.run {
            self.client.deployer.delete(&self.client.id, run).await?;
        }
        Ok(Action::await_change())
    }
}

/// Such a resource would be created again as soon as it was deleted, and its job would run again.
fn is_held_by_git(resource: &LauncherJob) -> bool {
    let mut keys = resource.labels().keys().chain(resource.annotations().keys());
    let mut managers = resource.managed_fields().iter().filter_map(|fields| fields.manager.as_deref());
    keys.any(|key| GIT_MARKS.contains(&key.as_str()))
        || managers.any(|manager| GIT_MANAGERS.contains(&manager))
}

fn problem_of(error: Error) -> Problem {
    error.problem().clone()
}
