//! Runs a Flink job from our JobManager. Flink schedules the job; we supply its processes, and mirror its state into
//! the record.
//!
//! Flink's JobManager runs the jar's `main`. It therefore runs on one of our TaskManagers, where the user's code
//! cannot reach our JobManager's credentials.

mod processes;
mod rest;
mod stages;
mod state;

use std::ops::RangeInclusive;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt};
use jiff::Timestamp;
use launcher_jobmanager::{Ending, Engine, Fatal, Fleet, FleetEvent, JobManager, Start, TaskLog};
use launcher_model::{Plan, Record, TaskError, Wait, limits, text};
use launcher_rpc::proto;

use self::processes::{Exit, Processes};
use self::rest::{Observation, RestClient};
use self::state::FlinkJobState;
use crate::job::{FlinkRole, FlinkStatus, Savepoint};
use crate::savepoint::SavepointRequest;

/// How long Flink gets to cancel the job in good order.
const CANCEL_GRACE: Duration = Duration::from_secs(7);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// A shell reports a signal as 128 plus its number.
const SIGNAL_EXIT_CODES: RangeInclusive<i32> = 129..=159;

pub struct FlinkEngine;

#[async_trait]
impl Engine for FlinkEngine {
    async fn run(&self, job: &JobManager, start: Start<'_>, log: &mut TaskLog) -> Result<Ending, Fatal> {
        start.fleet.set_package(start.package);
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
    job_id: String,
    /// This is the job as Flink's REST API last showed it.
    details: Option<rest::JobDetails>,
    /// The job's state in Flink. It comes from the REST API, or from the log if it changed after the last call.
    state: Option<FlinkJobState>,
    /// This is the root cause of the latest exception that the REST API has shown.
    exception: Option<String>,
    /// This is the last root cause in the log of Flink's JobManager.
    logged_cause: Option<String>,
}

async fn execute(
    job: &JobManager,
    fleet: Fleet<'_>,
    plan: &Plan,
    log: &mut TaskLog,
) -> Result<Ending, Fatal> {
    let job_id = job.journal.read(|record| FlinkStatus::of(&record.status)).unwrap_or_default().job_id;
    let processes = Processes::new(job, plan, &job_id);
    let mut monitor = JobMonitor {
        job,
        fleet,
        processes,
        job_id,
        details: None,
        state: None,
        exception: None,
        logged_cause: None,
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
            match monitor.state {
                // Flink has no job yet that it could cancel.
                None => return Ok(Ending::Canceled),
                // Flink has committed its output, and only the rest of `main` is cut short.
                Some(FlinkJobState::Finished) => break Exit::Succeeded,
                Some(_) => {}
            }
        }
        let slots = monitor.needed_slots();
        if let Some(exit) = monitor.processes.keep_running(&mut monitor.fleet, job, slots).await {
            break exit;
        }
    };
    // The call in flight may hold a savepoint's path, which Flink gives out only once before it ends.
    monitor.apply(poll.await);
    monitor.apply(monitor.poll(Duration::ZERO).await);
    Ok(monitor.conclude(exit))
}

