//! Brings one ScheduledLauncherJob up to date: starts the run that is due, and prunes the ended ones.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DeleteParams, ListParams};
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};
use launcher_model::{Problem, between};
use launcher_target_kubernetes::{ApiError, Cluster, delete_exactly};

use crate::conditions::{ConditionType, Notice, whole_seconds};
use crate::context::Context;
use crate::resources::{ConcurrencyPolicy, LauncherJob, ScheduleStatus, ScheduledLauncherJob, State};
use crate::timetable::{Due, Timetable};
use crate::turns::SERIAL_ANNOTATION;

/// A schedule's jobs carry its name in this label.
pub const SCHEDULE_LABEL: &str = "launcher.dev/schedule";
/// A timer misses a change of the clock and the time for which the machine slept, so long waits are split up.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);
const RETRY_PAUSE: Duration = Duration::from_secs(10);

struct Reconciler<'a> {
    cluster: Cluster,
    schedule: &'a ScheduledLauncherJob,
    /// The schedule's jobs, with the oldest first.
    jobs: Vec<LauncherJob>,
    status: ScheduleStatus,
    notices: Vec<Notice>,
}

pub async fn reconcile(context: &Context, schedule: ScheduledLauncherJob) -> Result<Action, ApiError> {
    let cluster = context.cluster_of(&schedule);
    let labelled = ListParams::default().labels(&format!("{SCHEDULE_LABEL}={}", schedule.name_any()));
    let mut jobs = cluster.list::<LauncherJob>(&labelled).await?;
    jobs.retain(|job| {
        job.owner_references().iter().any(|owner| Some(&owner.uid) == schedule.meta().uid.as_ref())
    });
    jobs.sort_by_key(ResourceExt::name_any);
    let old = schedule.status.clone().unwrap_or_default();
    let mut reconciler =
        Reconciler { cluster, schedule: &schedule, jobs, status: old.clone(), notices: Vec::new() };

    let action = reconciler.advance(context, whole_seconds(Timestamp::now())).await;
    reconciler.summarize_jobs();
    if reconciler.status != old {
        context.write_status(&schedule, &reconciler.status).await?;
    }
    let mut notices = reconciler.status.conditions.notices_since(&old.conditions);
    notices.append(&mut reconciler.notices);
    for notice in notices {
        context.publish_event(&schedule, notice).await;
    }
    reconciler.prune().await?;
    Ok(action)
}

fn state_of(job: &LauncherJob) -> State {
    job.status.as_ref().map(|status| status.state).unwrap_or_default()
}

impl<'a> Reconciler<'a> {
    /// Checks the schedule and the job that it would create. Returns its timetable and the time of its next run.
    fn validate(&self, context: &Context, now: Timestamp) -> Result<(Timetable<'a>, Timestamp), Problem> {
        let timetable = Timetable::new(&self.schedule.spec)?;
        let next = timetable.next_after(now)?;
        let job = job_at(self.schedule, next, &timetable)?;
        context
            .rules(self.cluster.namespace())
            .admit(&job.spec, &self.schedule.name_any())
            .map_err(in_template)?;
        Ok((timetable, next))
    }

    /// Returns the time of the run that the schedule has been waiting for.
    fn awaited_run(&self, timetable: &Timetable<'_>) -> Option<Timestamp> {
        match &self.schedule.status {
            Some(status) => status.next_schedule_time,
            // A schedule that was created while no operator ran has been waiting since then.
            None => timetable.next_after(self.schedule.creation_timestamp()?.0).ok(),
        }
    }

    async fn advance(&mut self, context: &Context, now: Timestamp) -> Action {
        let schedule = self.schedule;
        let (timetable, next) = match self.validate(context, now) {
            Ok(checked) => checked,
            Err(problem) => {
                self.status.next_schedule_time = None;
                self.refuse("Invalid", &problem);
                return Action::await_change();
            }
        };
        let due = match self.awaited_run(&timetable) {
            Some(awaited) if !schedule.spec.suspend => timetable.due(awaited, now),
            _ => Due::Nothing,
        };
        match due {
            Due::Nothing => {}
            Due::TooLate(time) => {
                let message = format!("the run of {time} is skipped: `startingDeadlineSeconds` has passed");
                self.notices.push(Notice::warning("RunMissed", message));
            }
            Due::Run(time) => {
                if let Err(problem) = self.start(time, &timetable).await {
                    self.status.next_schedule_time = Some(time);
                    self.refuse("Unavailable", &problem);
                    return Action::requeue(RETRY_PAUSE);
                }
            }
        }
        self.status.reason = None;
        self.status.conditions.set(
            ConditionType::Accepted,
            true,
            "Valid",
            "the schedule and its job are valid",
        );
        if schedule.spec.suspend {
            self.status.next_schedule_time = None;
            self.status.conditions.set(ConditionType::Suspended, true, "Suspended", "runs are skipped");
            return Action::await_change();
        }
        self.status.next_schedule_time = Some(next);
        self.status.conditions.end(ConditionType::Suspended, "Resumed", "runs start again");
        Action::requeue(between(Timestamp::now(), next).min(LONGEST_SLEEP))
    }

