//! The second engine. Flink schedules the job; we supply its processes, and keep the record in step with it.
//!
//! Flink's JobManager runs the jar's `main`, so it is in a TaskManager's place, away from our credentials.

mod processes;
mod rest;
mod stages;

use std::time::Duration;

use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt};
use jiff::Timestamp;
use launcher_jobmanager::{Ending, Engine, Fatal, Fleet, FleetEvent, JobManager, Start, TaskLog};
use launcher_model::{Plan, Record, Wait, limits, text};
use launcher_rpc::proto;

use self::processes::{Exit, Processes};
use self::rest::{Observation, Rest};
use crate::SavepointRequest;
use crate::job::{FlinkRole, FlinkStatus, Savepoint};

/// How long Flink gets to cancel the job in good order.
const CANCEL_GRACE: Duration = Duration::from_secs(7);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
const ENDED: [&str; 3] = ["FINISHED", "FAILED", "CANCELED"];

pub struct FlinkEngine;

#[async_trait]
impl Engine for FlinkEngine {
    async fn run(&self, job: &JobManager, start: Start<'_>, log: &mut TaskLog) -> Result<Ending, Fatal> {
        start.fleet.supply(start.package);
        execute(job, start.fleet, &start.plan, log).await
    }

    fn cancel_grace(&self) -> Duration {
        CANCEL_GRACE
    }
}

struct Watcher<'a> {
    job: &'a JobManager,
    fleet: Fleet<'a>,
    processes: Processes,
    job_id: String,
    /// As Flink last showed it.
    seen: Option<rest::JobDetails>,
    /// The job's state in Flink. It comes from the REST API, or from the log if it changed after the last call.
    state: Option<String>,
    exception: Option<String>,
    /// The last root cause in its JobManager's log.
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
    let mut watcher = Watcher {
        job,
        fleet,
        processes,
        job_id,
        seen: None,
        state: None,
        exception: None,
        logged_cause: None,
    };
    let mut poll = watcher.poll(Duration::ZERO);
    let exit = loop {
        tokio::select! {
            event = watcher.fleet.next() => match event? {
                FleetEvent::Log(lines) => {
                    watcher.scan(&lines);
                    log.append(plan, lines);
                }
                FleetEvent::Input(input) => watcher.processes.handle(input, job)?,
                FleetEvent::Check | FleetEvent::Progress(_) | FleetEvent::Restored(_) => {}
            },
            observation = &mut poll => {
                watcher.apply(observation);
                poll = watcher.poll(POLL_INTERVAL);
                watcher.say_why_waiting();
            }
        }
        match watcher.state.as_deref() {
            _ if !job.journal.is_cancelled() => {}
            None => return Ok(Ending::Canceled),
            // Flink has committed its output, and only the rest of `main` is cut short.
            Some("FINISHED") => break Exit::Succeeded,
            _ => {}
        }
        let slots = watcher.seen.as_ref().map_or(0, rest::JobDetails::slots);
        if let Some(exit) = watcher.processes.keep_running(&mut watcher.fleet, job, slots).await {
            break exit;
        }
    };
    // The call in flight may hold a savepoint's path, which Flink gives out only once before it ends.
    watcher.apply(poll.await);
    watcher.apply(watcher.poll(Duration::ZERO).await);
    Ok(watcher.conclude(exit))
}

