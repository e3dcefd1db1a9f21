//! Runs a Flink job from our JobManager. Flink schedules the job; we supply its processes, and mirror its state into
//! the record.
//!
//! Flink's JobManager runs the jar's `main`. It therefore runs on one of our TaskManagers, where the user's code
//! cannot reach our JobManager's credentials.

mod jobs;
mod processes;
mod rest;
mod stages;
mod state;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt};
use jiff::Timestamp;
use launcher_jobmanager::{Ending, Engine, Fatal, Fleet, FleetEvent, JobManager, Start, TaskLog};
use launcher_model::{Plan, Record, TaskError, Wait, limits, text};
use launcher_rpc::proto;

use self::jobs::Jobs;
use self::processes::{Exit, Processes};
use self::rest::{Observation, Poll, RestClient};
use self::state::FlinkJobState;
use crate::job::{FlinkJob, FlinkRole, FlinkStatus, Savepoint};
use crate::savepoint::SavepointRequest;

/// How long Flink gets to cancel the job in good order.
const CANCEL_GRACE: Duration = Duration::from_secs(7);
const POLL_INTERVAL: Duration = Duration::from_millis(400);

pub struct FlinkEngine;

#[async_trait]
impl Engine for FlinkEngine {
    async fn run(&self, job: &JobManager, start: Start<'_>, log: &mut TaskLog) -> Result<Ending, Fatal> {
        start.fleet.set_package(start.package);
        log.keep_newest();
        execute(job, start.fleet, &start.plan, log).await
    }

    fn cancel_grace(&self) -> Duration {
        CANCEL_GRACE
    }
}

struct JobMonitor<'a> {
    job: &'a JobManager,
    fleet: Fleet<'a>,
    processes: Processes,
    jobs: Jobs,
    allows_several_jobs: bool,
    /// This is the trigger of the latest request for a savepoint, and the job that it went to.
    savepoint_job: Option<(String, String)>,
    /// This is the root cause of the latest exception that the REST API has shown.
    exception: Option<String>,
}

async fn execute(
    job: &JobManager,
    fleet: Fleet<'_>,
    plan: &Plan,
    log: &mut TaskLog,
) -> Result<Ending, Fatal> {
    let job_id = job.journal.read(|record| FlinkStatus::of(&record.status)).unwrap_or_default().job_id;
    let flink = FlinkJob::of(plan);
    let mut jobs = Jobs::default();
    if !flink.allows_several_jobs {
        jobs.expect(&job_id);
    }
    let mut monitor = JobMonitor {
        job,
        fleet,
        processes: Processes::new(job, &flink, &job_id),
        jobs,
        allows_several_jobs: flink.allows_several_jobs,
        savepoint_job: None,
        exception: None,
    };
    let mut poll = monitor.poll(Duration::ZERO);
    let exit = loop {
        tokio::select! {
            event = monitor.fleet.next() => match event? {
                FleetEvent::Log(lines) => {
                    monitor.scan_log(&lines);
                    log.append(plan, lines);
                }
                FleetEvent::Input(input) => monitor.processes.handle(input, job)?,
                FleetEvent::Check | FleetEvent::Progress(_) | FleetEvent::Restored(_) => {}
            },
            observation = &mut poll => {
                monitor.apply(observation);
                poll = monitor.poll(POLL_INTERVAL);
                monitor.report_wait();
            }
        }
        if job.journal.is_cancelled() {
            match monitor.jobs.state() {
                // Flink has no job yet that it could cancel.
                None => return Ok(Ending::Canceled),
                // `main` may be about to execute another job.
                Some(FlinkJobState::Finished)
                    if monitor.allows_several_jobs && !monitor.processes.has_exited() =>
                {
                    return Ok(Ending::Canceled);
                }
                // Flink has committed its output, and only the rest of `main` is cut short.
                Some(FlinkJobState::Finished) => break Exit::Succeeded,
                Some(_) => {}
            }
        }
        let slots = monitor.jobs.slots();
        if let Some(exit) = monitor.processes.keep_running(&mut monitor.fleet, job, slots).await {
            break exit;
        }
    };
    // The call in flight may hold a savepoint's path, which Flink gives out only once before it ends.
    monitor.apply(poll.await);
    let last = monitor.poll(Duration::ZERO).await;
    monitor.apply(last);
    Ok(monitor.conclude(exit))
}