    fn refuse(&mut self, cause: &str, problem: &Problem) {
        self.status.reason = Some(problem.to_reason());
        self.status.conditions.set(ConditionType::Accepted, false, cause, &problem.to_reason());
    }

    async fn start(&mut self, time: Timestamp, timetable: &Timetable<'_>) -> Result<(), Problem> {
        let mut job = job_at(self.schedule, time, timetable)?;
        if let Some(mut owner) = self.schedule.controller_owner_ref(&()) {
            // Blocking the owner's deletion would take one more right.
            owner.block_owner_deletion = None;
            job.owner_references_mut().push(owner);
        }
        let name = job.name_any();
        if self.jobs.iter().all(|other| other.name_any() != name) {
            let is_active = |job: &LauncherJob| !state_of(job).has_ended();
            for earlier in self.jobs.iter().filter(|job| is_active(job)) {
                let earlier_name = earlier.name_any();
                match self.schedule.spec.concurrency_policy {
                    ConcurrencyPolicy::Allow => break,
                    ConcurrencyPolicy::Forbid => {
                        let message = format!("the run of {time} is skipped: {earlier_name} has not ended");
                        self.notices.push(Notice::warning("RunSkipped", message));
                        return Ok(());
                    }
                    ConcurrencyPolicy::Replace => {
                        delete_exactly(&self.cluster, earlier, DeleteParams::background()).await?;
                        self.notices.push(Notice::normal("JobReplaced", format!("deleted {earlier_name}")));
                    }
                }
            }
            if self.schedule.spec.concurrency_policy == ConcurrencyPolicy::Replace {
                self.jobs.retain(|job| !is_active(job));
            }
            let taken = || Problem::new(format!("another LauncherJob is named `{name}`")).hint("delete it");
            self.jobs.push(self.cluster.create(&job).await?.ok_or_else(taken)?);
            self.notices.push(Notice::normal("JobCreated", format!("created {name}")));
        }
        self.status.last_schedule_time = Some(time);
        Ok(())
    }

    fn summarize_jobs(&mut self) {
        let statuses = self.jobs.iter().filter_map(|job| job.status.as_ref());
        let last_success = statuses
            .filter(|status| status.state == State::Finished)
            .filter_map(|status| status.ended_at)
            .max();
        self.status.last_successful_time = self.status.last_successful_time.max(last_success);
        self.status.active =
            self.jobs.iter().filter(|job| !state_of(job).has_ended()).map(ResourceExt::name_any).collect();
        self.status.observed_generation = self.schedule.metadata.generation;
    }

    async fn prune(&self) -> Result<(), ApiError> {
        let spec = &self.schedule.spec;
        let ended = self.jobs.iter().filter(|job| state_of(job).has_ended());
        let (finished, failed): (Vec<_>, Vec<_>) = ended.partition(|job| state_of(job) == State::Finished);
        for (jobs, limit) in
            [(finished, spec.successful_jobs_history_limit), (failed, spec.failed_jobs_history_limit)]
        {
            for job in &jobs[..jobs.len().saturating_sub(limit as usize)] {
                delete_exactly(&self.cluster, *job, DeleteParams::background()).await?;
            }
        }
        Ok(())
    }
}

/// The job's name comes from the time, so no run is created twice.
pub fn job_at(
    schedule: &ScheduledLauncherJob,
    time: Timestamp,
    timetable: &Timetable<'_>,
) -> Result<LauncherJob, Problem> {
    let name = schedule.name_any();
    let template = schedule.spec.job_template.clone();
    let mut job = LauncherJob::new(&format!("{name}-{}", time.as_second() / 60), template.spec);
    job.spec.params.extend(timetable.params(time)?);
    let metadata = template.metadata.unwrap_or_default();
    job.metadata.labels = metadata.labels;
    job.metadata.annotations = metadata.annotations;
    job.labels_mut().insert(SCHEDULE_LABEL.to_owned(), name);
    // The policy itself does not see the runs that were started by hand.
    if schedule.spec.concurrency_policy != ConcurrencyPolicy::Allow {
        job.annotations_mut().insert(SERIAL_ANNOTATION.to_owned(), "true".to_owned());
    }
    Ok(job)
}

/// Moves a problem's place from a job's `spec` to where that is in a schedule.
pub fn in_template(mut problem: Problem) -> Problem {
    if let Some(place) = &mut problem.place {
        place.file = format!("spec.jobTemplate.{}", place.file.display()).into();
    }
    problem
}