impl Watcher<'_> {
    fn poll(&self, pause: Duration) -> BoxFuture<'static, Option<Observation>> {
        let rest = self.processes.job_manager().and_then(|holder| {
            let client = self.fleet.connection(holder)?.client()?;
            Some(Rest::new(holder, client, &self.job_id))
        });
        let cancel = self.job.journal.is_cancelled();
        let savepoint = self.job.journal.read_stored(SavepointRequest::open_in);
        async move {
            tokio::time::sleep(pause).await;
            rest?.observe(cancel, savepoint).await
        }
        .boxed()
    }

    fn apply(&mut self, observation: Option<Observation>) {
        let Some(Observation { holder, rpc_port, rest_port, job, exceptions, savepoint }) = observation
        else {
            return;
        };
        let journal = &self.job.journal;
        let mut record = journal.read(Clone::clone);
        let mut flink = FlinkStatus::of(&record.status).unwrap_or_default();
        if let Some(connection) = self.fleet.connection(holder) {
            self.processes.locate_job_manager(holder, connection.address().unwrap_or_default(), rpc_port);
            flink.web_interface = Some(format!("{}:{rest_port}", connection.name));
        }
        if let Some(Savepoint { trigger, path, error }) = savepoint {
            let bounded = |text: String| text::head(&text::printable(&text), limits::REASON_BYTES);
            flink.savepoint = Some(Savepoint { trigger, path: path.map(bounded), error: error.map(bounded) });
        }
        flink.store_in(&mut record.status);
        self.exception = exceptions.first().map(rest::Exception::root_cause).or(self.exception.take());
        if let Some(job) = job {
            stages::mirror(&mut record, &job, self.seen.as_ref(), &exceptions, Timestamp::now());
            if job.is_working() {
                self.fleet.note_progress();
            }
            self.state =
                self.state.take().filter(|state| ENDED.contains(&state.as_str())).or(Some(job.state.clone()));
            self.seen = Some(job);
        }
        if journal.read(|current| *current != record) {
            journal.edit(|current| *current = record);
        }
    }

    fn scan(&mut self, log: &proto::Log) {
        if log.attempt.is_some_and(|attempt| attempt.stage as usize == FlinkRole::JobManager.stage()) {
            let cause = log.lines.iter().rev().find_map(|line| line.strip_prefix(rest::CAUSE));
            let announcement = format!("Job {} reached terminal state ", self.job_id);
            let states =
                log.lines.iter().filter_map(|line| line.split_once(&announcement)?.1.split('.').next());
            self.state =
                states.filter(|state| ENDED.contains(state)).map(str::to_owned).next().or(self.state.take());
            self.logged_cause = cause.map(str::to_owned).or(self.logged_cause.take());
        }
    }

    fn say_why_waiting(&self) {
        let (slots, most) =
            (self.seen.as_ref().map_or(0, rest::JobDetails::slots), self.processes.most_slots());
        let own = match &self.seen {
            None => Some(Wait::EngineStarting {
                reason: "waiting for Flink's JobManager and the jar's `main` to start".to_owned(),
            }),
            Some(job) if job.state == "RESTARTING" => {
                Some(Wait::Engine { reason: "Flink is restarting the job".to_owned() })
            }
            Some(job) if !job.is_batch() && slots > most && !job.is_working() => Some(Wait::Engine {
                reason: format!("the job needs {slots} slots, and `taskmanager.count` allows {most}"),
            }),
            Some(_) => None,
        };
        let savepoint = || {
            self.job
                .journal
                .read_stored(SavepointRequest::open_in)
                .map(|_| Wait::Engine { reason: "waiting for a savepoint".to_owned() })
        };
        self.job.journal.set_waiting(self.fleet.wait().or(own).or_else(savepoint));
    }

    fn conclude(self, exit: Exit) -> Ending {
        let state = self.state.as_deref();
        match exit {
            _ if matches!(state, Some("CANCELLING" | "CANCELED")) => Ending::Canceled,
            _ if self.job.journal.is_cancelled() && state != Some("FINISHED") => Ending::Canceled,
            Exit::Succeeded if matches!(state, Some("FAILING" | "FAILED")) => {
                match self.exception.or(self.logged_cause) {
                    Some(cause) => fail_by_exception(self.job, cause),
                    None => Ending::Failed("Flink's job failed".to_owned()),
                }
            }
            Exit::Succeeded => {
                self.job.journal.edit(|record| stages::finish(record, Timestamp::now()));
                Ending::Succeeded
            }
            Exit::Failed(error) => {
                if let Some(exception) = self.exception.filter(|_| state == Some("FAILED")) {
                    return fail_by_exception(self.job, exception);
                }
                // A process that was killed has not said why, and what it logged before would mislead.
                let cause = self.logged_cause.filter(|_| !matches!(error.exit_code, None | Some(129..=159)));
                let failure = processes::failure(FlinkRole::JobManager, 0, 0, error);
                self.job.journal.edit(|record| record.add_failure(failure.clone(), Timestamp::now()));
                if let Some(cause) = cause {
                    return fail_by_exception(self.job, cause);
                }
                self.job.journal.edit(Record::blame_last_failure);
                Ending::Failed(format!(
                    "Flink's JobManager {}; without `high-availability.type`, its job ends with it",
                    failure.cause
                ))
            }
        }
    }
}

/// Fails the job, and points to the last task that threw this exception, if one did.
fn fail_by_exception(job: &JobManager, root_cause: String) -> Ending {
    let cause = stages::cause_of_failure(&root_cause);
    job.journal.edit(|record| {
        record.fatal_failure = record.status.failures.iter().rposition(|failure| failure.cause == cause)
    });
    Ending::Failed(root_cause)
}