impl JobMonitor<'_> {
    /// Returns `None` while no connected TaskManager has the role of Flink's JobManager.
    fn rest_client(&self) -> Option<RestClient> {
        let task_manager = self.processes.job_manager()?;
        let client = self.fleet.connection(task_manager)?.client()?;
        Some(RestClient { task_manager, client })
    }

    fn poll(&mut self, pause: Duration) -> BoxFuture<'static, Option<Observation>> {
        let rest = self.rest_client();
        if let Some(rest) = &rest {
            self.job.host.engine_page.set(Arc::new(rest.clone()));
        }
        let poll = Poll {
            jobs: self.jobs.known(),
            cancels: self.job.journal.is_cancelled(),
            savepoint: self.open_savepoint(),
        };
        async move {
            tokio::time::sleep(pause).await;
            rest?.observe(poll).await
        }
        .boxed()
    }

    /// Returns the request that Flink has yet to answer, and its job. That stays the same, though `main` may go on.
    fn open_savepoint(&mut self) -> Option<(String, SavepointRequest)> {
        let request = self.job.journal.read_stored(SavepointRequest::open_in)?;
        if let Some((trigger, id)) = &self.savepoint_job
            && *trigger == request.trigger
        {
            return Some((id.clone(), request));
        }
        let running: Vec<_> = self.jobs.running().map(|(id, _)| id).collect();
        let id = match running[..] {
            [] if self.allows_several_jobs => return None,
            [] => self.jobs.latest()?,
            [only] => only,
            _ => {
                let error =
                    Some(format!("the application runs {} jobs, and a savepoint is of one", running.len()));
                self.job.journal.edit(|record| {
                    store_savepoint(record, Savepoint { trigger: request.trigger, path: None, error })
                });
                return None;
            }
        };
        self.savepoint_job = Some((request.trigger.clone(), id.to_owned()));
        Some((id.to_owned(), request))
    }

    fn apply(&mut self, observation: Option<Observation>) {
        let Some(Observation { task_manager, rpc_port, rest_port, jobs, savepoint }) = observation else {
            return;
        };
        let journal = &self.job.journal;
        let mut record = journal.read(Clone::clone);
        let mut flink = FlinkStatus::of(&record.status).unwrap_or_default();
        if let Some(connection) = self.fleet.connection(task_manager) {
            self.processes.locate_job_manager(
                task_manager,
                connection.address().unwrap_or_default(),
                rpc_port,
            );
            flink.web_interface = Some(format!("{}:{rest_port}", connection.name));
        }
        flink.store_in(&mut record.status);
        if let Some(savepoint) = savepoint {
            store_savepoint(&mut record, savepoint);
        }
        if let Some(latest) =
            jobs.iter().filter_map(|job| job.exceptions.first()).max_by_key(|exception| exception.timestamp)
        {
            self.exception = Some(latest.root_cause());
        }
        if jobs.iter().any(|job| job.details.is_working()) {
            self.fleet.note_progress();
        }
        self.jobs.mirror(&mut record, jobs, Timestamp::now());
        if journal.read(|current| *current != record) {
            journal.edit(|current| *current = record);
        }
    }

    fn scan_log(&mut self, log: &proto::Log) {
        self.processes.scan(log);
        if log.attempt.is_some_and(|attempt| attempt.stage as usize == FlinkRole::JobManager.stage()) {
            log.lines.iter().for_each(|line| self.jobs.scan(line));
        }
    }

    fn report_wait(&self) {
        let wait = self.fleet.wait().or_else(|| self.wait_in_flink());
        self.job.journal.set_waiting(wait);
    }

    fn wait_in_flink(&self) -> Option<Wait> {
        let Some(state) = self.jobs.state() else {
            let reason = "waiting for Flink's JobManager and the jar's `main` to start".to_owned();
            return Some(Wait::EngineStarting { reason });
        };
        let slots = self.jobs.slots();
        let most = self.processes.most_slots();
        let has_idle_stream = self.jobs.running().any(|(_, job)| !job.is_batch() && !job.is_working());
        let reason = if state == FlinkJobState::Restarting {
            "Flink is restarting the job".to_owned()
        } else if has_idle_stream && slots > most {
            format!("the job needs {slots} slots, and `taskmanager.count` allows {most}")
        } else if self.job.journal.read_stored(SavepointRequest::open_in).is_some() {
            "waiting for a savepoint".to_owned()
        } else {
            return None;
        };
        Some(Wait::Engine { reason })
    }

    fn conclude(self, exit: Exit) -> Ending {
        let state = self.jobs.state();
        let is_cancelled_by_flink = state.is_some_and(FlinkJobState::is_cancelling_or_canceled);
        let is_cancelled_in_time = self.job.journal.is_cancelled() && state != Some(FlinkJobState::Finished);
        if is_cancelled_by_flink || is_cancelled_in_time {
            return Ending::Canceled;
        }
        match exit {
            Exit::Succeeded if state.is_some_and(FlinkJobState::is_failing_or_failed) => {
                match self.exception.or(self.processes.job_manager_cause) {
                    Some(cause) => fail_by_exception(self.job, cause),
                    None => Ending::Failed("Flink's job failed".to_owned()),
                }
            }
            Exit::Succeeded => {
                self.job.journal.edit(|record| stages::finish(record, Timestamp::now()));
                Ending::Succeeded
            }
            Exit::Failed(error) => self.conclude_failed_process(error),
        }
    }

    /// Finds the best reason for the job's failure, after the process of Flink's JobManager has failed.
    fn conclude_failed_process(self, error: TaskError) -> Ending {
        if self.jobs.state() == Some(FlinkJobState::Failed)
            && let Some(exception) = self.exception
        {
            return fail_by_exception(self.job, exception);
        }
        let has_exited = processes::has_exited_by_itself(&error);
        let failure = processes::failure(FlinkRole::JobManager, 0, 0, error);
        self.job.journal.edit(|record| record.add_failure(failure.clone(), Timestamp::now()));
        if has_exited && let Some(cause) = self.processes.job_manager_cause {
            return fail_by_exception(self.job, cause);
        }
        self.job.journal.edit(Record::blame_last_failure);
        let consequence = match self.jobs.state() {
            // It had no job to lose.
            None => "",
            Some(_) if self.processes.is_highly_available => "; it has used up `jobmanager.max-restarts`",
            Some(_) => "; without `high-availability.type`, its job ends with it",
        };
        Ending::Failed(format!("Flink's JobManager {}{consequence}", failure.cause))
    }
}

fn store_savepoint(record: &mut Record, Savepoint { trigger, path, error }: Savepoint) {
    let bounded = |text: String| text::head(&text::printable(&text), limits::REASON_BYTES);
    let mut flink = FlinkStatus::of(&record.status).unwrap_or_default();
    flink.savepoint = Some(Savepoint { trigger, path: path.map(bounded), error: error.map(bounded) });
    flink.store_in(&mut record.status);
}

/// Fails the job, and points to the last task that threw this exception, if one did.
fn fail_by_exception(job: &JobManager, root_cause: String) -> Ending {
    let cause = stages::cause_of_failure(&root_cause);
    job.journal.edit(|record| {
        record.fatal_failure = record.status.failures.iter().rposition(|failure| failure.cause == cause)
    });
    Ending::Failed(root_cause)
}