impl JobMonitor<'_> {
    fn needed_slots(&self) -> u32 {
        self.details.as_ref().map_or(0, rest::JobDetails::slots)
    }

    /// Returns `None` while no connected TaskManager has the role of Flink's JobManager.
    fn rest_client(&self) -> Option<RestClient> {
        let task_manager = self.processes.job_manager()?;
        let client = self.fleet.connection(task_manager)?.client()?;
        Some(RestClient::new(task_manager, client, &self.job_id))
    }

    fn poll(&self, pause: Duration) -> BoxFuture<'static, Option<Observation>> {
        let rest = self.rest_client();
        let cancel = self.job.journal.is_cancelled();
        let savepoint = self.job.journal.read_stored(SavepointRequest::open_in);
        async move {
            tokio::time::sleep(pause).await;
            rest?.observe(cancel, savepoint).await
        }
        .boxed()
    }

    fn apply(&mut self, observation: Option<Observation>) {
        let Some(Observation { task_manager, rpc_port, rest_port, job, exceptions, savepoint }) = observation
        else {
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
        if let Some(Savepoint { trigger, path, error }) = savepoint {
            let bounded = |text: String| text::head(&text::printable(&text), limits::REASON_BYTES);
            flink.savepoint = Some(Savepoint { trigger, path: path.map(bounded), error: error.map(bounded) });
        }
        flink.store_in(&mut record.status);
        if let Some(latest) = exceptions.first() {
            self.exception = Some(latest.root_cause());
        }
        if let Some(job) = job {
            stages::mirror(&mut record, &job, self.details.as_ref(), &exceptions, Timestamp::now());
            if job.is_working() {
                self.fleet.note_progress();
            }
            // The log may have shown the job's end after this reply was made.
            if !self.state.is_some_and(FlinkJobState::is_terminal) {
                self.state = Some(job.state);
            }
            self.details = Some(job);
        }
        if journal.read(|current| *current != record) {
            journal.edit(|current| *current = record);
        }
    }

    /// Flink's JobManager can exit between two polls, so the job's end and its cause are also read from the log.
    fn scan_log(&mut self, log: &proto::Log) {
        let is_job_managers =
            log.attempt.is_some_and(|attempt| attempt.stage as usize == FlinkRole::JobManager.stage());
        if !is_job_managers {
            return;
        }
        let marker = format!("Job {} reached terminal state ", self.job_id);
        if let Some(state) = log.lines.iter().find_map(|line| terminal_state_after(&marker, line)) {
            self.state = Some(state);
        }
        if let Some(cause) = log.lines.iter().rev().find_map(|line| line.strip_prefix(rest::CAUSED_BY)) {
            self.logged_cause = Some(cause.to_owned());
        }
    }

    fn report_wait(&self) {
        let wait = self.fleet.wait().or_else(|| self.wait_in_flink());
        self.job.journal.set_waiting(wait);
    }

    fn wait_in_flink(&self) -> Option<Wait> {
        let Some(details) = &self.details else {
            let reason = "waiting for Flink's JobManager and the jar's `main` to start".to_owned();
            return Some(Wait::EngineStarting { reason });
        };
        let slots = details.slots();
        let most = self.processes.most_slots();
        let reason = if details.state == FlinkJobState::Restarting {
            "Flink is restarting the job".to_owned()
        } else if !details.is_batch() && slots > most && !details.is_working() {
            format!("the job needs {slots} slots, and `taskmanager.count` allows {most}")
        } else if self.job.journal.read_stored(SavepointRequest::open_in).is_some() {
            "waiting for a savepoint".to_owned()
        } else {
            return None;
        };
        Some(Wait::Engine { reason })
    }

    fn conclude(self, exit: Exit) -> Ending {
        let is_cancelled_by_flink = self.state.is_some_and(FlinkJobState::is_cancelling_or_canceled);
        let is_cancelled_in_time =
            self.job.journal.is_cancelled() && self.state != Some(FlinkJobState::Finished);
        if is_cancelled_by_flink || is_cancelled_in_time {
            return Ending::Canceled;
        }
        match exit {
            Exit::Succeeded if self.state.is_some_and(FlinkJobState::is_failing_or_failed) => {
                match self.exception.or(self.logged_cause) {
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
        if self.state == Some(FlinkJobState::Failed)
            && let Some(exception) = self.exception
        {
            return fail_by_exception(self.job, exception);
        }
        let was_killed = error.exit_code.is_none_or(|code| SIGNAL_EXIT_CODES.contains(&code));
        let failure = processes::failure(FlinkRole::JobManager, 0, 0, error);
        self.job.journal.edit(|record| record.add_failure(failure.clone(), Timestamp::now()));
        // A process that was killed has not said why, and what it logged before would mislead.
        if !was_killed && let Some(cause) = self.logged_cause {
            return fail_by_exception(self.job, cause);
        }
        self.job.journal.edit(Record::blame_last_failure);
        Ending::Failed(format!(
            "Flink's JobManager {}; without `high-availability.type`, its job ends with it",
            failure.cause
        ))
    }
}

fn terminal_state_after(marker: &str, line: &str) -> Option<FlinkJobState> {
    let (_, rest) = line.split_once(marker)?;
    let state = FlinkJobState::from_name(rest.split('.').next()?);
    if state.is_terminal() { Some(state) } else { None }
}

/// Fails the job, and points to the last task that threw this exception, if one did.
fn fail_by_exception(job: &JobManager, root_cause: String) -> Ending {
    let cause = stages::cause_of_failure(&root_cause);
    job.journal.edit(|record| {
        record.fatal_failure = record.status.failures.iter().rposition(|failure| failure.cause == cause)
    });
    Ending::Failed(root_cause)
}
